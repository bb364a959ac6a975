"""The CUDA back end: run on the host by default, and on a GPU with --gpu."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from ase.build import bulk
from ase.io import read
from numpy.testing import assert_allclose
from support.lammps import dump, dumped, lmp, setup, show, shown
from support.n2p2 import COMPACT, write_potential
from support.structures import CELLS, alloy, moving
from support.training import LEARNED, SMALL, TRAIN, VALID

import uqpot
from uqpot.devices import CUDA_LIBRARY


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
    atoms, _ = moving(model, 300, device="cuda")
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
    assert 2 < calculator._predictor.neighbours.searches < 12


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


@pytest.mark.parametrize("ranks", [1, 2])
def test_lammps_dynamics_follow_the_cpus(gpu, model, tmp_path, monkeypatch, ranks):
    monkeypatch.chdir(tmp_path)
    model.save("m.uqpot")

    def run(device):
        log = lmp(
            setup(alloy(43, (3, 2, 2)), ["Cu", "Au"])
            + f"pair_style uqpot precision double device {device}\npair_coeff * * m.uqpot Cu Au\n"
            + "neighbor 0.3 bin\ncompute s all uqpot/atom force_sigma novelty\n"
            + "velocity all create 900 1 loop geom\nfix md all nve\nrun 60\n"
            + dump("x fy c_s[*]")
            + show("pe", "pxz"),
            ranks,
        ).stdout
        assert ("cuda kernels" in log) == (device == "cuda")
        assert "Neighbor list builds = 0" not in log
        return np.append(dumped(), shown())

    assert_allclose(run("cuda"), run("cpu"), rtol=1e-7, atol=1e-8)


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


@pytest.mark.needs_gpu
@pytest.mark.parametrize("method", ["twin", "laplace", "bnn"])
@pytest.mark.parametrize(
    ("kind", "bound"), [(SMALL, 0.02), (LEARNED, 0.11)], ids=["fixed", "learned"]
)
def test_training_on_the_gpu_is_as_good_as_on_the_cpu(kind, bound, method):
    def error(device):
        model = uqpot.train(
            TRAIN, valid=VALID, method=method, device=device, progress=False, **kind
        )
        return model.info["validation"]["all"]["forces"]["mae"]

    torch.cuda.reset_peak_memory_stats()
    before, found = torch.cuda.memory_allocated(), error("cuda")
    assert torch.cuda.max_memory_allocated() > before
    assert found < min(1.5 * error("cpu"), bound)


def test_the_gpu_benchmark_agrees_with_plain_torch(gpu, monkeypatch, capsys):
    from gpu import main

    monkeypatch.setattr("sys.argv", ["gpu.py"])
    main(repeat=2, tensors=gpu)  # It compares the forces before it times them.
    assert "plain PyTorch" in capsys.readouterr().out
