"""A leg in ASE, for an installation without LAMMPS.

No barostat of ASE's serves all the ensembles here in every release, so this has a piston of its
own.
"""

import numpy as np
from ase import Atoms, units
from ase.md.verlet import VelocityVerlet

from uqpot.engines.calculator import Calculator
from uqpot.engines.guard import Guard, UncertaintyStop
from uqpot.errors import InputError
from uqpot.potentials.model.potential import Model
from uqpot.properties.dynamics.runs.legs import (
    GENTLE,
    PISTON,
    STRIDE,
    STRONG,
    Exploded,
    Leg,
    Motion,
)

_COUPLING = 5  # steps between the moves of the thermostat and the piston


def run_in_ase(model: Model, leg: Leg) -> Motion:
    atoms = leg.start.copy()
    atoms.calc = Calculator(model, "mixed", 1, member=leg.member)
    bath, dynamics = _Bath(atoms, leg), VelocityVerlet(atoms, leg.timestep * units.fs)
    Guard(atoms, stop=leg.sigma_limit(model), novelty_stop=np.inf).watch(dynamics, STRIDE)
    fractions, cells, kinetic, stop = [], [], [], ""
    try:
        for step in range(_COUPLING, leg.steps + 1, _COUPLING):
            dynamics.run(_COUPLING)
            bath.act()
            if step % STRIDE == 0:
                fractions.append(atoms.get_scaled_positions(wrap=False))
                cells.append(atoms.cell.array.copy())
                kinetic.append(2 * atoms.get_kinetic_energy() / (bath.freedoms * units.kB))
    except UncertaintyStop as stopped:
        stop = stopped.cause
    except InputError as error:  # The engine refuses a structure that explodes.
        raise Exploded(str(error)) from None
    places, shapes = np.reshape(fractions, (-1, len(atoms), 3)), np.reshape(cells, (-1, 3, 3))
    return Motion(places, shapes, np.array(kinetic), atoms.get_momenta(), np.zeros((0, 1, 3)), stop)


class _Bath:
    """Langevin's kicks or Bussi's rescaling, and Martyna's piston with Langevin's friction."""

    def __init__(self, atoms: Atoms, leg: Leg) -> None:
        self._atoms, self._leg, self._rng = atoms, leg, np.random.default_rng(leg.seed)
        self.freedoms, self._kt = 3 * len(atoms) - 3, units.kB * leg.temperature
        kelvins = np.where(leg.is_hot, leg.hot_end or leg.temperature, leg.temperature)
        self._thermal = np.sqrt(units.kB * kelvins * atoms.get_masses())[:, None]
        self._span = _COUPLING * leg.timestep * units.fs
        self._inertia = len(atoms) * self._kt * (PISTON * leg.timestep * units.fs) ** 2
        self._rates = np.zeros((3, 3))  # of strain
        self._kick(float(atoms.has("momenta")))

    def act(self) -> None:
        if self._leg.thermostat == "strong":
            self._kick(np.exp(-_COUPLING / STRONG))
        elif self._leg.thermostat == "gentle":
            self._rescale(np.exp(-_COUPLING / GENTLE))
        if self._leg.shape != "fixed":
            self._push(np.exp(-_COUPLING / STRONG) if self._leg.thermostat != "none" else 1.0)

    def _kick(self, kept: float) -> None:
        noise = (1 - kept**2) ** 0.5 * self._thermal * self._rng.normal(size=(len(self._atoms), 3))
        momenta, masses = kept * self._atoms.get_momenta() + noise, self._atoms.get_masses()
        self._atoms.set_momenta(momenta - np.outer(masses / masses.sum(), momenta.sum(axis=0)))

    def _rescale(self, kept: float) -> None:
        share = (1 - kept) * self._kt / (2 * self._atoms.get_kinetic_energy())
        square = share * self._rng.noncentral_chisquare(self.freedoms, kept / share)
        self._atoms.set_momenta(self._atoms.get_momenta() * square**0.5)

    def _push(self, kept: float) -> None:
        atoms, leg = self._atoms, self._leg
        stress = atoms.get_stress(voigt=False, include_ideal_gas=True)
        excess = -atoms.cell.volume * (stress + leg.pressure * units.GPa * np.eye(3))
        noise = ((1 - kept**2) * self._kt / self._inertia) ** 0.5 * self._rng.normal(size=(3, 3))
        rates = np.tril(kept * self._rates + noise + self._span * excess / self._inertia)
        if leg.shape == "iso":
            rates = np.eye(3) * rates.trace() / 3
        elif leg.shape == "z":
            rates = np.diag([0, 0, rates[2, 2]])
        self._rates, change = rates, np.eye(3) + self._span * rates
        atoms.set_cell(atoms.cell @ change, scale_atoms=True)
        atoms.set_momenta(atoms.get_momenta() @ np.linalg.inv(change).T)
