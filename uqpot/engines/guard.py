"""Watches an ASE run, saves uncertain frames and stops it when it can no longer be trusted."""

import math
from collections import defaultdict
from typing import Any, NamedTuple, Self

import numpy as np
from ase import Atoms
from ase.optimize.optimize import Optimizer

from uqpot._native import GuardPolicy
from uqpot.engines.calculator import Calculator
from uqpot.errors import InputError
from uqpot.files import PathLike, check_output
from uqpot.potentials.model.potential import Thresholds
from uqpot.structures.writers import annotated, check_xyz_name, write_frames

Limits = tuple[float | None, float | None]  # on force_sigma and on novelty
_SIGNALS = ("force_sigma", "novelty")


class UncertaintyStop(RuntimeError):
    """Raised by a ``Guard``: ``signal`` reached ``value`` on ``atom`` at ``step``. In a band,
    ``image`` says which structure the atom is in. ``cause`` says in words what the atom met, such
    as "O 27 has too few neighbours"."""

    def __init__(
        self,
        step: int,
        atom: int,
        signal: str,
        value: float,
        threshold: float,
        image: int | None = None,
        cause: str = "",
    ) -> None:
        super().__init__(step, atom, signal, value, threshold, image, cause)
        self.step, self.atom, self.signal = step, atom, signal
        self.value, self.threshold = value, threshold
        self.image, self.cause = image, cause or f"atom {atom} has passed a limit"

    def __str__(self) -> str:
        where = "" if self.image is None else f" of image {self.image}"
        unit = " eV/Å" if self.signal == "force_sigma" else ""
        return (
            f"Stopped at step {self.step}{where}: {self.cause}. Its {self.signal} is "
            f"{self.value:.4g}, above the limit of {self.threshold:.4g}{unit}."
        )


class _Watched(NamedTuple):
    image: int | None
    atoms: Atoms
    calculator: Calculator


class Guard:
    """An observer for any ASE dynamics or optimiser: ``guard.watch(dynamics, interval=10)``.

    ``atoms`` may also be a cell filter, or an NEB, whose images are all watched.

    It follows ``doubt``. A few frames that are worth labelling are appended to ``trajectory``. An
    atom whose doubt passes 1 raises ``UncertaintyStop``, after saving, unless that is a rare and
    brief excursion in the dynamics of a large cell.

    ``save`` and ``stop`` are limits on ``force_sigma`` (eV/Å), and ``novelty_save`` and
    ``novelty_stop`` on ``novelty``. One that is given acts at every crossing, and takes the place
    of that part of doubt; ``math.inf`` turns the part off. A signal that is not finite always stops
    the run. ``skip_core`` passes over atoms that collide, inside the repulsive core, and their
    neighbours.

    ``history`` has a row per check: the step, and the largest ``force_sigma`` and ``novelty``.
    ``doubts`` has each check's largest doubt.
    """

    def __init__(
        self,
        atoms: Any,
        save: float | None = None,
        stop: float | None = None,
        trajectory: PathLike | None = None,
        *,
        novelty_save: float | None = None,
        novelty_stop: float | None = None,
        skip_core: bool = False,
    ) -> None:
        self.atoms, self.skip_core = atoms, skip_core
        for watched in self._watched():
            if skip_core and "core" not in watched.calculator.model.info["terms"]:
                raise InputError("This model has no repulsive core to skip. Train it with --zbl.")
            if "doubt" not in watched.calculator.model.results:
                raise watched.calculator._predictor.lacks("doubt")
        self._limits = limits = (save, novelty_save), (stop, novelty_stop)
        check_settings(*limits, trajectory)
        self.trajectory = trajectory
        self.history: list[tuple[int, float, float]] = []
        self.doubts: list[float] = []
        self.n_saved, self._first_structure = 0, 0
        self._policies = defaultdict[int | None, GuardPolicy](lambda: GuardPolicy(*limits))
        self._kinetic_energy = 0.0

    @property
    def thresholds(self) -> dict[str, Thresholds]:
        """The limits that were given on each signal, and the model's own for the others."""
        _, atoms, calculator = self._watched()[0]
        found = {}
        for signal, save, stop in zip(_SIGNALS, *self._limits, strict=True):
            own = calculator.model.thresholds(len(atoms), signal)
            stop = own.stop if stop is None else stop
            found[signal] = Thresholds(min(own.save, stop) if save is None else save, stop)
        return found

    def watch(self, dynamics: Any, interval: int = 1) -> Self:
        """Check every ``interval`` steps of ``dynamics``, whose count names the steps. An optimiser
        is checked on every step, since any may be its last.

        σ is computed before any other observer runs, so every trajectory holds it.
        """
        interval = 1 if isinstance(dynamics, Optimizer) else interval
        dynamics.insert_observer(lambda: [*map(self._results, self._watched())], interval=interval)
        dynamics.attach(lambda: self.check(dynamics.nsteps), interval)
        return self

    def __call__(self) -> None:
        """Check once. This is what ``dynamics.attach(guard)`` calls. ASE tells an observer no step,
        so each new structure since the first check counts as one."""
        self._results(first := self._watched()[0])
        if not self.history:
            self._first_structure = first.calculator._n_structures
        self.check(first.calculator._n_structures - self._first_structure)

    def check(self, step: int) -> None:
        """Check once, as at that step."""
        structures = self._watched()
        # Only dynamics changes the momenta, and only there does an atom come back by itself.
        before, self._kinetic_energy = (
            self._kinetic_energy,
            structures[0].atoms.get_kinetic_energy(),
        )
        found = [self._inspect(step, each, before != self._kinetic_energy) for each in structures]
        doubt, _, _, sigma, novelty = np.max([peaks for peaks, _ in found], axis=0).tolist()
        self.history.append((step, sigma, novelty))
        self.doubts.append(doubt)
        if stops := [stop for _, stop in found if stop]:
            raise max(stops, key=lambda stop: (stop.signal == "force_sigma", stop.value))

    def _inspect(
        self, step: int, watched: _Watched, in_dynamics: bool
    ) -> tuple[np.ndarray, UncertaintyStop | None]:
        """The largest signals of one structure, which is saved if it is worth labelling."""
        image, atoms, calculator = watched
        judged = np.arange(len(atoms))
        with calculator._lock:
            results, predictor = self._results(watched), calculator._predictor
            assert predictor.doubts is not None
            signals = np.column_stack([predictor.doubts, *(results[name] for name in _SIGNALS)])
            if self.skip_core:
                judged = judged[~predictor.near_core()]
        signals = np.where(np.isnan(signals), np.inf, signals)[judged]
        verdict = self._policies[image].check(
            step, len(judged), judged, atoms.numbers[judged], signals, in_dynamics
        )
        if verdict.save and self.trajectory is not None:
            frame = annotated(atoms, results)
            frame.info |= {"step": step} | ({} if image is None else {"image": image})
            write_frames(self.trajectory, [frame], append=True)
            self.n_saved += 1
        peaks = signals.max(axis=0, initial=0)
        if (stop := verdict.stop) is None:
            return peaks, None
        words = stop.cause or calculator.model.cause(atoms, stop.id)
        cause = f"{atoms.symbols[stop.id]} {stop.id} {words}"
        return peaks, UncertaintyStop(
            step, stop.id, stop.signal, stop.value, stop.limit, image, cause
        )

    def _results(self, watched: _Watched) -> dict[str, Any]:
        _, atoms, calculator = watched
        with calculator._lock:
            if calculator._predictor.doubts is None:  # Results that were unpickled lack its parts.
                calculator.results.pop("doubt", None)
            calculator.calculate(atoms, ["doubt", *_SIGNALS], calculator.check_state(atoms))
            return dict(calculator.results)

    def _watched(self) -> list[_Watched]:
        """The structures that have a uqpot calculator, alone or once within an ASE sum. A band's
        ends need none."""
        images, found = getattr(self.atoms, "images", None), []
        for image, atoms in [(None, self.atoms)] if images is None else enumerate(images):
            while not isinstance(atoms, Atoms) and hasattr(atoms, "atoms"):  # a filter
                atoms = atoms.atoms
            calc = getattr(atoms, "calc", None)
            parts = getattr(getattr(calc, "mixer", calc), "calcs", [calc])
            own = [part for part in parts if isinstance(part, Calculator)]
            if len(own) == 1:
                found.append(_Watched(image, atoms, own[0]))
        if not found:
            raise InputError("A Guard needs atoms.calc to be a uqpot.Calculator. Set it first.")
        return found


def check_settings(saves: Limits, stops: Limits, trajectory: PathLike | None) -> None:
    for signal, save, stop in zip(_SIGNALS, saves, stops, strict=True):
        if any(limit is not None and not limit >= 0 for limit in (save, stop)):
            raise InputError(f"Limits on {signal} must not be negative or NaN: {save}, {stop}.")
        if save is not None and stop is not None and stop < save < math.inf:
            raise InputError(
                f"The save limit on {signal}, {save}, is above its stop limit, {stop}."
            )
    if trajectory is not None:
        check_xyz_name(trajectory)
        check_output(trajectory)
