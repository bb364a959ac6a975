"""What is settled before any fit: the frames, their split, the recipe and the starting model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from uqpot.files import fingerprint
from uqpot.optimisers.placement import placed_on
from uqpot.potentials.data.batched import TrainingSet
from uqpot.potentials.data.dataset import (
    Dataset,
    Validation,
    keeping_neighbours,
    read,
    screen,
    split,
)
from uqpot.potentials.kinds.base import Kind
from uqpot.potentials.model.model_file import Parameters
from uqpot.potentials.model.potential import Model
from uqpot.potentials.settings import Settings
from uqpot.potentials.terms.d3 import damping_of, with_d3
from uqpot.potentials.terms.registry import planned_terms
from uqpot.potentials.terms.term import Term
from uqpot.potentials.train.replay import with_replay
from uqpot.structures.labels import Frame, fingerprint_of
from uqpot.structures.readers import Data, blaming


class Request(NamedTuple):
    """What a plan is made from, beside the options."""

    screened: Dataset  # not yet split
    start: Model | None
    validation: Validation
    fingerprint: str  # of the frames as they were read, and of the starting model


class Plan(NamedTuple):
    """It serves every method and every trial of a search."""

    request: Request
    dataset: Dataset
    kind: Kind
    recipe: Any  # only the kind reads it
    batched: TrainingSet
    start: Parameters | None
    terms: Sequence[Term]
    summary: str

    def check_usable(self, frames: Sequence[Frame]) -> None:
        """A fault in frames that are needed later should not wait until the fit is done."""
        for frame in frames:
            with blaming(frame.origin):
                self.batched.featuriser.descriptor.neighbour_list(frame.atoms).pairs()


def prepare(
    data: Data | list[Frame],
    valid: Data | list[Frame] | None,
    settings: Settings,
    start: Model | None = None,
    validation: Validation = "folds",
    replay: bool = True,
) -> Plan:
    """Read, screen and plan. Without ``replay``, the data is all that ``start`` should know."""
    placed_on(settings.device)  # These faults are named before the files are read.
    if settings.add_d3:
        damping_of(settings.add_d3)
    given = keeping_neighbours(read(data, valid, settings), settings)
    sources = fingerprint_of(given.frames), fingerprint_of(given.held_out), start and start.content
    frames, held_out = (with_d3(part, settings.add_d3) for part in given[:2])
    screened = screen(given._replace(frames=frames, held_out=held_out), settings)
    if start and replay:
        screened = with_replay(screened, start, settings.replay)
    return make_plan(Request(screened, start, validation, fingerprint(*sources)), settings)


def make_plan(request: Request, settings: Settings) -> Plan:
    kind, screened = settings.kind, request.screened
    start = request.start.parameters if request.start else None
    recipe = kind.recipe(screened.fitted, settings, start)
    start = start and kind.adapted(start, screened.fitted)
    dataset = split(screened, settings.seed, request.validation)
    batched = kind.batches(recipe, dataset.fitted, dataset.held_out, settings)
    seen = batched.featuriser.descriptor
    terms = planned_terms(seen, [*screened.all, *screened.background], settings, start)
    tested = f"{len(dataset.held_out)} held out" if dataset.held_out else "cross-validated"
    if screened.background:
        tested += f", and {len(screened.background)} model-labelled"
    summary = (
        f"{', '.join(seen.elements)}: {len(dataset.frames)} training frames "
        f"({sum(len(frame.atoms) for frame in dataset.frames)} atoms), {tested}. "
        f"Cutoff {seen.cutoff:g} Å, {seen.width} {kind.adjective} functions per atom."
        f"{kind.choices(recipe)}"
    )
    plan = Plan(request, dataset, kind, recipe, batched, start, terms, summary)
    plan.check_usable(screened.held_out)
    return plan
