"""A calculator that notes which structures a function's result rests on."""

import inspect
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms
from ase.optimize.optimize import Optimizer

from uqpot.engines.calculator import Calculator
from uqpot.potentials.model.potential import Model
from uqpot.potentials.model.predictor import Predictor
from uqpot.properties.relaxation import NotRelaxed
from uqpot.structures.formats.crystals.occupancy import refuse_disorder

_STRESSES = "stress", "stresses"
_KEPT = 64  # structures; the most doubtful stay
_SAME = 1e-9  # relative difference, in energy and doubt, of structures that symmetry relates
_UNLIMITED, _ENDLESS = 10**6, 2000  # steps: of an optimiser's limit, and of a run without one


class Seen(NamedTuple):
    atoms: Atoms
    doubt: float  # of its worst atom
    energy: float
    worst_atom: int
    start: Atoms | None  # of the relaxation that ended here


@dataclass
class Account:
    """Of one run of a function."""

    seen: list[Seen] = field(default_factory=list)  # the most doubtful first
    compositions: set[tuple[int, ...]] = field(default_factory=set)  # counts of each element
    converged: bool = True  # whether every relaxation did
    read_stress: bool = False


class _Run(NamedTuple):
    optimiser: Optimizer
    moving: Atoms  # held, so that no other object takes its id
    start: Atoms
    latest: Atoms

    @property
    def ran_out(self) -> bool:
        return bool(0 < self.optimiser.max_steps <= self.optimiser.nsteps)


class Recorder(Calculator):
    """Every structure that is evaluated counts, except that an ASE optimiser's step is replaced
    by its next. A scan or dynamics can look just like a relaxation, so nothing is inferred from
    the structures themselves: the optimiser is looked for on the call stack, since ASE tells a
    calculator nothing of who asks.

    ``judge`` gives the model's doubt. A ``member`` gives the results, in the model's place.
    """

    first: Atoms | None = None  # the first structure that is evaluated after this is cleared

    def __init__(self, model: Model, judge: Predictor, member: Predictor | None = None) -> None:
        super().__init__(model, "double")
        self._judge, self._predictor = judge, member or self._predictor
        self._is_member = member is not None
        self.forget()

    def get_property(
        self, name: str, atoms: Atoms | None = None, allow_calculation: bool = True
    ) -> Any:
        result = super().get_property(name, atoms, allow_calculation)
        if result is not None:
            self._account.read_stress |= name in _STRESSES
            self._note(atoms)
        return result

    def calculate(self, atoms: Atoms | None = None, *rest: Any, **named: Any) -> None:
        """ASE's sums of calculators, and its ``get_properties``, come here directly."""
        if atoms is not None:
            refuse_disorder(atoms)
        super().calculate(atoms, *rest, **named)
        if self._is_member:
            refuse_endless(self.atoms)
        if self.first is None:
            self.first = self.atoms
        self._note(atoms)

    def forget(self) -> None:
        self._account = Account()
        self._runs: dict[int, _Run] = {}
        self._last: Atoms | None = None

    def account(self) -> Account:
        """Of all that was evaluated since ``forget``."""
        while self._runs:
            run = self._runs.popitem()[1]
            self._count(run.latest, run.start)
            if run.ran_out and not self._is_at_rest(run):
                self._account.converged = False
        return self._account

    def _is_at_rest(self, run: _Run) -> bool:
        """An optimiser may converge on the last step that it is allowed."""
        if run.moving != run.latest or run.moving.calc is None:
            return False
        forces = run.optimiser.atoms.get_forces()
        return bool(np.linalg.norm(forces, axis=1).max() < run.optimiser.fmax)

    def _note(self, atoms: Atoms | None) -> None:
        # self.atoms is a new copy whenever the structure has changed.
        optimiser, run = _running_optimiser(), self._runs.get(id(atoms))
        if optimiser is None:
            if self.atoms is not self._last:
                self._last = self.atoms
                self._count(self.atoms)
        elif run is None:
            self._runs[id(atoms)] = _Run(optimiser, atoms, self.atoms, self.atoms)
        elif run.optimiser is optimiser or (run.ran_out and self.atoms in (run.start, run.latest)):
            # Another optimiser may take over from one that ran out of steps, or try again.
            self._runs[id(atoms)] = run._replace(optimiser=optimiser, latest=self.atoms)
        else:
            self._count(run.latest, run.start)
            self._account.converged &= not run.ran_out
            self._runs[id(atoms)] = _Run(optimiser, atoms, self.atoms, self.atoms)

    def _judged(self, atoms: Atoms) -> dict[str, Any]:
        """Doubt tells an unseen structure at rest by the landmarks. Without them, novelty must."""
        if self.model.parameters.landmarks or not len(atoms):
            return self._judge.predict(atoms, ["doubt"])
        found = self._judge.predict(atoms, ["doubt", "novelty"])
        novelty = found["novelty"] / self.model.thresholds(len(atoms), "novelty").save
        return found | {"doubt": np.maximum(found["doubt"], novelty)}

    def _count(self, atoms: Atoms, start: Atoms | None = None) -> None:
        found, seen = self._judged(atoms), self._account.seen
        doubts = np.append(found["doubt"], 0.0)  # There may be no atoms.
        new = Seen(atoms, float(doubts.max()), found["energy"], int(doubts.argmax()), start)
        self._account.compositions.add(tuple(self.model.parameters.counts(atoms)))
        for index, old in enumerate(seen):
            if all(abs(a - b) <= _SAME * abs(a) for a, b in zip(old[1:3], new[1:3], strict=True)):
                seen[index] = old if start is None else new
                return
        seen[:] = sorted([*seen, new], key=lambda each: -each.doubt)[:_KEPT]


def refuse_endless(atoms: Atoms) -> None:
    """ASE's optimisers have no limit by default, and may never settle on a poor fit."""
    found = _running_optimiser()
    if found and found.max_steps > _UNLIMITED and found.nsteps > _ENDLESS:
        raise NotRelaxed(atoms)


def _running_optimiser() -> Optimizer | None:
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__") != f"{__package__}.propagate":
        if frame.f_code.co_name in ("irun", "run", "step") and isinstance(
            found := frame.f_locals.get("self"), Optimizer
        ):
            return found
        frame = frame.f_back
    return None
