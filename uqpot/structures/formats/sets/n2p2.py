"""n2p2's lines of words, its units, and its input.data files of labelled structures."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers
from ase.units import Bohr, Hartree

from uqpot.errors import InputError, unknown_name
from uqpot.structures.formats.findings import with_labels


class Units(NamedTuple):
    length: float  # in Å
    energy: float  # in eV


_UNITS = {"bohr-hartree": Units(Bohr, Hartree), "angstrom-ev": Units(1.0, 1.0)}


def units_named(name: str | None) -> Units:
    if name is None:
        raise InputError(
            f"n2p2's files do not state their units. Give --units {' or '.join(_UNITS)}."
        )
    if name.lower() not in _UNITS:
        raise unknown_name("units", name, _UNITS)
    return _UNITS[name.lower()]


class Line(NamedTuple):
    path: Path
    position: int
    keyword: str
    words: list[str]

    def error(self, reason: str) -> InputError:
        return InputError(f"{self.path}, line {self.position} ({self.keyword[:40]}): {reason}.")

    def word(self, index: int) -> str:
        if index >= len(self.words):
            raise self.error(f"expected at least {index + 1} value(s)")
        return self.words[index]

    def number(self, index: int, default: float | None = None) -> float:
        if default is not None and index >= len(self.words):
            return default
        word = self.word(index)
        try:
            value = float(word.lower().replace("d", "e"))  # Fortran writes 1.0d-3.
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"'{word[:40]}' is not a finite number")
        return value

    def whole(self, index: int, least: int) -> int:
        if not (self.number(index).is_integer() and least <= self.number(index) <= 10**6):
            raise self.error(
                f"'{self.word(index)}' is not a whole number from {least} to a million"
            )
        return int(self.number(index))


def read_lines(path: Path) -> Iterator[Line]:
    """Each line that holds more than a comment."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for position, text in enumerate(file, 1):
                if words := re.split("[#!]", text)[0].split():
                    yield Line(path, position, words[0].lower(), words[1:])
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def is_n2p2_data(path: Path) -> bool:
    first = next(read_lines(path), None)
    return first is not None and first.keyword == "begin"


def read_n2p2_data(path: Path, units: Units) -> Iterator[Atoms]:
    frame: list[Line] = []
    for line in read_lines(path):
        if line.keyword not in ("begin", "comment", "lattice", "atom", "energy", "charge", "end"):
            raise line.error("this is no keyword of input.data")
        if (line.keyword == "begin") == bool(frame):
            raise line.error("each structure must run from 'begin' to 'end'")
        frame.append(line)
        if line.keyword == "end":
            yield _structure(frame, units)
            frame = []
    if frame:
        raise frame[0].error("the file ends before this structure does")


def _structure(lines: list[Line], units: Units) -> Atoms:
    def table(keyword: str, columns: list[int]) -> np.ndarray:
        rows = [[line.number(k) for k in columns] for line in lines if line.keyword == keyword]
        return np.reshape(rows, (-1, len(columns)))

    for line in lines:
        if line.keyword == "atom" and line.word(3) not in atomic_numbers:
            raise line.error(f"'{line.word(3)}' is not an element")
    lattice, energy = table("lattice", [0, 1, 2]), table("energy", [0])
    if len(lattice) not in (0, 3) or len(energy) > 1:
        raise lines[0].error("a structure has three lattice lines or none, and one energy at most")
    atoms = Atoms(
        [line.word(3) for line in lines if line.keyword == "atom"],
        table("atom", [0, 1, 2]) * units.length,
        cell=lattice * units.length if len(lattice) else None,
        pbc=len(lattice) > 0,
    )
    forces, charges = table("atom", [6, 7, 8]) * units.energy / units.length, table("charge", [0])
    total = energy.item() * units.energy if len(energy) else None
    charge = float(charges[0, 0]) if charges.any() else None
    return with_labels(atoms, forces, energy=total, total_charge=charge)
