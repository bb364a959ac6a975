"""Labelled frames in the layouts of FHI-aims, CASTEP and ABACUS."""

import numpy as np
from ase import units

from support.formats.outputs import KBAR, pressures, rows


def _named(atoms, values, before, form="{:18.10f}", after=""):
    """``before`` and ``after`` have places for the atom's number and its symbol."""
    lines = zip(range(1, len(atoms) + 1), atoms.symbols, values, strict=True)
    return "".join(rows([v], form, before.format(k, s), after.format(k, s)) for k, s, v in lines)


def _axes(values, before, after=""):
    return "".join(
        rows([v], before=before + x, after=after) for x, v in zip("xyz", values, strict=True)
    )


def aims(steps, dynamics=False, stuck=(), header=""):
    """The first SCF stops early to restart its mixer. Smearing lowers each free energy."""

    def structure(atoms):
        cell = rows(atoms.cell, before="  lattice_vector ")
        speed = "\n     velocity  1.0 2.0 3.0" * dynamics
        return cell + "\n" + _named(atoms, atoms.positions, "   atom ", after="  {1}" + speed)

    def loop(atoms, verdict, error=0.0):
        energy = atoms.info["energy"] + error
        text = f"          Begin self-consistency loop: Re-initialization.\n  {verdict}\n"
        text += "  | Electronic free energy        :  -1.00000000 Ha  -27.21138 eV\n"
        text += "  |              Analytical stress tensor - Symmetrized               |\n"
        text += "  |       x        y        z   |\n" + _axes(-pressures(atoms), "  |  ", " |")
        text += "  Energy and forces in a compact form:\n"
        text += f"  | Total energy uncorrected      :  {energy + 0.2:.15E} eV\n"
        text += f"  | Electronic free energy        :  {energy:.15E} eV\n"
        text += "  Total atomic forces (unitary forces cleaned) [eV/Ang]:\n"
        return text + _named(atoms, atoms.arrays["forces"] + error, "  | {:4}", "{:30.15E}") + "\n"

    first = steps[0]
    text = f"          Invoking FHI-aims ...\n{header}  Input geometry:\n  | Unit cell:\n"
    text += (
        rows(first.cell, before="  |") + "  | Atomic structure:\n  |   Atom  x [A]  y [A]  z [A]\n"
    )
    text += _named(first, first.positions, "  | {:4}: Species {}") + "\n"
    text += loop(first, "Self-consistency cycle not yet converged - restarting mixer.", 0.1)
    for k, atoms in enumerate(steps):
        if k and not dynamics:
            text += "  Updated atomic structure:\n      x [A]   y [A]   z [A]\n" + structure(atoms)
        failed = "WARNING! SELF-CONSISTENCY CYCLE DID NOT CONVERGE"
        text += loop(atoms, failed if k in stuck else "Self-consistency cycle converged.")
        if dynamics:
            text += "  Advancing structure using Born-Oppenheimer Molecular Dynamics:\n"
            text += "  Atomic structure (and velocities) as used in the preceding time step:\n"
            text += structure(atoms)
    return text + "          Have a nice day.\n"


def castep(steps, stuck=(), corrected=False, charge=0):
    """Smearing and dispersion lower each energy. So does the finite-basis correction of the first
    step, which takes a lower cut-off too."""
    text = " | Welcome to Academic Release CASTEP version 23.1 |\n"
    text += " type of calculation      : molecular dynamics\n"
    text += f" net charge of system     : {charge:6.3f}\n"
    for k, atoms in enumerate(steps):
        text += "        Real Lattice(A)                      Reciprocal Lattice(1/A)\n"
        text += rows(np.hstack([atoms.cell, atoms.cell.reciprocal()]), "{:14.7f}")
        text += "   x  Element    Atom        Fractional coordinates of atoms  x\n   x------x\n"
        text += _named(atoms, atoms.get_scaled_positions(), "   x  {1}  {0}", "{:11.6f}", "   x")
        text += "   xxxxxxxxxx\n"
        is_corrected = corrected and k == 0
        for free in atoms.info["energy"] + (np.array([0.2, 0.01]) if is_corrected else np.zeros(1)):
            text += "Calculating total energy with cut-off of  180.480 eV.\n" * is_corrected
            text += "      1  -1.35184450E+003  4.55142564E+000   4.28  <-- SCF\n"
            word = "Current" if k in stuck else "Final"
            if k in stuck:
                text += "*Warning* max. SCF cycles performed but system has not reached the "
                text += "groundstate.\n"
            text += f"{word}{' total' * (k in stuck)} energy, E     =  {free + 0.8:.9f}     eV\n"
            text += f"{word} free energy (E-TS)    =  {free + 0.5:.9f}     eV\n"
            text += f"Dispersion corrected final energy*, Ecor      =  {free + 0.3:.9f}     eV\n"
            text += f"Dispersion corrected final free energy* (Ecor-TS) =  {free:.9f}     eV\n"
            text += (
                f"NB dispersion corrected est. 0K energy* (Ecor-0.5TS) =  {free + 0.15:.9f} eV\n"
            )
        if is_corrected:
            text += (
                f" Total energy corrected for finite basis set = {atoms.info['energy']:.6f} eV\n"
            )
        text += " ******** Symmetrised Forces ********\n *   Cartesian components (eV/A)   *\n"
        text += " *   x   y   z   *\n" + _named(
            atoms, atoms.arrays["forces"], " * {1}  {0}", after=" *"
        )
        text += " ****************\n ******* Stress Tensor *******\n"
        text += " *   Cartesian components (GPa)   *\n *   x   y   z   *\n"
        text += _axes(-pressures(atoms) / units.GPa, " *  ", "  *")
    return text + "Total time          =      8.10 s\n"


def castep_md(steps, heavier=1.0):
    """Its stress has the kinetic term."""
    text = " BEGIN header\n  \n END header\n  \n"
    for k, atoms in enumerate(steps):
        speeds = np.random.default_rng(k).normal(0, 1e-3, (3, 3))
        twice = (heavier * 1822.888 * atoms.get_masses() * speeds.T) @ speeds
        energy, form = atoms.info["energy"] / units.Hartree, "{:27.16E}"
        stress = -pressures(atoms) / units.Hartree - twice / atoms.get_volume()
        text += rows([[41.3 * k]], form) + rows(
            [[energy, 0, np.trace(twice) / 2]], form, after="  <-- E"
        )
        text += rows(atoms.cell.array / units.Bohr, form, after="  <-- h")
        text += rows(stress * units.Bohr**3, form, after="  <-- S")
        forces = atoms.arrays["forces"] * units.Bohr / units.Hartree
        for tag, values in zip("RVF", (atoms.positions / units.Bohr, speeds, forces), strict=True):
            text += _named(atoms, values, " {1}  {0}", form, f"  <-- {tag}")
        text += "  \n"
    return text


def abacus(steps, dynamics=False, stuck=(), new=False):
    """``new`` chooses the words of the versions after 3.10, which count dynamics from 1."""
    text = " READING UNITCELL INFORMATION\n   lattice constant (Bohr) = 3.77945\n"
    text += "   lattice constant (Angstrom) = 2\n"
    for count, valence in ((2, 3), (1, 6)):
        text += f"   number of atom for this type = {count}\n   valence electrons = {valence}\n"
    for k, atoms in enumerate(steps):
        if k == 0 or not dynamics:
            text += "CARTESIAN COORDINATES ( UNIT = 3.77945 Bohr ).\n  atom   x   y   z   mag\n"
            text += _named(
                atoms, atoms.positions / 2, "{1}" if new else "tauc_{1}{0}", after=" 0.0"
            )
            text += "\n Lattice vectors: (Cartesian coordinate: in unit of a_0)\n"
            text += rows(atoms.cell.array / 2, "{:+16.9f}")
        text += f" STEP OF {'MOLECULAR DYNAMICS' if dynamics else 'RELAXATION'} : {k + new}\n"
        energy, mark = atoms.info["energy"], "#" * new
        if k in stuck:
            text += (
                " !!SCF IS NOT CONVERGED!!\n" if new else " !! convergence has not been achieved\n"
            )
        elif new:
            text += f" #SCF IS CONVERGED#\n #TOTAL ENERGY# {energy:.9f} eV\n"
        else:
            text += f" charge density convergence is achieved\n final etot is {energy:.9f} eV\n"
        text += (
            f" {mark}TOTAL-FORCE (eV/Angstrom){mark}\n-----\n  Atoms  Force_x  Force_y  Force_z\n"
        )
        text += _named(atoms, atoms.arrays["forces"], "  {1}{0}")
        text += f"-----\n {mark}TOTAL-STRESS (KBAR){mark}\n-----\n" + rows(pressures(atoms) / KBAR)
    return text + f" !FINAL_ETOT_IS {energy:.12f} eV\n"


def md_dump(steps, every=1, old=False):
    text = ""
    for k, atoms in list(enumerate(steps))[::every]:
        constant = f"{2 / units.Bohr:.12f}" if old else "2.000000000000 Angstrom"
        text += f"MDSTEP:  {k}\nLATTICE_CONSTANT: {constant}\nLATTICE_VECTORS\n"
        text += rows(atoms.cell.array / 2) + "VIRIAL (kbar)\n" + rows(pressures(atoms) / KBAR)
        text += "INDEX    LABEL    POSITION (Angstrom)    FORCE (eV/Angstrom)\n"
        columns = np.hstack([atoms.positions / (2 if old else 1), atoms.arrays["forces"]])
        text += _named(atoms, columns, "  {}  {}") + "\n\n"
    return text
