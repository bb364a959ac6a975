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


class NotRelaxed(ArithmeticError):
    """The steps ran out, most often because atoms fell together where the model has no data."""

    def __init__(self, start: Atoms) -> None:
        super().__init__("The relaxation did not converge.")
        self.start = start


class Relaxation:
    """Later calls start from the displacements that the first found. That saves most steps, and
    keeps every potential in one minimum. The start's symmetry is kept, since forces have it."""

    def __init__(
        self, cell: Literal["fixed", "shape", "all"] = "fixed", fmax: float = 1e-3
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

    def _relaxed(self, start: Atoms, calculator: Calculator) -> Atoms:
        atoms, fractions = start.copy(), start.get_scaled_positions(wrap=False)
        if self._first is not None:
            atoms.set_cell(start.cell.array @ self._first[0])
            atoms.set_scaled_positions(fractions + self._first[1])
        atoms.calc = calculator
        moving = atoms
        if self._cell != "fixed":
            moving = UnitCellFilter(atoms, constant_volume=self._cell == "shape")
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
