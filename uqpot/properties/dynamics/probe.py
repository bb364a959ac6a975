"""What a model and its members say of the frames of a run."""

from typing import NamedTuple

import numpy as np
from ase import Atoms

from uqpot.potentials.model.potential import Model
from uqpot.potentials.model.predictor import Predictor
from uqpot.properties.propagation.departures import require_members

_MOST_MEMBERS = 4
_NUDGE = 0.01  # Å
# A healthy run has rare, brief excursions. These shares of one atom's frames, and of all atoms'
# frames, are beyond that.
_OF_ONE_ATOM, _OF_ALL = 0.05, 0.002


def telling_members(model: Model) -> list[int]:
    """Those that differ most from the model: its other networks, or else its samples."""
    require_members(model)
    others = [k for k, weight in enumerate(model.parameters.network_weights) if weight != 1]
    return (others or [*range(model.n_members)])[:_MOST_MEMBERS]


class Reading(NamedTuple):
    """Of one frame."""

    energy: float
    deviations: np.ndarray  # (members,): of their energies from that
    doubts: np.ndarray  # (atoms,)
    # Sums over the atoms of the squares of the force, of its σ, and of a member's deviation from it
    squares: np.ndarray


class Probe:
    def __init__(self, model: Model, threads: int | None = None) -> None:
        self.members = telling_members(model)
        self._own, *self._others = (
            model.predictor("mixed", threads, member=k) for k in (None, *self.members)
        )

    def read(self, atoms: Atoms) -> Reading:
        own = self._own.predict(atoms, ["forces", "force_sigma", "doubt"])
        others = [each.predict(atoms, ["forces"]) for each in self._others]
        deviations = np.array([each["energy"] - own["energy"] for each in others])
        spread = np.mean([np.sum((each["forces"] - own["forces"]) ** 2) for each in others])
        squares = np.array([np.sum(own["forces"] ** 2), np.sum(own["force_sigma"] ** 2), spread])
        return Reading(own["energy"], deviations, own["doubt"], squares)

    def curvatures(self, atoms: Atoms, rng: np.random.Generator) -> np.ndarray:
        return curvatures(self._own, atoms, rng)


def curvatures(predictor: Predictor, atoms: Atoms, rng: np.random.Generator) -> np.ndarray:
    """(atoms,), in eV/Å²: a draw whose mean is the energy's second derivative along an axis."""
    signs, moved = rng.choice([-1.0, 1.0], (len(atoms), 3)), atoms.copy()
    moved.positions += _NUDGE * signs
    before, after = (predictor.predict(each, ["forces"])["forces"] for each in (atoms, moved))
    return ((before - after) * signs).mean(axis=1) / _NUDGE


def scale_of(squares: np.ndarray) -> float:
    """From summed ``Reading.squares``: the factor that gives the members' deviations the size of
    the calibrated σ. It is taken from forces, of which even a few training frames hold
    thousands."""
    return float(np.sqrt(squares[1] / squares[2])) if squares[2] else 1.0


def has_left_data(doubted: np.ndarray, n_frames: int) -> bool:
    """``doubted`` counts, for each atom, the frames in which its doubt was above 1."""
    return bool(doubted.max() > _OF_ONE_ATOM * n_frames or doubted.mean() > _OF_ALL * n_frames)


def worst_of(model: Model, atoms: Atoms) -> str:
    """What the frame's most doubtful atom has met."""
    index = int(model.predict(atoms, ["doubt"])["doubt"].argmax())
    return f"{atoms.symbols[index]} {index} {model.cause(atoms, index)}"
