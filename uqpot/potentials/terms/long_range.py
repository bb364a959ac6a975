"""Charges and dispersion, which reach beyond the cutoff. Each fit has its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from uqpot.potentials.terms.term import Term


@dataclass(frozen=True, eq=False)
class Charges(Term):
    """Each atom has its element's fixed charge, and takes more from its neighbours.

    With d the vector from atom i to a neighbour j within the cutoff, and f, u and v three
    functions of d² for each ordered pair of elements, i takes f + u d·V from j, where V is the sum
    of v d over i's neighbours. So f is a bond's polarity, and V an induced dipole. Charge only
    moves between neighbours, so no region gains a net charge from its distortions.
    """

    name = "charges"

    width: np.ndarray  # (1,), in Å: of each atom's Gaussian cloud
    total: np.ndarray  # (1,), in e: the training frames' total charge
    fixed: np.ndarray  # (fits, elements), in e
    # Knots of uniform cubic B-splines in d², from 0 to the cutoff's square. The last three are 0.
    basis: np.ndarray  # (knots, functions)
    weights: np.ndarray  # (fits, i's element, j's element, functions, 3): of f, u and v

    @property
    def info(self) -> dict[str, Any]:
        return {"total_charge": self.total.item()}

    def of_fits(self, fits: Sequence[int]) -> Self:
        return replace(self, fixed=self.fixed[[*fits]], weights=self.weights[[*fits]])

    def joined(self, others: Sequence[Self]) -> Self:
        fixed = np.concatenate([each.fixed for each in (self, *others)])
        weights = np.concatenate([each.weights for each in (self, *others)])
        return replace(self, fixed=fixed, weights=weights)


def charges_of(terms: Sequence[Term]) -> Charges | None:
    return next((term for term in terms if isinstance(term, Charges)), None)


@dataclass(frozen=True, eq=False)
class Dispersion(Term):
    """Two distant atoms have the energy -C6 / r⁶, and C6 is the product of their ``roots``."""

    name = "dispersion"

    width: np.ndarray  # (1,), in Å: the attraction levels off within about twice this
    roots: np.ndarray  # (fits, elements), in √(eV Å⁶)

    @property
    def info(self) -> dict[str, Any]:
        return {"c6": (self.roots[0] ** 2).tolist()}

    def of_fits(self, fits: Sequence[int]) -> Self:
        return replace(self, roots=self.roots[[*fits]])

    def joined(self, others: Sequence[Self]) -> Self:
        return replace(self, roots=np.concatenate([each.roots for each in (self, *others)]))
