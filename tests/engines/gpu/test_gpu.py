"""The CUDA back end: run on the host by default, and on a GPU with --gpu."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from ase.build import bulk
from ase.io import read
from numpy.testing import assert_allclose
from support.formats.n2p2 import COMPACT, write_potential
from support.lammps import dump, dumped, lmp, setup, show, shown
from support.structures import CELLS, alloy, at, moving

import uqpot
from uqpot.devices import CUDA_LIBRARY


@pytest.fixture
def model(trained):
    """Fixed functions have kernels of their own."""
    return trained()


@pytest.fixture
def model_path(model, tmp_path):
    model.save(path := tmp_path / "fixed.uqpot")
    return path


@pytest.fixture(scope="module")
def triplet_model(tmp_path_factory):
    return uqpot.import_n2p2(write_potential(tmp_path_factory.mktemp("n2p2"), {}), "angstrom-ev")


@pytest.mark.parametrize("name", CELLS)
def test_potentials_on_any_cell_match_the_cpu(gpu, model, triplet_model, name):
    for each in (model, triplet_model):
        calculator = uqpot.Calculator(each, "double", device="cuda")
        for result, expected in each.predict(CELLS[name]).items():
            found = calculator.get_property(result, CELLS[name])
            assert_allclose(found, expected, 1e-8, 1e-9, err_msg=result)


def test_a_gpu_follows_the_precision(gpu, model):
    atoms, dynamics = moving(model, 300, device="cuda")
    dynamics.run(1)
    expected = model.predict(atoms)["forces"]
    assert 1e-9 < np.abs(atoms.get_forces() - expected).max() < 1e-4
    atoms.set_momenta(np.zeros((len(atoms), 3)))
    assert_allclose(atoms.get_forces(), expected, rtol=0, atol=1e-11)
    assert "cuda" in atoms.calc._predictor.engine.instruction_set


def test_weighted_functions_run_and_compact_ones_are_refused(gpu, tmp_path):
    def imported(functions):
        return uqpot.import_n2p2(write_potential(tmp_path, {}, functions), "angstrom-ev")

    with pytest.raises(uqpot.InputError, match="do not run on a GPU"):
        uqpot.Calculator(imported(COMPACT), device="cuda")
    lines = [f"12 {eta} 0 4.6" for eta in range(1, 6)]
    lines += [f"13 0.2 0 -1 {zeta} 4.6" for zeta in range(1, 5)]
    model = imported("".join(f"symfunction_short {{0}} {line}\n" for line in lines))
    found = uqpot.Calculator(model, device="cuda").get_forces(alloy(3))
    assert np.abs(found).max() > 0.01
    assert_allclose(found, model.predict(alloy(3))["forces"], atol=1e-10)


@pytest.mark.parametrize("name", ["Li-zuo", "H2O"])
def test_published_potentials_hold_in_mixed_precision(gpu, data, name):
    folder = data / "peers/n2p2" / name
    calculator = uqpot.Calculator(uqpot.import_n2p2(folder, "bohr-hartree"), "mixed", device="cuda")
    frame = read(folder / "expected.extxyz")
    assert_allclose(calculator.get_forces(frame), frame.get_forces(), rtol=0, atol=1e-3)


def test_a_kept_list_follows_motion_and_new_structures(gpu, model):
    calculator, atoms = uqpot.Calculator(model, "double", device="cuda"), alloy(40, (3, 3, 3))
    for step in range(12):
        atoms = alloy(41) if step == 8 else atoms
        atoms.rattle(0.05, seed=step)
        assert_allclose(calculator.get_forces(atoms), model.predict(atoms)["forces"], atol=1e-9)
    assert 2 < calculator._predictor.runner.gpu.searches < 12


def test_a_bad_structure_is_named_and_the_calculator_recovers(gpu, model):
    calculator, good, bad = uqpot.Calculator(model, "double", device="cuda"), alloy(42), alloy(42)
    bad.positions[2] = bad.positions[6]
    with pytest.raises(uqpot.InputError, match="atoms 2 and 6: coincident"):
        calculator.get_forces(bad)
    assert_allclose(calculator.get_forces(good), model.predict(good)["forces"], atol=1e-9)
    with pytest.raises(uqpot.InputError, match="no GPU 99"):
        uqpot.Calculator(model, device="cuda:99")
    with pytest.raises(uqpot.InputError, match="Choose from: cpu, cuda"):
        uqpot.Calculator(model, device="gpu")


def test_a_kept_list_follows_the_cell_and_the_elements(gpu, learned):
    model, atoms = learned(), alloy(44, (3, 3, 2))
    calculator = uqpot.Calculator(model, "double", device="cuda")
    for step in range(10):
        atoms.set_cell(atoms.cell @ np.diag([0.975, 1, 1.002]), scale_atoms=True)
        atoms.numbers[[step, step + 20]] = atoms.numbers[[step + 20, step]]
        atoms.pbc[2] = step != 7
        assert_allclose(calculator.get_forces(atoms), model.predict(atoms)["forces"], atol=1e-9)
    assert 2 < calculator._predictor.runner.gpu.searches < 8


@pytest.mark.parametrize("seed", range(8))
def test_random_cells_far_from_the_origin_have_the_cpus_neighbours(gpu, learned, seed):
    rng, model = np.random.default_rng(seed), learned()
    atoms = alloy(seed, rng.integers(1, 6, 3))
    shear = np.eye(3) + np.triu(rng.integers(-2, 3, (3, 3)), 1)
    atoms.cell, atoms.pbc = shear @ atoms.cell.array, rng.random(3) < 0.7
    atoms.positions += rng.integers(-40, 40, (len(atoms), 3)) * atoms.pbc @ atoms.cell.array
    atoms.positions += rng.normal(0, 300, 3)
    found = uqpot.Calculator(model, "double", device="cuda").get_forces(atoms)
    assert_allclose(found, model.predict(atoms, ["forces"])["forces"], 1e-7, 1e-8)


def test_a_batch_of_every_cell_gives_each_its_own_results(gpu, learned):
    model, frames = learned(), [*CELLS.values(), alloy(45, (3, 3, 3))]
    for found, atoms in zip(model.predict_many(frames, device="cuda"), frames, strict=True):
        expected = model.predict(atoms)
        assert found.keys() == expected.keys()
        for name, values in expected.items():
            assert_allclose(found[name], values, 1e-8, 1e-9, err_msg=name)


def test_selection_passes_over_the_same_frames(gpu, learned):
    pool = [alloy(seed) for seed in range(12)]
    pool[3].positions[1] = pool[3].positions[0] + 0.3
    pool[7].positions[2, 0] = np.nan
    pool[9].cell[2] = 0
    picks = []
    for device in "cpu", "cuda":
        with pytest.warns(uqpot.UqpotWarning, match="3 exploded.* are 0.52 Å apart"):
            chosen = uqpot.select(learned(), pool, 4, strategy="top", device=device)
        picks.append([atoms.info["selection_source"] for atoms in chosen])
    assert picks[0] == picks[1]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_device_arrays_give_the_calculators_results(gpu, learned, dtype):
    model, atoms = learned(), alloy(46, (2, 2, 2))
    names = set(model.results) - {"force_sigma_raw", "stress_sigma"}
    positions = torch.tensor(atoms.positions + 0.1, dtype=dtype)
    moved = at(atoms, positions.numpy())
    expected, tolerance = model.predict(moved), 1e-9 if dtype == torch.float64 else 1e-3
    for device, given in ("cuda", positions.to("cuda")), ("cpu", positions.numpy()):
        calculator = uqpot.Calculator(model, device=device)
        found = calculator.evaluate(atoms, given, names)
        assert {(each.dtype, each.device.type) for each in found.values()} == {(dtype, device)}
        for name in names:
            assert_allclose(found[name].cpu(), expected[name], tolerance, tolerance, err_msg=name)
        assert_allclose(calculator.get_forces(atoms), model.predict(atoms)["forces"], atol=1e-9)
    for given, cause in (
        (positions[1:], "must be 32 × 3"),
        (positions.long(), "float32 or float64"),
        (positions.tolist(), "DLPack"),
        (positions.to("meta"), "are on meta, and the calculator is on cpu"),
    ):
        with pytest.raises(uqpot.InputError, match=cause):
            calculator.evaluate(atoms, given)


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("exclusion", ["", "neigh_modify exclude type 2 2\n"])
def test_lammps_dynamics_follow_the_cpus(gpu, learned, tmp_path, monkeypatch, ranks, exclusion):
    monkeypatch.chdir(tmp_path)
    learned().save("m.uqpot")

    def run(device):
        log = lmp(
            setup(alloy(43, (3, 2, 2)), ["Cu", "Au"])
            + f"pair_style uqpot precision double device {device}\npair_coeff * * m.uqpot Cu Au\n"
            + f"{exclusion}neighbor 0.3 bin\n"
            + "compute s all uqpot/atom force_sigma novelty skip_core\n"
            + "compute e all uqpot/energy energy_sigma\ncompute u all pe/atom\n"
            + "compute v all centroid/stress/atom NULL pair\ncompute w all stress/atom NULL pair\n"
            + "compute t all reduce sum c_u c_v[8] c_w[5]\n"
            + "thermo_style custom step pe press c_t[*]\n"
            + "fix g all uqpot/guard 10 last last.extxyz skip_core stop_above inf inf\n"
            + "velocity all create 900 1 loop geom\nfix md all nve\nrun 60\n"
            + dump("x fy c_s[*] c_u c_v[*] c_w[*]")
            + show("pe", "pxx", "pxy", "pxz", "pyz", "c_e", "f_g"),
            ranks,
        ).stdout
        assert ("cuda kernels" in log) == (device == "cuda")
        assert ("pair uqpot, perpetual" in log) == (device == "cpu" or bool(exclusion))
        assert "Neighbor list builds = 0" not in log
        last = [read("last.extxyz").arrays[name] for name in ("doubt", "force_sigma", "novelty")]
        return np.concatenate([dumped().ravel(), shown(), *last])

    assert_allclose(run("cuda"), run("cpu"), rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize(
    "commands",
    [
        "pair_style hybrid uqpot device {} lj/cut 4\npair_coeff * * uqpot m.uqpot Cu NULL\n"
        "pair_coeff * 2 lj/cut 0.01 2.2\nrun 2\n",
        "pair_style uqpot device {}\npair_coeff * * m.uqpot Cu Au\n"
        "fix mc all gcmc 1 6 0 2 5 3000 -3 0.1\nrun 3\n",
        "pair_style uqpot device {}\npair_coeff * * m.uqpot Cu Au\n"
        "fix mc all atom/swap 1 4 5 3000 types 1 2\nrun 3\n",
        "pair_style uqpot device {}\npair_coeff * * m.uqpot Cu Au\nminimize 0 0 4 8\n",
    ],
    ids=["hybrid", "gcmc", "swap", "minimize"],
)
def test_lammps_recipes_follow_the_cpus(gpu, model_path, tmp_path, monkeypatch, commands):
    monkeypatch.chdir(tmp_path)
    shutil.copy(model_path, "m.uqpot")

    def run(device):
        lmp(
            setup(alloy(47, (2, 2, 2)), ["Cu", "Au"])
            + commands.format(device)
            + show("pe", "atoms")
        )
        return shown()

    assert_allclose(run("cuda"), run("cpu"), rtol=1e-9)


def test_without_a_gpu_asking_for_one_says_what_is_missing(model_path, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.chdir(tmp_path)
    bulk("Cu").write("cu.xyz")

    def failure(*words):
        command = [sys.executable, "-m", "uqpot", *words, "--device", "cuda", "-o", "out.xyz"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, (tmp_path / "out.xyz").exists()) == (2, False)
        return done.stderr

    said = failure("predict", model_path, "cu.xyz")
    causes = ["NVIDIA driver", "looking for a GPU"] if CUDA_LIBRARY.exists() else ["without CUDA"]
    assert any(cause in said for cause in causes)
    assert "torch" in failure("train", "cu.xyz")
    monkeypatch.setenv("UQPOT_CUDA_LIBRARY", "none.so")
    assert "built without CUDA" in failure("predict", model_path, "cu.xyz")


def test_the_gpu_benchmark_runs_with_lammps(gpu, capsys):
    from gpu import speeds

    speeds(uqpot.pretrained("Si"), [2], 1)  # It compares the forces before it times them.
    row = capsys.readouterr().out.splitlines()[-1].strip("|").split("|")
    assert int(row[0]) == 64 and len(row) == 6 and min(map(float, row)) > 0
