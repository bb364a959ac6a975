"""Runs the manual's tutorials as they are written. Usage: tutorials.py FOLDER [PAGE...]

A block with a title is saved under that name, and a block of `sh` is run. The block of `text` after
it shows its output: each of those lines must be printed, with the same verdict and with numbers
that agree. A comment such as <!-- scatter: 2 --> before it gives the factor by which they may vary.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from support.printed import CLOSE, agrees

PAGES = sorted((Path(__file__).parents[1] / "docs/tutorials").glob("*.md"))
BLOCK = re.compile(
    r'^(?:<!-- scatter: (\S+) -->\n+)?```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.M | re.S
)


def follow(page, folder):
    folder.mkdir(parents=True)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    printed, faults = None, []
    for scatter, kind, title, text in BLOCK.findall(page.read_text("utf-8")):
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
            printed = done.stdout.splitlines()
        elif kind == "text":
            for line in filter(lambda each: each not in ("", "..."), text.splitlines()):
                if not any(agrees(line, each, float(scatter or CLOSE)) for each in printed):
                    faults.append(f"{page.name} shows a line unlike any that was printed:\n{line}")
    return [f"{page.name} runs nothing."] if printed is None else faults


if __name__ == "__main__":
    pages = map(Path, sys.argv[2:]) if sys.argv[2:] else PAGES
    if faults := [each for page in pages for each in follow(page, Path(sys.argv[1], page.stem))]:
        sys.exit("\n".join(faults))
