"""A pair law summed over each of a batch's structures, and what a loss on the sums asks of it."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from ase import Atoms

from uqpot import _native
from uqpot.descriptors.base import VOIGT

# The largest move in Å, and strain, by which the potentials' change is found. Their error of about
# a hundredth is far below the noise of a batch's gradient.
_PROBE_MOVE, _PROBE_STRAIN = 0.01, 0.002


class Direction(NamedTuple):
    """A loss changes as ``by_energy`` times each energy, plus the energies' slope along the
    rest."""

    by_energy: np.ndarray  # (structures,)
    steps: np.ndarray  # (atoms, 3)
    strains: np.ndarray  # (structures, 3, 3)


class Sums:
    """With the sources held fixed. The engines' solver serves, so a large cell gets a mesh."""

    def __init__(
        self, structures: Sequence[Atoms], law: str, width: float, sources: np.ndarray
    ) -> None:
        self._structures, self._law, self._sources = structures, (law, width), sources
        self._solver = _native.FieldSolver()
        found = [
            self._solve(atoms.positions, atoms.cell.array, atoms.pbc, sources[rows])
            for atoms, rows in self._parts()
        ]
        self.potentials = np.concatenate([each[0] for each in found])
        self.forces = np.concatenate([each[1] for each in found])
        self.strain_gradients = -np.array([each[2] for each in found])[:, *VOIGT]
        self.energies = np.array([sources[r] @ self.potentials[r] / 2 for _, r in self._parts()])

    def source_gradient(self, direction: Direction, changes: np.ndarray) -> np.ndarray:
        """The loss's gradient in the sources, which change by ``changes`` along the direction."""
        gradient = np.empty_like(self.potentials)
        for index, (atoms, rows) in enumerate(self._parts()):
            steps, strain = direction.steps[rows], direction.strains[index]
            size = max(abs(steps).max() / _PROBE_MOVE, abs(strain).max() / _PROBE_STRAIN, 1e-12)
            deformation = np.eye(3) + strain / size
            moved, *_ = self._solve(
                atoms.positions @ deformation + steps / size,
                atoms.cell.array @ deformation,
                atoms.pbc,
                self._sources[rows] + changes[rows] / size,
            )
            own = self.potentials[rows]
            gradient[rows] = direction.by_energy[index] * own + (moved - own) * size
        return gradient

    def _parts(self) -> Iterator[tuple[Atoms, slice]]:
        ends = accumulate(map(len, self._structures))
        for atoms, end in zip(self._structures, ends, strict=True):
            yield atoms, slice(end - len(atoms), end)

    def _solve(
        self, positions: np.ndarray, cell: np.ndarray, pbc: np.ndarray, sources: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        return self._solver.solve(positions, cell, pbc.tolist(), *self._law, sources)[:3]
