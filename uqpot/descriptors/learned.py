"""The learned descriptor: invariants of moments whose radial functions were trained."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from uqpot import _native
from uqpot.descriptors.base import Descriptor, PairJacobian
from uqpot.descriptors.shape import Pairs, Shape

if TYPE_CHECKING:
    import torch
    from ase import Atoms

_CHUNK_ATOMS = 4096  # bounds the kernel's working memory


@dataclass(frozen=True, eq=False)
class Learned(Descriptor):
    """One or more fits of a shape. Values and derivatives are those of the first."""

    kind = "learned"

    shape: Shape
    tables: np.ndarray  # (fits, centre, neighbour, knots, channels), the angular channels first
    mixes: np.ndarray  # (fits, degrees, cubic, angular)

    @classmethod
    def from_arrays(cls, elements: Sequence[str], arrays: Mapping[str, np.ndarray]) -> Learned:
        tables, mixes = arrays["tables"], arrays["mixes"]
        (knots, channels), (cubic, angular) = tables.shape[3:], mixes.shape[2:]
        sizes = knots - 3, channels - angular, angular, cubic, int(arrays["degree"].item())
        return cls(Shape(tuple(elements), arrays["cutoff"].item(), *sizes), tables, mixes)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Learned)
            and self.shape == other.shape
            and np.array_equal(self.tables, other.tables)
            and np.array_equal(self.mixes, other.mixes)
        )

    def __hash__(self) -> int:
        return hash(self.shape)

    def __repr__(self) -> str:
        return f"<descriptor of {', '.join(self.elements)}: {self.summary}>"

    @property
    def elements(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.shape.elements

    @property
    def cutoff(self) -> float:
        return self.shape.cutoff

    @cached_property
    def width(self) -> int:
        return self.shape.width

    @property
    def sizes(self) -> tuple[int, ...]:
        return (self.width,) * len(self.elements)

    def values(self, atoms: Atoms, *, threads: int = 0) -> np.ndarray:
        """(atoms, width), in double precision, on one thread."""
        return np.concatenate([each.values() for each in self._kernels(self.shape.pairs(atoms))])

    def jacobian(self, atoms: Atoms, *, threads: int = 0) -> PairJacobian:
        """Values and derivatives, in double precision, on one thread."""
        pairs, values, derivatives = self.shape.pairs(atoms), [], []
        for kernel in self._kernels(pairs):
            values.append(kernel.values())
            seeds = (np.broadcast_to(row, values[-1].shape) for row in np.eye(self.width))
            derivatives.append(np.stack([kernel.pair_gradients(each) for each in seeds], axis=2))
        centres = np.repeat(np.arange(len(atoms), dtype=np.int32), pairs.counts)
        return PairJacobian(
            np.concatenate(values),
            centres,
            pairs.neighbours,
            pairs.vectors,
            np.concatenate(derivatives),
        )

    def torch(
        self, numbers: np.ndarray, positions: torch.Tensor, cell: torch.Tensor, pbc: Sequence[bool]
    ) -> torch.Tensor:
        """The values in plain torch operations, with derivatives of any order."""
        from uqpot.descriptors.plain_expansion import describe  # It imports torch.

        return describe(self.shape, self.tables[0], self.mixes[0], numbers, positions, cell, pbc)

    def of_fit(self, *indices: int) -> Learned:
        return replace(self, tables=self.tables[[*indices]], mixes=self.mixes[[*indices]])

    def joined(self, others: Sequence[Learned]) -> Learned:
        tables, mixes = zip(*((each.tables, each.mixes) for each in (self, *others)), strict=True)
        return replace(self, tables=np.concatenate(tables), mixes=np.concatenate(mixes))

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        numbers = {"cutoff": self.cutoff, "degree": self.shape.degree}
        arrays = {name: np.array([value], float) for name, value in numbers.items()}
        return arrays | {"tables": self.tables, "mixes": self.mixes}

    @property
    def summary(self) -> str:
        shape, fits = self.shape, f", in {len(self.tables)} fits" * (len(self.tables) > 1)
        return (
            f"learned, {self.width} values from {shape.radial} radial and {shape.angular} angular "
            f"channels to degree {shape.degree}{fits}"
        )

    def _kernels(self, pairs: Pairs[np.ndarray]) -> Iterator[_native.DoubleBatch]:
        ends = np.append(0, np.cumsum(pairs.counts))
        n_atoms = len(pairs.counts)
        for first, last in pairwise([0, *range(_CHUNK_ATOMS, n_atoms, _CHUNK_ATOMS), n_atoms]):
            own = slice(ends[first], ends[last])
            yield _native.DoubleBatch(
                self.shape.native(),
                pairs.counts[first:last],
                pairs.neighbours[own],
                pairs.kinds[own],
                pairs.vectors[own],
                self.tables[0],
                self.mixes[0],
            )
