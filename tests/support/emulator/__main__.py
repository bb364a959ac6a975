"""Runs a script with the emulator as its GPU. Usage: python -m support.emulator SCRIPT [WORD]..."""

import runpy
import sys
from pathlib import Path

from support.emulator import as_gpu

del sys.argv[0]
sys.path.insert(0, str(Path(sys.argv[0]).parent))
with as_gpu():
    runpy.run_path(sys.argv[0], run_name="__main__")
