"""Fits ACE to the frames that uqpot trains on. Usage: ace.py [Si|BaTiO3]..."""

import sys
from pathlib import Path

from foreign import python_of, trained_once

# The cutoff in Å, and the functions for each element.
RECIPES = {"Si": (5.5, 700), "BaTiO3": (6.0, 700)}


def trained_ace(name: str) -> tuple[Path, float, float]:
    """The potential, the eV/atom to add to its energies, and the core-seconds that it took."""
    command = python_of("ACE"), Path(__file__).with_name("ace_fit.py"), *RECIPES[name]
    folder, seconds = trained_once("ace", name, command)
    return folder / "peer.yace", float((folder / "zero").read_text()), seconds


if __name__ == "__main__":
    for name in sys.argv[1:] or RECIPES:
        print(name, *trained_ace(name))
