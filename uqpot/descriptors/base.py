"""What every descriptor offers, fixed or learned."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
from ase.data import atomic_numbers, chemical_symbols

from uqpot import _native
from uqpot.descriptors.searched import Searched
from uqpot.errors import InputError

if TYPE_CHECKING:
    import torch
    from ase import Atoms

VOIGT = ([0, 1, 2, 1, 0, 0], [0, 1, 2, 2, 2, 1])  # the axes of xx, yy, zz, yz, xz and xy


class PairJacobian(NamedTuple):
    """Descriptor values, and their derivatives for each pair of a centre and a neighbour.

    A periodic image is a neighbour of its own. The derivative with respect to the centre's
    position is minus the sum over its pairs.
    """

    values: np.ndarray  # (atoms, width)
    centres: np.ndarray  # (pairs,)
    neighbours: np.ndarray  # (pairs,)
    vectors: np.ndarray  # (pairs, 3), from the centre to the neighbour
    derivatives: np.ndarray  # (pairs, 3, width), of the centre's values along the vector

    def by_position(self) -> np.ndarray:
        """(atoms, width, atoms, 3): dense, so its size grows with the square of the atoms."""
        n_atoms, width = self.values.shape
        ends = np.concatenate([self.neighbours, self.centres])
        sums = self._summed(
            np.tile(self.centres, 2) * np.int64(n_atoms) + ends,
            n_atoms**2,
            np.repeat([1.0, -1.0], len(self.centres)),
        )
        return sums.reshape(n_atoms, n_atoms, 3, width).transpose(0, 3, 1, 2)

    def by_strain(self) -> np.ndarray:
        """(atoms, width, 6), in Voigt order."""
        n_atoms, width = self.values.shape
        sums = [self._summed(self.centres, n_atoms, self.vectors[:, axis]) for axis in range(3)]
        return (
            np.stack(sums).reshape(3, n_atoms, 3, width)[VOIGT[0], :, VOIGT[1]].transpose(1, 2, 0)
        )

    def _summed(self, rows: np.ndarray, n_rows: int, weights: np.ndarray) -> np.ndarray:
        """Adds pair k % pairs, times weights[k], to row rows[k]."""
        from scipy.sparse import csr_array

        n_pairs = len(self.centres)
        matrix = csr_array(
            (weights, (rows, np.arange(len(rows)) % max(n_pairs, 1))), (n_rows, n_pairs)
        )
        return matrix @ self.derivatives.reshape(n_pairs, 3 * self.values.shape[1])


class Neighbourhood:
    """The elements that a descriptor knows, and the neighbours that it sees."""

    elements: tuple[str, ...]

    if TYPE_CHECKING:

        @property
        def cutoff(self) -> float: ...

    @property
    def reaches(self) -> tuple[float, ...]:
        """The longest cutoff of each element."""
        return (self.cutoff,) * len(self.elements)

    def element_indices(self, numbers: np.ndarray) -> np.ndarray:
        """The position in ``elements`` of each atomic number."""
        indices = self._index_of_number.take(numbers, mode="clip")
        if indices.min(initial=0) < 0:
            atom = int(indices.argmin())
            symbol = chemical_symbols[min(max(numbers[atom], 0), len(chemical_symbols) - 1)]
            raise InputError(
                f"Atom {atom} is {symbol}, an element that the model does not know. "
                f"It knows {', '.join(self.elements)}; train on data that holds {symbol}."
            )
        return indices

    def neighbour_list(
        self, atoms: Atoms, reused: _native.Neighbours | None = None
    ) -> _native.Neighbours:
        """``reused`` is a list to bring up to date. Without, one that ``atoms`` keeps will do."""
        keeps, key = reused is None and isinstance(atoms, Searched), (self.cutoff, self.elements)
        if keeps and (kept := atoms.kept(key)) is not None:
            return kept
        found = reused or _native.Neighbours(self.cutoff, skin=0.0)
        elements = self.element_indices(atoms.numbers)
        found.update(atoms.positions, elements, atoms.cell.array, atoms.pbc.tolist())
        if keeps:
            atoms.keep(key, found)
        return found

    @cached_property
    def _index_of_number(self) -> np.ndarray:
        lookup = np.full(len(chemical_symbols) + 1, -1, dtype=np.int32)
        lookup[[atomic_numbers[element] for element in self.elements]] = range(len(self.elements))
        return lookup


class Descriptor(Neighbourhood, ABC):
    """Numbers for each atom that do not change when the structure is moved or turned."""

    kind: ClassVar[str]  # "learned" or "fixed"

    def of_fit(self, *indices: int) -> Self:
        """What the networks of those fits read. Unless it is learned, all read the same."""
        return self

    def joined(self, others: Sequence[Self]) -> Self:
        """With the fits of ``others`` after its own."""
        return self

    @property
    @abstractmethod
    def sizes(self) -> tuple[int, ...]:
        """The number of values of each element."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The largest of ``sizes``. Shorter rows are padded with zeros."""

    @abstractmethod
    def values(self, atoms: Atoms, *, threads: int = 0) -> np.ndarray:
        """(atoms, width), in double precision."""

    @abstractmethod
    def jacobian(self, atoms: Atoms, *, threads: int = 0) -> PairJacobian:
        """Values and derivatives, in double precision."""

    @abstractmethod
    def torch(
        self, numbers: np.ndarray, positions: torch.Tensor, cell: torch.Tensor, pbc: Sequence[bool]
    ) -> torch.Tensor:
        """The values as a torch operation, differentiable in ``positions`` and ``cell``."""

    @property
    @abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """The descriptor as a model file holds it."""

    @property
    @abstractmethod
    def summary(self) -> str:
        """A line for ``uqpot info``."""
