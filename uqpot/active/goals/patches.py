"""A model that is corrected around the structures that a result rests on.

With a made-up correction, the change in the result tells how much a structure matters. With the
corrections that labels give, it tells the result's own error.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms

from uqpot.engines.calculator import Calculator
from uqpot.potentials.model.potential import Model
from uqpot.potentials.model.predictor import Predictor
from uqpot.properties.propagation.departures import SKIN
from uqpot.properties.propagation.recorder import Seen, refuse_endless
from uqpot.structures.labels import Frame

_REACH = 0.3  # Å
_SAME_ENERGY = 1e-7  # eV, of structures that symmetry relates


class Patch(NamedTuple):
    """What is added to the model's results at ``place``."""

    place: Seen
    energy: float = 0.0
    forces: np.ndarray | float = 0.0
    stress: np.ndarray | float = 0.0

    @classmethod
    def from_label(cls, model: Model, place: Seen, label: Frame) -> "Patch":
        """The label is of a structure nearby."""
        assert label.energy is not None and label.forces is not None
        out = model.predict(label.atoms, ["energy", "forces", *["stress"] * all(label.atoms.pbc)])
        forces = (label.forces - out["forces"]) * label.has_force[:, None]
        work = np.vdot(forces, _moves(label.atoms, place.atoms))
        stress = 0.0 if label.stress is None else label.stress - out["stress"]
        return cls(place, label.energy - out["energy"] - work, forces, stress)


def distance(first: Atoms, second: Atoms) -> float:
    """In Å: the longest way that an atom or a cell vector has to go from one to the other."""
    if not (np.array_equal(first.numbers, second.numbers) and (first.pbc == second.pbc).all()):
        return np.inf
    steps = np.vstack([_moves(first, second), (second.cell - first.cell)[first.pbc]])
    return float(np.linalg.norm(steps, axis=1).max())


def _moves(first: Atoms, second: Atoms) -> np.ndarray:
    """Less those of the cell, and of the whole."""
    if first.pbc.any():
        steps = second.get_scaled_positions(False) - first.get_scaled_positions(False)
        moves = (steps - np.round(steps) * first.pbc) @ first.cell.complete()
    else:
        moves = second.positions - first.positions
    return moves - moves.mean(axis=0)


def patched(model: Model, patches: Sequence[Patch]) -> Calculator:
    calculator = Calculator(model, "double")
    calculator._predictor = _Patched(model, patches)
    return calculator


class _Patched(Predictor):
    """A structure takes the nearest patch. Its image under a symmetry takes the energy."""

    def __init__(self, model: Model, patches: Sequence[Patch]) -> None:
        super().__init__(model.parameters, model.content, "double", None, SKIN, "cpu")
        self._patches = patches

    def predict(self, atoms: Atoms, names: Iterable[str] | None = None) -> dict[str, Any]:
        refuse_endless(atoms)
        found = super().predict(atoms, names)
        distances = [distance(each.place.atoms, atoms) for each in self._patches]
        if min(distances) < _REACH:
            place, energy, forces, stress = self._patches[int(np.argmin(distances))]
            energy -= float(np.sum(forces * _moves(place.atoms, atoms)))
        else:
            alike = (
                p for p in self._patches if abs(p.place.energy - found["energy"]) < _SAME_ENERGY
            )
            energy, forces, stress = next((each.energy for each in alike), 0.0), 0.0, 0.0
        added = {"energy": energy, "free_energy": energy, "forces": forces, "stress": stress}
        return found | {name: found[name] + added[name] for name in added.keys() & found.keys()}
