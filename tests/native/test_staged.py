"""A step run as forward, exchange and backward. driver.cpp checks couplings without LAMMPS."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.lammps import BAR, SIGMA, TYPES, dump, dumped, lmp, setup, show, shown
from support.structures import alloy

import uqpot
from uqpot.engines.hosts import wheel_host
from uqpot.engines.plugin import LIB

MODELS = [("learned", "twin"), ("learned", "ensemble"), ("trained", "laplace"), ("trained", "mdn")]


@pytest.fixture(params=MODELS, ids="-".join)
def any_model(request):
    kind, method = request.param
    return request.getfixturevalue(kind)(method=method)


@pytest.fixture
def atoms():
    """Enough for two threads, with one pair inside the repulsive core."""
    atoms = alloy(60, (4, 3, 3))
    atoms.set_distance(0, 1, 1.7)
    return atoms


def pair_lines(device):
    return f"pair_style uqpot precision double device {device}\npair_coeff * * m.uqpot Cu Au\n"


@pytest.mark.parametrize(("device", "threads"), [("cpu", 1), ("cpu", 2), ("cuda", 1)])
def test_the_staged_step_gives_the_fused_results(
    gpu, any_model, atoms, monkeypatch, device, threads
):
    def results(staged):
        monkeypatch.setenv("UQPOT_STAGED", str(int(staged)))
        calculator = uqpot.Calculator(any_model, "double", threads=threads, device=device)
        found = {name: calculator.get_property(name, atoms) for name in any_model.results}
        assert calculator._predictor.engine.staged == staged
        return found

    fused, staged = results(False), results(True)
    assert {"energies", "forces", "stresses", "force_sigma", "novelty"} <= fused.keys()
    for name, expected in fused.items():
        assert_allclose(staged[name], expected, 1e-10, 1e-11, err_msg=name)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_two_ranks_give_the_fused_results(gpu, any_model, atoms, tmp_path, monkeypatch, device):
    monkeypatch.chdir(tmp_path)
    any_model.save("m.uqpot")
    expected = any_model.predict(atoms)
    monkeypatch.setenv("UQPOT_STAGED", "1")
    script = (
        setup(atoms, TYPES)
        + pair_lines(device)
        + "compute s all uqpot/atom force_sigma novelty\nrun 0\n"
        + dump("fx fy fz c_s[*]")
        + show("pe", "pxy")
    )
    assert "kernels, staged" in lmp(script, ranks=2).stdout
    columns = [expected[name] for name in ("forces", "force_sigma", "novelty")]
    assert_allclose(dumped(), np.column_stack(columns), 1e-8, 1e-8)
    assert_allclose(shown(), [expected["energy"], -BAR * expected["stress"][5]], 1e-7)


@pytest.fixture(scope="module")
def couple(tmp_path_factory):
    """Commands that add the coupling of bond_coupling.hpp to the pair style."""
    host, plugin = wheel_host(), tmp_path_factory.mktemp("couple") / "couple.so"
    flags = [f"-std=c++{host.standard}", "-fPIC", "-shared", "-fopenmp", "-DLAMMPS_SMALLBIG"]
    flags += [f"-D_GLIBCXX_USE_CXX11_ABI={int(not host.old_strings)}", "-fvisibility=hidden"]
    flags += [f"-I{folder}" for folder in (LIB / "lammps", LIB, host.headers)]
    source = Path(__file__).with_name("couple_plugin.cpp")
    subprocess.run(["g++", *flags, source, LIB / "libuqpot.a", "-ldl", "-o", plugin], check=True)
    return f"plugin load {plugin}\ncouple\n"


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_coupling_across_ranks_enters_the_forces_exactly(
    gpu, learned, couple, atoms, tmp_path, monkeypatch, device
):
    monkeypatch.chdir(tmp_path)
    learned().save("m.uqpot")
    direction, step = np.random.default_rng(0).normal(size=(len(atoms), 3)), 1e-6

    def run(along, ranks):
        moved = atoms.copy()
        moved.positions += along * direction
        script = setup(moved, TYPES) + pair_lines(device) + couple + SIGMA + "run 0\n"
        lmp(script + dump("fx fy fz c_s") + show("pe"), ranks)
        return shown()[0], dumped()

    found, slope = run(0, 2)[1], (run(step, 2)[0] - run(-step, 2)[0]) / (2 * step)
    assert -np.vdot(found[:, :3], direction) == pytest.approx(slope, abs=1e-5)
    assert_allclose(found, run(0, 1)[1], 1e-8, 1e-9)
    assert np.abs(found[:, :3] - learned().predict(atoms)["forces"]).max() > 0.01
