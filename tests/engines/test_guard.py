"""Stopping a run in ASE."""

import math
import pickle

import numpy as np
import pytest
from ase.build import bulk
from ase.io import read
from ase.optimize import BFGS
from numpy.testing import assert_allclose
from support import ROOT
from support.structures import moving

import uqpot
from uqpot import Calculator, Guard, InputError, UncertaintyStop

try:
    from ase.filters import UnitCellFilter
except ImportError:  # ASE 3.22, which KLIFF pins
    from ase.constraints import UnitCellFilter

NO_NOVELTY = {"novelty_save": math.inf, "novelty_stop": math.inf}


def test_guard_lets_a_cool_run_finish(model):
    atoms, dynamics = moving(model, 200)
    guard = Guard(atoms)
    dynamics.attach(guard, interval=10)
    dynamics.run(300)
    assert [row[0] for row in guard.history] == list(range(0, 301, 10))


def test_watch_counts_the_steps_of_a_run_under_way_however_it_calls_observers(model):
    atoms, dynamics = moving(model, 200)
    dynamics.run(7)
    dynamics.call_observers = lambda: [call() for call, *_ in dynamics.observers]
    guard = Guard(atoms).watch(dynamics)
    dynamics.run(3)
    assert [row[0] for row in guard.history] == [8, 9, 10]


def test_guard_saves_then_stops_a_hot_run(model, tmp_path):
    atoms, dynamics = moving(model, 6000)
    start = atoms.calc.get_property("force_sigma", atoms).max()
    path = tmp_path / "uncertain.extxyz"
    off = {"novelty_save": math.inf, "novelty_stop": math.inf}
    guard = Guard(atoms, save=1.5 * start, stop=4 * start, trajectory=path, **off)
    dynamics.attach(guard, interval=2)
    with pytest.raises(UncertaintyStop, match=r"atom \d+ has force_sigma") as raised:
        dynamics.run(500)
    stop, sigma = pickle.loads(pickle.dumps(raised.value)), model.predict(atoms)["force_sigma"]
    assert (stop.step, stop.atom, stop.signal) == (dynamics.nsteps, sigma.argmax(), "force_sigma")
    assert stop.value == pytest.approx(sigma.max(), rel=1e-3)
    saved = read(path, ":")
    expected = [step for step, worst, _ in guard.history if worst > 1.5 * start]
    assert [frame.info["step"] for frame in saved] == expected
    assert len(expected) > 1
    assert_allclose(saved[-1].arrays["force_sigma"], sigma, rtol=1e-3)


def test_novelty_stops_an_optimiser_where_forces_vanish_by_symmetry(trained):
    crystal = bulk("Cu", a=3.8 * 0.75 ** (1 / 3), cubic=True)
    crystal.calc = Calculator(trained(method="ensemble"))
    optimiser = BFGS(crystal, logfile=None)
    optimiser.attach(Guard(crystal))
    with pytest.raises(UncertaintyStop, match="novelty") as raised:
        optimiser.run()
    assert raised.value.value > 5
    assert crystal.calc.results["force_sigma"].max() < 1e-3


def test_novelty_saves_a_squeezed_crystal_and_stops_a_crushed_one(model, tmp_path):
    def relax(volume):
        crystal = bulk("Cu", a=3.8 * volume ** (1 / 3), cubic=True)
        crystal.calc = Calculator(model)
        assert model.predict(crystal)["force_sigma"].max() < model.thresholds(4).save / 10
        optimiser = BFGS(crystal, logfile=None)
        Guard(crystal, trajectory=tmp_path / "saved.extxyz").watch(optimiser)
        optimiser.run()

    relax(0.75)
    assert read(tmp_path / "saved.extxyz").arrays["novelty"].max() > 5
    with pytest.raises(UncertaintyStop, match="novelty"):
        relax(0.55)


def test_limits_that_come_from_tails_grow_with_the_system(model):
    first_format = uqpot.load(ROOT / "tests/archive/1/potentials/laplace.uqpot")
    for own, signal in ((first_format, "force_sigma"), (model, "novelty")):
        small, large = own.thresholds(100, signal), own.thresholds(100_000, signal)
        assert small.save < small.stop < large.stop
        assert small.save < large.save


def test_a_steady_guard_costs_no_second_pass(learned, monkeypatch):
    atoms, dynamics = moving(learned(), 200)
    asked, predict = [], atoms.calc._predictor.predict
    monkeypatch.setattr(
        atoms.calc._predictor, "predict", lambda *given: asked.append(given[1]) or predict(*given)
    )
    guard = Guard(atoms, math.inf, math.inf).watch(dynamics, interval=5)
    dynamics.run(10)
    asked.clear()
    dynamics.run(20)
    assert ["force_sigma" in names for names in asked] == ([False] * 4 + [True]) * 4
    expected = learned().predict(atoms)["force_sigma"].max()
    assert guard.history[-1][1] == pytest.approx(expected, rel=1e-3)


def test_a_cell_filter_is_watched(model):
    atoms, _ = moving(model, 0)
    relaxing = UnitCellFilter(atoms)
    optimiser = BFGS(relaxing, logfile=None)
    guard = Guard(relaxing).watch(optimiser)
    optimiser.run(steps=3)
    assert guard.history[-1][1] == pytest.approx(model.predict(atoms)["force_sigma"].max())
    assert guard.thresholds == Guard(atoms).thresholds


def test_a_collision_can_be_passed_over_and_nothing_else_is():
    model, atoms = uqpot.pretrained("Si"), bulk("Si", a=5.47, cubic=True).repeat((6, 3, 3))
    atoms.positions[0] = atoms.positions[1] - 0.6
    atoms.calc = Calculator(model)
    with pytest.raises(UncertaintyStop):
        Guard(atoms)()
    guard = Guard(atoms, skip_core=True)
    guard()
    near = [atoms.get_distances(k, range(len(atoms)), mic=True) < model.cutoff for k in (0, 1)]
    others = model.predict(atoms)["force_sigma"][~np.any(near, axis=0)]
    assert guard.history[0][1] == pytest.approx(others.max())
    atoms.positions[216] = atoms.positions[217] - 0.9  # far away, and just outside the core
    with pytest.raises(UncertaintyStop) as raised:
        guard()
    assert raised.value.atom in (216, 217)


def test_guard_checks_its_arguments(model):
    atoms, _ = moving(model, 0)
    for options, cause in (
        ({"save": 2, "stop": 1}, "above its stop limit"),
        ({"stop": math.nan}, "NaN"),
        ({"trajectory": "frames.traj"}, "extxyz"),
    ):
        with pytest.raises(InputError, match=cause):
            Guard(atoms, **options)
    atoms.calc = Calculator(uqpot.load(ROOT / "tests/archive/1/potentials/laplace.uqpot"))
    with pytest.raises(InputError, match="no repulsive core"):
        Guard(atoms, skip_core=True)
    with pytest.raises(InputError, match=r"atoms\.calc"):
        Guard(atoms.copy())


def test_a_trajectory_that_was_attached_first_holds_sigma(model, tmp_path):
    atoms, dynamics = moving(model, 200)
    dynamics.attach(lambda: atoms.write(tmp_path / "run.extxyz", append=True), interval=2)
    Guard(atoms).watch(dynamics, interval=2)
    dynamics.run(4)
    frames = read(tmp_path / "run.extxyz", ":")
    assert len(frames) == 3
    for frame in frames:
        assert_allclose(frame.arrays["force_sigma"], model.predict(frame)["force_sigma"], atol=1e-4)
