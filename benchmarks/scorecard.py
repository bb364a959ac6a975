"""Measures the headline figures, and writes them into the manual.

Usage: scorecard.py [TABLE[:CASE]]...

Each case's result is kept, so after a kill the same command goes on. A change to uqpot's source
discards the results that rest on it. A table is written once all its cases are measured.
"""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from folders import ROOT, RUNS, WORK
from tables import Row, Table

from uqpot.files import replacing


class Entry(NamedTuple):
    source: str  # module.NAME of its Table
    folder: Path = WORK
    is_timed: bool = False

    @property
    def table(self) -> Table:
        module, name = self.source.split(".")
        return getattr(import_module(module), name)

    def result(self, case: str) -> Path:
        """Tables that sum up the same measurements share them."""
        measure = getattr(self.table.measure, "func", self.table.measure)
        given = getattr(self.table.measure, "keywords", {}).values()
        words = measure.__module__, measure.__name__, *given, case
        return self.folder / "scorecard" / (re.sub(r"\W", "-", " ".join(words)) + ".json")


ENTRIES = {
    "accuracy": Entry("accuracy.DEFAULT"),
    "accurate": Entry("accuracy.ACCURATE"),
    "energies": Entry("energies.BY_KIND"),
    "sigma": Entry("uncertainty.DEFAULT"),
    "paths": Entry("guard.PATHS"),
    "healthy": Entry("guard.HEALTHY"),
    "dynamics": Entry("thermal.IN_ALL", RUNS),
    "liquids": Entry("thermal.LIQUIDS", RUNS),
    "campaigns": Entry("from_crystal.FORCES", RUNS),
    "results": Entry("from_crystal.RESULTS", RUNS),
    "goals": Entry("goals.GOALS", RUNS),
    "peers": Entry("peers.PEERS", is_timed=True),
    "speed": Entry("speed.RATIOS", is_timed=True),
    "terms": Entry("far.COST", is_timed=True),
    "machine": Entry("machine.MACHINE"),
}
MARKED = re.compile(r"^<!-- scorecard: (\w+) -->\n.*?^<!-- end -->$", re.M | re.S)
DOCS = ROOT / "docs"


def measure(name: str, case: str) -> None:
    entry = ENTRIES[name]
    rows = [*entry.table.measure(case)]
    with replacing(entry.result(case)) as path:
        path.write_text(json.dumps(rows))


def _succeeds(name: str, case: str) -> bool:
    """Each case has a process and one thread of its own."""
    if (path := ENTRIES[name].result(case)).exists():
        return True
    path.parent.mkdir(exist_ok=True)
    command = [sys.executable, "-c", "import sys, scorecard; scorecard.measure(*sys.argv[1:])"]
    with path.with_suffix(".log").open("w") as log:
        status = subprocess.call(
            [*command, name, case],
            env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)},
            stdout=log,
            stderr=log,
        )
    print(f"{name}:{case}", f"failed: see {log.name}" if status else "is measured", flush=True)
    return not status


def _measured(entry: Entry) -> dict[str, list[Row]]:
    paths = {case: entry.result(case) for case in entry.table.cases}
    return {case: json.loads(path.read_text()) for case, path in paths.items() if path.exists()}


def write() -> None:
    found = {name: _measured(entry) for name, entry in ENTRIES.items()}
    whole = {k: own for k, own in found.items() if len(own) == len(ENTRIES[k].table.cases)}

    def filled(marked: re.Match[str]) -> str:
        if (name := marked[1]) not in whole:
            return marked[0]
        text = ENTRIES[name].table.text(whole[name])
        return f"<!-- scorecard: {name} -->\n\n{text}\n\n<!-- end -->"

    for page in sorted(DOCS.glob("*.md")):
        text = MARKED.sub(filled, page.read_text("utf-8"))
        with replacing(page) as path:
            path.write_text(text, "utf-8")
    if "peers" in whole:
        import_module("peers").draw(whole["peers"], DOCS / "peers.png")


def main(words: list[str]) -> None:
    jobs = {}
    for word in words or ENTRIES:
        name, _, only = word.partition(":")
        if name not in ENTRIES or only not in ("", *ENTRIES[name].table.cases):
            sys.exit(f"There is no {word}.\n{__doc__}\nTables: {' '.join(ENTRIES)}")
        for case in [only] if only else ENTRIES[name].table.cases:
            jobs[ENTRIES[name].result(case)] = name, case
    timed = [job for job in jobs.values() if ENTRIES[job[0]].is_timed]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        done = [
            *pool.map(lambda job: _succeeds(*job), (j for j in jobs.values() if j not in timed))
        ]
    done += (_succeeds(*job) for job in timed)  # with the machine to themselves
    for name in dict.fromkeys(word.partition(":")[0] for word in words or ENTRIES):
        print(f"\n{name}\n\n{ENTRIES[name].table.text(_measured(ENTRIES[name]))}")
    write()
    if not all(done):
        sys.exit(f"{done.count(False)} case(s) failed, so their tables are as they were.")


if __name__ == "__main__":
    main(sys.argv[1:])
