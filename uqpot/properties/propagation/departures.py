"""Calculators of a model's calibrated departures, for the σ of a derived quantity."""

from collections.abc import Iterable
from typing import Any

from ase import Atoms

from uqpot.engines.calculator import Calculator
from uqpot.errors import InputError
from uqpot.potentials.model.model_file import Parameters, to_bytes
from uqpot.potentials.model.potential import Model
from uqpot.potentials.model.predictor import Predictor
from uqpot.potentials.trust.members import departures
from uqpot.uq.methods import METHODS

_MOVED = {"energy", "free_energy", "energies", "forces", "stress", "stresses"}
_SKIN = 1.0  # Å


class Watched(Calculator):
    """Keeps the first structure that it evaluates after ``first`` is cleared."""

    first: Atoms | None = None

    def calculate(self, atoms: Atoms | None = None, *rest: Any, **named: Any) -> None:
        super().calculate(atoms, *rest, **named)
        if self.first is None:
            self.first = self.atoms


def departed_calculators(model: Model) -> list[Calculator]:
    """Their σ and novelty, which a function may watch, stay those of ``model``."""
    if "member_energies" not in model.results:
        if model.method is None:
            raise InputError("This model has no uncertainty. Add it with `uqpot calibrate`.")
        others = ", ".join(name for name, method in METHODS.items() if method.has("epistemic"))
        raise InputError(
            f"This model's method, {model.method}, has no members, so it cannot give σ for a "
            f"derived quantity. Train with one of: {others}."
        )
    calculators: list[Calculator] = []
    for parameters in departures(model.parameters):
        calculators.append(Watched(model, "double"))
        calculators[-1]._predictor = _Departed(parameters, calculators[-1]._predictor)
    return calculators


class _Departed(Predictor):
    """Leaves to ``original`` every result but energies, forces and stress."""

    def __init__(self, parameters: Parameters, original: Predictor) -> None:
        super().__init__(parameters, to_bytes(parameters), "double", None, _SKIN, "cpu")
        self._original = original

    def predict(self, atoms: Atoms, names: Iterable[str] | None = None) -> dict[str, Any]:
        wanted = set(names or ())
        others = wanted - _MOVED
        found = self._original.predict(atoms, others) if others else {}
        found = {name: found[name] for name in found.keys() - _MOVED}
        return found | super().predict(atoms, wanted - others)
