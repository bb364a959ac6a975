"""Structures that keep their neighbour lists, so that a training run searches each one once."""

from dataclasses import dataclass
from typing import Any, Self

from ase import Atoms

from uqpot import _native

_SITE_BYTES, _ATOM_BYTES = 60, 400  # of a list: for each atom or ghost, and for an atom's pairs


@dataclass
class Allowance:
    """The bytes that the lists of a set of structures may still take."""

    left: float


class Searched(Atoms):
    """A structure that nobody moves. Its copies, and what is pickled, keep no lists."""

    _lists: dict[object, _native.Neighbours] | None = None

    @classmethod
    def of(cls, atoms: Atoms, allowance: Allowance) -> Self:
        own = cls(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=atoms.pbc, info=atoms.info)
        own._lists, own._allowance = {}, allowance
        return own

    def kept(self, key: object) -> _native.Neighbours | None:
        return (self._lists or {}).get(key)

    def keep(self, key: object, found: _native.Neighbours) -> None:
        if self._lists is not None and self._allowance.left > 0:
            self._allowance.left -= _SITE_BYTES * len(found.owners) + _ATOM_BYTES * len(self)
            self._lists[key] = found

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lists": None}
