"""Trains NEP with torchnep on the frames that uqpot trains on. Usage: nep.py [Si|PbTe]..."""

import contextlib
import sys
import time
from pathlib import Path

from ase.calculators.calculator import Calculator
from ase.io import read, write
from common import SETS, data
from folders import PEERS

# The network is torchnep's default, and PbTe's cutoffs are its authors'. Small batches and little
# patience suit one core better than the default 600 epochs of 32 frames, which take hours.
RECIPES = {
    "Si": "type 1 Si\ncutoff 5 5\nepoch 240\nbatch 4\n",
    "PbTe": "type 2 Te Pb\ncutoff 8 4\nepoch 120\nbatch 1\n",
}
_COMMON = "stage2 1\nscheduler_patience 5\n"


def calculator(path: Path) -> Calculator:
    from calorine.calculators import CPUNEP

    return CPUNEP(str(path))


def trained_nep(name: str) -> tuple[Path, float]:
    """The potential, and the core-seconds that it took. It is trained once and kept."""
    folder = PEERS / "nep" / name
    if not (timing := folder / "seconds").exists():
        from torchnep import train_nep

        folder.mkdir(parents=True, exist_ok=True)
        write(folder / "train.xyz", read(data() / SETS[name].format("train"), ":"))
        (folder / "nep.in").write_text(RECIPES[name] + _COMMON)
        start = time.process_time()
        with contextlib.chdir(folder), contextlib.redirect_stdout(sys.stderr):
            train_nep("nep.in", "train.xyz", valid_ratio=0.1, run_seed=0, restart=False)
        timing.write_text(str(time.process_time() - start))
    return folder / "nep_best.txt", float(timing.read_text())


if __name__ == "__main__":
    for name in sys.argv[1:] or RECIPES:
        print(name, *trained_nep(name))
