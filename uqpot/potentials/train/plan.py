"""What is settled before any fit: the descriptor, the starting model, and where the core begins."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from uqpot.descriptors.acsf import ACSF
from uqpot.descriptors.learned import Learned, Shape
from uqpot.errors import InputError, UqpotWarning
from uqpot.optimisers.course import Course
from uqpot.potentials.data.dataset import Dataset
from uqpot.potentials.data.functions import choose_descriptor
from uqpot.potentials.data.survey import elements_of
from uqpot.potentials.fit.fitter import Fitter
from uqpot.potentials.kinds.fixed.batches import FixedSet
from uqpot.potentials.kinds.fixed.fitter import FixedFitter
from uqpot.potentials.kinds.learned.batches import PairSet
from uqpot.potentials.kinds.learned.fitter import LearnedFitter
from uqpot.potentials.kinds.learned.recipe import Recipe, choose_recipe
from uqpot.potentials.model.model_file import Parameters
from uqpot.potentials.model.potential import Model
from uqpot.potentials.settings import Settings
from uqpot.potentials.terms.registry import planned_terms
from uqpot.potentials.terms.term import Term
from uqpot.potentials.train.starting import on_the_same_zero
from uqpot.structures.labels import Frame
from uqpot.structures.readers import blaming

Batched = PairSet | FixedSet


class Plan(NamedTuple):
    """The one place that tells the kinds of descriptor apart."""

    recipe: Recipe | ACSF
    start: Parameters | None
    terms: Sequence[Term] = ()
    lone: Sequence[Frame] = ()

    @property
    def descriptor(self) -> Shape | ACSF:
        return self.recipe.shape if isinstance(self.recipe, Recipe) else self.recipe

    def check_usable(self, frames: Sequence[Frame]) -> None:
        """A fault in frames that are needed later should not wait until the fit is done."""
        for frame in frames:
            with blaming(frame.origin):
                self.descriptor.neighbour_list(frame.atoms).pairs()

    def batched(
        self, frames: Sequence[Frame], watched: Sequence[Frame], settings: Settings
    ) -> Batched:
        if isinstance(self.recipe, Recipe):
            return PairSet(self.recipe, frames, watched, settings)
        return FixedSet(self.recipe, frames, watched, settings)

    def fitter(self, data: Batched, course: Course) -> Fitter:
        if isinstance(data, PairSet):
            return LearnedFitter(data, course, self.start, self.lone)
        return FixedFitter(data, course, self.start, self.lone)


def choose_plan(dataset: Dataset, settings: Settings, start: Model | None) -> Plan:
    plan = Plan(_recipe(dataset.frames, settings, start), start.parameters if start else None)
    plan.check_usable(dataset.held_out)
    if plan.start and isinstance(plan.recipe, ACSF) and not settings.in_first_format:
        plan = plan._replace(start=on_the_same_zero(plan.start, dataset.frames))
    return plan._replace(
        terms=planned_terms(plan.descriptor, dataset.all, settings, plan.start),
        lone=dataset.lone,
    )


def _recipe(frames: Sequence[Frame], settings: Settings, start: Model | None) -> ACSF | Recipe:
    """The fixed functions, or the recipe of a learned descriptor."""
    if start is None:
        choose = choose_recipe if settings.is_learned else choose_descriptor
        return choose(frames, settings)
    descriptor, elements = start.descriptor, elements_of(frames)
    if isinstance(descriptor, Learned):
        if lost := [element for element in start.elements if element not in elements]:
            message = f"The frames hold no {', '.join(lost)}, so the new model will not either."
            warnings.warn(message, UqpotWarning, stacklevel=5)
        recipe = choose_recipe(frames, settings, descriptor.cutoff)
        return recipe._replace(shape=replace(descriptor.shape, elements=elements))
    if unknown := set(elements) ^ set(start.elements):
        raise InputError(
            f"The frames must hold the starting model's elements and no others: "
            f"{', '.join(start.elements)}. They differ in {', '.join(sorted(unknown))}. "
            "Only a learned model can take new elements."
        )
    assert isinstance(descriptor, ACSF)
    return descriptor
