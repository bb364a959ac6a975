"""FHI-aims, CASTEP and ABACUS, and the codes whose labels uqpot does not check."""

import re
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

import ase.io
import pytest
from ase.calculators.singlepoint import SinglePointCalculator
from numpy.testing import assert_allclose
from support.formats.outputs import STEPS, assert_same, read, rows, saved
from support.formats.periodic_outputs import abacus, aims, castep, castep_md, md_dump

from uqpot import InputError
from uqpot.structures.readers import read_structures

REAL = Path(ase.__file__).parent / "test/testdata"
WRITERS = pytest.mark.parametrize(
    "writer",
    [
        *(aims, partial(aims, dynamics=True), castep, partial(castep, corrected=True)),
        *(abacus, partial(abacus, new=True)),
    ],
    ids=["aims", "aims-md", "castep", "castep-corrected", "abacus", "abacus-new"],
)


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@WRITERS
def test_a_whole_run_is_known_by_its_content(writer):
    saved("run/job.7", writer(STEPS).replace("\n", "\r\n").rstrip())
    frames, said = read(".")
    assert_same(frames, STEPS)
    assert not said


@WRITERS
def test_a_step_that_did_not_converge_is_left_out(writer):
    frames, said = read(saved("out", writer(STEPS, stuck=[1, 4])))
    assert_same(frames, [STEPS[0], *STEPS[2:4]])
    assert said == "Left out 2 step(s) whose SCF did not converge: out, frame 1; out, frame 4."


@WRITERS
def test_a_job_killed_anywhere_gives_its_whole_steps(writer):
    text, counts = writer(STEPS[:4]), set()
    for end in range(len(text) // 2, len(text), 47):
        frames, _ = read(saved("out", text[:end]))
        assert_same(frames[:-1], STEPS[: len(frames) - 1])
        assert_same(frames[-1:], [STEPS[len(frames) - 1]], stress=frames[-1].stress is not None)
        counts.add(len(frames))
    assert {2, 3} <= counts


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["relax", "md", "socket", "singlepoint"])
def test_real_aims_files_read_as_in_ase(name):
    path = REAL / f"aims/{name}.out"
    for frame, theirs in zip(read(path)[0], ase.io.read(path, ":", "aims-output"), strict=True):
        assert frame.energy == theirs.calc.results["free_energy"]
        assert_allclose(frame.atoms.positions, theirs.positions)
        assert_allclose(frame.atoms.cell, theirs.cell)
        assert_allclose(frame.atoms.arrays["forces"], theirs.calc.results["forces"])
        if name == "relax":
            assert_allclose(frame.stress, theirs.calc.results["stress"])


def test_a_real_castep_run_has_the_energies_that_its_dynamics_conserves():
    path = REAL / "castep/md.castep"
    frames = read(path)[0]
    stated = re.findall(r"Potential Energy: +(\S+)", path.read_text())
    assert [frame.energy for frame in frames] == list(map(float, stated))
    assert_allclose(
        frames[1].atoms.positions[6], [0.501323 * 5.43, 0.500111 * 5.43, 0.000849 * 5.43]
    )
    assert_allclose(frames[1].forces[6], [-0.13181, -0.06014, -0.07122])


def test_aims_states_its_charge_and_its_fixed_atoms():
    header = "  Charged system requested: Charge =  -0.100000E+01.\n"
    header += "  Found relaxation constraint for atom      1: All coordinates fixed.\n"
    header += "  Found relaxation constraint for atom      3: z coordinate fixed.\n"
    ((_, atoms),) = read_structures(saved("out", aims(STEPS[:1], header=header)))
    assert atoms.info["total_charge"] == -1
    assert free_components(atoms) == [[0, 0, 0], [1, 1, 1], [1, 1, 0]]


def test_an_aims_output_with_no_verdict_is_called_unchecked():
    frames, said = read(saved("out", aims(STEPS).replace("cycle converged", "")))
    assert_same(frames, STEPS)
    assert "unchecked" in said


def free_components(atoms):
    forces = 1 + 0 * atoms.positions
    for constraint in atoms.constraints:
        constraint.adjust_forces(atoms, forces)
    return forces.tolist()


def test_castep_states_its_charge_and_its_fixed_atoms():
    text = castep(STEPS[:1], charge=2)
    text = re.sub(r"(\* O +3 +\S+) +\S+", r"\1  0.00000(cons'd)", text)
    ((_, atoms),) = read_structures(saved("a.castep", text))
    assert atoms.info["total_charge"] == 2
    assert free_components(atoms) == [[1, 1, 1], [1, 1, 1], [1, 0, 1]]


def test_casteps_appended_runs_are_all_read():
    killed = castep(STEPS[:2]).rpartition("Final energy")[0]
    frames, said = read(saved("a.castep", killed + castep(STEPS[2:])))
    assert_same(frames, [STEPS[0], *STEPS[2:]])
    assert "1 step(s) that are unfinished" in said


def test_casteps_optimisation_prints_forces_only_after_its_final_configuration():
    text = castep(STEPS[:3]).replace("molecular dynamics", "geometry optimization")
    text = re.sub(r"(?s) \*+ Symmetrised.*?(?=        Real)", "", text)
    again = re.findall(r"(?s)        Real Lattice.*?xxxxxxxxxx\n", text)[-1]
    text = text.replace(" ******** Symm", f" BFGS: Final Configuration:\n{again} ******** Symm")
    assert_same(read(saved("a.castep", text))[0], STEPS[2:3])


def test_casteps_scf_of_atoms_that_moved_unprinted_is_left_out():
    first, later = castep(STEPS[:2]).split("  *\n        Real")
    text = first + "  *\n" + later.partition("xxxxxxxxxx\n")[2]
    frames, said = read(saved("a.castep", text))
    assert_same(frames, STEPS[:1])
    assert "no positions were printed" in said


def test_casteps_trajectory_has_the_stress_that_it_has_in_ase():
    frames = read(saved("a.md", castep_md(STEPS)))[0]
    assert_allclose(frames[2].stress, ase.io.read("a.md", 2, "castep-md").get_stress(), atol=2e-6)


def test_casteps_constrained_copies_do_not_replace_the_forces_and_the_stress():
    held = (
        castep(STEPS[1:2])
        .partition(" ******** Symm")[2]
        .replace("* Stress", "* Constrained Stress")
    )
    text = castep(STEPS[:1]).replace("Total time", " ******** Constrained Symm" + held)
    assert_same(read(saved("a.castep", text))[0], STEPS[:1])


def test_casteps_trajectory_loses_its_kinetic_stress_and_is_checked_by_its_output():
    frames, said = read(saved("a.md", castep_md(STEPS)))
    assert_same(frames, STEPS)
    assert "SCF is unchecked" in said
    saved("a.castep", castep(STEPS, stuck=[2], charge=1))
    for source in ("a.md", "."):
        frames, said = read(source)
        assert_same(frames, STEPS[:2] + STEPS[3:])
        assert frames[0].atoms.info["total_charge"] == 1
    frames, said = read(saved("b.md", castep_md(STEPS, heavier=1.1)[:-30]))
    assert_same(frames, STEPS[:4], stress=False)
    assert "stress is left out" in said


@pytest.mark.parametrize(("new", "old_dump"), [(False, True), (False, False), (True, False)])
@pytest.mark.parametrize("source", [".", "OUT.a/MD_dump"])
def test_abacus_md_takes_positions_from_its_dump(source, new, old_dump):
    saved("STRU", "ATOMIC_SPECIES")
    saved("OUT.a/running_md.log", abacus(STEPS, dynamics=True, stuck=[2], new=new))
    saved("OUT.a/MD_dump", md_dump(STEPS, every=2, old=old_dump))
    frames, said = read(source)
    assert_same(frames, STEPS[::4])
    assert re.fullmatch(r"Left out 1 step\(s\) whose SCF did not converge: [^;]*, frame \d\.", said)


def test_abacus_never_reuses_the_positions_of_an_earlier_step():
    head, *later = abacus(STEPS[:3]).split("CARTESIAN")
    text = f"{head}CARTESIAN{later[0]}" + "".join(each[each.index(" STEP") :] for each in later[1:])
    text = text.replace("RELAXATION", "ION RELAXATION")
    moved = f"LATTICE_CONSTANT\n{1 / 0.52917721}\nLATTICE_VECTORS\n{rows(STEPS[1].cell)}"
    moved += "ATOMIC_POSITIONS\nDirect\nLi #label\n0.0 #magnetism\n3 #number of atoms\n"
    saved("STRU_ION1_D", moved + rows(STEPS[1].get_scaled_positions(), after=" m 1 1 1"))
    frames, said = read(saved("running_relax.log", text))
    assert_same(frames, STEPS[:2])
    assert "1 step(s) for which no positions were printed" in said


def test_abacus_charge_comes_from_its_settings():
    saved("INPUT", "INPUT_PARAMETERS\nnelec  11 #input number of electrons\nnelec_delta 0\n")
    assert read(saved("log", abacus(STEPS[:1])))[0][0].atoms.info["total_charge"] == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (abacus(STEPS).replace(" STEP", " NONSELF-CONSISTENT\n STEP"), "not self-consistent"),
        (abacus(STEPS).replace("tauc_O", "tauc_O_empty"), "ghost atoms"),
        (
            abacus(STEPS).replace(" STEP", " The esolver type has been set to : dp_pot\n STEP"),
            "force field",
        ),
        (abacus(STEPS, dynamics=True), "positions in MD_dump, which is missing"),
        (aims(STEPS, header="  empty 0.0 0.0 1.0 O\n"), "ghost atoms"),
        (abacus(STEPS).replace("convergence is", ""), "does not call converged"),
        (castep(STEPS).replace("(eV/A)", "(dyne)"), "forces in 'dyne'"),
    ],
    ids=range(7),
)
def test_what_is_no_label_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read(saved("out", text))


def test_an_unchecked_format_gives_structures_and_its_labels_only_once_converted():
    atoms = STEPS[0].copy()
    atoms.calc = SinglePointCalculator(atoms, forces=atoms.arrays.pop("forces"))
    ase.io.write("my run.xsf", atoms)
    assert_allclose(next(read_structures("my run.xsf"))[1].positions, atoms.positions)
    with pytest.raises(InputError, match="does not take labels from the format 'xsf'") as refusal:
        read("my run.xsf")
    line = shlex.split(str(refusal.value).splitlines()[1])
    subprocess.run([sys.executable, "-m", *line], check=True)
    frames = read("data.extxyz", STEPS[1])[0]
    assert_allclose(frames[0].forces, STEPS[0].arrays["forces"], atol=1e-6)
