"""The ASE calculator."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators import calculator as ase_calculator

from uqpot.errors import InputError, UqpotWarning
from uqpot.files import PathLike
from uqpot.potentials.model import Model, as_model
from uqpot.potentials.predictor import NEED_CELL, RESULTS, SIGNALS
from uqpot.uq.frozen import KINKED_ACTIVATIONS


class Calculator(ase_calculator.Calculator):
    """Energies, forces, stress and their uncertainty, from a model or its path.

    σ and ``novelty`` are computed only when asked for, with ``get_property``. If that happens at a
    steady interval, they then come from the same pass as the forces.

    ``precision`` is "mixed" or "double". ``threads`` None follows ``OMP_NUM_THREADS``, or uses
    every core. ``device`` is "cpu", "cuda" or "cuda:N".
    The neighbour list is kept until an atom has moved half of ``skin`` Å.
    """

    atoms: Atoms | None
    results: dict[str, Any]

    def __init__(
        self,
        model: Model | PathLike,
        precision: str = "mixed",
        threads: int | None = None,
        device: str = "cpu",
        skin: float = 1.0,
    ) -> None:
        super().__init__()
        self.model = as_model(model)
        self.implemented_properties = list(self.model.results)
        self._settings = precision, threads, device, skin
        self._predictor = self.model._predictor(precision, threads, skin, device)
        self._rhythm = _Rhythm()
        networks = self.model._parameters.elements[0].networks
        if kinked := set(networks[0].activations).intersection(KINKED_ACTIVATIONS):
            warnings.warn(
                f"This model's {kinked.pop()} activation makes forces jump, so dynamics will not "
                "conserve energy well.",
                UqpotWarning,
                stacklevel=2,
            )

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"atoms": self.atoms, "results": self.results}
        return type(self), (self.model, *self._settings), state

    def _get_name(self) -> str:
        return "uqpot"

    def check_state(self, atoms: Atoms, tol: float = 1e-15) -> list[str]:
        """What has changed. Comparing exactly is many times faster than ASE's ``allclose``."""
        if self.atoms is None:
            return list(ase_calculator.all_changes)
        return [
            name
            for name in ("positions", "numbers", "cell", "pbc")
            if not np.array_equal(getattr(atoms, name)[:], getattr(self.atoms, name)[:])
        ]

    def get_property(
        self, name: str, atoms: Atoms | None = None, allow_calculation: bool = True
    ) -> Any:
        if name in RESULTS and name not in self.implemented_properties:
            raise _Unavailable(str(self._predictor.lacks(name)))
        found = super().get_property(name, atoms, allow_calculation)
        if allow_calculation:
            self._rhythm.note({name})
        return found

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = ase_calculator.all_changes,
    ) -> None:
        if atoms is not None and (system_changes or self.atoms is None):
            self.atoms, self.results = atoms.copy(), {}
            self._rhythm.advance()
        if self.atoms is None:
            raise InputError("The calculator has no atoms yet. Pass them in.")
        wanted = set(properties)
        if NEED_CELL & wanted and self.atoms.cell.rank < 3:
            raise _Unavailable("Stress needs a cell with three lattice vectors.")
        missing = (wanted | {"forces"} | self._rhythm.due).difference(self.results)
        self._rhythm.note(wanted)
        if missing:
            self.results.update(self._predictor.predict(self.atoms, missing))


class _Rhythm:
    """Foresees the structures on which a watcher will ask for signals."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._since, self._period = 0, 0  # in structures: since the last request, and before it

    def advance(self) -> None:
        self._since += 1

    def note(self, names: set[str]) -> None:
        if signals := names & SIGNALS:
            if self._since:
                self._period = self._since if self._names else 0
                self._since, self._names = 0, set()
            self._names |= signals

    @property
    def due(self) -> set[str]:
        return self._names if 0 < self._since == self._period else set()


class _Unavailable(InputError, ase_calculator.PropertyNotImplementedError):
    """ASE's writers and optimisers skip a property that raises its own error type."""
