"""Labelled frames in the layouts of DFT codes and of other tools' training sets."""

import json
import warnings
from pathlib import Path

import numpy as np
from ase import Atoms, units
from ase.io import write
from ase.stress import voigt_6_to_full_3x3_stress
from numpy.testing import assert_allclose

from uqpot.structures.readers import read_frames

KBAR = 1000 * units.bar
NELM = 5
CONVERGED, AT_THE_LIMIT, STUCK = [1, 1e-3, 1e-7], [1, 0.1, 0.01, 1e-3, 1e-7], [1] * NELM


def _step(seed):
    rng = np.random.default_rng(seed)
    cell = np.diag([4.0, 5, 11]) + rng.normal(0, 0.2, (3, 3))
    atoms = Atoms("Li2O", scaled_positions=rng.random((3, 3)), cell=cell, pbc=True)
    atoms.info = {"energy": -14 - rng.random(), "stress": rng.normal(0, 0.01, 6)}
    atoms.arrays["forces"] = rng.normal(size=(3, 3))
    return atoms


STEPS = [_step(seed) for seed in range(5)]


def read(*sources, **options):
    """The frames, and every warning as one text."""
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        frames = read_frames(list(sources), **options)
    return frames, " ".join(str(each.message) for each in heard)


def saved(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode())
    return name


def assert_same(frames, steps, stress=True):
    assert len(frames) == len(steps)
    for frame, atoms in zip(frames, steps, strict=True):
        assert list(frame.atoms.numbers) == list(atoms.numbers)
        assert frame.atoms.pbc.all()
        assert_allclose(frame.atoms.cell, atoms.cell, atol=2e-5)
        assert_allclose(frame.atoms.positions, atoms.positions, atol=2e-5)
        assert_allclose(frame.energy, atoms.info["energy"], atol=1e-5)
        assert_allclose(frame.forces, atoms.arrays["forces"], atol=2e-6)
        if stress:
            assert_allclose(frame.stress, atoms.info["stress"], atol=2e-6)
        else:
            assert frame.stress is None


def rows(values, form="{:16.9f}", before="", after=""):
    return "".join(before + "".join(map(form.format, row)) + after + "\n" for row in values)


def pressures(atoms):
    return -voigt_6_to_full_3x3_stress(atoms.info["stress"])


def _vasp_order(atoms):
    return pressures(atoms)[[0, 1, 2, 0, 1, 2], [0, 1, 2, 1, 2, 0]] / KBAR


def outcar(steps, loops=None, predicted=()):
    """In VASP 5's words. Dispersion lowers each last energy by 0.5 eV."""
    text = " vasp.5.4.4 complex\n" + 2 * " POTCAR: PAW_PBE Li_sv 10Sep2004\n POTCAR: PAW_PBE O 1\n"
    text += f"   ions per type =   2   1\n   NELM   = {NELM};   NELMIN=  2; NELMDL= -5\n"
    text += "   EDIFF  = 0.1E-05   stopping-criterion for ELM\n   EDIFFG = 0.1E+01   for IOM\n"
    for k, atoms in enumerate(steps):
        energy, ml = atoms.info["energy"], "ML " * (k in predicted)
        for n, change in enumerate([] if ml else (loops or {}).get(k, CONVERGED), 1):
            text += f"------- Iteration {k + 1:6}({n:4})  -------\n"
            text += f" total energy-change (2. order) :{-change:14.7E}  ({-change / 2:14.7E})\n"
            text += f"  free energy    TOTEN  = {energy + 0.5:.8f} eV\n"
        text += "" if ml else "---- aborting loop because EDIFF is reached ----\n"
        text += f"  {ml}FORCE on cell =-STRESS\n" + rows(
            [_vasp_order(atoms)], "{:12.5f}", "  in kB"
        )
        text += "      direct lattice vectors      reciprocal lattice vectors\n"
        text += rows(np.hstack([atoms.cell, atoms.cell.reciprocal()]), "{:13.9f}")
        text += f"\n POSITION      TOTAL-FORCE (eV/Angst){' (ML)' * bool(ml)}\n -------\n"
        text += rows(np.hstack([atoms.positions.round(5), atoms.arrays["forces"]]), "{:14.6f}")
        text += f" ------\n  {ml}FREE ENERGIE OF THE ION-ELECTRON SYSTEM (eV)\n  -------\n"
        text += f"  free  energy {ml}  TOTEN  = {energy:.8f} eV\n\n"
        text += f"  {ml}energy  without entropy= {energy:.8f}  energy(sigma->0) = {energy:.8f}\n"
    return text


def vasprun(steps, loops=None, predicted=(), pstress=0.0, smearing=0.0):
    def varray(name, values):
        return f'<varray name="{name}">\n{rows(values, before="<v>", after="</v>")}</varray>\n'

    def energies(free):
        return (
            f'<energy><i name="e_fr_energy">{free:.8f}</i>\n'
            f'<i name="e_0_energy">{free + smearing:.8f}</i></energy>\n'
        )

    text = f"""<?xml version="1.0" encoding="ISO-8859-1"?>\n<modeling>\n<parameters>
<separator name="response functions"><i type="int" name="NELM">1</i></separator>
<separator name="electronic"><i name="EDIFF">0.000001</i>
<separator name="electronic convergence"><i type="int" name="NELM">{NELM}</i></separator>
</separator><separator name="ionic"><i name="PSTRESS">{pstress}</i></separator></parameters>
<atominfo><array name="atoms"><set>
<rc><c>Li</c></rc><rc><c>Li</c></rc><rc><c>O </c></rc></set></array></atominfo>\n"""
    for k, atoms in enumerate(steps):
        energy = atoms.info["energy"]
        body = f"<structure><crystal>{varray('basis', atoms.cell)}</crystal>"
        body += f"{varray('positions', atoms.get_scaled_positions())}</structure>"
        body += varray("forces", atoms.arrays["forces"]) + varray("stress", pressures(atoms) / KBAR)
        body += energies(energy + pstress * KBAR * atoms.get_volume())
        loop = energy + 0.5 - np.cumsum((loops or {}).get(k, CONVERGED))
        scf = "".join(f"<scstep>{energies(each)}</scstep>" for each in loop)
        text += body if k in predicted else f"<calculation>{scf}{body}<dos> </dos></calculation>\n"
    return text + "</modeling>\n"


def ml_ab(steps):
    def section(title, body, rule="="):
        return f"{rule * 50}\n     {title}\n{'-' * 50}\n{body}"

    text = " 1.0 Version\n" + section("The number of configurations", f" {len(steps)}\n", "*")
    for k, atoms in enumerate(steps, 1):
        text += f"{'*' * 50}\n     Configuration num. {k}\n" + section("System name", " oxide\n")
        text += section("Atom types and atom numbers", " Li 2\n O 1\n", "*")
        text += section("Primitive lattice vectors (ang.)", rows(atoms.cell))
        text += section("Atomic positions (ang.)", rows(atoms.positions))
        text += section("Total energy (eV)", f"{atoms.info['energy']}\n")
        text += section("Forces (eV ang.^-1)", rows(atoms.arrays["forces"], "{:24.14E}"))
        text += f"{'=' * 50}\n Stress (kbar)\n"
        for title, own in zip(
            ("XX YY ZZ", "XY YZ ZX"), _vasp_order(atoms).reshape(2, 3), strict=True
        ):
            text += section(title, rows([own]), "-")
    return text


def espresso(steps, accuracies=None, hybrid=False):
    """A variable-cell relaxation."""
    alat, first = 7.0 * units.Bohr, steps[0]
    text = "     Program PWSCF v.7.2 starts\n     number of atoms/cell      =   3\n"
    text += (
        "     scf convergence threshold =  1.0E-08\n     celldm(1)=   7.000000  celldm(2)= 0.0\n"
    )
    text += "     crystal axes: (cart. coord. in units of alat)\n"
    text += rows(first.cell.array / alat, before="   a(1) = (", after=" )")
    text += "     site n.     atom                  positions (alat units)\n"
    for k, (name, place) in enumerate(
        zip(("Li1", "Li2", "O"), first.positions / alat, strict=True)
    ):
        text += rows([place], before=f"  {k + 1}  {name}  tau( {k + 1}) = (", after=" )")
    for k, atoms in enumerate(steps):
        if k:
            text += "CELL_PARAMETERS (alat=  7.00000000)\n" + rows(atoms.cell.array / alat)
            text += "\nATOMIC_POSITIONS (crystal)\n"
            for name, place in zip(atoms.symbols, atoms.get_scaled_positions(), strict=True):
                text += rows([place], before=name, after="   0   0   1")
        energy, accuracy = atoms.info["energy"] / units.Ry, (accuracies or {}).get(k, "3.1E-09")
        text += "     Self-consistent Calculation\n     estimated scf accuracy < 0.31000000 Ry\n"
        text += f"!    total energy   = {energy + 0.1 * hybrid:.8f} Ry\n"
        text += f"     estimated scf accuracy    < {accuracy} Ry\n"
        text += "     convergence has been achieved in   9 iterations\n"
        text += f"!!   total energy   = {energy:.8f} Ry\n" * hybrid
        text += "     Forces acting on atoms (cartesian axes, Ry/au):\n\n"
        text += rows(
            atoms.arrays["forces"] * units.Bohr / units.Ry, before=" atom 1 type 1 force ="
        )
        text += " The non-local contrib.  to forces\n" + rows(np.eye(3), before=" atom 1 force =")
        text += "          total   stress  (Ry/bohr**3)      (kbar)     P=  1.0\n"
        text += rows(
            np.hstack([pressures(atoms) * units.Bohr**3 / units.Ry, pressures(atoms) / KBAR])
        )
    return text + "   JOB DONE.\n"


def cp2k_log(steps, run_type="MD", stuck=(), new=False):
    """``new`` chooses the layout of CP2K 2025."""
    text = (
        f" CP2K| version string: CP2K\n GLOBAL| Project name  ox\n GLOBAL| Run type  {run_type}\n"
    )
    for name, vector in zip("abc", steps[0].cell, strict=True):
        length = f"   |{name}| = {np.linalg.norm(vector):.3f}"
        text += rows([vector], before=f" CELL| Vector {name} [angstrom]:", after=length)
    text += " MODULE QUICKSTEP:  ATOMIC COORDINATES IN angstrom\n\n Atom Kind Element X Y Z\n\n"
    for k, atom in enumerate(steps[0], 1):
        text += rows(
            [atom.position], before=f" {k} 1 {atom.symbol} {atom.number}", after=" 3.0 6.9"
        )
    for k, atoms in enumerate(steps):
        text += "\n SCF WAVEFUNCTION OPTIMIZATION\n"
        text += (
            " *** SCF run NOT converged ***\n" if k in stuck else " *** SCF run converged in 9\n"
        )
        unit, energy = "[hartree]" if new else "(a.u.):", atoms.info["energy"] / units.Hartree
        text += f" ENERGY| Total FORCE_EVAL ( QS ) energy {unit}  {energy:.15f}\n\n"
        forces = atoms.arrays["forces"] * units.Bohr / units.Hartree
        if new:
            text += " FORCES| Atomic forces [hartree/bohr]\n FORCES| Atom x y z |f|\n"
            text += rows(forces, "{:16.8E}", " FORCES| 1", " 1.0") + " FORCES| Sum 0.0 0.0 0.0\n"
            text += " STRESS| Analytical stress tensor [bar]\n STRESS| x y z\n"
            text += rows(pressures(atoms) / units.bar, "{:20.11E}", " STRESS| x")
        else:
            text += " ATOMIC FORCES in [a.u.]\n\n # Atom Kind Element X Y Z\n"
            text += rows(forces, before=" 1 1 Li") + " SUM OF ATOMIC FORCES 0.0 0.0 0.0 0.0\n"
            text += " STRESS TENSOR [GPa]\n\n X Y Z\n" + rows(
                pressures(atoms) / units.GPa, before=" X"
            )
    return text


def write_cp2k_md(folder, steps, numbers=None):
    texts = dict.fromkeys(("ox-pos-1.xyz", "ox-frc-1.xyz", "ox-vel-1.xyz"), "")
    cells = "#   Step   Time [fs]   Ax [Angstrom]\n"
    for k, atoms in zip(numbers or range(len(steps)), steps, strict=True):
        forces = atoms.arrays["forces"] * units.Bohr / units.Hartree
        for name, vectors in zip(texts, (atoms.positions, forces, 0 * forces), strict=True):
            energy = atoms.info["energy"] / units.Hartree
            texts[name] += f"   3\n i = {k:8}, time = {k / 2:12.3f}, E = {energy:20.10f}\n"
            for symbol, vector in zip(atoms.symbols, vectors, strict=True):
                texts[name] += rows([vector], "{:20.10f}", f"{symbol:>3} ")
        cells += rows([[k / 2, *atoms.cell.array.ravel(), atoms.get_volume()]], before=f"{k:8}")
    for name, text in (texts | {"ox-1.cell": cells}).items():
        (folder / name).write_text(text)


def mtp(steps):
    """Oxygen is type 0."""
    text = ""
    for atoms in steps:
        text += f"BEGIN_CFG\n Size\n    3\n Supercell\n{rows(atoms.cell)}"
        text += " AtomData:  id type cartes_x cartes_y cartes_z fx fy fz\n"
        for k, row in enumerate(np.hstack([atoms.positions, atoms.arrays["forces"]])):
            text += rows([row], before=f"  {k + 1}  {int(k < 2)}")
        text += f" Energy\n\t{atoms.info['energy']}\n PlusStress:  xx yy zz yz xz xy\n"
        text += rows([-atoms.info["stress"] * atoms.get_volume()])
        text += " Feature   EFS_by\tVASP\nEND_CFG\n\n"
    return text


def fitsnap(atoms, style="bar", unit=units.bar):
    entry = {
        "AtomTypes": list(atoms.symbols),
        "Positions": atoms.positions.tolist(),
        "Lattice": atoms.cell.tolist(),
        "Energy": atoms.info["energy"],
        "Forces": atoms.arrays["forces"].tolist(),
        "Stress": (pressures(atoms) / unit).tolist(),
    }
    styles = {"EnergyStyle": "electronvolt", "ForcesStyle": "electronvoltperangstrom"}
    styles |= {"StressStyle": style, "PositionsStyle": "angstrom", "LatticeStyle": "angstrom"}
    return "# A title\n" + json.dumps({"Dataset": {"Data": [entry], **styles}}, indent=1)


def deepmd_arrays(steps):
    return {
        "coord": np.array([atoms.positions.ravel() for atoms in steps]),
        "box": np.array([atoms.cell.array.ravel() for atoms in steps]),
        "energy": np.array([atoms.info["energy"] for atoms in steps]),
        "force": np.array([atoms.arrays["forces"].ravel() for atoms in steps]),
        "virial": np.array([pressures(atoms).ravel() * atoms.get_volume() for atoms in steps]),
    }


def extxyz(path, steps):
    frames = [atoms.copy() for atoms in steps]
    for frame in frames:
        frame.info["stress"] = -pressures(frame)
    write(path, frames, format="extxyz")
    return path.read_text()
