"""What a model, its file and its training ask of a term."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

if TYPE_CHECKING:
    from uqpot.descriptors.base import Neighbourhood
    from uqpot.potentials.model.potential import Model
    from uqpot.potentials.options import TrainingOptions
    from uqpot.structures.labels import Frame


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

    @classmethod
    @abstractmethod
    def planned(
        cls,
        descriptor: Neighbourhood,
        frames: Sequence[Frame],
        settings: TrainingOptions,
        start: tuple[Sequence[str], Self] | None,
    ) -> Self | None:
        """Before any fit: the term, if the settings ask for it. ``start`` holds the elements and
        the term of a starting model that has one."""

    @abstractmethod
    def adapted_to(self, model: Model) -> Self:
        """After the last fit: the term as it joins ``model``, which does not have it yet. Errors
        are measured with the planned term, so the two must agree on the data."""

    @abstractmethod
    def check(self, model: Model) -> None:
        """Warns if the term does not do its job in the finished ``model``."""
