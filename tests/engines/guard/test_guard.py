"""Stopping a run in ASE."""

import math
import pickle

import numpy as np
import pytest
from ase.build import bulk
from ase.io import read
from ase.optimize import BFGS
from numpy.testing import assert_allclose
from scipy.optimize import brentq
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
    with pytest.raises(
        UncertaintyStop, match=r": (Cu|Au) \d+ has too uncertain a force\. Its force_sigma"
    ) as raised:
        dynamics.run(500)
    stop, sigma = pickle.loads(pickle.dumps(raised.value)), model.predict(atoms)["force_sigma"]
    assert (stop.step, stop.atom, stop.signal) == (dynamics.nsteps, sigma.argmax(), "force_sigma")
    assert stop.value == pytest.approx(sigma.max(), rel=1e-3)
    saved = read(path, ":")
    expected = [step for step, worst, _ in guard.history if worst > 1.5 * start]
    assert [frame.info["step"] for frame in saved] == expected
    assert len(expected) > 1
    assert_allclose(saved[-1].arrays["force_sigma"], sigma, rtol=1e-3)


def test_a_crushed_crystal_is_stopped_though_its_forces_vanish_by_symmetry(model, tmp_path):
    crystal, path = bulk("Cu", a=3.8 * 0.55 ** (1 / 3), cubic=True), tmp_path / "saved.extxyz"
    crystal.calc = Calculator(model)
    optimiser = BFGS(crystal, logfile=None)
    Guard(crystal, trajectory=path).watch(optimiser)
    with pytest.raises(UncertaintyStop, match="Its doubt is") as raised:
        optimiser.run()
    stop, doubt = pickle.loads(pickle.dumps(raised.value)), model.predict(crystal)["doubt"]
    assert (stop.signal, stop.value, stop.threshold) == ("doubt", pytest.approx(doubt.max()), 1)
    assert stop.cause == f"Cu {stop.atom} {model.cause(crystal, stop.atom)}"
    assert_allclose(read(path).arrays["doubt"], doubt, rtol=1e-6)
    with pytest.raises(UncertaintyStop, match="Its doubt is"):
        Guard(crystal, stop=math.inf)()
    with pytest.raises(UncertaintyStop, match="Its novelty is"):
        Guard(crystal, novelty_stop=2)()
    Guard(crystal, stop=math.inf, novelty_stop=math.inf)()


def test_an_excursion_is_borne_in_large_dynamics_and_in_no_relaxation():
    model, atoms = uqpot.pretrained("Si"), bulk("Si", a=5.47, cubic=True).repeat(5)
    calm, towards = atoms.positions.copy(), atoms.positions[1] - atoms.positions[0]

    def excess(share):
        atoms.positions = calm
        atoms.positions[0] += share * towards
        return model.predict(atoms, ["doubt"])["doubt"].max() - 1.05

    share = brentq(excess, 0, 0.6, xtol=1e-4)
    atoms.calc = Calculator(model)

    def visit(speeds):
        guard = Guard(atoms)
        for where, speed in zip((0, share, 0), speeds, strict=True):
            excess(where)
            atoms.set_velocities(np.full((len(atoms), 3), speed))
            guard()
        return guard.doubts

    assert visit([0.01, 0.02, 0.03])[1] == pytest.approx(1.05, abs=0.02)
    with pytest.raises(UncertaintyStop):
        visit([0.01, 0.01, 0.01])


def test_the_last_step_of_a_relaxation_is_checked_whatever_the_interval(model):
    atoms, _ = moving(model, 0)
    optimiser = BFGS(atoms, logfile=None)
    guard = Guard(atoms).watch(optimiser, interval=10)
    optimiser.run(fmax=1e-6, steps=3)
    assert guard.history[-1][0] == 3


def test_a_calculator_that_was_pickled_with_its_results_is_watched(model):
    atoms, _ = moving(model, 0)
    largest = atoms.calc.get_property("doubt", atoms).max()
    guard = Guard(pickle.loads(pickle.dumps(atoms)))
    guard()
    assert guard.doubts == [pytest.approx(largest)]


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
    assert guard.thresholds["force_sigma"] == model.thresholds(len(atoms))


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
