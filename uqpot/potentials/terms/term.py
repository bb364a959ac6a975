"""What a model, its file and its training ask of a term."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

if TYPE_CHECKING:
    from uqpot.potentials.model.potential import Model


class Term(ABC):
    """An energy that is added to the networks'. It is a dataclass whose fields are arrays, which
    the file holds as ``name.field``. The engines read them in terms.cpp."""

    name: ClassVar[str]

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return vars(self)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(**arrays)

    @property
    @abstractmethod
    def info(self) -> dict[str, Any]:
        """What it adds to ``Model.info``."""

    def of_fits(self, fits: Sequence[int]) -> Self:
        """The term of a model that keeps only these of the descriptor's fits."""
        return self

    def joined(self, others: Sequence[Self]) -> Self:
        """The term of a model that has this one's fits, and then the others'."""
        return self

    def lone_energy(self, fit: int, element: int) -> float:
        """What it gives an isolated atom."""
        return 0.0

    def adapted_to(self, model: Model) -> Self:
        """After the last fit: the term as it joins ``model``, which does not have it yet. Errors
        are measured before this, so the two must agree on the data."""
        return self

    def check(self, model: Model) -> None:  # noqa: B027
        """Warns if the term does not do its job in the finished ``model``."""


def joined_terms(parts: Sequence[Sequence[Term]]) -> tuple[Term, ...]:
    """From the terms of models that become the fits of one."""
    return tuple(first.joined(others) for first, *others in zip(*parts, strict=True))
