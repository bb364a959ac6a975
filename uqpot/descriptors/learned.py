"""The learned descriptor: invariants of moments whose radial functions were trained."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise, product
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
class RadialFactors:
    """The weights of elements a and b are ``shared`` plus ``specific``, contracted with the outer
    product of their embeddings, each with a 1 in front, times ``priors``. So two elements that
    never met still get what is known of each, and only ``edges`` grows with the pairs.
    """

    inner: np.ndarray  # (1,), in Å: the first Gaussian's centre
    edges: np.ndarray  # (elements, elements), in Å: inside these, the basis is extrapolated
    priors: np.ndarray  # (products,)
    shared: np.ndarray  # (basis, channels)
    specific: np.ndarray  # (products, basis, channels)
    embedding: np.ndarray  # (elements, rank)

    def knots(self, shape: _native.LearnedShape, centre: int, neighbour: int) -> np.ndarray:
        """(knots, channels), in double precision."""
        codes = (np.append(1.0, self.embedding[element]) for element in (centre, neighbour))
        products = np.outer(*codes).ravel()[1:] * self.priors
        specific = products @ self.specific.reshape(len(products), -1)
        weights = self.shared + specific.reshape(self.shared.shape)
        edge = float(self.edges[centre, neighbour])
        return shape.radial_basis(self.inner.item(), len(weights), edge) @ weights


@dataclass(frozen=True, eq=False)
class Learned(Descriptor):
    """One or more fits of a shape. Values and derivatives are those of the first.

    The splines come from ``dense`` if there is one, and otherwise from ``factors``, for the
    elements of each structure.
    """

    kind = "learned"

    shape: Shape
    dense: np.ndarray | None  # as ``tables``
    mixes: np.ndarray  # (fits, degrees, cubic, angular)
    factors: tuple[RadialFactors, ...] = ()  # by fit; fine-tuning goes on from these

    @classmethod
    def from_arrays(cls, elements: Sequence[str], arrays: Mapping[str, np.ndarray]) -> Learned:
        dense, mixes = arrays.get("tables"), arrays["mixes"]
        factors = tuple(
            RadialFactors(*(arrays[f"radials{fit}.{each.name}"] for each in fields(RadialFactors)))
            for fit in range(len(mixes))
            if f"radials{fit}.shared" in arrays
        )
        channels = (factors[0].shared if dense is None else dense).shape[-1]
        intervals, degree = (int(arrays[name].item()) for name in ("intervals", "degree"))
        cubic, angular = mixes.shape[2:]
        sizes = intervals, channels - angular, angular, cubic, degree
        return cls(Shape(tuple(elements), arrays["cutoff"].item(), *sizes), dense, mixes, factors)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Learned)
            and self.shape == other.shape
            and self.arrays.keys() == other.arrays.keys()
            and all(np.array_equal(own, other.arrays[name]) for name, own in self.arrays.items())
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

    @property
    def tables(self) -> np.ndarray:
        """(fits, centre, neighbour, knots, channels), the angular channels first."""
        every = range(len(self.elements))
        return np.array([self._table(fit, every) for fit in range(len(self.mixes))])

    def values(self, atoms: Atoms, *, threads: int = 0) -> np.ndarray:
        """(atoms, width), in double precision, on one thread."""
        kernels = self._kernels(atoms, self.shape.pairs(atoms))
        return np.concatenate([each.values() for each in kernels])

    def jacobian(self, atoms: Atoms, *, threads: int = 0) -> PairJacobian:
        """Values and derivatives, in double precision, on one thread."""
        pairs, values, derivatives = self.shape.pairs(atoms), [], []
        for kernel in self._kernels(atoms, pairs):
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

        used = self._used(numbers)
        shape = replace(self.shape, elements=tuple(self.elements[index] for index in used))
        return describe(shape, self._table(0, used), self.mixes[0], numbers, positions, cell, pbc)

    def of_fit(self, *indices: int) -> Learned:
        dense = None if self.dense is None else self.dense[[*indices]]
        factors = tuple(self.factors[index] for index in indices if self.factors)
        return Learned(self.shape, dense, self.mixes[[*indices]], factors)

    def joined(self, others: Sequence[Learned]) -> Learned:
        parts, dense = (self, *others), None
        if any(part.dense is not None for part in parts):
            dense = np.concatenate([part.tables for part in parts])
        factors = tuple(own for part in parts for own in part.factors)
        return Learned(self.shape, dense, np.concatenate([part.mixes for part in parts]), factors)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        names = "cutoff", "degree", "intervals"
        arrays = {name: np.array([getattr(self.shape, name)], float) for name in names}
        for fit, factors in enumerate(self.factors):
            arrays |= {f"radials{fit}.{name}": each for name, each in vars(factors).items()}
        return (
            arrays | {"mixes": self.mixes} | ({} if self.dense is None else {"tables": self.dense})
        )

    @property
    def summary(self) -> str:
        shape, fits = self.shape, f", in {len(self.mixes)} fits" * (len(self.mixes) > 1)
        return (
            f"learned, {self.width} values from {shape.radial} radial and {shape.angular} angular "
            f"channels to degree {shape.degree}{fits}"
        )

    def _used(self, numbers: np.ndarray) -> list[int]:
        """The indices of the elements that are present."""
        return sorted(set(self.element_indices(numbers).tolist())) or [0]

    def _table(self, fit: int, used: Sequence[int]) -> np.ndarray:
        if self.dense is not None:
            return self.dense[fit][np.ix_(used, used)]
        for pair in product(used, used):
            if (fit, *pair) not in self._knots:
                self._knots[fit, *pair] = self.factors[fit].knots(self.shape.native(), *pair)
        return np.array([[self._knots[fit, a, b] for b in used] for a in used])

    @cached_property
    def _knots(self) -> dict[tuple[int, int, int], np.ndarray]:
        """Of the pairs that have been met, by fit, centre and neighbour."""
        return {}

    def _kernels(self, atoms: Atoms, pairs: Pairs[np.ndarray]) -> Iterator[_native.DoubleBatch]:
        used = self._used(atoms.numbers)
        kinds_in_use = [a * len(self.elements) + b for a, b in product(used, used)]
        kinds, table = np.searchsorted(kinds_in_use, pairs.kinds), self._table(0, used)
        ends = np.append(0, np.cumsum(pairs.counts))
        n_atoms = len(pairs.counts)
        for first, last in pairwise([0, *range(_CHUNK_ATOMS, n_atoms, _CHUNK_ATOMS), n_atoms]):
            own = slice(ends[first], ends[last])
            yield _native.DoubleBatch(
                self.shape.native(len(used)),
                pairs.counts[first:last],
                pairs.neighbours[own],
                kinds[own],
                pairs.vectors[own],
                table,
                self.mixes[0],
            )
