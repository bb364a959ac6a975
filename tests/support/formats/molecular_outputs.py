"""Labelled molecules in the layouts of Gaussian and ORCA."""

import numpy as np
from ase import Atoms, units
from ase.calculators.morse import MorsePotential
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from support.formats.outputs import rows

FORCE = units.Hartree / units.Bohr
RULE = " " + "-" * 69 + "\n"


def _molecule(seed):
    """Its forces are a potential's, and so have no torque."""
    start = np.array([[0, 0, 0], [1.2, 0.1, 0], [-0.4, 1, 0.2], [-0.3, -0.6, 0.9], [1.9, 0.9, 0.6]])
    atoms = Atoms("COH3", start + np.random.default_rng(seed).normal(0, 0.04, (5, 3)))
    morse = MorsePotential(r0=1.2, rho0=2)
    atoms.info["energy"] = morse.get_potential_energy(atoms) - 3000
    atoms.arrays["forces"] = morse.get_forces(atoms)
    return atoms


MOLECULES = [_molecule(seed) for seed in range(4)]


def assert_molecules(frames, steps, shifted=False):
    assert len(frames) == len(steps)
    for frame, atoms in zip(frames, steps, strict=True):
        assert list(frame.atoms.numbers) == list(atoms.numbers)
        assert not frame.atoms.pbc.any()
        moves = frame.atoms.positions - atoms.positions
        assert_allclose(moves - shifted * moves.mean(axis=0), 0, atol=2e-5)
        assert_allclose(frame.energy, atoms.info["energy"], rtol=0, atol=1e-6)
        assert_allclose(frame.forces, atoms.arrays["forces"], atol=1e-6)


def _orientation(title, numbers, positions, kind=0):
    text = f"          {title} orientation:\n{RULE}"
    text += " Center     Atomic      Atomic             Coordinates (Angstroms)\n"
    text += f" Number     Number       Type             X           Y           Z\n{RULE}"
    for k, (number, place) in enumerate(zip(numbers, positions, strict=True), 1):
        text += rows([place], "{:12.6f}", f"{k:7}{number:11}{kind * (k == 2):12}    ")
    return text + RULE


def gaussian(steps, own_axes=True, better="", stuck=(), dummy=False, kind=0, charge=0):
    """``better`` is a line with a place for the energy, which the SCF's then misses by 0.3."""
    text = " Entering Gaussian System, Link 0=g16\n #p opt\n Symbolic Z-matrix:\n"
    text += f" Charge = {charge:2} Multiplicity = 1\n"
    for atom in steps[0]:
        text += rows([atom.position], "{:10.5f}", f" {atom.symbol}(Fragment=1)   ")
    for k, atoms in enumerate(steps):
        text += " \n"
        if own_axes:
            numbers, places = (
                [*atoms.numbers, *[-1] * dummy],
                [*atoms.positions, *[[9] * 3] * dummy],
            )
            text += _orientation("Input", numbers, places, kind)
        turned = Rotation.random(random_state=k).apply(atoms.positions - atoms.positions.mean(0))
        text += _orientation("Standard", atoms.numbers, turned, kind)
        energy = atoms.info["energy"] / units.Hartree
        text += " >>>>>>>>>> Convergence criterion not met.\n" * (k in stuck)
        text += f" SCF Done:  E(RHF) =  {energy + 0.3 * bool(better):.9f}     A.U. after 9 cycles\n"
        text += f" {better.format(energy, f'{energy:.13E}'.replace('E', 'D'))}\n"
        text += f"{RULE} Center     Atomic                   Forces (Hartrees/Bohr)\n"
        text += f" Number     Number              X              Y              Z\n{RULE}"
        for n, force in enumerate(atoms.arrays["forces"] / FORCE):
            text += rows([force], "{:15.9f}", f"{n + 1:7}{atoms.numbers[n]:9}       ")
        text += RULE
    text += _orientation("Standard", atoms.numbers, turned, kind)
    return text + " Normal termination of Gaussian 16 at Wed Apr  4 10:14:17 2018.\n"


def orca(steps, stuck=(), mp2=False, dispersion=False, charge=0):
    text = "                                 * O   R   C   A *\n"
    for k, atoms in enumerate(steps):
        text += "CARTESIAN COORDINATES (ANGSTROEM)\n---------------------------------\n"
        text += "".join(rows([a.position], "{:12.6f}", f"  {a.symbol} ") for a in atoms)
        text += f"\n Total Charge           Charge          ....    {charge}\n"
        text += f"     *   SCF {'NOT ' * (k in stuck)}CONVERGED AFTER  12 CYCLES   *\n"
        text += "Dispersion correction           -0.001234567\n" * dispersion
        energy = f"FINAL SINGLE POINT ENERGY   {atoms.info['energy'] / units.Hartree:.12f}\n"
        gradient = list(enumerate(-atoms.arrays["forces"] / FORCE))
        if mp2:
            text += "The final MP2 gradient\n"
            text += "".join(rows([g], "{:13.8f}", f"{n:3}:") for n, g in gradient) + "\n" + energy
        else:
            text += f"{energy}------------------\nCARTESIAN GRADIENT\n------------------\n\n"
            for n, own in gradient:
                text += rows([own], "{:15.9f}", f"{n + 1:4}   {atoms.symbols[n]}   :")
        text += "\nDifference to translation invariance:\n   :  0.0000 0.0000 0.0000\n"
    return text + "                             ****ORCA TERMINATED NORMALLY****\n"


def engrad(steps):
    atoms = steps[-1]
    text = f"#\n# Number of atoms\n#\n {len(atoms)}\n#\n# The current total energy in Eh\n#\n"
    text += (
        f" {atoms.info['energy'] / units.Hartree:.12f}\n#\n# The current gradient in Eh/bohr\n#\n"
    )
    text += rows(-atoms.arrays["forces"].reshape(-1, 1) / FORCE, "{:21.12f}")
    text += "#\n# The atomic numbers and current coordinates in Bohr\n#\n"
    return text + "".join(
        rows([a.position / units.Bohr], "{:13.7f}", f" {a.number}") for a in atoms
    )
