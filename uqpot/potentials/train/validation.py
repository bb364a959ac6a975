"""Measures a fit's errors on frames that it has not seen, for calibration."""

from uqpot.potentials.data.batched import sample_of
from uqpot.potentials.data.dataset import Dataset
from uqpot.potentials.model.model_file import Parameters
from uqpot.potentials.model.potential import Model
from uqpot.potentials.trust.calibration import Measured, carried_over
from uqpot.potentials.trust.compositions import with_open_zeros, without_open_energies
from uqpot.potentials.trust.evaluation import Errors, collect_errors
from uqpot.structures.labels import Frame

MATCHING_ATOMS = 8000  # on which the σ of two stages is compared


def measure(
    dataset: Dataset,
    fitted: Parameters,
    folds: Errors | None = None,
    finished: Parameters | None = None,
) -> Measured:
    """The errors of the ``folds`` stand for those of ``fitted``, and its errors on the held-out
    frames for those of a model that was ``finished`` on them."""
    raw, frames = Model.from_parameters(fitted), dataset.fitted
    if folds is not None:
        return Measured(fitted, frames, folds, "cross-validation")
    if not dataset.held_out:  # Ctrl-C has ended a cross-validation.
        errors = collect_errors(raw, dataset.frames)
        return Measured(fitted, frames, errors, "training frames (so σ is too small)")
    errors = held_out_errors(fitted, frames, dataset.held_out)
    if finished is None:
        return Measured(fitted, frames, errors, "held-out frames")
    last, common = Model.from_parameters(finished), sample_of(frames, MATCHING_ATOMS)
    errors = carried_over(errors, collect_errors(raw, common), collect_errors(last, common))
    source = "frames held out until the last stage"
    return Measured(finished, [*frames, *dataset.held_out], errors, source, pessimistic=True)


def held_out_errors(fitted: Parameters, frames: list[Frame], held_out: list[Frame]) -> Errors:
    """Of a fit to ``frames``, less the energies that their compositions leave open."""
    telling = without_open_energies(held_out, with_open_zeros(fitted, frames))
    return collect_errors(Model.from_parameters(fitted), telling)
