"""How far each frame's labels lie from a first fit, beside what is usual for such a frame."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from uqpot.potentials.model.potential import Model
from uqpot.structures.checks.screening import element_energies
from uqpot.structures.labels import Frame
from uqpot.uq.metrics import rms

_WINDOW = 0.1  # of the frames: those with the most similar forces, or novelty, say what is usual


class Residuals(NamedTuple):
    """By frame. A residual is NaN where the label is missing."""

    forces: np.ndarray  # RMS, in eV/Å
    usual_forces: np.ndarray
    energies: np.ndarray  # label less prediction in eV/atom, less any shift of an element's zero
    usual_energies: np.ndarray
    novelty: list[np.ndarray]  # of each atom
    zeros: np.ndarray  # those shifts, by atomic number
    force_rms: float  # of all predictions


def residuals(model: Model, frames: Sequence[Frame]) -> Residuals:
    structures = ((frame.origin, frame.atoms) for frame in frames)
    predictions = model.predictor("double").predict_many(structures, ("forces", "novelty"))
    rows, novelty = [], []
    for frame, each in zip(frames, predictions, strict=True):
        out = each.checked()
        rows.append((rms(out["forces"]), *misfit(frame, out)))
        novelty.append(out["novelty"])
    sizes, forces, energies = np.array(rows).T
    known = np.flatnonzero(np.isfinite(energies)).tolist()
    zeros = element_energies([frames[k] for k in known], energies[known])
    energies -= [zeros[frame.atoms.numbers].mean() for frame in frames]
    hardness = sizes, np.array([rms(own) for own in novelty])
    usual_forces, usual_energies = (
        np.max([_usual(abs(values), by) for by in hardness], axis=0)
        for values in (forces, energies)
    )
    return Residuals(forces, usual_forces, energies, usual_energies, novelty, zeros, rms(sizes))


def misfit(frame: Frame, predicted: dict[str, np.ndarray]) -> tuple[float, float]:
    """The RMS force residual, and the energy's per atom."""
    errors = frame.known_forces - predicted["forces"][frame.has_force]
    return (
        rms(errors) if len(errors) else np.nan,
        np.nan if frame.energy is None else (frame.energy - predicted["energy"]) / len(frame.atoms),
    )


def _usual(values: np.ndarray, hardness: np.ndarray) -> np.ndarray:
    """The median among frames that are about as hard to fit, but no less than among all."""
    order = np.argsort(hardness)
    order = order[np.isfinite(values[order])]
    window = max(round(_WINDOW * len(order)), 9)
    usual = np.full(len(values), np.median(values[order]))
    usual[order] = np.maximum(usual[order], median_filter(values[order], window, mode="mirror"))
    return usual
