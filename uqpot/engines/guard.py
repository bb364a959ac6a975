"""Watches an ASE run, saves uncertain frames and stops it when it can no longer be trusted."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from ase import Atoms

from uqpot.engines.calculator import Calculator
from uqpot.errors import InputError
from uqpot.files import PathLike, check_output
from uqpot.potentials.model.potential import Model, Thresholds
from uqpot.structures.writers import annotated, check_xyz_name, write_frames

_MEANINGS = {
    "force_sigma": "eV/Å; the force on it is too uncertain",
    "novelty": "times the training data's 99th percentile; its environment is unlike that data",
}


class UncertaintyStop(RuntimeError):
    """Raised by a ``Guard``: ``signal`` reached ``value`` on ``atom`` at ``step``. In a band,
    ``image`` says which structure the atom is in."""

    def __init__(
        self,
        step: int,
        atom: int,
        signal: str,
        value: float,
        threshold: float,
        image: int | None = None,
    ) -> None:
        super().__init__(step, atom, signal, value, threshold, image)
        self.step, self.atom, self.signal = step, atom, signal
        self.value, self.threshold = value, threshold
        self.image = image

    def __str__(self) -> str:
        where = "" if self.image is None else f" of image {self.image}"
        return (
            f"Stopped at step {self.step}: atom {self.atom}{where} has {self.signal} "
            f"{self.value:.3g}, above the limit of {self.threshold:.3g} {_MEANINGS[self.signal]}."
        )


class _Watched(NamedTuple):
    image: int | None
    atoms: Atoms
    calculator: Calculator


class Guard:
    """An observer for any ASE dynamics or optimiser: ``guard.watch(dynamics, interval=10)``.

    ``atoms`` may also be a cell filter, or an NEB, whose images are all watched.

    A frame is appended to ``trajectory`` when an atom's ``force_sigma`` exceeds ``save`` (eV/Å)
    or its ``novelty`` exceeds ``novelty_save``. ``stop`` and ``novelty_stop`` raise
    ``UncertaintyStop``, after saving. A limit left as None is the model's suggestion for this many
    atoms; ``math.inf`` turns one off. A signal that is not finite always stops the run.
    ``skip_core`` passes over atoms that collide, inside the repulsive core, and their neighbours.

    ``history`` has a row per check: the step, and the largest ``force_sigma`` and ``novelty``.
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
        if skip_core:
            for watched in self._watched():
                check_core(watched.calculator.model)
        self.thresholds = {
            "force_sigma": self._limits("force_sigma", save, stop),
            "novelty": self._limits("novelty", novelty_save, novelty_stop),
        }
        if trajectory is not None:
            check_xyz_name(trajectory)
            check_output(trajectory)
        self.trajectory = trajectory
        self.history: list[tuple[int, float, float]] = []
        self.n_saved, self._first_structure = 0, 0

    def watch(self, dynamics: Any, interval: int = 1) -> Self:
        """Check every ``interval`` steps of ``dynamics``, whose count names the steps.

        σ is computed before any other observer runs, so every trajectory holds it.
        """
        dynamics.insert_observer(lambda: [*map(self._results, self._watched())], interval=interval)
        dynamics.attach(lambda: self._check(dynamics.nsteps), interval)
        return self

    def __call__(self) -> None:
        """Check once. This is what ``dynamics.attach(guard)`` calls. ASE tells an observer no step,
        so each new structure since the first check counts as one."""
        self._results(first := self._watched()[0])
        if not self.history:
            self._first_structure = first.calculator._n_structures
        self._check(first.calculator._n_structures - self._first_structure)

    def _check(self, step: int) -> None:
        peaks = [peak for watched in self._watched() for peak in self._inspect(step, watched)]
        sigma, novelty = (
            max(peak.value for peak in peaks if peak.signal == signal) for signal in self.thresholds
        )
        self.history.append((step, sigma, novelty))
        for signal in self.thresholds:
            if stops := [peak for peak in peaks if peak.signal == signal and _ends_run(peak)]:
                raise max(stops, key=lambda peak: peak.value)

    def _inspect(self, step: int, watched: _Watched) -> list[UncertaintyStop]:
        """Each signal's largest value in one structure, which is saved if it is uncertain."""
        image, atoms, calculator = watched
        with calculator._lock:
            results = self._results(watched)
            skipped = self.skip_core and calculator._predictor.near_core()
        peaks = []
        for signal, limits in self.thresholds.items():
            values = np.where(np.isnan(results[signal]), np.inf, results[signal])
            values = np.where(skipped, 0.0, values)
            atom, value = int(values.argmax()), float(values.max())
            peaks.append(UncertaintyStop(step, atom, signal, value, limits.stop, image))
        if self.trajectory is not None and any(
            peak.value > self.thresholds[peak.signal].save or _ends_run(peak) for peak in peaks
        ):
            frame = annotated(atoms, results)
            frame.info |= {"step": step} | ({} if image is None else {"image": image})
            write_frames(self.trajectory, [frame], append=True)
            self.n_saved += 1
        return peaks

    def _results(self, watched: _Watched) -> dict[str, Any]:
        _, atoms, calculator = watched
        with calculator._lock:
            calculator.calculate(atoms, list(self.thresholds), calculator.check_state(atoms))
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

    def _limits(self, signal: str, save: float | None, stop: float | None) -> Thresholds:
        check_limits(signal, save, stop)
        _, atoms, calculator = self._watched()[0]
        suggested = calculator.model.thresholds(len(atoms), signal)
        stop = suggested.stop if stop is None else stop
        return Thresholds(min(suggested.save, stop) if save is None else save, stop)


def _ends_run(peak: UncertaintyStop) -> bool:
    return peak.value > peak.threshold or math.isinf(peak.value)


def check_limits(signal: str, save: float | None, stop: float | None) -> None:
    if any(limit is not None and not limit >= 0 for limit in (save, stop)):
        raise InputError(f"Limits on {signal} must not be negative or NaN: {save}, {stop}.")
    if save is not None and stop is not None and stop < save < math.inf:
        raise InputError(f"The save limit on {signal}, {save}, is above its stop limit, {stop}.")


def check_core(model: Model) -> None:
    if "core" not in model.info["terms"]:
        raise InputError("This model has no repulsive core to skip. Train it with --zbl.")
