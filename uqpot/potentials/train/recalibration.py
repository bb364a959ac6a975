"""``uqpot.calibrate``: refit σ, or add it, leaving energies and forces as they are."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uqpot.errors import InputError, warn
from uqpot.files import PathLike
from uqpot.potentials.data import survey
from uqpot.potentials.data.batched import sample_of
from uqpot.potentials.data.dataset import check_labels, splits
from uqpot.potentials.model.model_file import Parameters
from uqpot.potentials.model.potential import Model, as_model
from uqpot.potentials.settings import Settings, kind_of
from uqpot.potentials.train.validation import held_out_errors
from uqpot.potentials.trust.calibration import (
    Measured,
    calibrate_measured,
    calibrated,
    uncalibrated,
)
from uqpot.potentials.trust.compositions import with_open_zeros, without_open_energies
from uqpot.potentials.trust.evaluation import collect_errors, join_errors, trained_on
from uqpot.potentials.trust.landmarks import CLUSTERED_ATOMS, landmark_arrays
from uqpot.potentials.trust.ranges import range_arrays
from uqpot.structures.checks.charge_states import check_one_state
from uqpot.structures.checks.signatures import signatures
from uqpot.structures.labels import Frame, LabelKeys
from uqpot.structures.readers import Data, read_frames

_LEAVE_OUT_FOLDS = 5
_EASY, _OWN = 0.6, 1e-3  # of the validation error


def calibrate(
    model: Model | PathLike,
    data: Data,
    *,
    valid: Data | None = None,
    units: str | None = None,
    energy_key: str | None = None,
    forces_key: str | None = None,
    stress_key: str | None = None,
    stress_unit: str | None = None,
    type_map: Sequence[str] | str | None = None,
    every: int = 1,
) -> Model:
    """A copy of ``model`` with the same energies and forces, and a new scale of σ.

    For a model with σ, ``data`` are frames that it was not trained on, and only the scale changes.
    A few training frames among them are left out, and half or more are refused.
    A model without σ, such as an imported one, gets the default method and ``novelty``: ``data``
    are its training frames, and ``valid`` frames set the scale. n2p2 data files are read in
    ``units``, by default those of the imported potential.
    """
    loaded = as_model(model)
    parameters, units = loaded.parameters, units or loaded.data_units
    keys = LabelKeys(energy_key, forces_key, stress_key, stress_unit)
    types = loaded.type_names(type_map)
    frames = read_frames(data, keys, units, types, every=every)
    held_out = [] if valid is None else read_frames(valid, keys, units, types)
    check_one_state([*frames, *held_out])
    if "method" in parameters.record:
        if held_out:
            warn("This model has σ already, so only the --valid frames are used.")
        raw = uncalibrated(parameters)
        telling = without_open_energies(_unseen(loaded, held_out or frames), parameters)
        errors = collect_errors(Model.from_parameters(replace(raw, open_zeros=None)), telling)
        rescaled = calibrated(raw, errors, "frames given to calibrate")
        _check_not_easy(parameters, rescaled)
        return Model.from_parameters(rescaled)

    loaded = Model.from_parameters(parameters := replace(parameters, signatures=signatures(frames)))
    held_out = held_out and _unseen(loaded, held_out)
    before = collect_errors(loaded, [*frames, *held_out])["forces"]
    kind, settings = kind_of(parameters), Settings(method="laplace")
    check_labels(frames, settings)
    if lacking := set(parameters.descriptor.elements).difference(survey.elements_of(frames)):
        raise InputError(
            f"The training frames hold no {', '.join(sorted(lacking))}. Give them all."
        )
    if np.mean(before.error**2) > 0.8 * np.mean(before.target**2):
        raise InputError("The potential does not predict these forces at all. Check the units.")
    raw = kind.with_uncertainty(parameters, frames, settings)
    if held_out:
        errors, source = held_out_errors(raw, frames, held_out), "held-out frames"
    else:
        warn(
            "Without --valid frames, σ is scaled on training frames left out of the posterior in "
            "turn. The potential itself has seen them, so σ may be too small."
        )
        parts = [
            collect_errors(
                Model.from_parameters(kind.with_uncertainty(parameters, kept, settings)), left_out
            )
            for kept, left_out in splits(frames, _LEAVE_OUT_FOLDS, seed=0, required=True)
        ]
        errors, source = join_errors(parts), "leave-out residuals of the training frames"
    raw = replace(
        raw,
        record=raw.record | {"method": settings.method_name},
        landmarks=landmark_arrays(raw.descriptor, sample_of(frames, CLUSTERED_ATOMS), frames),
        trust=range_arrays(raw.descriptor, frames),
    )
    scaled = calibrate_measured(Measured(raw, frames, errors, source))
    return Model.from_parameters(with_open_zeros(scaled, frames))


def _unseen(model: Model, frames: list[Frame]) -> list[Frame]:
    """Published test sets often repeat a few training frames, and serve well without them."""
    seen = trained_on(model, frames) or []
    found = f"{len(seen)} of the {len(frames)} frames are training frames"
    if 2 * len(seen) >= len(frames):
        raise InputError(
            f"{found}, from {seen[0].origin} on. Their small errors would make σ too small. Give "
            "frames that the model has not seen."
        )
    if seen:
        warn(f"{found}, the first being {seen[0].origin}. They are left out.")
    left_out = set(map(id, seen))
    return [frame for frame in frames if id(frame) not in left_out]


def _check_not_easy(before: Parameters, after: Parameters) -> None:
    old, new = (each.record["validation"]["all"]["forces"]["rmse"] for each in (before, after))
    found = (
        f"The force error on these frames is {1e3 * new:.3g} meV/Å, and it was {1e3 * old:.3g} on "
        "those that last set σ."
    )
    if new < _OWN * old:
        raise InputError(f"{found} Only the model's own forces agree so well. Give real labels.")
    if new < _EASY * old:
        warn(f"{found} σ will be too small for frames that are harder than these.")
