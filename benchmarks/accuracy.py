"""Trains with `uqpot train` and no options, and scores on the published test split."""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ase.io import read
from common import frames_of, trained
from tables import Row, Table

import uqpot

_HEADER = ["Data", "Terms", "meV/Å", "meV/atom", "Forces in ±1.96σ, %", "RMS σ ÷ error"]
_HEADER += ["Core-seconds", "GB"]
_NAMES = {"water": "Water", "acac": "Acetylacetone", "BaTiO3": "BaTiO₃", "C": "C-GAP-17"}
# Frames outside the training data: a title, the part of the set, and the group within it.
_HARDER = {
    "NbMoTaW": ("its `Multinary_Test`", "test", "Multinary_Test"),
    "LGPS": ("in 400 atoms", "test-large", None),
    "acac": ("at 600 K", "test-600K", None),
}


def title(name: str) -> str:
    return _NAMES.get(name, name)


def figures(model: Path, test: Path, group: str | None = None) -> list[float]:
    frames = [a for a in read(test, ":") if group in (None, a.info.get("config_type"))]
    found = uqpot.evaluate(model, frames)["all"]
    forces = found["forces"]
    ratio = forces["rms_sigma"] / forces["rmse"]
    return [1e3 * forces["rmse"], 1e3 * found["energy"]["rmse"], 100 * forces["coverage"], ratio]


def rows(case: str, preset: str = "default") -> Iterator[Row]:
    name, _, own = case.partition(":")
    path, cost = trained(name, own or preset)
    terms = [each.replace("_", " ") for each in uqpot.load(path).info["terms"] if each != "core"]
    found = *figures(path, frames_of(name, "test")), cost.core_seconds, cost.gigabytes
    yield [title(name) + f", `{own}`" * bool(own), ", ".join(terms), *found]
    if name in _HARDER:
        words, part, group = _HARDER[name]
        yield [words, "", *figures(path, frames_of(name, part), group), None, None]


_SEEN = "Si", "Si:fast", "Mo", "Cu", "Li", "NbMoTaW", "C", "PbTe", "water", "BaTiO3", "LGPS", "acac"
DEFAULT = Table(_HEADER, rows, (*_SEEN, "GAP-20"), _SEEN)
ACCURATE = Table(
    _HEADER, partial(rows, preset="accurate"), ("water", "acac", "LGPS", "BaTiO3", "Si"), _SEEN
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help=", ".join(DEFAULT.cases))
    parser.add_argument("--preset", default="default")
    given = parser.parse_args()
    DEFAULT._replace(measure=partial(rows, preset=given.preset)).show(given.sets)
