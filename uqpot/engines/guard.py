"""Watches an ASE run, saves uncertain frames and stops it when it can no longer be trusted."""

import inspect
import math
from typing import Any, Self

import numpy as np
from ase import Atoms

from uqpot.engines.calculator import Calculator
from uqpot.errors import InputError
from uqpot.files import PathLike, check_output
from uqpot.potentials.model import Thresholds
from uqpot.structures.writers import annotated, check_xyz_name, write_frames

_MEANINGS = {
    "force_sigma": "eV/Å; the force on it is too uncertain",
    "novelty": "times the training data's 99th percentile; its environment is unlike that data",
}


class UncertaintyStop(RuntimeError):
    """Raised by a ``Guard``: ``signal`` reached ``value`` on ``atom`` at ``step``."""

    def __init__(self, step: int, atom: int, signal: str, value: float, threshold: float) -> None:
        super().__init__(step, atom, signal, value, threshold)
        self.step, self.atom, self.signal = step, atom, signal
        self.value, self.threshold = value, threshold

    def __str__(self) -> str:
        return (
            f"Stopped at step {self.step}: atom {self.atom} has {self.signal} {self.value:.3g}, "
            f"above the limit of {self.threshold:.3g} {_MEANINGS[self.signal]}."
        )


class Guard:
    """An observer for any ASE dynamics or optimiser: ``guard.watch(dynamics, interval=10)``.

    A frame is appended to ``trajectory`` when an atom's ``force_sigma`` exceeds ``save`` (eV/Å)
    or its ``novelty`` exceeds ``novelty_save``. ``stop`` and ``novelty_stop`` raise
    ``UncertaintyStop``, after saving. A limit left as None is the model's suggestion for this many
    atoms; ``math.inf`` turns one off. A signal that is not finite always stops the run.

    ``history`` has a row per check: the step, and the largest ``force_sigma`` and ``novelty``.
    """

    def __init__(
        self,
        atoms: Atoms,
        save: float | None = None,
        stop: float | None = None,
        trajectory: PathLike | None = None,
        *,
        novelty_save: float | None = None,
        novelty_stop: float | None = None,
    ) -> None:
        self.atoms = atoms
        self.thresholds = {
            "force_sigma": self._limits("force_sigma", save, stop),
            "novelty": self._limits("novelty", novelty_save, novelty_stop),
        }
        if trajectory is not None:
            check_xyz_name(trajectory)
            check_output(trajectory)
        self.trajectory = trajectory
        self.history: list[tuple[int, float, float]] = []
        self.n_saved = 0

    def watch(self, dynamics: Any, interval: int = 1) -> Self:
        """Check every ``interval`` steps of ``dynamics``, whose count names the steps."""
        dynamics.attach(lambda: self._check(dynamics.nsteps), interval)
        return self

    def __call__(self) -> None:
        """Check once. This is what ``dynamics.attach(guard)`` calls."""
        self._check(_step_of_caller(default=len(self.history)))

    def _check(self, step: int) -> None:
        calculator = self._calculator()
        calculator.calculate(self.atoms, list(self.thresholds), calculator.check_state(self.atoms))
        worst = {}
        for signal in self.thresholds:
            values = calculator.results[signal]
            values = np.where(np.isnan(values), np.inf, values)
            worst[signal] = int(values.argmax()), float(values.max())
        self.history.append((step, worst["force_sigma"][1], worst["novelty"][1]))

        stops = [
            UncertaintyStop(step, atom, signal, value, self.thresholds[signal].stop)
            for signal, (atom, value) in worst.items()
            if value > self.thresholds[signal].stop or math.isinf(value)
        ]
        uncertain = any(
            worst[signal][1] > limits.save for signal, limits in self.thresholds.items()
        )
        if self.trajectory is not None and (uncertain or stops):
            frame = annotated(self.atoms, calculator.results)
            frame.info["step"] = step
            write_frames(self.trajectory, [frame], append=True)
            self.n_saved += 1
        if stops:
            raise stops[0]

    def _calculator(self) -> Calculator:
        """The atoms' own, or the one uqpot calculator inside an ASE sum of calculators."""
        calc = self.atoms.calc
        parts = getattr(getattr(calc, "mixer", calc), "calcs", [calc])
        found = [part for part in parts if isinstance(part, Calculator)]
        if len(found) != 1:
            raise InputError("A Guard needs atoms.calc to be a uqpot.Calculator. Set it first.")
        return found[0]

    def _limits(self, signal: str, save: float | None, stop: float | None) -> Thresholds:
        check_limits(signal, save, stop)
        suggested = self._calculator().model.thresholds(len(self.atoms), signal)
        stop = suggested.stop if stop is None else stop
        return Thresholds(min(suggested.save, stop) if save is None else save, stop)


def check_limits(signal: str, save: float | None, stop: float | None) -> None:
    if any(limit is not None and not limit >= 0 for limit in (save, stop)):
        raise InputError(f"Limits on {signal} must not be negative or NaN: {save}, {stop}.")
    if save is not None and stop is not None and stop < save < math.inf:
        raise InputError(f"The save limit on {signal}, {save}, is above its stop limit, {stop}.")


def _step_of_caller(default: int) -> int:
    """For ``dynamics.attach(guard)`` alone, where ASE tells the guard neither the dynamics nor the
    interval. It only names the step: no decision to save or stop depends on it."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == "call_observers":
            return int(frame.f_locals["self"].nsteps)
        frame = frame.f_back
    return default
