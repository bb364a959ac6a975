"""The sizes of a learned descriptor, and the pairs of atoms that it reads."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from ase import Atoms

from uqpot import _native
from uqpot.descriptors.base import Neighbourhood

CUBIC_DEGREE = 4  # the highest in four-body terms
Array = TypeVar("Array")


class Pairs(NamedTuple, Generic[Array]):
    """Each atom's neighbours, atom after atom. A periodic image is a neighbour of its own."""

    counts: Array  # (atoms,)
    neighbours: Array  # (pairs,)
    kinds: Array  # (pairs,), the centre's element times the number of elements, plus the other's
    vectors: Array  # (pairs, 3), from the centre to the neighbour


@dataclass(frozen=True)
class Shape(Neighbourhood):
    """A learned descriptor without its weights. docs/conventions.md gives the formulas."""

    elements: tuple[str, ...]
    cutoff: float
    intervals: int  # of the splines, from zero to the cutoff
    radial: int  # channels that are only summed
    angular: int  # channels that are expanded in harmonics
    cubic: int  # mixtures of those that enter four-body terms
    degree: int

    @property
    def width(self) -> int:
        return self.native().width

    @property
    def cubic_degree(self) -> int:
        return min(self.degree, CUBIC_DEGREE)

    def native(self, n_elements: int | None = None) -> _native.LearnedShape:
        sizes = self.intervals, self.radial, self.angular, self.cubic, self.degree
        return _native.LearnedShape(n_elements or len(self.elements), *sizes, self.cutoff)

    def pairs(self, atoms: Atoms) -> Pairs[np.ndarray]:
        counts, neighbours, vectors = self.neighbour_list(atoms).pairs()
        elements = self.element_indices(atoms.numbers)
        kinds = np.repeat(elements, counts) * len(self.elements) + elements[neighbours]
        return Pairs(counts, neighbours, kinds, vectors)
