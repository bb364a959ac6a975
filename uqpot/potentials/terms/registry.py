"""Every kind of term, in the order in which a model lists them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from uqpot.potentials.terms.core import Core
from uqpot.potentials.terms.long_range import Charges, Dispersion
from uqpot.potentials.terms.second_hop import SecondHop
from uqpot.potentials.terms.term import Term

if TYPE_CHECKING:
    from uqpot.descriptors.base import Neighbourhood
    from uqpot.potentials.model.model_file import Parameters
    from uqpot.potentials.options import TrainingOptions
    from uqpot.structures.labels import Frame

TERMS: tuple[type[Term], ...] = (Core, Charges, Dispersion, SecondHop)


def planned_terms(
    descriptor: Neighbourhood,
    frames: Sequence[Frame],
    settings: TrainingOptions,
    start: Parameters | None,
) -> tuple[Term, ...]:
    """Those that are settled before any fit. The others are trained with the networks."""
    cores = (term for term in (start.terms if start else ()) if isinstance(term, Core))
    earlier = next(((start.descriptor.elements, core) for core in cores if start), None)
    core = Core.planned(descriptor, frames, settings, earlier)
    return () if core is None else (core,)
