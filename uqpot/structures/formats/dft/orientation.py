"""Turns a molecule back into the axes in which its forces were printed.

Above 50 atoms, Gaussian prints positions only in its standard orientation, and forces only in the
input's. The echo of the input fixes the first step's rotation. Each later step lies near the one
before it, and the forces on a free molecule have no torque.
"""

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

# In Hartree Å/Bohr. A DFT grid leaves a torque between these: 1e-5 for Gaussian 16's default grid.
_LEAST_TORQUE, _MOST_TORQUE = 1e-6, 1e-3
_USUAL_TURN, _MOST_TURN = 0.01, 0.3  # radians, from one step to the next


class InputAxes:
    """Follows a run. ``positions`` are the latest that are known in these axes."""

    def __init__(self) -> None:
        self.positions: np.ndarray | None = None
        self._noise = _MOST_TORQUE  # three times that of a step where the rotation is certain

    def turn(self, positions: np.ndarray, forces: np.ndarray) -> np.ndarray | None:
        """``forces`` are in Hartree/Bohr. None if no likely rotation is free of torque."""
        earlier = self.positions
        if earlier is None or earlier.shape != positions.shape:
            return None
        if not np.isfinite([positions, forces, earlier]).all():
            return None
        centre = earlier.mean(axis=0)
        arms = _closest(positions - positions.mean(axis=0), earlier - centre)

        def torque(turn: np.ndarray) -> np.ndarray:
            return np.cross(Rotation.from_rotvec(turn).apply(arms), forces).sum(axis=0)

        turn = np.zeros(3)
        if np.abs(arms + centre - earlier).max() < 1e-4:  # The echo has five decimals.
            self._noise = max(3 * float(np.linalg.norm(torque(turn))), _LEAST_TORQUE)
        else:
            turn = least_squares(lambda x: [*torque(x) / self._noise, *x / _USUAL_TURN], turn).x
            is_free = np.linalg.norm(torque(turn)) < max(_MOST_TORQUE, self._noise)
            if not is_free or np.linalg.norm(turn) > _MOST_TURN:
                return None
        self.positions = Rotation.from_rotvec(turn).apply(arms) + centre
        return self.positions


def _closest(arms: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Kabsch's rotation. SciPy's warns of a linear molecule, for which any of them will do."""
    left, _, right = np.linalg.svd(arms.T @ target)
    left[:, 2] *= np.linalg.det(left @ right)
    return arms @ left @ right
