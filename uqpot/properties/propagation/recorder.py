"""A calculator that notes which structures a function's result rests on."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from ase import Atoms
from ase.optimize.optimize import Optimizer

from uqpot.potentials.model.potential import Model
from uqpot.properties.propagation.departures import Watched
from uqpot.structures.formats.crystals.occupancy import refuse_disorder

_KEPT = 64  # structures; the most remote stay
_SAME = 1e-9  # relative difference, in energy and remoteness, of structures that symmetry relates


class Seen(NamedTuple):
    atoms: Atoms
    remoteness: float
    energy: float
    start: Atoms | None  # of the relaxation that ended here


class _Run(NamedTuple):
    optimiser: Optimizer
    moving: Atoms  # held, so that no other object takes its id
    start: Atoms
    latest: Atoms


class Recorder(Watched):
    """Every structure that is evaluated counts, except that an ASE optimiser's step is replaced
    by its next. A scan or dynamics can look just like a relaxation, so nothing is inferred from
    the structures themselves: the optimiser is looked for on the call stack, since ASE tells a
    calculator nothing of who asks."""

    def __init__(self, model: Model, remoteness: Callable[[Atoms], float]) -> None:
        super().__init__(model, "double")
        self._remoteness = remoteness
        self._runs: dict[int, _Run] = {}
        self._seen: list[Seen] = []
        self._last: Atoms | None = None

    def get_property(
        self, name: str, atoms: Atoms | None = None, allow_calculation: bool = True
    ) -> Any:
        result = super().get_property(name, atoms, allow_calculation)
        if result is not None:
            self._note(atoms)
        return result

    def calculate(self, atoms: Atoms | None = None, *rest: Any, **named: Any) -> None:
        """ASE's sums of calculators, and its ``get_properties``, come here directly."""
        if atoms is not None:
            refuse_disorder(atoms)
        super().calculate(atoms, *rest, **named)
        self._note(atoms)

    def take_structures(self) -> list[Seen]:
        """What has counted since the last call, the most remote first."""
        for run in self._runs.values():
            self._count(run.latest, run.start)
        seen, self._seen, self._runs, self._last = self._seen, [], {}, None
        return seen

    def _note(self, atoms: Atoms | None) -> None:
        # self.atoms is a new copy whenever the structure has changed.
        optimiser, run = _running_optimiser(), self._runs.get(id(atoms))
        if optimiser is None:
            if self.atoms is not self._last:
                self._last = self.atoms
                self._count(self.atoms)
        elif run is not None and run.optimiser is optimiser:
            self._runs[id(atoms)] = run._replace(latest=self.atoms)
        else:
            if run is not None:
                self._count(run.latest, run.start)
            self._runs[id(atoms)] = _Run(optimiser, atoms, self.atoms, self.atoms)

    def _count(self, atoms: Atoms, start: Atoms | None = None) -> None:
        known = atoms is self.atoms and "energy" in self.results
        energy = (self.results if known else self._predictor.predict(atoms, "energy"))["energy"]
        new = Seen(atoms, self._remoteness(atoms), energy, start)
        for index, old in enumerate(self._seen):
            if all(abs(a - b) <= _SAME * abs(a) for a, b in zip(old[1:3], new[1:3], strict=True)):
                self._seen[index] = old if start is None else new
                return
        self._seen = sorted([*self._seen, new], key=lambda each: -each.remoteness)[:_KEPT]


def _running_optimiser() -> Optimizer | None:
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__") != f"{__package__}.propagate":
        if frame.f_code.co_name in ("irun", "run", "step") and isinstance(
            found := frame.f_locals.get("self"), Optimizer
        ):
            return found
        frame = frame.f_back
    return None
