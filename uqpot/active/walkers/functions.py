"""Any function of an ASE calculator as a walker."""

import contextlib
import random
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms

from uqpot._native import GuardTuning
from uqpot.active.config import Config
from uqpot.active.labelling.labeller import imported
from uqpot.active.walkers.adsorbates import alone
from uqpot.active.walkers.starts import bare
from uqpot.active.walkers.walk import REGULAR_FRAMES, UNCERTAIN_FRAMES, Thinned, Walk
from uqpot.engines.calculator import Calculator
from uqpot.engines.guard import Guard, UncertaintyStop
from uqpot.errors import InputError
from uqpot.potentials.model.potential import Model
from uqpot.properties.geometry.vacuum import dimensions
from uqpot.properties.propagation.recorder import refuse_endless
from uqpot.properties.relaxation import NotRelaxed

Function = Callable[[Any], Any]
# Structures. The first are all checked, since a short function may meet each only once. After a
# stop it may go on for as many, so that one round finds all that it lacks.
_CLOSELY, _GRACE = 300, 500


@dataclass(frozen=True)
class Named:
    """A user's "module:callable", which runs in the folder of the campaign's file."""

    name: str
    home: Path

    def load(self) -> Function:
        try:
            function = imported(self.name, self.home)
        except InputError as error:
            raise InputError(f"Cannot load '{self.name}': {error}.") from None
        if not callable(function):
            raise InputError(f"'{self.name}' must be a function that takes an ASE calculator.")
        return function

    def __call__(self, calculator: Any) -> Any:
        with contextlib.chdir(self.home):
            return self.load()(calculator)


class Watched(NamedTuple):
    walk: Walk
    is_whole: bool  # whether the function came to its end, with no atoms in each other's core
    unknown: list[Atoms]  # structures that the function itself set up, and that are beyond the data


def walk_of(name: str, function: Function, config: Config, seed: int, model: Model) -> Walk:
    walk, _, unknown = watched(name, function, config, seed, model)
    return walk._replace(uncertain=[*walk.uncertain, *unknown])


def watched(name: str, function: Function, config: Config, seed: int, model: Model) -> Watched:
    """A failure counts as the model's once the guard has stopped, and before that as a fault of
    the function."""
    calculator, is_whole = _Watching(model, config), False
    try:
        with seeded(seed):
            function(calculator)
        is_whole = calculator.is_sound
    except NotRelaxed as failure:
        calculator.stop = calculator.stop or str(failure)
    except Exception as error:
        if not calculator.stop:
            cause = error if isinstance(error, InputError) else traceback.format_exc(-3)
            raise InputError(f"{name} failed, and no label is lost. {cause}") from None
    if not calculator.steps:
        raise InputError(
            f"{name} never used the calculator that it was given. Set atoms.calc to it."
        )
    frames = calculator.uncertain.frames, calculator.regular.frames
    return Watched(Walk(*frames, calculator.steps, calculator.stop), is_whole, calculator.unknown)


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Python's and NumPy's global generators, which ASE draws from by default."""
    before = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])


class _Watching(Calculator):
    """Shows each new structure to a guard."""

    def __init__(self, model: Model, config: Config) -> None:
        super().__init__(model)
        self.uncertain, self.regular = Thinned(UNCERTAIN_FRAMES), Thinned(REGULAR_FRAMES)
        self.steps, self._last_step, self._config = 0, np.inf, config
        self.stop: str | None = None
        self._judge = Calculator(model)
        self._guard: Guard | None = None
        self.unknown: list[Atoms] = []
        self._formulas, self._has_collapsed, self.is_sound = set[str](), False, True

    def calculate(self, atoms: Atoms | None = None, *rest: Any, **named: Any) -> None:
        before = self.atoms
        super().calculate(atoms, *rest, **named)
        if self.atoms is before or not self.atoms:
            return
        self.steps += 1
        refuse_endless(self.atoms)
        if self.steps > self._last_step:
            raise RuntimeError("The run has left the model's data.")
        if (formula := self.atoms.get_chemical_formula()) not in self._formulas:
            self._formulas.add(formula)
            self._meet(self.atoms)
        is_due = self.steps <= _CLOSELY or self.steps % self._config.interval == 0
        if is_due and not self._has_collapsed:
            self._check(self.atoms)

    def _meet(self, atoms: Atoms) -> None:
        """No force has led to a new composition, so even a close contact is meant, as in N₂."""
        self._has_collapsed = False
        if self._judge.get_property("doubt", atoms).max() > 1:
            self.unknown += alone(bare(atoms)) if not dimensions(atoms) else [bare(atoms)]

    def _check(self, atoms: Atoms) -> None:
        probe, frame, save = atoms.copy(), bare(atoms), self._config.save
        probe.calc, frame.info["step"] = self._judge, self.steps
        guard = self._guard = self._guard or Guard(probe, save, self._config.stop)
        guard.atoms = probe
        try:
            guard.check(self.steps)
        except UncertaintyStop as stop:
            self.stop = self.stop or str(stop)
            self._last_step = min(self._last_step, self.steps + _GRACE)
        if self.stop and self._judge._predictor.near_core().any():
            self._has_collapsed, self.is_sound = True, False  # What follows would teach nothing.
        elif guard.history[-1][1] > save if save else guard.doubts[-1] > GuardTuning().save_level:
            self.uncertain.offer(frame)
        if not self.stop:
            self.regular.offer(frame)
