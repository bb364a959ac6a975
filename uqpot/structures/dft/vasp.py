"""What VASP's files have in common."""

from typing import NamedTuple

import numpy as np
from ase.units import GPa

_ROUNDING = 1e-8  # eV, of the printed energies


class Limits(NamedTuple):
    """Of the SCF loop, with VASP's defaults."""

    nelm: int = 60
    ediff: float = 1e-4

    def missed(self, iterations: int, last_change: float) -> bool:
        """VASP 5 says "EDIFF is reached" even when it has used up NELM, so the numbers decide.
        EDIFF = 0 asks for exactly NELM iterations."""
        return iterations >= self.nelm and not last_change <= (self.ediff or 1e-6) + _ROUNDING


def stress_from_kilobar(pressures: np.ndarray) -> np.ndarray:
    """From xx, yy, zz, xy, yz, zx with compression positive, to ASE's Voigt form."""
    return -pressures[[0, 1, 2, 4, 5, 3]] * 0.1 * GPa
