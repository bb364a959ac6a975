"""Frames for one fit to learn an ensemble's mean from, which has less error than any member.

They come from short dynamics that start on the training frames, at those frames' own temperatures.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from ase import Atoms

from uqpot.potentials.data.batched import sample_of
from uqpot.potentials.model.potential import Model
from uqpot.potentials.model.predictor import Predictor
from uqpot.potentials.train.replay import labelled_by
from uqpot.structures.labels import Frame

TEACHERS, TEACHER_LENGTH = 4, 0.6  # of the usual steps
_LESSONS, _STARTING_ATOMS = 4, 40_000  # from each frame, of frames with so many atoms in all
_STEPS = 24  # between two lessons
_PHASE = 0.4  # radians of a typical vibration in each step
_PROBE = 0.01  # Å
_WILD = 2.0  # times the data's largest force: the run has left the data


def lessons_of(teacher: Model, frames: Sequence[Frame], seed: int) -> list[Frame]:
    largest = max(np.abs(frame.known_forces).max(initial=0) for frame in frames)
    rng, starts = np.random.default_rng(seed), sample_of(frames, _STARTING_ATOMS)
    predictor = teacher.predictor("mixed", threads=1, skin=0.5)
    visited = (each for f in starts for each in _run(predictor, f.atoms, _WILD * largest, rng))
    return [*labelled_by(teacher, visited, "Lesson")]


def _run(
    predictor: Predictor, start: Atoms, limit: float, rng: np.random.Generator
) -> Iterator[Atoms]:
    """Every mass is 1. In equilibrium, kT is the mean square force over the mean curvature."""

    def moved(step: np.ndarray) -> tuple[Atoms, np.ndarray]:
        own = start.copy()
        own.positions += step
        return own, predictor.predict(own, ["forces"])["forces"]

    step = np.zeros_like(start.positions)
    forces, probe = moved(step)[1], rng.normal(0, _PROBE, step.shape)
    curvature = np.vdot(forces - moved(probe)[1], probe) / np.vdot(probe, probe)
    if not curvature > 0:
        return
    interval, speed = _PHASE / curvature**0.5, np.sqrt(np.mean(forces**2) / curvature)
    for _ in range(_LESSONS):
        velocities = rng.normal(0, speed, step.shape) - forces * interval / 2
        for _ in range(_STEPS):
            velocities += forces * interval
            atoms, forces = moved(step := step + velocities * interval)
            if not np.abs(forces).max() < limit:
                return
        yield atoms
