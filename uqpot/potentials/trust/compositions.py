"""What the compositions of the training frames leave open of the elements' zeros of energy.

Frames that are all Cu₁₆Au₁₆ give the sum of the two zeros, and nothing of their difference. All of
a model's fits settle that alike, so their spread cannot show it. Lone atoms do not settle it
either: the fit to the other frames is left as it is.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uqpot.potentials.model.model_file import Parameters
from uqpot.structures.labels import Frame

# A singular value of the frames' shares of the elements. Above it, a binary's composition must move
# by 35% before the zeros add one frame's error, which the members carry already.
_WEAK = 0.5
_BINDING = 3.0  # eV by which bonds alone may set two elements' energies apart
# eV by which fine-tuning moves a zero that its frames do not hold. A long one moved a swap by 0.12.
_DRIFT = 0.1
_USUAL_ERROR = 1e-3  # eV/atom, for a fit whose own has not been measured yet
_ANCHOR_ERROR = 2e-3  # eV, in the whole energy of a frame that a fit meets closely
_SWAMPED = 3.0  # times that error


def with_open_zeros(
    parameters: Parameters, frames: Sequence[Frame], start: Parameters | None = None
) -> Parameters:
    """With the zeros' posterior, given the ``frames`` that it was fitted to from ``start``."""
    frames = [frame for frame in frames if frame.energy is not None]
    shares, usual = _shares(parameters, frames), _error(parameters)
    closeness = [max(bool(f.anchored) * usual * len(f.atoms) / _ANCHOR_ERROR, 1) for f in frames]
    _, values, axes = np.linalg.svd(_root(shares * np.c_[closeness]))
    values = np.pad(values, (0, len(axes) - len(values)))
    if not (weak := np.flatnonzero(values < _WEAK)[::-1]).size:
        return replace(parameters, open_zeros=None)
    axes, values = axes[weak], values[weak]
    prior = _root(_prior(parameters, shares.mean(axis=0), start))
    precision = _root(np.linalg.solve(prior.T, axes.T), np.diag(values / usual))
    return replace(parameters, open_zeros=np.linalg.solve(precision.T, axes))


def without_open_energies(frames: Sequence[Frame], parameters: Parameters) -> list[Frame]:
    """Where the open zeros swamp an energy's error, it says nothing of the scale of the members'
    spread. Such labels are dropped, unless no other is left."""
    if parameters.open_zeros is None:
        return list(frames)
    sigmas = np.linalg.norm(_shares(parameters, frames) @ parameters.open_zeros.T, axis=1)
    kept = [
        replace(frame, energy=None) if sigma > _SWAMPED * _error(parameters) else frame
        for frame, sigma in zip(frames, sigmas, strict=True)
    ]
    return kept if any(frame.energy is not None for frame in kept) else list(frames)


def _prior(parameters: Parameters, shares: np.ndarray, start: Parameters | None) -> np.ndarray:
    """(departures, elements) in eV, whose squares add up to the prior's covariance.

    A code's zeros have one sign, so no element holds more than all of the mean energy. That gives
    a few eV for VASP, and thousands for a code that counts the core. After fine-tuning the same
    holds for the change of the zeros, and the start's own doubt remains.
    """
    symbols = parameters.descriptor.elements
    zeros = np.array([element.reference_energy for element in parameters.elements])
    floors, inherited = np.full(len(symbols), _BINDING), np.zeros((0, len(symbols)))
    if start is not None and "training_atoms" in start.record:  # An older file does not tell.
        same = np.equal.outer(start.descriptor.elements, symbols)
        zeros -= [element.reference_energy for element in start.elements] @ same
        floors[same.any(axis=0)] = _DRIFT
        if start.open_zeros is not None:
            inherited = start.open_zeros @ same
    # An element in no frame with an energy is given the share of the rarest that is.
    bounds = abs(shares @ zeros) / shares.clip(shares[shares > 0].min())
    return np.vstack([np.diag(floors + np.maximum(bounds, abs(zeros))), inherited])


def _root(*blocks: np.ndarray) -> np.ndarray:
    """R, with RᵀR the sum of each block's BᵀB. That sum can span more digits than a double has."""
    return np.linalg.qr(np.vstack(blocks))[1]


def _shares(parameters: Parameters, frames: Sequence[Frame]) -> np.ndarray:
    """(frames, elements)"""
    return np.array([parameters.counts(frame.atoms) / len(frame.atoms) for frame in frames])


def _error(parameters: Parameters) -> float:
    """In eV/atom, on frames that the fit has not seen."""
    figures = parameters.record.get("validation", {}).get("all", {})
    return figures.get("energy", {}).get("rmse") or _USUAL_ERROR
