"""Predictors of a model's calibrated departures, for the σ of a derived quantity."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from ase import Atoms
from ase.neighborlist import neighbor_list

from uqpot.errors import InputError
from uqpot.potentials.model.model_file import Parameters, to_bytes
from uqpot.potentials.model.potential import Model
from uqpot.potentials.model.predictor import OF_CHARGES, PLAIN, Predictor
from uqpot.potentials.trust.members import departures
from uqpot.uq.methods import METHODS

_MOVED = {*PLAIN, *OF_CHARGES}
SKIN = 1.0  # Å
_ROUNDING = 1e-6  # eV


def require_members(model: Model) -> None:
    if "member_energies" not in model.results:
        if model.method is None:
            raise InputError("This model has no uncertainty. Add it with `uqpot calibrate`.")
        others = ", ".join(name for name, method in METHODS.items() if method.has("epistemic"))
        raise InputError(
            f"This model's method, {model.method}, has no members, so it cannot give σ for a "
            f"derived quantity. Train with one of: {others}."
        )


def departed_predictors(model: Model, share: float = 1.0) -> list[Predictor]:
    """Their σ and doubt, which a function may watch, stay those of ``model``."""
    require_members(model)
    original = model.predictor("double", skin=SKIN)
    nearer = replace(model.parameters, energy_scale=share * model.parameters.energy_scale)
    return [_Departed(parameters, original) for parameters in departures(nearer)]


def open_shifts(model: Model, compositions: Collection[tuple[int, ...]]) -> np.ndarray:
    """(shifts, elements), in eV: the fewest departures of the model's open zeros that carry all
    their effect on structures with these counts of atoms."""
    zeros, counts = model.parameters.open_zeros, np.array([*compositions])
    if zeros is None:
        return np.zeros((0, len(model.elements)))
    mixes, sizes, _ = np.linalg.svd(zeros @ counts.T, full_matrices=False)
    return mixes[:, sizes > _ROUNDING].T @ zeros


class Shifted(Predictor):
    """The model, with ``shift`` eV on each atom of each element. A lone atom keeps its energy,
    which is either its label or far outside the data."""

    def __init__(self, model: Model, shift: np.ndarray) -> None:
        super().__init__(model.parameters, model.content, "double", None, SKIN, "cpu")
        self._shift = shift

    def predict(self, atoms: Atoms, names: Iterable[str] | None = None) -> dict[str, Any]:
        found, descriptor = super().predict(atoms, names), self._parameters.descriptor
        if len(atoms) == 1 and not len(neighbor_list("i", atoms, descriptor.cutoff)):
            return found
        each = self._shift[descriptor.element_indices(atoms.numbers)]
        added = {"energies": each, "energy": each.sum(), "free_energy": each.sum()}
        return found | {name: found[name] + added[name] for name in added.keys() & found.keys()}


class _Departed(Predictor):
    """Leaves σ, novelty and doubt to ``original``."""

    def __init__(self, parameters: Parameters, original: Predictor) -> None:
        super().__init__(parameters, to_bytes(parameters), "double", None, SKIN, "cpu")
        self._original = original

    def predict(self, atoms: Atoms, names: Iterable[str] | None = None) -> dict[str, Any]:
        wanted = set(names or ())
        others = wanted - _MOVED
        found = self._original.predict(atoms, others) if others else {}
        found = {name: found[name] for name in found.keys() - _MOVED}
        self.doubts = self._original.doubts
        return found | super().predict(atoms, wanted - others)
