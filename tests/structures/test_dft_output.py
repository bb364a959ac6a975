import gzip
from pathlib import Path

import ase.io
import pytest
from support import outputs
from support.outputs import AT_THE_LIMIT, STEPS, STUCK, assert_same, read

from uqpot import InputError

VASP = {"OUTCAR": outputs.outcar, "vasprun.xml": outputs.vasprun}
WRITERS = VASP | {"ML_AB": outputs.ml_ab, "pw.out": outputs.espresso}


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode())
    return name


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
