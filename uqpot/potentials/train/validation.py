"""Measures a fit's errors and signals on frames that it has not seen, for calibration."""

from uqpot.optimisers.course import Course
from uqpot.potentials.data.batched import sample_of
from uqpot.potentials.data.dataset import Dataset
from uqpot.potentials.fit.freezing import with_terms
from uqpot.potentials.kinds.learned.batches import PairSet
from uqpot.potentials.kinds.learned.fitter import LearnedFitter
from uqpot.potentials.model.model_file import Parameters
from uqpot.potentials.model.potential import Model
from uqpot.potentials.settings import Settings
from uqpot.potentials.train.plan import Plan
from uqpot.potentials.trust.calibration import Measured, carried_over
from uqpot.potentials.trust.evaluation import collect_errors, join_errors

_HEALTHY_ATOMS = 120_000  # on which the tails of σ and novelty are measured
_MATCHING_ATOMS = 8000  # on which the σ of two stages is compared


def on_held_out(fitted: Parameters, dataset: Dataset) -> Measured:
    """With no such frames, as when Ctrl-C ends a cross-validation, on the training frames."""
    raw, frames = Model.from_parameters(fitted), dataset.frames
    if not dataset.held_out:
        errors = collect_errors(raw, frames)
        return Measured(fitted, frames, errors, errors, "training frames (so σ is too small)")
    errors = collect_errors(raw, dataset.held_out)
    own = collect_errors(raw, sample_of(frames, _HEALTHY_ATOMS), stress_sigma=False)
    return Measured(fitted, frames, errors, join_errors([errors, own]), "held-out frames")


def cross_validated(
    fitted: Parameters, plan: Plan, dataset: Dataset, settings: Settings, course: Course
) -> Measured | None:
    """The errors of each fold that was fitted to the end stand for those of ``fitted``."""
    parts = []
    for number, (kept, left_out) in enumerate(dataset.folds, 1):
        if course.interrupted:
            break
        course.say(f"Cross-validating σ: fold {number} of {len(dataset.folds)}")
        with course.quietly():
            own = plan.fitter(plan.batched(kept, [], settings), course).fit(settings)
        if not course.interrupted:
            model = Model.from_parameters(with_terms(own, plan.terms))
            parts.append(collect_errors(model, left_out))
    if not parts:
        return None
    errors = join_errors(parts)
    return Measured(fitted, dataset.frames, errors, errors, "cross-validation")


def finished(
    first: Parameters, plan: Plan, dataset: Dataset, settings: Settings, course: Course
) -> Measured | None:
    """Trained on from ``first`` with the held-out frames too, once they have measured it."""
    errors, frames = collect_errors(Model.from_parameters(first), dataset.held_out), dataset.all
    data = plan.batched(frames, [], settings)
    assert isinstance(data, PairSet)
    last = LearnedFitter(data, course, first, plan.lone, finishing=True).fit(settings)
    if course.interrupted:
        return None
    last = with_terms(last, plan.terms)
    own = collect_errors(
        Model.from_parameters(last), sample_of(frames, _HEALTHY_ATOMS), stress_sigma=False
    )
    common = sample_of(dataset.frames, _MATCHING_ATOMS)
    errors = carried_over(
        errors, *(collect_errors(Model.from_parameters(p), common) for p in (first, last))
    )
    source = "frames held out until the last stage"
    return Measured(last, frames, errors, join_errors([errors, own]), source, pessimistic=True)
