"""Runs the manual's tutorials as they are written. Usage: tutorials.py FOLDER [PAGE...]

A block with a title is saved under that name, and a block of `sh` is run. The block of `text` after
it shows its output: each of those lines must be printed. Numbers and verdicts may differ, since
dynamics is chaotic and processors round differently.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

PAGES = sorted((Path(__file__).parents[1] / "docs/tutorials").glob("*.md"))
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.M | re.S)


def outline(line):
    # What an atom meets first is chance, and so is why a result is not trusted.
    line = line.partition("stopped the run at step")[0]
    line = re.sub(r"(, )?(with a member, .*|\b[A-Z][a-z]? \d+ (is|has) .*)", "", line)
    return " ".join(re.sub(r"[-+]?\d[\d.,]*(e[-+]?\d+)?|─+|\byes\b|\bNO\b", "#", line).split())


def follow(page, folder):
    folder.mkdir(parents=True)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    printed = None
    for kind, title, text in BLOCK.findall(page.read_text("utf-8")):
        if title:
            (folder / title).write_text(text, "utf-8")
        elif kind == "sh":
            done = subprocess.run(
                ["bash", "-eo", "pipefail", "-c", text],
                cwd=folder,
                env=os.environ | {"PATH": path},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
            )
            print(f"$ {text}{done.stdout}", flush=True)
            done.check_returncode()
            printed = set(map(outline, done.stdout.splitlines()))
        elif kind == "text":
            for line in text.splitlines():
                if outline(line) not in {*printed, "", "..."}:
                    sys.exit(f"{page.name} shows a line that was not printed:\n{line}")
    if printed is None:
        sys.exit(f"{page.name} runs nothing.")


if __name__ == "__main__":
    for page in map(Path, sys.argv[2:]) if sys.argv[2:] else PAGES:
        follow(page, Path(sys.argv[1], page.stem))
