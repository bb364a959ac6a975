"""The limits on doubt, σ and novelty, above which a frame is saved or a run is stopped."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uqpot import _native
from uqpot.potentials.model.model_file import Parameters
from uqpot.structures.labels import Frame

SIGNALS = ("doubt", "force_sigma", "novelty")
STOP_SHARE, _SAVE_SHARE = 1 / 3, 1 / 9  # of a large force: errors that matter for the material
_LARGE_FORCE = 0.95  # a quantile of the lengths of the training forces
_PRIOR_ATOMS = 21  # An element with few atoms takes its large force mostly from the others.
_NOVELTY_MARGIN = 10  # Long healthy runs go several times as high as held-out frames.

# Files of versions 1 and 2 hold power laws, fitted to this share of a signal's healthy values.
_TAIL = 0.02
# How many checks of a whole healthy system pass, by such a law, before one atom crosses a limit.
_CHECKS_PER_SAVE, _CHECKS_PER_STOP, _TWINS_MARGIN = 10, 10_000, 6


class Thresholds(NamedTuple):
    """Above ``save`` a frame is worth labelling; above ``stop`` the run should not be trusted."""

    save: float
    stop: float


def large_forces(frames: Sequence[Frame], elements: Sequence[str]) -> tuple[float, np.ndarray]:
    """Of all atoms, and of each element's. Atoms that symmetry holds still say nothing of that."""
    labelled = [frame for frame in frames if len(frame.known_forces)]
    lengths = np.linalg.norm(np.concatenate([frame.known_forces for frame in labelled]), axis=1)
    symbols = np.concatenate([np.array(f.atoms.symbols)[f.has_force] for f in labelled])
    moving = lengths > 1e-3 * lengths.mean()
    prior = np.quantile(lengths[moving], np.linspace(0, 1, _PRIOR_ATOMS).clip(max=_LARGE_FORCE))
    own = [np.append(lengths[moving & (symbols == symbol)], prior) for symbol in elements]
    overall = float(np.quantile(lengths[moving], _LARGE_FORCE))
    return overall, np.array([np.quantile(each, _LARGE_FORCE) for each in own])


def recorded_limits(large_force: float, high_novelty: float) -> dict[str, Thresholds]:
    return {
        "limits": Thresholds(_SAVE_SHARE * large_force, STOP_SHARE * large_force),
        "novelty_limits": Thresholds(high_novelty, _NOVELTY_MARGIN * high_novelty),
    }


def thresholds(parameters: Parameters, n_atoms: int, signal: str) -> Thresholds:
    if signal == "doubt":
        return Thresholds(_native.GuardTuning().save_level, 1.0)
    calibration = parameters.record["calibration"]
    if stored := calibration.get("limits" if signal == "force_sigma" else "novelty_limits"):
        return Thresholds(*stored)
    scales = [e.force_scale if signal == "force_sigma" else 1.0 for e in parameters.elements]
    starts, powers = np.array(
        [calibration["tails"][signal][symbol] for symbol in parameters.descriptor.elements]
    ).T
    save, stop = (
        float(np.max(scales * starts * max(_TAIL * n_atoms * checks, 1.0) ** powers))
        for checks in (_CHECKS_PER_SAVE, _CHECKS_PER_STOP)
    )
    return Thresholds(save, stop * (_TWINS_MARGIN if parameters.twin else 1))


def shortfall(parameters: Parameters) -> str | None:
    """Says so if frames like the training data would stop a run."""
    if (doubt := parameters.record["calibration"].get("held_out_doubt", 0)) <= 1:
        return None
    return (
        "This model is too poor for a guard: on frames like its training data, σ alone takes one "
        f"atom in 1,000 to a doubt of {doubt:.2g}, where 1 stops a run. Check the labels, add data "
        "or try --preset accurate, or keep to milder conditions than the data's."
    )
