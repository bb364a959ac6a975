"""What production runs do with a potential, in LAMMPS and ASE."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.filters import FrechetCellFilter
from ase.io import read
from ase.mep import NEB
from ase.optimize import BFGS, FIRE
from numpy.testing import assert_allclose
from support.lammps import (
    BAR,
    BIN,
    PAIR,
    SIGMA,
    TYPES,
    dump,
    dumped,
    lmp,
    setup,
    show,
    shown,
    swapping,
)
from support.structures import alloy, at, labelled

import uqpot
from uqpot.engines import hosts

HEAT = "velocity all create 6000 1 loop geom\nfix md all nve\n"
NO_NOVELTY = {"novelty_save": np.inf, "novelty_stop": np.inf}


@pytest.fixture(autouse=True)
def workplace(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m.uqpot")


@pytest.fixture
def atoms():
    return alloy(90, (3, 2, 2), rattle=0.03, strain=0.005)


@pytest.fixture
def other_lmp():
    if not os.environ.get("UQPOT_PEER_LMP"):
        pytest.skip("UQPOT_PEER_LMP does not name conda-forge's lmp")
    return Path(os.environ["UQPOT_PEER_LMP"])


def test_types_may_repeat_an_element_on_four_ranks(model, atoms):
    split = atoms.copy()
    split.numbers[np.flatnonzero(atoms.numbers == 29)[::2]] = 28
    pair = PAIR.replace("Cu Au", "Cu Au Cu")
    lmp(setup(split, [*TYPES, "Ni"], seed=4) + pair + SIGMA + "run 0\n" + dump("fz c_s"), ranks=4)
    out = model.predict(atoms)
    assert_allclose(dumped(), np.column_stack([out["forces"][:, 2], out["force_sigma"]]), atol=1e-9)


def test_one_element_of_two_uses_its_own_network(model, atoms):
    atoms.numbers[:] = 79
    lmp(setup(atoms, ["Au"]) + PAIR.replace("Cu Au", "Au") + "run 0\n" + show("pe"))
    assert shown()[0] == pytest.approx(model.predict(atoms)["energy"], abs=1e-9)


def test_an_overlay_adds_forces_and_leaves_sigma(model, atoms):
    lmp(setup(atoms, TYPES) + "pair_style zbl 2 3\npair_coeff * * 29 29\nrun 0\n" + dump("fx"))
    extra, out = dumped()[:, 0], model.predict(atoms)
    styles = (
        "pair_style hybrid/overlay uqpot precision double zbl 2 3\n"
        "pair_coeff * * uqpot m.uqpot Cu Au\npair_coeff * * zbl 29 29\n"
    )
    lmp(setup(atoms, TYPES) + styles + SIGMA + "run 0\n" + dump("fx c_s"))
    assert np.abs(extra).max() > 0.1
    assert_allclose(
        dumped(), np.column_stack([out["forces"][:, 0] + extra, out["force_sigma"]]), atol=1e-9
    )


def test_rerun_gives_each_frames_sigma(model, atoms):
    record = "dump d all custom 10 {} id type x y z{}\ndump_modify d sort id format float %.16g\n"
    start = setup(atoms, TYPES) + PAIR
    lmp(start + record.format("a.dump", "") + HEAT + "run 30\n")
    lmp(start + SIGMA + record.format("b.dump", " c_s") + "rerun a.dump dump x y z\n", ranks=2)
    frames = read("b.dump", ":", specorder=TYPES)
    assert len(frames) == 4
    for frame in frames:
        expected = model.predict(at(atoms, frame.positions))["force_sigma"]
        assert_allclose(frame.arrays["c_s"].ravel(), expected, atol=1e-8)


def test_a_restart_continues_the_same_trajectory(atoms):
    move, ending = "fix md all nve\n", SIGMA + "run 20\n" + dump("vx c_s")
    lmp(
        setup(atoms, TYPES)
        + PAIR
        + "velocity all create 500 1\n"
        + move
        + "run 20\nwrite_restart r\n"
        + ending
    )
    straight = dumped()
    lmp("read_restart r\n" + PAIR + move + ending, ranks=2)
    assert_allclose(dumped(), straight, atol=1e-8)


def test_npt_holds_the_pressure_and_its_conserved_energy(atoms):
    lmp(
        setup(atoms, TYPES)
        + PAIR
        + "velocity all create 200 1\ntimestep 0.002\n"
        + "fix md all npt temp 200 200 0.1 tri 5000 5000 0.5\n"
        + "thermo_style custom step press econserve\n"
        + 'fix log all print 5 "$(press) $(econserve) $(pe)" file out.txt screen no\nrun 5000\n'
    )
    pressure, conserved, potential = np.loadtxt("out.txt").T
    assert pressure[300:].mean() == pytest.approx(5000, abs=500)
    assert np.ptp(conserved) < 0.02 * np.ptp(potential)


def test_ase_and_lammps_relax_to_the_same_cell(model):
    atoms = alloy(91, (2, 1, 1), rattle=0.02, strain=0.005)
    relax = "fix box all box/relax tri 0 vmax 0.001\n" + "minimize 0 1e-6 2000 9000\n" * 3
    lmp(setup(atoms, TYPES) + PAIR + relax + show("pe", "vol", "press"))
    atoms.calc = uqpot.Calculator(model, "double")
    assert BFGS(FrechetCellFilter(atoms), logfile=None).run(fmax=1e-4, steps=300)
    assert_allclose(shown()[:2], [atoms.get_potential_energy(), atoms.get_volume()], 1e-3, 1e-4)
    assert abs(shown()[2] / BAR) < 1e-4


def test_neb_finds_emts_vacancy_barrier(quick_train):
    crystal = bulk("Cu", a=3.6, cubic=True).repeat(2)
    vacancy = crystal.pop(0).position

    def hopped(fraction, rattle=0.0, seed=0):
        atoms = crystal.copy()
        atoms.positions[0] += fraction * (vacancy - atoms.positions[0])
        atoms.rattle(rattle, seed=seed)
        return atoms

    def barrier(calculator):
        images = [hopped(fraction) for fraction in np.linspace(0, 1, 5)]
        for image in images:
            image.calc = calculator()
        for end in (images[0], images[-1]):
            BFGS(end, logfile=None).run(fmax=0.01)
        band = NEB(images, climb=True, method="improvedtangent")
        assert FIRE(band, logfile=None).run(fmax=0.02, steps=200)
        return np.ptp([image.get_potential_energy() for image in images])

    frames = [labelled(hopped(k % 6 / 10, 0.07, k)) for k in range(42)]
    model = quick_train(frames[:30], valid=frames[30:], epochs=20)
    assert barrier(lambda: uqpot.Calculator(model)) == pytest.approx(barrier(EMT), abs=0.03)


@pytest.mark.parametrize(("units", "ranks"), [("metal", 1), ("real", 2)])
def test_the_driver_says_where_and_why_an_input_stopped(model, atoms, units, ranks):
    Path("my run").mkdir()
    model.save("my run/it's m.uqpot")
    start = setup(atoms, TYPES, units).replace("atoms.data", "../atoms.data")
    pair = PAIR.replace("m.uqpot", '&\n "it\'s m.uqpot"')
    loop = "label again\nvariable k loop 3\nrun 0 # it's calm\nnext k\njump SELF again\n"
    Path("my run/in").write_text(start + pair + loop + HEAT + "run 1000\nwrite_data end.data")
    calm = model.predict(atoms)["force_sigma"].max()
    launcher = [str(BIN / "mpiexec"), "-n", str(ranks)]
    run = uqpot.run_lammps(
        "my run/in", 2 * calm, 4 * calm, "saved.extxyz", interval=2, launcher=launcher, **NO_NOVELTY
    )
    sigma = model.predict(run.atoms)["force_sigma"]
    assert (run.stop.step, run.stop.atom, run.stop.signal) == (
        run.step,
        sigma.argmax(),
        "force_sigma",
    )
    assert (run.stop.value, run.stop.threshold) == pytest.approx((sigma.max(), 4 * calm))
    saved = read("saved.extxyz", ":")
    worst = [frame.arrays["force_sigma"].max() for frame in saved]
    assert 2 * calm < min(worst) <= max(worst[:-1]) < 4 * calm < worst[-1]
    assert saved[-1].info["step"] == run.step
    assert sorted(path.name for path in Path("my run").iterdir()) == [
        "in",
        "it's m.uqpot",
        "log.lammps",
    ]


def test_the_driver_passes_over_the_atoms_that_a_guard_does():
    silicon, atoms = uqpot.pretrained("Si"), bulk("Si", a=5.47, cubic=True).repeat((6, 3, 3))
    atoms.rattle(0.05, seed=1)
    atoms.positions[0] = atoms.positions[1] - 0.6
    silicon.save("si.uqpot")
    pair = "pair_style uqpot\npair_coeff * * si.uqpot Si\n"
    Path("in").write_text(setup(atoms, ["Si"]) + pair + "run 0\n")
    launcher = [str(BIN / "mpiexec"), "-n", "2"]
    run = uqpot.run_lammps("in", stop=0, skip_core=True, launcher=launcher)
    atoms.calc = uqpot.Calculator(silicon)
    with pytest.raises(uqpot.UncertaintyStop) as raised:
        uqpot.Guard(atoms, stop=0, skip_core=True)()
    assert (run.stop.atom, run.stop.value) == (raised.value.atom, pytest.approx(raised.value.value))
    assert run.atoms.arrays["force_sigma"].max() > 20 * run.stop.value


@pytest.mark.parametrize(
    "fix",
    ["sgcmc 1 0.2 1500 0.0 atomic/energy yes", "deform 1 x erate 1"],
)
def test_the_driver_copes_with_a_fix_that_changes_atoms_after_the_forces(fix):
    Path("in").write_text(swapping(5) + PAIR + f"fix change all {fix}\nrun 3 post no\n")
    assert uqpot.run_lammps("in", stop=np.inf, **NO_NOVELTY).step == 3


def test_the_driver_follows_doubt_and_lets_a_calm_run_end(model, atoms):
    Path("in").write_text(
        setup(atoms, TYPES) + PAIR + "minimize 0 1e-2 9 99\nwrite_data end.data\n"
    )
    assert uqpot.run_lammps("in").stop is None
    assert Path("end.data").exists()
    Path("in").write_text(setup(atoms, TYPES) + PAIR + HEAT + "run 1000\n")
    atoms, _, stop = uqpot.run_lammps("in")
    doubt = model.predict(atoms)["doubt"]
    assert (stop.signal, stop.atom, stop.threshold) == ("doubt", doubt.argmax(), 1)
    assert stop.value == pytest.approx(doubt.max())
    assert stop.cause == f"{atoms.symbols[stop.atom]} {stop.atom} {model.cause(atoms, stop.atom)}"
    for script, cause in (
        (PAIR, "no run or minimize"),
        (setup(atoms, TYPES) + "run 0\n", "exactly one pair_style uqpot"),
        (PAIR + "run 0\n", "ERROR"),
    ):
        Path("in").write_text(script)
        with pytest.raises(uqpot.InputError, match=cause):
            uqpot.run_lammps("in")


def test_another_lammps_takes_the_plugin(model, atoms, other_lmp):
    Path("in").write_text(setup(atoms, TYPES) + PAIR + "run 0\n")
    found = uqpot.run_lammps("in", lmp=other_lmp).atoms.arrays["force_sigma"]
    assert_allclose(found, model.predict(atoms)["force_sigma"], atol=1e-9)


def test_a_source_tree_lends_its_own_headers(other_lmp, cli):
    shutil.copytree(hosts.wheel_host().headers, "tree/src")
    Path("tree/build").mkdir()
    Path("tree/build/lmp").write_text(f'#!/bin/sh\nexec "{other_lmp}" "$@"\n')
    Path("tree/build/lmp").chmod(0o755)
    assert hosts.inspect_host("tree/build/lmp").headers == Path("tree/src").resolve()
    assert Path(cli("plugin", "--lmp", "tree/build/lmp")[1].strip()).is_file()


def stand_in(release, standard=17, packages="PLUGIN"):
    """An executable that answers -h as LAMMPS does."""
    Path("tree/build").mkdir(parents=True, exist_ok=True)
    Path("tree/build/lmp").write_text(
        f"#!/bin/sh\necho 'Large-scale Atomic/Molecular Massively Parallel Simulator - {release}'\n"
        f"echo 'C++ standard: C++{standard}'\necho {packages}\n"
    )
    Path("tree/build/lmp").chmod(0o755)
    return "tree/build/lmp"


@pytest.mark.parametrize(
    ("release", "packages", "cause"),
    [
        ("22 Jul 2025 - Update 2", "PLUGIN", "No headers found for LAMMPS 22 Jul 2025, update 2"),
        ("22 Jul 2025", "PLUGIN", "--headers"),
        ("22 Jul 2025 - Development", "PLUGIN", "--headers"),
        ("2 Aug 2023 - Update 3", "PLUGIN", "needs 29 Aug 2024 or later"),
        ("22 Jul 2025 - Update 4", "MC", "--source"),
    ],
)
def test_a_lammps_that_cannot_be_served_is_refused_with_the_remedy(cli, release, packages, cause):
    status, _, err = cli("plugin", "--lmp", stand_in(release, packages=packages))
    assert status == 2
    assert cause in err


def test_headers_must_be_of_the_executables_update_and_the_standard_is_its_own():
    Path("tree/src").mkdir(parents=True)
    Path("tree/src/pair.h").touch()
    version = '#define LAMMPS_VERSION "30 Mar 2026"\n#define LAMMPS_UPDATE "Update 1"\n'
    Path("tree/src/version.h").write_text(version)
    assert hosts.inspect_host(stand_in("30 Mar 2026 - Update 1", standard=20)).standard == 20
    with pytest.raises(uqpot.InputError, match="No headers found"):
        hosts.inspect_host(stand_in("30 Mar 2026 - Update 2"))
    with pytest.raises(uqpot.InputError, match="are those of LAMMPS 30 Mar 2026, update 1"):
        hosts.inspect_host(stand_in("30 Mar 2026 - Update 2"), "tree/src")


def test_a_lammps_that_cannot_start_says_why(cli):
    Path("lmp").write_text("#!/bin/sh\necho 'libmpi.so is missing' >&2\nexit 127\n")
    Path("lmp").chmod(0o755)
    status, _, err = cli("plugin", "--lmp", Path("lmp").resolve())
    assert status == 2
    assert "libmpi.so is missing" in err
