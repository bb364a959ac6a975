"""Sets a potential's σ scales, conformal scores and limits from held-out errors."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import gmean

from uqpot.errors import InputError, warn
from uqpot.potentials.model.limits import STOP_SHARE, large_forces, recorded_limits
from uqpot.potentials.model.model_file import Parameters
from uqpot.potentials.model.predictor import count_members
from uqpot.potentials.trust import sigma_shape
from uqpot.potentials.trust.evaluation import NO_GROUP, Errors, Rows, summarise
from uqpot.structures.labels import Frame
from uqpot.uq.calibration import coverage_scale, supported_scale, thinned, variance_scale

FEWEST_FRAMES = 10
_HIGH = 0.999  # the quantile of held-out atoms that stands for the worst of a healthy frame
_STILL = 1e-4  # eV/Å: a smaller force, with a smaller error, is one that symmetry holds at zero
# Over eight fits with a single dopant atom, that element needed 1.3 to 13 times its host's scale.
# Six times covers 94% of their errors, and the excess falls as the root of the count of atoms.
_LONE_EXCESS = 5.0


class Measured(NamedTuple):
    """An uncalibrated potential, and what its calibration rests on."""

    parameters: Parameters
    frames: Sequence[Frame]  # that it was trained on
    errors: Errors  # on frames that it was not
    source: str  # of the errors, in words
    pessimistic: bool = False  # whether the potential has improved since, which is margin enough


def calibrate_measured(measured: Measured) -> Parameters:
    parameters, frames, errors, source, pessimistic = measured
    symbols, forces = parameters.descriptor.elements, _complete(errors)["forces"]
    record = parameters.record | _counts(frames)

    exponent = sigma_shape.likeliest_exponent(forces, symbols) if parameters.twin else 1.0
    shape = {"knees": sigma_shape.knees(forces, symbols), "exponent": np.array([exponent])}
    forces = sigma_shape.bent(forces, symbols, exponent)
    errors = errors | {"forces": forces}
    parameters = calibrated(replace(parameters, record=record), errors, source, not pessimistic)

    scales = np.array([element.force_scale for element in parameters.elements])
    overall, large = large_forces(frames, symbols)
    trust = {"sigma_limits": STOP_SHARE * np.maximum(large, overall)}
    if count_members(parameters):
        trust |= shape | sigma_shape.rise(forces, symbols, scales, large)
    own = [symbols.index(symbol) for symbol in forces.element]
    doubts = forces.sigma_lengths * (scales / trust["sigma_limits"])[own]
    high_doubt, high_novelty = np.quantile([doubts, forces.novelty], _HIGH, axis=1).tolist()
    limits = recorded_limits(overall, max(high_novelty, 1.0))
    record = _noting(parameters.record, held_out_doubt=high_doubt, **limits)
    return replace(parameters, record=record, trust=parameters.trust | trust)


def _counts(frames: Sequence[Frame]) -> dict[str, Any]:
    real = [frame for frame in frames if frame.twin is None]
    return {
        "training_frames": dict(Counter(frame.group() or NO_GROUP for frame in real)),
        "training_atoms": dict(Counter(s for f in frames for s in f.atoms.get_chemical_symbols())),
        "model_labelled_frames": len(frames) - len(real),
    }


def inheriting(later: Parameters, earlier: Parameters, frames: Sequence[Frame]) -> Parameters:
    """A fit to ``frames`` that went on from an ``earlier`` one, with that one's calibration."""
    pairs = zip(later.elements, earlier.elements, strict=True)
    return replace(
        later,
        elements=tuple(replace(new, force_scale=old.force_scale) for new, old in pairs),
        energy_scale=earlier.energy_scale,
        record=earlier.record | _counts(frames),
        trust=earlier.trust,
    )


def matched(later: Parameters, before: Errors, after: Errors) -> Parameters:
    """Rescaled, so that σ on some frames, now as in ``after``, is as large as it was ``before``."""
    gain = {name: 1 / ratio for name, ratio in _ratios(before, after).items()}
    forces, stress = gain.get("forces", 1.0), gain.get("stress", 1.0) * later.stress_scale
    return replace(
        later,
        elements=tuple(replace(e, force_scale=forces * e.force_scale) for e in later.elements),
        energy_scale=gain.get("energy", 1.0) * later.energy_scale,
        record=_noting(later.record, stress_scale=stress),
    )


def uncalibrated(parameters: Parameters) -> Parameters:
    elements = tuple(replace(element, force_scale=1.0) for element in parameters.elements)
    record = _noting(parameters.record, stress_scale=None)
    return replace(parameters, elements=elements, energy_scale=1.0, record=record)


def calibrated(parameters: Parameters, raw: Errors, source: str, wide: bool = True) -> Parameters:
    """``raw`` holds the uncalibrated model's errors on frames that it was not fitted to, and
    ``source`` says what those were. ``wide`` is as in ``coverage_scale``."""
    forces, energy = _complete(raw)["forces"], raw["energy"]
    n_frames = min(len(energy), len(np.unique(forces.frame)))
    if n_frames < FEWEST_FRAMES:
        warn(
            f"σ is calibrated on only {n_frames} frame(s), so it is a rough guide. "
            f"Give {FEWEST_FRAMES} or more."
        )

    scales, scores = _force_scales(parameters, forces, wide)
    found, _ = _scores(energy)
    energy_scale = variance_scale(found)
    scores["energy"] = thinned(found / energy_scale)

    force_scales = np.array([scales[symbol] for symbol in forces.element])
    scaled = raw | {
        "forces": _scaled(forces, force_scales),
        "energy": _scaled(energy, np.array([energy_scale])),
    }
    stress_scale = None
    if "stress" in raw and (raw["stress"].sigma > 0).any():
        stress_scale = coverage_scale(*_scores(raw["stress"]))
        scaled["stress"] = _scaled(raw["stress"], np.array([stress_scale]))
    noted = {"source": source, "frames": n_frames, "scores": scores, "stress_scale": stress_scale}
    record = _noting(parameters.record, **noted) | {"validation": summarise(scaled)}
    elements = zip(parameters.elements, scales.values(), strict=True)
    return replace(
        parameters,
        elements=tuple(replace(element, force_scale=scale) for element, scale in elements),
        energy_scale=energy_scale,
        record=record,
    )


def _force_scales(
    parameters: Parameters, forces: Rows, wide: bool
) -> tuple[dict[str, float], dict[str, list[float]]]:
    """Each element's scale, and its conformal scores. An element with few held-out atoms leans on
    a prior: the other elements' scale, widened for how few of its atoms the fit has seen."""
    symbols = parameters.descriptor.elements
    rows = {s: own for s in symbols if len(own := _telling(forces[forces.element == s]))}
    if not rows:
        raise InputError(
            "Every held-out force is zero, which says nothing of σ. Give frames with displaced "
            "atoms with --valid."
        )
    found = {symbol: _scores(own) for symbol, own in rows.items()}
    measured = {symbol: coverage_scale(*own, wide=wide) for symbol, own in found.items()}
    usual = gmean([*measured.values()], weights=[*map(len, rows.values())])
    scales, scores = {}, {}
    for symbol in symbols:
        n_trained = parameters.record.get("training_atoms", {}).get(symbol, 1)
        prior = float(usual * (1 + _LONE_EXCESS / n_trained**0.5))
        if symbol in rows:
            scales[symbol] = supported_scale(measured[symbol], len(rows[symbol]), prior)
            scores[symbol] = thinned(found[symbol][0] / scales[symbol])
        else:
            scales[symbol], scores[symbol] = prior, []
            warn(
                f"No held-out frame has forces on {symbol}, so its σ is a guess: "
                f"{prior / usual:.2g} times the other elements' scale."
            )
    return scales, scores


def carried_over(held_out: Errors, first: Errors, second: Errors) -> Errors:
    """One model's ``held_out`` errors, with σ on the raw scale of another that went on from it.
    ``first`` and ``second`` are the two models' on frames that both were trained on."""
    ratios = _ratios(first, second)
    return {name: _scaled(rows, np.array([ratios.get(name, 1)])) for name, rows in held_out.items()}


def _ratios(first: Errors, second: Errors) -> dict[str, float]:
    """Of the second's σ to the first's, on the same frames."""
    found = {}
    for name, rows in first.items():
        before, after = rows.sigma_lengths, second[name].sigma_lengths
        if (telling := before > 0.5 * np.median(before)).any():
            found[name] = float(np.median(after[telling] / before[telling]))
    return found


def _complete(errors: Errors) -> Errors:
    if "forces" not in errors or "energy" not in errors:
        raise InputError(
            "The held-out frames need both energies and forces. Give some with --valid."
        )
    return errors


def _noting(record: dict[str, Any], **entries: Any) -> dict[str, Any]:
    return record | {"calibration": record.get("calibration", {}) | entries}


def _telling(forces: Rows) -> Rows:
    """Where most atoms sit in perfect crystals, their errors of zero would shrink σ to nothing.
    Such atoms all count while they are the fewer, and none do once they are twice the others."""
    still = (np.maximum(abs(forces.target), abs(forces.error)) < _STILL).all(axis=1)
    room = 2 * np.sum(~still) - np.sum(still)
    return forces[~still | (np.cumsum(still) <= room)]


def _scores(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """|error| / σ and its frame, less the components whose spread vanishes by symmetry."""
    if not (np.isfinite(rows.sigma).all() and np.isfinite(rows.error).all()):
        raise InputError("The model's predictions on the held-out frames are not finite.")
    informative = rows.sigma > 1e-5 * np.sqrt(np.mean(rows.sigma**2))
    if not informative.any():
        raise InputError(
            "σ is zero on every held-out frame. Use frames with displaced atoms, or for dropout, "
            "more members or a higher rate."
        )
    frames = rows.frame[np.nonzero(informative)[0]]
    return np.abs(rows.error[informative]) / rows.sigma[informative], frames


def _scaled(rows: Rows, scales: np.ndarray) -> Rows:
    return replace(rows, sigma=rows.sigma * scales[:, None], epistemic=rows.epistemic * scales)
