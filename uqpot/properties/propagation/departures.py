"""The predicting potential, moved by one calibrated departure at a time.

Each departure is one of the engine's channels, whose squares add up to an energy's epistemic
variance. So the squared changes of any result that is linear in energies add up to its variance.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from ase import Atoms

from uqpot.engines.calculator import Calculator
from uqpot.errors import InputError
from uqpot.potentials.model.model_file import ElementParameters, Parameters, to_bytes
from uqpot.potentials.model.potential import Model
from uqpot.potentials.model.predictor import Predictor
from uqpot.uq.frozen import Readout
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
    for parameters in _departures(model.parameters):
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


def _departures(parameters: Parameters) -> Iterator[Parameters]:
    weights, scale = np.array(parameters.network_weights), parameters.energy_scale
    count = len(weights)
    if count == 2:  # Their departures from their mean are equal and opposite, so one serves.
        yield _plain(parameters, weights + scale * np.array([-0.5, 0.5]))
    elif count > 2:
        for departure in (np.eye(count) - 1 / count) / np.sqrt(count):
            yield _plain(parameters, weights + scale * departure)
    for network in range(count):
        for row in range(parameters.readout.offsets):
            yield _with_offset(parameters, network, row, scale)


def _with_offset(parameters: Parameters, index: int, row: int, scale: float) -> Parameters:
    """A network that has no weight in the prediction is left with the offset as its output."""
    layout, weights = parameters.readout, np.array(parameters.network_weights)
    own = weights[index]
    weights[index] = own or 1.0

    def moved(element: ElementParameters) -> ElementParameters:
        networks, rows = list(element.networks), element.networks[index].readout.copy()
        offset = scale * rows[layout.first_offset + row]
        rows[: layout.components] = (own * rows[: layout.components] + offset) / weights[index]
        networks[index] = replace(networks[index], readout=rows)
        return replace(element, networks=tuple(networks))

    return _plain(replace(parameters, elements=tuple(map(moved, parameters.elements))), weights)


def _plain(parameters: Parameters, weights: np.ndarray) -> Parameters:
    """With these weights, and only what energies and forces need."""
    layout = parameters.readout

    def bare(element: ElementParameters) -> ElementParameters:
        networks = (
            replace(n, readout=n.readout[: layout.first_variance]) for n in element.networks
        )
        return ElementParameters(element.reference_energy, element.shift, tuple(networks))

    return Parameters(
        parameters.descriptor,
        tuple(map(bare, parameters.elements)),
        tuple(weights),
        Readout(layout.components),
        core=parameters.core,
        networks_per_fit=parameters.networks_per_fit,
    )
