import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ase.io import read, write
from numpy.testing import assert_allclose
from support.lammps import BAR, BIN, PAIR, SIGMA, TYPES, dump, dumped, lmp, setup, show, shown
from support.structures import alloy, at

from uqpot.engines import hosts, plugin
from uqpot.engines.lammps import pair_lines

WORST = SIGMA + "compute worst all reduce max c_s\nvariable worst equal c_worst\n"
TO_VOIGT = [0, 1, 2, 5, 4, 3]


@pytest.fixture(autouse=True)
def workplace(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m.uqpot")


@pytest.fixture
def atoms():
    return alloy(10, (3, 2, 2))


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize(
    ("options", "tolerance"), [("precision double", 1e-8), ("precision mixed threads 2", 1e-4)]
)
def test_every_result_matches_python(model, ranks, options, tolerance):
    atoms = alloy(11, (4, 4, 4))
    lmp(
        setup(atoms, TYPES)
        + f"pair_style uqpot {options}\npair_coeff * * m.uqpot Cu Au\n{SIGMA}"
        + "compute e all pe/atom\ncompute v all stress/atom NULL virial\n"
        + "compute c all centroid/stress/atom NULL virial\n"
        + "dump d all custom 1 out.dump fx fy fz c_s c_e c_v[*] c_c[*]\n"
        + "dump_modify d sort id format float %.16g\nrun 0\n"
        + show("pe", "pxx", "pyy", "pzz", "pyz", "pxz", "pxy"),
        ranks,
    )
    out, found, volume = model.predict(atoms), dumped(), atoms.get_volume()
    expected = np.column_stack([out["forces"], out["force_sigma"], out["energies"]])
    assert_allclose(found[:, :5], expected, atol=tolerance)
    assert_allclose(
        found[:, 5:11][:, TO_VOIGT] / BAR, out["stresses"] * volume, atol=100 * tolerance
    )
    centroid = found[:, 11:].sum(axis=0)[[*TO_VOIGT, 8, 7, 6]] / BAR / volume
    assert_allclose(centroid, [*out["stress"], *out["stress"][3:]], atol=tolerance)
    assert shown()[0] == pytest.approx(out["energy"], abs=10 * tolerance)
    assert_allclose(-shown()[1:] / BAR, out["stress"], atol=tolerance)


def test_a_cell_smaller_than_the_cutoff_without_fdotr(model):
    atoms = alloy(12, (1, 1, 1))
    script = PAIR + "pair_modify nofdotr\n" + SIGMA + "run 0\n" + dump("fx fy fz c_s") + show("pxy")
    lmp(setup(atoms, TYPES) + script)
    out = model.predict(atoms)
    assert_allclose(dumped(), np.column_stack([out["forces"], out["force_sigma"]]), atol=1e-9)
    assert -shown()[0] / BAR == pytest.approx(out["stress"][5], abs=1e-8)


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_python_module_runs_it_without_further_steps(model, atoms, ranks):
    Path("in.test").write_text(setup(atoms, TYPES) + PAIR + WORST + "run 0\n")
    Path("drive.py").write_text(
        "from lammps import lammps\n"
        "run = lammps(cmdargs=['-screen', 'none', '-log', 'none'])\n"
        "run.file('in.test')\n"
        "found = run.extract_compute('worst', 0, 0), run.extract_setting('world_size')\n"
        "if run.extract_setting('world_rank') == 0:\n"
        "    print(*found)\n"
        "run.finalize()\n"
    )
    command = [BIN / "mpiexec", "-n", str(ranks), sys.executable, "drive.py"]
    worst, size = subprocess.check_output(command, text=True, timeout=300).split()
    assert int(size) == ranks
    assert float(worst) == pytest.approx(model.predict(atoms)["force_sigma"].max(), abs=1e-9)


@pytest.mark.parametrize("precision", ["mixed", "double"])
def test_nve_conserves_energy(atoms, precision):
    lmp(
        setup(atoms, TYPES)
        + PAIR.replace("double", precision)
        + "velocity all create 300 1\nfix md all nve\n"
        + 'fix log all print 20 "$(etotal) $(pe)" file out.txt screen no\nrun 2000\n'
    )
    total, potential = np.loadtxt("out.txt").T
    assert np.ptp(total) < 2e-3 * np.ptp(potential)


@pytest.mark.parametrize("ranks", [1, 2])
def test_halt_stops_at_the_first_check_above_the_limit(model, atoms, ranks):
    limit = 2 * model.predict(atoms)["force_sigma"].max()
    lmp(
        setup(atoms, TYPES)
        + PAIR
        + WORST
        + "velocity all create 4000 1 loop geom\nfix md all nve\n"
        + "dump d all custom 5 run.dump id type x y z c_s\n"
        + "dump_modify d sort id format float %.16g\n"
        + f"fix stop all halt 5 v_worst > {limit} error continue\nrun 1000\n"
        + show("step"),
        ranks,
    )
    frames = read("run.dump", ":", specorder=TYPES)
    sigmas = [model.predict(at(atoms, frame.positions))["force_sigma"] for frame in frames]
    assert_allclose([frame.arrays["c_s"].ravel() for frame in frames], sigmas, atol=1e-8)
    assert max(map(max, sigmas[:-1])) < limit < max(sigmas[-1])
    assert shown()[0] == 5 * (len(frames) - 1) > 0


@pytest.mark.parametrize(
    "change",
    [
        "displace_atoms all random 0.1 0.1 0.1 1\nrun 0\n",
        "minimize 0 1e-3 15 100\n",
        "velocity all create 900 1\nfix md all nve\nrun 37\n",
        "displace_atoms all random 0.1 0.1 0.1 1\nwrite_restart x.restart\nrun 0\n",
    ],
)
def test_sigma_is_current_after_the_atoms_move(model, atoms, change):
    watch = "thermo_style custom step c_worst\nrun 0\n"
    lmp(setup(atoms, TYPES) + PAIR + WORST + watch + change + dump("x y z c_s"), ranks=2)
    found = dumped()
    assert_allclose(found[:, 3], model.predict(at(atoms, found[:, :3]))["force_sigma"], atol=1e-9)
    assert np.abs(found[:, 3] - model.predict(atoms)["force_sigma"]).max() > 1e-5


def test_a_rank_without_atoms_and_a_group(model):
    atoms = alloy(13, (2, 2, 2), strain=0)
    atoms.positions += 8
    atoms.set_cell([80, 25, 25])
    script = "group gold type 2\ncompute s gold uqpot/atom force_sigma\nrun 0\n" + dump("c_s")
    lmp("processors * 1 1\n" + setup(atoms, TYPES) + PAIR + script, ranks=2)
    expected = model.predict(atoms)["force_sigma"] * (atoms.numbers == 79)
    assert_allclose(dumped()[:, 0], expected, atol=1e-9)


def test_null_types_under_hybrid_are_left_to_the_other_style(model, atoms):
    atoms.numbers[:3] = 18
    styles = (
        "pair_style hybrid uqpot precision double zero 4.0\n"
        "pair_coeff * * uqpot m.uqpot Cu Au NULL\npair_coeff * 3 zero\n"
    )
    lmp(setup(atoms, [*TYPES, "Ar"]) + styles + SIGMA + "run 0\n" + dump("fx c_s"))
    out = model.predict(atoms[3:])
    assert_allclose(
        dumped()[3:], np.column_stack([out["forces"][:, 0], out["force_sigma"]]), atol=1e-9
    )
    assert not dumped()[:3].any()


def test_real_units(model, atoms):
    lmp(setup(atoms, TYPES, "real") + PAIR + SIGMA + "run 0\n" + dump("fx c_s") + show("pe"))
    out, kcal = model.predict(atoms), 23.060549
    assert_allclose(
        dumped() / kcal, np.column_stack([out["forces"][:, 0], out["force_sigma"]]), atol=1e-9
    )
    assert shown()[0] / kcal == pytest.approx(out["energy"])


def test_the_lines_from_info_run_whatever_the_file_is_called(model, atoms, cli):
    name = "my $HOME #1 'model'.uqpot"
    model.save(name)
    lines = cli("info", name)[1].partition("\nLAMMPS\n")[2]
    assert pair_lines(name, ["Au", "Cu"])[1] in lines
    write("ase.data", atoms, format="lammps-data", masses=True)
    done = lmp("units metal\nread_data ase.data\n" + lines + "run 10\n" + show("f_guard"))
    assert "Check the order" not in done.stdout
    assert shown()[0] == pytest.approx(model.predict(atoms)["doubt"].max(), abs=1e-3)


def test_factors_by_atom_leave_sigma_unscaled_and_not_zero(model, atoms):
    styles = "pair_style hybrid/scaled v_s uqpot\npair_coeff * * uqpot m.uqpot Cu Au\n"
    lmp(setup(atoms, TYPES) + "variable s atom x>4\n" + styles + SIGMA + "run 0\n" + dump("c_s"))
    assert_allclose(dumped()[:, 0], model.predict(atoms)["force_sigma"], atol=1e-9)


def test_a_mass_of_another_element_is_warned_of_once(atoms):
    said = lmp(setup(atoms, TYPES[::-1]) + PAIR + "mass 2 12\nrun 0\nrun 0\n").stdout
    assert said.count("Check the order") == 1
    assert "atom type 1 as Cu, but its mass, 196.97, is that of Au" in said


@pytest.mark.parametrize(
    ("styles", "factor"),
    [
        (PAIR + "fix a all adapt 1 pair uqpot scale * * v_s\n", 0.75),
        (
            "pair_style hybrid/scaled 3 zero 5 v_s uqpot precision double\n"
            "pair_coeff * * zero\npair_coeff * * uqpot m.uqpot Cu Au\n",
            0.75,
        ),
        (
            "pair_style hybrid/scaled -2 uqpot precision double\n"
            "pair_coeff * * uqpot m.uqpot Cu Au\nfix a all adapt 1 pair uqpot scale * * v_s\n",
            -1.5,
        ),
    ],
    ids=["adapt", "hybrid", "both"],
)
def test_scaling_applies_to_sigma_too_but_not_to_novelty(model, atoms, styles, factor):
    lmp(
        setup(atoms, TYPES)
        + "variable s equal 0.25+step/4\n"
        + styles
        + "compute s all uqpot/atom force_sigma novelty\ncompute e all uqpot/energy energy_sigma\n"
        + "run 2\n"
        + dump("fx c_s[*]")
        + show("pe", "pxx", "c_e"),
        ranks=2 if factor < 0 else 1,
    )
    out = model.predict(atoms)
    expected = [factor * out["forces"][:, 0], abs(factor) * out["force_sigma"], out["novelty"]]
    assert_allclose(dumped().T, expected, atol=1e-8)
    energy, pressure = factor * out["energy"], -factor * out["stress"][0] * BAR
    assert_allclose(shown(), [energy, pressure, abs(factor) * out["energy_sigma"]], rtol=1e-6)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (PAIR.replace("Cu Au", "Cu Ag"), "does not know the element Ag. It knows Cu Au"),
        (PAIR.replace("Cu Au", "Cu"), "each of the 2 atom types"),
        (PAIR.replace("Cu Au", "Cu NULL"), "All pair coeffs are not set"),
        (PAIR.replace("m.uqpot", "none.uqpot"), "no such readable file"),
        (PAIR.replace("m.uqpot", "cut.uqpot"), "truncated"),
        (PAIR.replace("m.uqpot", "atoms.data"), "not a uqpot model"),
        ("pair_style uqpot m.uqpot\n", "the model file belongs in pair_coeff"),
        (PAIR + "set atom 3*4 x 1 y 1 z 1\n", "coincident atoms"),
        (PAIR + "variable s equal 2\nfix a all adapt 1 pair uqpot scale 1 1 v_s\n", "scale * *"),
        (PAIR + "compute s all uqpot/atom sigma\n", "Unknown keyword 'sigma'"),
        ("pair_style zero 3\npair_coeff * *\n" + SIGMA, "need exactly one pair_style uqpot"),
        (PAIR + SIGMA + "run 0\ndisplace_atoms all move 0.1 0 0\n" + dump("c_s"), "Add 'run 0'"),
        (PAIR + SIGMA + "run 0\nwrite_restart x.restart\n" + dump("c_s"), "Add 'run 0'"),
    ],
)
def test_a_fault_is_an_error_that_names_its_cause(atoms, script, cause):
    Path("cut.uqpot").write_bytes(Path("m.uqpot").read_bytes()[:-100])
    done = lmp(setup(atoms, TYPES) + script + "run 0\n", check=False)
    assert done.returncode == 1
    assert cause in done.stdout


@pytest.mark.parametrize(
    ("before", "units", "cause"),
    [("newton off\n", "metal", "newton on"), ("", "lj", "metal or real")],
)
def test_unusable_settings_are_refused(atoms, before, units, cause):
    assert cause in lmp(before + setup(atoms, TYPES, units) + PAIR + "run 0\n", check=False).stdout


def test_nan_positions_are_an_error(atoms):
    Path("in.test").write_text(setup(atoms, TYPES) + PAIR + "run 0\n")
    script = (
        "from lammps import lammps\n"
        "run = lammps(cmdargs=['-screen', 'none'])\n"
        "run.file('in.test')\n"
        "run.numpy.extract_atom('x')[0, 0] = float('nan')\n"
        "run.command('run 1 pre no')\n"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 1
    assert "position is not finite" in done.stderr


def test_plugin_command_prints_only_the_path(cli):
    status, out, _ = cli("plugin")
    assert status == 0
    assert Path(out.removesuffix("\n")).is_file()
    assert cli("plugin", "--lmp", BIN / "lmp")[1] == out


def test_a_plugin_for_another_version_refuses_to_load(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setenv("UQPOT_CACHE", str(tmp_path))
        other = plugin.build_plugin(hosts.wheel_host()._replace(release=hosts.Release(20240829)))
    assert "This plugin is for LAMMPS 20240829" in lmp(f"plugin load {other}\n").stderr


def test_the_entry_point_never_raises(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("UQPOT_CACHE", str(tmp_path))
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert not Path(plugin.plugin_folder()).exists()
    assert "no-such-compiler is missing" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("stress", "spare"),
    [("stress/atom", ""), ("stress/atom", "centroid/"), ("centroid/stress/atom", "")],
)
def test_a_heat_flux_from_the_symmetric_stress_is_refused(atoms, stress, spare):
    flux = (
        f"compute k all ke/atom\ncompute u all pe/atom\ncompute w all {stress} NULL virial\n"
        f"compute spare all {spare}stress/atom NULL virial\ncompute j all heat/flux k u w\n"
        "thermo_style custom step c_j[1]\nfix md all nve\nrun 2\nrun 2\n"
    )
    done = lmp(setup(atoms, TYPES) + PAIR + flux, check=False)
    refused = stress == "stress/atom"
    assert done.returncode == refused == ("gives a wrong flux" in done.stdout)
