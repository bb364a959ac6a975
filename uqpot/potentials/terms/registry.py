"""Every kind of term, in the order in which a model lists them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from uqpot.potentials.terms.core import Core
from uqpot.potentials.terms.term import Term

if TYPE_CHECKING:
    from uqpot.descriptors.base import Neighbourhood
    from uqpot.potentials.model.model_file import Parameters
    from uqpot.potentials.options import TrainingOptions
    from uqpot.structures.labels import Frame

TERMS: tuple[type[Term], ...] = (Core,)


def planned_terms(
    descriptor: Neighbourhood,
    frames: Sequence[Frame],
    settings: TrainingOptions,
    start: Parameters | None,
) -> tuple[Term, ...]:
    earlier = {t.name: (start.descriptor.elements, t) for t in start.terms} if start else {}
    found = (kind.planned(descriptor, frames, settings, earlier.get(kind.name)) for kind in TERMS)
    return tuple(term for term in found if term is not None)
