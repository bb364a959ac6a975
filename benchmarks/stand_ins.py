"""Classical potentials that stand in for DFT in a campaign."""

from ase import Atoms
from ase.calculators.calculator import Calculator
from ase.calculators.lammpslib import LAMMPSlib
from classical import POTENTIALS


def _lammps(symbols: str, *commands: str) -> Calculator:
    return LAMMPSlib(
        lmpcmds=[*commands],
        atom_types={symbol: k for k, symbol in enumerate(symbols.split(), 1)},
        lammps_header=["units metal", "atom_style charge", "atom_modify map array sort 0 0"],
        keep_alive=True,
    )


def rigid_ions() -> Calculator:
    """MgO as charges of ±1.7 with Born and Mayer's repulsion."""
    return _lammps(
        "Mg O",
        *("set type 1 charge 1.7", "set type 2 charge -1.7"),
        *("pair_style buck/coul/long 8.5", "pair_modify table 0", "kspace_style ewald 1e-7"),
        *("pair_coeff 1 1 0 1 0", "pair_coeff 1 2 929.69 0.29909 0", "pair_coeff 2 2 4870 0.267 0"),
    )


def airebo() -> Calculator:
    return _lammps("C", "pair_style airebo 3.0", f"pair_coeff * * {POTENTIALS}/CH.airebo C")


def tersoff() -> Calculator:
    return _lammps("Ga N", "pair_style tersoff", f"pair_coeff * * {POTENTIALS}/GaN.tersoff Ga N")


def tungsten() -> Calculator:
    return _lammps("W", "pair_style eam/alloy", f"pair_coeff * * {POTENTIALS}/W_zhou.eam.alloy W")


def graphite_of(a: float, spacing: float) -> Atoms:
    sites = [[0, 0, 0.25], [1 / 3, 2 / 3, 0.25], [0, 0, 0.75], [2 / 3, 1 / 3, 0.75]]
    return Atoms("C4", scaled_positions=sites, cell=[a, a, 2 * spacing, 90, 90, 120], pbc=True)
