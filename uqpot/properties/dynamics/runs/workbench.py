"""Runs legs side by side, and keeps each one that ends, so that a kill loses only those under
way."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from ase import Atoms

from uqpot.files import fingerprint, replacing
from uqpot.optimisers.progress import Progress
from uqpot.potentials.model.potential import Model
from uqpot.properties.dynamics.probe import Probe
from uqpot.properties.dynamics.runs.cells import squared_frequencies
from uqpot.properties.dynamics.runs.in_ase import run_in_ase
from uqpot.properties.dynamics.runs.in_lammps import run_in_lammps
from uqpot.properties.dynamics.runs.legs import Exploded, Leg

Result = TypeVar("Result")


class Samples(NamedTuple):
    """A leg's ``Motion``, and the ``Reading`` of each frame of a leg that is measured."""

    fractions: np.ndarray
    cells: np.ndarray
    kinetic: np.ndarray
    fluxes: np.ndarray
    energies: np.ndarray
    deviations: np.ndarray
    squares: np.ndarray
    doubts: np.ndarray  # (frames,): the largest
    doubted: np.ndarray  # (atoms,): in how many frames it was above 1
    momenta: np.ndarray
    seconds: float
    stop: str

    @property
    def volumes(self) -> np.ndarray:
        return np.linalg.det(self.cells)


class Stopped(RuntimeError):
    """A run cannot go on. The text says why, and ``frames`` are worth labelling."""

    def __init__(self, reason: str, frames: Iterable[Atoms] = ()) -> None:
        super().__init__(reason)
        self.frames = [*frames]


def has_lammps() -> bool:
    return find_spec("lammps") is not None


class Workbench:
    """Any number of threads may ask for legs, and ``cores`` of those run at a time."""

    def __init__(self, model: Model, folder: Path, cores: int, progress: Progress) -> None:
        self.model, self.say, self._folder = model, progress.say, folder
        self._cores, self._ending = threading.Semaphore(cores), threading.Event()
        self._identity = fingerprint(np.frombuffer(model.content, np.uint8), Samples._fields)

    def side_by_side(self, tasks: Iterable[Callable[[], Result]]) -> list[Result]:
        """After Ctrl-C or an error, the legs that are under way end and no more begin."""
        with ThreadPoolExecutor(64) as pool:
            futures = [pool.submit(self._watched, task) for task in tasks]
            self._watched(lambda: [each.exception() for each in futures])
        errors = [error for each in futures if (error := each.exception())]
        if errors:
            raise next(
                (each for each in errors if not isinstance(each, InterruptedError)), errors[0]
            )
        return [each.result() for each in futures]

    def _watched(self, task: Callable[[], Result]) -> Result:
        try:
            return task()
        except Stopped:
            raise
        except BaseException:
            self._ending.set()
            raise

    def run(self, leg: Leg) -> Samples:
        start = leg.start
        state = start.numbers, start.positions, start.cell.array, start.get_momenta()
        path = (
            self._folder
            / f"{fingerprint(self._identity, *state, start.get_masses(), *leg[1:])}.npz"
        )
        if not path.exists():
            with self._cores:
                if self._ending.is_set():
                    raise InterruptedError
                samples = self._measured(leg)
            with replacing(path) as temporary:
                np.savez(temporary, **samples._asdict())
        with np.load(path) as stored:
            found = Samples(**stored)
        return found._replace(seconds=float(found.seconds), stop=str(found.stop))

    def _measured(self, leg: Leg) -> Samples:
        began, atoms = time.monotonic(), leg.start.copy()
        # With a finite time step, the velocities understate the temperature that the positions
        # have.
        squares = squared_frequencies(self.model.predictor("mixed", 1), atoms, leg.seed)
        shown = 1 - max(squares.mean(), 0) * leg.timestep**2 / 4
        engine = run_in_lammps if has_lammps() else run_in_ase
        try:
            motion = engine(self.model, leg._replace(temperature=leg.temperature * shown))
        except Exploded:
            raise Stopped("the run exploded", [leg.start]) from None
        probe, readings = Probe(self.model, 1), []
        for fractions, cell in (
            zip(motion.fractions, motion.cells, strict=True) if leg.is_measured else ()
        ):
            atoms.cell, atoms.positions = cell, fractions @ cell
            readings.append(probe.read(atoms))
        doubts = np.reshape([each.doubts for each in readings], (-1, len(atoms)))
        return Samples(
            motion.fractions.astype(np.float32),
            motion.cells,
            motion.kinetic / shown,
            motion.fluxes,
            np.array([each.energy for each in readings]),
            np.reshape([each.deviations for each in readings], (-1, len(probe.members))),
            np.reshape([each.squares for each in readings], (-1, 3)),
            doubts.max(axis=1),
            (doubts > 1).sum(axis=0),
            motion.momenta,
            time.monotonic() - began,
            motion.stop,
        )
