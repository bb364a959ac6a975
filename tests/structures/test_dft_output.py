import gzip
import re
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase import units
from ase.geometry import cell_to_cellpar
from support.formats import outputs
from support.formats.outputs import AT_THE_LIMIT, STEPS, STUCK, assert_same, read, saved

from uqpot import InputError

VASP = {"OUTCAR": outputs.outcar, "vasprun.xml": outputs.vasprun}
WRITERS = VASP | {"ML_AB": outputs.ml_ab, "pw.out": outputs.espresso}


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", WRITERS)
def test_a_whole_run_is_known_by_its_content(name):
    text = WRITERS[name](STEPS).replace("\n", "\r\n").rstrip()
    Path("job.7.gz").write_bytes(gzip.compress(text.encode()))
    frames, said = read(".")
    assert_same(frames, STEPS)
    assert not said


@pytest.mark.parametrize("name", WRITERS)
def test_a_job_killed_anywhere_gives_its_whole_steps(name):
    text, counts = WRITERS[name](STEPS[:3]), []
    for end in range(len(text) // 2, len(text), 37):
        frames, _ = read(saved(name, text[:end]))
        assert_same(frames[:-1], STEPS[: len(frames) - 1])
        assert_same(frames[-1:], [STEPS[len(frames) - 1]], stress=frames[-1].stress is not None)
        counts.append(len(frames))
    assert counts == sorted(counts)
    assert {1, 2} <= set(counts)
    assert "1 step(s) that are unfinished" in read(saved(name, text[: -len(text) // 7]))[1]


@pytest.mark.parametrize("name", VASP)
def test_a_step_that_used_up_nelm_is_kept_only_if_it_converged(name):
    frames, said = read(saved(name, VASP[name](STEPS, {1: STUCK, 2: AT_THE_LIMIT, 4: STUCK})))
    assert_same(frames, [STEPS[0], *STEPS[2:4]])
    assert f"2 step(s) whose SCF did not converge: {name}, frame 1; {name}, frame 4" in said
    assert frames[1].origin == f"{name}, frame 2"


@pytest.mark.parametrize("name", VASP)
def test_the_force_fields_own_steps_are_left_out(name):
    frames, said = read(saved(name, VASP[name](STEPS, predicted=(0, 2, 4))))
    assert_same(frames, STEPS[1::2])
    assert "force field" in said
    assert "unfinished" not in said


def test_the_energy_is_the_free_one_without_pv():
    frames, said = read(saved("vasprun.xml", outputs.vasprun(STEPS, pstress=50, smearing=0.1)))
    assert_same(frames, STEPS)
    assert "Using free_energy" in said


def test_a_restarted_run_gives_every_step_once():
    saved("OUTCAR.1", outputs.outcar(STEPS[:2]))
    saved("OUTCAR_old", outputs.outcar(STEPS[1:3]))
    saved("INCAR", "NSW = 3")
    for name, writer in VASP.items():
        saved(name, writer(STEPS[2:], {1: STUCK}))
    frames, said = read(".")
    assert_same(sorted(frames, key=lambda f: f.energy), sorted(STEPS[:3] + STEPS[4:], key=_energy))
    assert said.startswith("Left out 1 step(s) whose SCF")


def _energy(atoms):
    return atoms.info["energy"]


def test_failed_single_points_are_counted_in_one_warning():
    for k, atoms in enumerate(STEPS):
        saved(f"{k}/OUTCAR", outputs.outcar([atoms], {0: STUCK} if k else None))
    saved("5/OUTCAR", "")
    frames, said = read(".")
    assert_same(frames, STEPS[:1])
    assert "4 step(s) whose SCF did not converge" in said
    assert "cut short: 5/OUTCAR" in said
    with pytest.raises(InputError, match=r"No frame is left.*did not converge: 1/OUTCAR"):
        read("1")


@pytest.mark.parametrize("name", ["OUTCAR_example_1", "vasprun_pstress.xml", "vasprun_dfpt.xml"])
def test_real_vasp_files_read_as_in_ase(name):
    path = Path(ase.__file__).parent / "test/testdata/vasp" / name
    (frame,), expected = read(path)[0], ase.io.read(path)
    assert frame.energy == pytest.approx(expected.calc.results["free_energy"], abs=1e-9)
    assert (frame.forces == expected.calc.results["forces"]).all()
    assert (frame.atoms.positions == expected.positions).all()


def test_atom_counts_that_run_together():
    large = STEPS[0].repeat((1, 1, 334))[:1002]
    large.symbols = "Li2O1000"
    large.positions %= 5
    large.cell = STEPS[0].cell
    text = outputs.outcar([large]).replace("=   2   1", "=   21000")
    assert_same(read(saved("OUTCAR", text))[0], [large])


def test_espressos_hybrid_energy_is_the_last():
    assert_same(read(saved("a.pwo", outputs.espresso(STEPS, hybrid=True)))[0], STEPS)


def test_espressos_unconverged_steps_are_left_out_though_it_claims_convergence():
    text = outputs.espresso(STEPS[:3], {1: "0.00210000"})
    stopped = outputs.espresso(STEPS[3:4]).partition("!")[0] + " convergence NOT achieved after 9\n"
    frames, said = read(saved("pw.out", text + stopped + outputs.espresso(STEPS[2:])))
    assert_same(frames, [STEPS[0], *STEPS[2:]])
    assert "2 step(s) whose SCF did not converge" in said


@pytest.mark.parametrize("new", [False, True])
def test_cp2k_single_points(new):
    for k in range(3):
        saved(f"{k}/out", outputs.cp2k_log([STEPS[k]], "ENERGY_FORCE", [0] * (k == 1), new))
    frames, said = read(".")
    assert_same(frames, STEPS[:3:2])
    assert "did not converge: 1/out" in said


@pytest.mark.parametrize("source", [".", "ox-frc-1.xyz", "md.log", "ox-*.xyz"])
def test_cp2k_md_is_joined_from_its_files_across_a_restart(source):
    order = [0, 1, 2, 2, 3, 4]
    outputs.write_cp2k_md(Path(), [STEPS[k] for k in order], order)
    saved("md.log", outputs.cp2k_log(STEPS, stuck=[3]))
    frames, said = read(source)
    assert_same(frames, STEPS[:3] + STEPS[4:])
    assert said == "Left out 1 step(s) whose SCF did not converge: " + said.split(": ")[1]


def test_cp2k_md_killed_between_its_files():
    outputs.write_cp2k_md(Path(), STEPS)
    saved("ox-frc-1.xyz", Path("ox-frc-1.xyz").read_text()[:-4])
    frames, said = read(".")
    assert_same(frames, STEPS[:4], stress=False)
    assert "1 step(s) for which no forces" in said
    assert "SCF is unchecked" in said


def test_cp2ks_constant_cell_comes_from_its_input_and_is_never_guessed():
    outputs.write_cp2k_md(Path(), STEPS[:1])
    Path("ox-1.cell").unlink()
    with pytest.raises(InputError, match=r"CP2K's xyz files hold no cell\. Put ox-1\.cell"):
        read(".")
    vectors = "".join(
        outputs.rows([vector / 0.52917721], before=f"{name} [bohr]")
        for name, vector in zip("ABC", STEPS[0].cell, strict=True)
    )
    given = f"PROJECT ox\n&SUBSYS\n &CELL\n# ABC 9 9 9\n{vectors} &END CELL\n"
    saved("md.inp", given)
    assert_same(read(".")[0], STEPS[:1], stress=False)
    saved("md.inp", given + "ENSEMBLE NPT_F\n")
    with pytest.raises(InputError, match="hold no cell"):
        read(".")


def with_tags(name, steps, **tags):
    if name == "OUTCAR":
        lines = "".join(f"   {tag} = {value}    a remark\n" for tag, value in tags.items())
        return outputs.outcar(steps).replace("   EDIFFG", lines + "   EDIFFG")
    items = "".join(f'<i name="{tag}"> {value} </i>' for tag, value in tags.items())
    return outputs.vasprun(steps).replace("<parameters>", f"<incar>{items}</incar><parameters>")


@pytest.mark.parametrize("name", VASP)
@pytest.mark.parametrize(
    ("tag", "value", "cause"),
    [
        ("ICHARG", 11, "not self-consistent (ICHARG = 11)"),
        ("ALGO", "Eigenval", "not self-consistent (ALGO = EIGENVAL)"),
        ("ALGO", "GW0", "not self-consistent (ALGO = GW0)"),
        ("IALGO", 2, "not self-consistent (IALGO = 2)"),
        ("ICORELEVEL", 2, "core hole"),
        ("EFIELD", 0.1, "applied field"),
    ],
)
def test_a_vasp_run_that_is_no_ground_state_is_left_out(name, tag, value, cause):
    saved(f"static/{name}", with_tags(name, STEPS[:1], ICHARG=1, ALGO="Fast", EFIELD="0.000"))
    saved(f"other/{name}", with_tags(name, STEPS[1:2], **{tag: value}))
    frames, said = read(".")
    assert_same(frames, STEPS[:1])
    assert cause in said


def test_k_points_along_lines_and_espressos_bands_are_left_out():
    lines = "  interpolating k-points between supplied coordinates\n   EDIFFG"
    saved("a/OUTCAR", outputs.outcar(STEPS[:1]).replace("   EDIFFG", lines))
    lines = '<kpoints><generation param="listgenerated"/></kpoints><parameters>'
    saved("a/vasprun.xml", outputs.vasprun(STEPS[:1]).replace("<parameters>", lines))
    header = outputs.espresso(STEPS).partition("     Self")[0]
    saved("b/bands.out", header + "     Band Structure Calculation\n   JOB DONE.\n")
    saved("b/scf.out", outputs.espresso(STEPS[1:2]))
    frames, said = read(".")
    assert_same(frames, STEPS[1:2])
    assert "2 step(s) whose k-points lie along lines" in said
    assert "1 step(s) that are not self-consistent (a bands or nscf" in said


@pytest.mark.parametrize("tag", ["LEPSILON", "LCALCEPS"])
def test_a_response_gives_its_ground_state_and_any_displacements(tag):
    in_a_field = STEPS[0].copy()
    in_a_field.info["energy"] -= 0.1
    for name in VASP:
        text = with_tags(name, [STEPS[0], in_a_field, STEPS[1]], **{tag: "T"})
        loops = '<scstep><energy><i name="e_fr_energy">{}</i></energy></scstep>'
        text = text.replace("<dos>", "".join(map(loops.format, range(9))) + "<dos>")
        frames, said = read(saved(name, text + "--- Iteration 1(1) ---\n" * (name == "OUTCAR")))
        assert_same(frames, STEPS[:2])
        assert not said


def test_old_vasp_prints_the_energy_before_the_forces():
    blocks = r"(?s)(  FORCE on cell.*? ------\n)(  FREE ENERGIE.*?sigma->0.*?\n)"
    text = re.sub(blocks, r"\2\1", outputs.outcar(STEPS))
    assert text.index("FREE ENERGIE") < text.index("POSITION")
    frames, said = read(saved("OUTCAR", text[:-40]))
    assert_same(frames, STEPS[:4])
    assert "1 step(s) that are unfinished" in said


def test_the_potentials_name_the_elements_and_give_the_charge():
    kinds = [(2, "r ", 12, "PAW_PBE Zr_sv 04Jan2005"), (1, "X ", 8, "PAW_PBE Xe 07Sep2000")]
    row = "<rc><c>{}</c><c>{}</c><c>1.0</c><c>{}</c><c> {} </c></rc>"
    table = "".join(row.format(*kind) for kind in kinds)
    table = f'<array name="atomtypes"><set>{table}</set></array></atominfo>'
    text = with_tags("vasprun.xml", STEPS[:1], NELECT=33.0).replace("</atominfo>", table)
    atoms = read(saved("vasprun.xml", text))[0][0].atoms
    assert (str(atoms.symbols), atoms.info["total_charge"]) == ("Zr2Xe", -1)
    with pytest.raises(InputError, match=r"neither 'X' nor its potential .* names an element"):
        read(saved("vasprun.xml", text.replace("PBE Xe", "PBE Z")))
    text = with_tags("OUTCAR", STEPS[:1], ZVAL="3.00  6.00", NELECT="11.5000")
    assert read(saved("OUTCAR", text))[0][0].atoms.info["total_charge"] == 0.5


def test_espresso_and_cp2k_state_their_charge():
    species = "     number of electrons       =        11.00\n"
    species += "     atomic species   valence    mass     pseudopotential\n"
    species += (
        "  Li1  3.00  6.9 Li( 1.00)\n  Li2  3.00  6.9 Li( 1.00)\n  O  6.00  16.0 O( 1.00)\n\n"
    )
    saved("a/out", outputs.espresso(STEPS[:1]).replace("     site n.", species + "     site n."))
    saved("b/out", " DFT| Charge     1\n" + outputs.cp2k_log(STEPS[:1], "ENERGY_FORCE"))
    assert [frame.atoms.info["total_charge"] for frame in read(".")[0]] == [1, 1]


# Three steps of NPT_F, from the .cell file of CP2K 2023.1.
FLEXIBLE = """4.1234567000 0.3000000000 0.1000000000 0.2000000000 4.3000000000 0.0000000000
0.1000000000 0.4000000000 4.5000000000 3.2436537480 0.2741097835 0.1050403749 0.1298096140
4.3103637661 -0.0097063396 0.0868521948 0.3897854653 4.3162407126 7.3747044733 1.0795966452
0.5147885510 1.3518737128 4.4769859269 -0.0612220595 0.8060521918 0.3587403686 5.4301328900"""


@pytest.mark.parametrize(
    ("lengths", "angles"),
    [
        ("MD| Cell lengths [bohr]", "MD| Cell angles [deg]"),
        ("CELL LNTHS[bohr] =", "CELL ANGLS[deg] ="),
    ],
)
def test_cp2ks_logged_lengths_and_angles_give_the_cells_that_it_would_have_written(lengths, angles):
    steps = [atoms.copy() for atoms in STEPS[:3]]
    for atoms, cell in zip(steps, np.array(FLEXIBLE.split(), float).reshape(3, 3, 3), strict=True):
        atoms.cell = cell
    outputs.write_cp2k_md(Path(), steps)
    Path("ox-1.cell").unlink()
    head, *parts = outputs.cp2k_log(steps).split("\n SCF WAVE")
    text = f"{head} MD_PAR| Ensemble type   NPT_F\n"
    for part, atoms in zip(parts, steps, strict=True):
        shape = cell_to_cellpar(atoms.cell)
        text += f"\n SCF WAVE{part}" + outputs.rows([shape[:3] / units.Bohr], before=f" {lengths}")
        text += (
            outputs.rows([shape[3:]], before=f" {angles}") + " AVE. CELL LNTHS[bohr] = 1. 1. 1.\n"
        )
    saved("md.log", text)
    assert_same(read(".")[0], steps)
    saved("md.log", text.rpartition(f"\n {lengths}")[0] + "\n")
    frames, said = read(".")
    assert_same(frames, steps[:2])
    assert "no cell was printed" in said


def test_cp2ks_cell_optimisation_logs_each_cell_and_may_write_a_trial_step():
    steps = [atoms.copy() for atoms in STEPS[:3]]
    text = ""
    for atoms in steps:
        atoms.set_cell(atoms.cell.cellpar())
        log = outputs.cp2k_log([atoms], "CELL_OPT")
        shape = iter(atoms.cell.cellpar())
        log = re.sub(r"\| = \S+", lambda _, shape=shape: f"| = {next(shape):.6f}", log)
        log = re.sub(r"-?\d+\.\d{9}(?=.*\|)", lambda found: f"{float(found[0]):.3f}", log)
        angles = "".join(f" CELL| Angle (b,c), alpha [degree]: {each:.6f}\n" for each in shape)
        text += log.replace(" MODULE", angles + " MODULE")
    # The line search of the second step ends on the third structure, with the second's energy.
    written = steps[2].copy()
    written.info["energy"] = steps[1].info["energy"]
    outputs.write_cp2k_md(Path(), [steps[0], written])
    Path("ox-1.cell").unlink()
    saved("opt.log", text + f"  Total Energy = {written.info['energy'] / units.Hartree:.10f}\n")
    assert_same(read(".")[0], steps[::2])


def test_cp2ks_trajectory_is_in_the_units_of_its_input_or_its_output():
    scaled = [atoms.copy() for atoms in STEPS]
    for atoms in scaled:
        atoms.positions /= units.Bohr
        atoms.arrays["forces"] *= units.Hartree / units.Bohr
    outputs.write_cp2k_md(Path(), scaled)
    given = (
        "&GLOBAL\nPROJECT ox\n&END\n&MOTION\n&PRINT\n&TRAJECTORY\n&EACH\nMD 1\n&END\nUNIT bohr\n"
    )
    saved("md.inp", given + "&END\n&FORCES\nUNIT eV*angstrom^-1\n&END\n&END\n&END\n")
    assert_same(read(".")[0], STEPS, stress=False)
    Path("md.inp").unlink()
    saved("md.log", outputs.cp2k_log(STEPS))
    assert_same(read(".")[0], STEPS)


def test_a_program_that_gave_up_is_not_said_to_be_cut_short():
    saved(
        "a/out", outputs.espresso(STEPS).partition("!")[0] + "     Error in routine c_bands (1):\n"
    )
    saved("b/out", outputs.cp2k_log(STEPS, "ENERGY").partition(" *** SCF")[0] + " * [ABORT]   *\n")
    with pytest.raises(InputError, match=r"2 step\(s\) in which the program reports an error"):
        read(".")


def test_a_failed_step_does_not_hide_its_good_rerun():
    saved("OUTCAR_1", outputs.outcar(STEPS[:2], {0: STUCK, 1: STUCK}))
    saved("OUTCAR_2", outputs.outcar(STEPS[:1]))
    saved("ML_AB", outputs.ml_ab(STEPS[1:2]))  # It holds the failed step, and cannot tell.
    frames, said = read(".")
    assert_same(frames, STEPS[:1])
    assert "2 step(s) whose SCF did not converge" in said


def test_a_step_without_forces_does_not_hide_its_rerun():
    whole = outputs.espresso(STEPS[:1])
    saved("a.out", re.sub(r"(?s) +Forces acting.*", "\n     JOB DONE.\n", whole))
    saved("b.out", whole)
    assert_same([frame for frame in read(".")[0] if frame.forces is not None], STEPS[:1])
