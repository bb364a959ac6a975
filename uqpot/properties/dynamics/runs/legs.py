"""One stretch of dynamics: what is asked of an engine, and what it gives."""

from typing import Literal, NamedTuple

import numpy as np
from ase import Atoms

from uqpot.potentials.model.potential import Model

STRIDE = 50  # steps between frames, and between checks of the guard
FLUX_STRIDE = 20  # steps over which the heat flux is averaged
# Time constants in steps: of the two thermostats, and of the barostat
STRONG, GENTLE, PISTON = 100, 300, 600
_LOST = 2.5  # times the σ that is a doubt of 1

Shape = Literal["fixed", "iso", "z", "tri"]  # what the barostat may change, in LAMMPS's words


class Leg(NamedTuple):
    start: Atoms  # with a lower triangular cell. Without momenta, it gets random ones.
    temperature: float  # K
    pressure: float  # GPa
    shape: Shape
    # A strong one acts on each atom and prepares a state. A gentle one leaves the dynamics alone.
    thermostat: Literal["strong", "gentle", "none"]
    timestep: float  # fs
    steps: int
    seed: int
    member: int | None = None
    hot_end: float | None = None  # K, under a strong thermostat: of the upper two fifths along c
    with_flux: bool = False

    @property
    def is_measured(self) -> bool:
        return self.thermostat != "strong"

    def sigma_limit(self, model: Model) -> float:
        """A preparation may pass through states that no result rests on. Elsewhere the guard ends
        a run that is lost, and leaves a brief excursion to the verdict on all frames' doubt."""
        return _LOST * model.thresholds(len(self.start)).stop if self.is_measured else np.inf

    @property
    def is_hot(self) -> np.ndarray:
        return self.start.get_scaled_positions()[:, 2] >= 0.6


class Motion(NamedTuple):
    """An engine's frames, after every ``STRIDE`` steps."""

    fractions: np.ndarray  # (frames, atoms, 3): never wrapped
    cells: np.ndarray  # (frames, 3, 3)
    kinetic: np.ndarray  # (frames,): the temperature in K
    momenta: np.ndarray  # (atoms, 3), at the end
    # (times, 1 + kinds of atom, 3): the heat flux in eV Å/ps, and each kind's summed velocity
    fluxes: np.ndarray
    stop: str = ""  # why it ended early


class Exploded(RuntimeError):
    """The engine could not go on."""
