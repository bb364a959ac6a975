"""Relaxes the same structure under each of a family of nearly equal potentials."""

from typing import Literal

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator
from ase.optimize import FIRE, LBFGS

try:
    from ase.filters import UnitCellFilter
except ImportError:  # before ASE 3.23
    from ase.constraints import UnitCellFilter

_STEPS = 200
_LONGEST_STEP = 0.1  # Å
_IN_PLANE = [1, 1, 0, 0, 0, 1]  # Voigt strains
_NUDGE, _NUDGE_STRAIN = 0.03, 0.01  # Å, and of the cell: too little to cross a barrier


class NotRelaxed(ArithmeticError):
    """The steps ran out, most often because atoms fell together where the model has no data."""

    def __init__(self, start: Atoms) -> None:
        super().__init__("The relaxation did not converge.")
        self.start = start


class Relaxation:
    """Later calls start from the displacements that the first found. That saves most steps, and
    keeps every potential in one minimum. The start's symmetry is kept, since forces have it."""

    def __init__(
        self, cell: Literal["fixed", "shape", "plane", "all"] = "fixed", fmax: float = 1e-3
    ) -> None:
        self._cell, self._fmax = cell, fmax
        self._first: tuple[np.ndarray, np.ndarray] | None = None
        self._ends: dict[Calculator, Atoms] = {}

    def __call__(self, start: Atoms, calculator: Calculator) -> Atoms:
        """A relaxed copy, with ``calculator`` attached. Each calculator must have one start."""
        if calculator not in self._ends:
            self._ends[calculator] = self._relaxed(start, calculator)
        atoms = self._ends[calculator].copy()
        atoms.calc = calculator
        atoms.get_potential_energy()  # The calculator learns that a result rests on this.
        return atoms

    def instability(self, calculator: Calculator) -> float:
        """In eV, how much lower the end that ``calculator`` reached relaxes after a random nudge.
        It is 0 for a minimum, and more for a saddle point that only its symmetry holds."""
        end, rng = self._ends[calculator], np.random.default_rng(0)
        nudged, strain = end.copy(), rng.normal(0, _NUDGE_STRAIN, (3, 3))
        if self._cell == "plane":
            strain[2] = strain[:, 2] = 0
        if self._cell != "fixed":
            nudged.set_cell(end.cell @ (np.eye(3) + (strain + strain.T) / 2), scale_atoms=True)
        nudged.rattle(_NUDGE, rng=rng)
        try:
            lower = Relaxation(self._cell, 2e-3)(nudged, calculator).get_potential_energy()
        except NotRelaxed:
            return np.nan
        return max(self(end, calculator).get_potential_energy() - lower, 0)

    def _relaxed(self, start: Atoms, calculator: Calculator) -> Atoms:
        atoms, fractions = start.copy(), start.get_scaled_positions(wrap=False)
        if self._first is not None:
            atoms.set_cell(start.cell.array @ self._first[0])
            atoms.set_scaled_positions(fractions + self._first[1])
        atoms.calc = calculator
        moving = atoms
        if self._cell != "fixed":
            mask = _IN_PLANE if self._cell == "plane" else None
            moving = UnitCellFilter(atoms, mask, constant_volume=self._cell == "shape")
        before = atoms.get_positions(), atoms.cell.array.copy()
        if not LBFGS(moving, logfile=None, maxstep=_LONGEST_STEP, memory=30).run(
            self._fmax, _STEPS
        ):
            # LBFGS is quick, but loses its way where the curvature is negative.
            atoms.positions, atoms.cell = before
            if not FIRE(moving, logfile=None, maxstep=_LONGEST_STEP).run(self._fmax, 5 * _STEPS):
                raise NotRelaxed(start.copy())
        if self._first is None:
            strain = np.linalg.solve(start.cell.array, atoms.cell.array)
            self._first = strain, atoms.get_scaled_positions(wrap=False) - fractions
        return atoms
