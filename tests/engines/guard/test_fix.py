"""fix uqpot/guard in real LAMMPS, beside ASE's Guard."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from ase.build import bulk
from ase.io import read
from numpy.testing import assert_allclose
from support.lammps import lmp, setup, show, shown

import uqpot
from uqpot.structures.readers import read_frames

SILICON = uqpot.pretrained("Si")
PAIR = "pair_style uqpot precision double\npair_coeff * * si.uqpot Si\n"
GUARD = "fix g all uqpot/guard 5 save saved.extxyz"
STOP = r"Fix g stopped the run at step (\d+): Si (\d+) (.*)\. Its doubt is"


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SILICON.save("si.uqpot")


def crystal(cells=(2, 2, 2), volume=1.0):
    atoms = bulk("Si", a=5.47 * volume ** (1 / 3), cubic=True).repeat(cells)
    atoms.set_cell(atoms.cell @ [[1, 0, 0], [0.01, 1, 0], [0.005, -0.01, 1]], scale_atoms=True)
    atoms.rattle(0.03, seed=1)
    return atoms


def opening(atoms, units="metal", pair=PAIR):
    return setup(atoms, ["Si"], units) + pair


def squeezing(units="metal"):
    """Cool dynamics in a cell that shrinks until it is far from the data."""
    return (
        f"velocity all create 300 1\ntimestep {0.001 if units == 'metal' else 1}\nfix md all nve\n"
        "fix press all deform 1 x scale 0.7 y scale 0.7 z scale 0.7 remap x\n"
    )


def replayed(dump):
    """ASE's guard, and its stop, on the frames of a dump."""
    frames = read(dump, ":", format="lammps-dump-text", specorder=["Si"])
    atoms, observers = frames[0].copy(), []
    atoms.calc = uqpot.Calculator(SILICON, precision="double")
    dynamics = SimpleNamespace(
        attach=lambda call, _: observers.append(call), insert_observer=lambda *_, **__: None
    )
    guard = uqpot.Guard(atoms, trajectory="ase.extxyz").watch(dynamics)
    with pytest.raises(uqpot.UncertaintyStop) as raised:
        for k, frame in enumerate(frames):
            atoms.positions, atoms.cell, dynamics.nsteps = frame.positions, frame.cell, 5 * k
            atoms.set_momenta(frame.get_momenta())
            observers[0]()
    return guard, raised.value


@pytest.mark.parametrize(
    ("ranks", "units", "style"), [(1, "metal", "uqpot"), (2, "real", "hybrid/overlay")]
)
def test_it_saves_and_stops_where_a_guard_in_ase_does(ranks, units, style):
    pair, fs = PAIR, 0.001 if units == "metal" else 1
    if style != "uqpot":
        pair = "pair_style hybrid/overlay zero 3 uqpot precision double\npair_coeff * * zero\n"
        pair += "pair_coeff * * uqpot si.uqpot Si\n"
    heat = f"timestep {fs}\nfix md all nve\nfix heat all langevin 300 60000 {50 * fs} 1\n"
    record = "dump d all custom 5 all.dump id type x y z vx vy vz\n"
    record += "dump_modify d sort id format float %.16g\n"
    script = opening(crystal((3, 3, 3)), units, pair) + heat + record + GUARD + " error continue\n"
    out = lmp(script + "run 1000\n" + show("step", "f_g", "f_g[1]", "f_g[2]", "f_g[3]"), ranks)
    guard, stop = replayed("all.dump")
    step, atom, words = re.search(STOP, out.stdout).groups()
    assert (int(step), f"Si {int(atom) - 1} {words}") == (stop.step, stop.cause)
    assert_allclose(shown(), [stop.step, *[guard.doubts[-1]] * 2, guard.n_saved, 1], rtol=1e-5)
    saved, expected = read("saved.extxyz", ":"), read("ase.extxyz", ":")
    assert 1 < len(saved) == len(expected)
    for frame, other in zip(saved, expected, strict=True):
        assert frame.info == {"step": other.info["step"]} and frame.calc is None
        assert_allclose(frame.cell, other.cell, atol=1e-8)
        assert_allclose(frame.positions, other.positions, atol=1e-7)
        for name in ("doubt", "force_sigma", "novelty"):
            assert_allclose(frame.arrays[name], other.arrays[name], rtol=1e-4, atol=1e-7)


def test_saved_frames_can_be_selected_and_are_never_taken_for_labels():
    lmp(opening(crystal()) + squeezing() + GUARD + " error soft\nrun 200\n")
    (pick,) = uqpot.select(SILICON, "saved.extxyz", 1)
    assert pick.info["max_doubt"] > 0.6
    with pytest.raises(uqpot.InputError, match="no labels"):
        read_frames("saved.extxyz")


@pytest.mark.parametrize(
    ("option", "status", "later_steps"),
    [("", 1, None), ("error soft", 0, 0), ("error continue", 0, 7)],
)
def test_what_follows_a_stop(option, status, later_steps):
    record = "dump d all custom 5 all.dump id type x y z\nrun 200\nunfix g\nunfix press\nrun 7\n"
    script = opening(crystal()) + squeezing() + f"{GUARD} {option}\n{record}{show('step')}"
    done = lmp(script, check=False)
    step = int(re.search(STOP, done.stdout)[1])
    assert done.returncode == status and read("saved.extxyz").info["step"] == step
    assert f"TIMESTEP\n{step}\n" in Path("all.dump").read_text()
    assert (shown()[0] - step if Path("out.txt").exists() else None) == later_steps


@pytest.mark.parametrize("command", ["run 0", "run 50 every 5 NULL", "minimize 0 0 50 500"])
def test_a_start_outside_the_data_takes_no_step_and_is_saved_once(command):
    script = opening(crystal(volume=0.4)) + f"fix md all nve\n{GUARD} error continue\n"
    lmp(script + f"{command}\n{command}\n" + show("step", "f_g[2]", "f_g[3]"), ranks=2)
    assert shown().tolist() == [0, 1, 1] and len(read("saved.extxyz", ":")) == 1


@pytest.mark.parametrize("interval", [2, 10_000])
def test_a_relaxation_that_ends_outside_the_data_gives_no_result(interval):
    script = opening(crystal()) + f"fix g all uqpot/guard {interval}\nminimize 0 1e-3 20 200\n"
    script += "print calm file calm.txt\nfix press all box/relax iso 3e6 vmax 0.01\n"
    done = lmp(script + "minimize 0 0 30 300\n" + show("pe"), check=False)
    assert "ERROR: Fix g stopped" in done.stdout
    assert Path("calm.txt").exists() and not Path("out.txt").exists()


def test_it_judges_its_group_and_follows_atoms_that_come_and_go():
    atoms = crystal((5, 2, 2))
    atoms.positions[0] = atoms.positions[1] - 0.6
    regions = "region far block 11 18 INF INF INF INF units box\ngroup far region far\n"
    guard = "fix g far uqpot/guard 1 last last.extxyz stop_above inf inf\nrun 0\n" + show("f_g")
    losing = "fix lose all evaporate 1 1 far 1\nrun 3\n"
    lmp(opening(atoms) + regions + guard + losing, ranks=2)
    doubts, x = SILICON.predict(atoms)["doubt"], atoms.positions[:, 0]
    assert shown()[0] == pytest.approx(doubts[(x >= 11) & (x <= 18)].max()) and doubts.max() > 2
    last = read("last.extxyz")
    assert len(last) == len(atoms) - 3 == len({*last.arrays["id"]})
    assert_allclose(last.arrays["doubt"], SILICON.predict(last)["doubt"], rtol=1e-5)


def test_a_restart_adds_to_the_whole_frames_of_the_last_run():
    script = opening(crystal(volume=0.4)) + GUARD + " error continue\nrun 0\n"
    lmp(script)
    frame = Path("saved.extxyz").read_bytes()
    for tail in (b"", b"\n", frame[:1], frame[:300], frame[:-1]):
        Path("saved.extxyz").write_bytes(frame + tail)
        assert ("cut short" in lmp(script).stdout) == bool(tail.strip())
        assert Path("saved.extxyz").read_bytes() == 2 * frame
    assert Path("saved.extxyz.cut").read_bytes().endswith(frame)


def test_a_mistake_is_named_before_the_run():
    Path("notes.xyz").write_text("my notes\n")
    for words, cause in (
        ("0", "1 or more"),
        ("5 save", "cannot use 'save'"),
        ("5 save frames.dump", "must end in .extxyz"),
        ("5 save missing/frames.xyz", "cannot write missing/frames.xyz"),
        ("5 save notes.xyz", "not an XYZ file"),
        ("5 save a.xyz last a.xyz", "would overwrite"),
        ("5 stop_above -1 NULL", "negative"),
    ):
        done = lmp(opening(crystal()) + f"fix g all uqpot/guard {words}\n", check=False)
        assert done.returncode == 1 and cause in done.stdout
    assert Path("notes.xyz").read_text() == "my notes\n"
