"""What a reader yields besides plain structures, and how it complains."""

from collections import defaultdict
from typing import NamedTuple, TypeAlias

import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms, FixCartesian

_NAMED = 3  # places in one warning


class Malformed(ValueError):
    """A fault in a file, as a clause for users. The caller adds the file and the frame."""


class Step(NamedTuple):
    """One evaluation by a DFT code, which other files of its run may repeat."""

    atoms: Atoms | None
    fault: str | None = None  # why it is left out, to follow "step(s)"
    checked: bool = True  # False if its file does not tell whether the SCF converged


class Remark(NamedTuple):
    """Something that a file states and that users should hear of, as a sentence."""

    text: str


Finding: TypeAlias = Atoms | Step | Remark


def with_labels(atoms: Atoms, forces: np.ndarray | None = None, **others: object) -> Atoms:
    """Those that are None are absent."""
    atoms.info.update({name: value for name, value in others.items() if value is not None})
    if forces is not None:
        atoms.arrays["forces"] = np.array(forces, float)
    return atoms


def with_fixed(atoms: Atoms, fixed: np.ndarray) -> Atoms:
    """Sets the constraints that extended XYZ can hold, from three flags for each atom."""
    whole = fixed.all(axis=1)
    partly = [FixCartesian(int(k), fixed[k]) for k in np.flatnonzero(fixed.any(axis=1) & ~whole)]
    atoms.set_constraint([FixAtoms(mask=whole)] * bool(whole.any()) + partly)
    return atoms


class Tally:
    """Gathers remarks and omissions, so that a thousand files give one warning of each kind."""

    def __init__(self) -> None:
        self._left_out: dict[str, list[str]] = defaultdict(list)
        self._remarks: dict[str, dict[str, None]] = defaultdict(dict)

    def leave_out(self, fault: str, origin: str) -> None:
        self._left_out[fault].append(origin)

    def remark(self, text: str, place: object) -> None:
        self._remarks[text][str(place)] = None

    def messages(self) -> list[str]:
        return [
            f"Left out {len(origins)} step(s) {fault}: {_listed(origins)}."
            for fault, origins in self._left_out.items()
        ] + [f"{_listed(list(places))}: {text}" for text, places in self._remarks.items()]


def _listed(places: list[str]) -> str:
    more = f"; and {len(places) - _NAMED} more" if len(places) > _NAMED else ""
    return "; ".join(places[:_NAMED]) + more
