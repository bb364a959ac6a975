"""The default limits on σ and novelty, above which a frame is saved or a run is stopped."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from uqpot.potentials.model.model_file import Parameters
from uqpot.uq.calibration import Tail

_LARGE_FORCE = 0.95  # a quantile of the lengths of the training forces
_SAVE_SHARE, _STOP_SHARE = 1 / 9, 1 / 3  # of that force
# How many checks of a whole healthy system pass, on average, before one atom crosses a threshold.
_CHECKS_PER_SAVE, _CHECKS_PER_STOP = 10, 10_000
# Long healthy runs pass the tail of novelty up to fivefold. A twin's σ sees what is new by itself.
_TWINS_MARGIN = 6
_TYPICAL_RUN = 1000  # atoms


class Thresholds(NamedTuple):
    """Above ``save`` a frame is worth labelling; above ``stop`` the run should not be trusted."""

    save: float
    stop: float


def tolerances(forces: Iterable[np.ndarray]) -> Thresholds:
    """Force errors that matter for a material with these forces, however well it was fitted.
    Atoms that symmetry holds still say nothing of that."""
    lengths = np.linalg.norm(np.concatenate(list(forces)), axis=1)
    large = float(np.quantile(lengths[lengths > 1e-3 * lengths.mean()], _LARGE_FORCE))
    return Thresholds(_SAVE_SHARE * large, _STOP_SHARE * large)


def thresholds(parameters: Parameters, n_atoms: int, signal: str) -> Thresholds:
    """Novelty, and the σ of a model that stores no tolerances, get limits from their tails."""
    stored: Sequence[float] | None = parameters.record["calibration"].get("limits")
    if signal == "force_sigma" and stored:
        return Thresholds(*stored)
    checks = _CHECKS_PER_SAVE, _CHECKS_PER_STOP
    save, stop = (_healthy_peak(parameters, signal, n_atoms * each) for each in checks)
    return Thresholds(save, stop * (_TWINS_MARGIN if parameters.twin else 1))


def shortfall(parameters: Parameters) -> str | None:
    """Says so if frames like the training data would stop a run."""
    stop = thresholds(parameters, _TYPICAL_RUN, "force_sigma").stop
    peak = _healthy_peak(parameters, "force_sigma", _TYPICAL_RUN)
    if peak <= stop:
        return None
    return (
        f"This model is too poor for its stop limit of {stop:.2g} eV/Å: among {_TYPICAL_RUN:,} "
        f"atoms like its training data, the largest σ is about {peak:.2g}. Check the labels, add "
        "data or try --preset accurate, or keep to milder conditions than the data's."
    )


def _healthy_peak(parameters: Parameters, signal: str, n_atoms: float) -> float:
    """What one in so many healthy atoms exceeds."""
    tails = parameters.record["calibration"]["tails"][signal]
    return max(
        Tail(*tails[symbol]).exceeded_once_in(n_atoms)
        * (element.force_scale if signal == "force_sigma" else 1.0)
        for symbol, element in zip(parameters.descriptor.elements, parameters.elements, strict=True)
    )
