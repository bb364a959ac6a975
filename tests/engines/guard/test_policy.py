"""What a guard decides from doubts alone, on made-up runs."""

import math

import numpy as np
import pytest

from uqpot._native import GuardPolicy, GuardTuning

SAVE = GuardTuning().save_level
INTERVALS = [1, 10, 50]


def replay(doubts_at, n_atoms=4000, steps=2000, interval=10, element=lambda ids: 0 * ids, **more):
    """``doubts_at(step)`` has the first atoms' doubts. Gives the saved steps and any stop."""
    policy, saved = GuardPolicy(), []
    for step in range(0, steps + 1, interval):
        doubts = np.atleast_1d(doubts_at(step)).astype(float)
        ids = np.arange(len(doubts))
        verdict = policy.check(step, n_atoms, ids, element(ids), doubts, **more)
        saved += [step] * verdict.save
        if verdict.stop:
            return saved, verdict.stop
    return saved, None


def from_step_100(doubts, until=math.inf):
    return lambda step: doubts if 100 <= step <= until else 0.3


@pytest.mark.parametrize("interval", [*INTERVALS, 100])
def test_a_brief_excursion_in_a_large_run_is_saved_and_does_not_end_it(interval):
    saved, stop = replay(from_step_100([1.2, 1.1], until=140), interval=interval)
    assert (saved, stop) == ([100], None)


@pytest.mark.parametrize("interval", INTERVALS)
@pytest.mark.parametrize("n_atoms", [4000, 10**7])
def test_an_atom_that_stays_above_1_stops_the_run_whatever_the_interval(n_atoms, interval):
    saved, stop = replay(from_step_100([0.9, 1.01]), n_atoms, interval=interval)
    assert (stop.id, stop.signal, stop.value) == (1, "doubt", 1.01)
    assert saved[-1] == pytest.approx(300, abs=5)


@pytest.mark.parametrize("interval", [1, 7, 10])
def test_an_atom_that_swings_counts_by_its_share_of_the_time(interval):
    def swinging(mean):
        return lambda step: mean + 0.2 * math.sin(step / 9.3) if step else 0.3

    assert replay(swinging(1.1), interval=interval)[1]
    assert not replay(swinging(0.85), interval=interval)[1]


@pytest.mark.parametrize(
    ("n_atoms", "doubts"),
    [
        (10**6, [2.55]),
        (4000, [1.02] * 50),
        (4000, [1.3] * 20),
        (10**6, [1.02] * 20_000),
        (64, [1.02]),
        (10**9, [math.nan]),
        (10**9, [1e30]),
    ],
    ids=["far", "many", "several", "many of a million", "small cell", "NaN", "not finite"],
)
def test_what_stops_a_run_at_once(n_atoms, doubts):
    saved, stop = replay(from_step_100(doubts), n_atoms)
    assert stop and saved == [100]
    assert stop.value > stop.limit >= 1


def test_only_dynamics_that_is_under_way_has_an_allowance():
    assert replay(lambda step: 1.02)[0] == [0]
    assert replay(from_step_100(1.02), in_dynamics=False)[0] == [100]
    policy, ids = GuardPolicy(), np.arange(1)
    stops = [policy.check(k, 4000, ids, ids, [x]).stop for k, x in enumerate([0.3, 9.0, 1.02])]
    assert [*map(bool, stops)] == [False, True, True]


def test_the_worst_atoms_are_followed_among_more_than_can_be_listed():
    rng = np.random.default_rng(0)

    def doubts_at(step):
        doubts = np.zeros(100_000)
        doubts[rng.choice(len(doubts), 1000)] = 1.05 if step else 0
        doubts[77_777] = 1.06 if step else 0
        return doubts

    assert replay(doubts_at, 10**7)[1].id == 77_777


@pytest.mark.parametrize(("checks", "most"), [(50, 5), (300, 30), (30_000, 150)])
def test_a_healthy_run_saves_few_frames_though_every_check_would_do(checks, most):
    rng = np.random.default_rng(1)
    saved, stop = replay(
        lambda step: rng.uniform(SAVE + 0.01, 1, 4), steps=10 * checks - 1, element=lambda ids: ids
    )
    assert stop is None and 3 <= len(saved) <= most
    assert saved[-1] > 10 * checks / 4


def test_saving_ends_however_long_the_run():
    policy, ids = GuardPolicy(), np.arange(1)
    policy.tuning.most_frames = 4
    saved = [k for k in range(5000) if policy.check(k, 4000, ids, ids, [0.9]).save]
    assert len(saved) == 4
    assert policy.check(5000, 4000, ids, ids, [0.99]).save


def test_one_elements_doubt_does_not_hide_anothers():
    def doubts_at(step):
        return [0.95, 0.75 if step == 500 else 0.2]

    assert 500 in replay(doubts_at, element=lambda ids: ids)[0]
    assert 500 not in replay(doubts_at)[0]


@pytest.mark.parametrize(("n_atoms", "steps"), [(4000, 20_000), (32, 200)])
def test_a_drift_is_saved_along_the_way_and_at_its_stop(n_atoms, steps):
    saved, stop = replay(lambda step: 0.4 + step / steps, n_atoms, steps)
    doubts = 0.4 + np.array(saved) / steps
    assert doubts[0] > SAVE and doubts[-1] == stop.value
    assert 6 <= len(saved) <= 14 and np.diff(doubts).max() < 0.06


@pytest.mark.parametrize(
    ("limits", "signals", "signal"),
    [
        ((0.5, None), (0.9, 0.9, 0.1, 0.6, 1), "force_sigma"),
        ((2.0, None), (5.0, 5.0, 0.1, 1.5, 1), None),
        ((2.0, None), (5.0, 0.1, 5.0, 0.1, 1), "doubt"),
        ((None, 9.0), (0.9, 0.1, 0.9, 0.1, 10), "novelty"),
        ((None, math.inf), (5.0, 0.1, 5.0, 0.1, 10), None),
        ((None, math.inf), (5.0, 5.0, 0.1, 0.1, 10), "doubt"),
        ((math.inf, math.inf), (5.0, 5.0, 5.0, 9.0, 99), None),
        ((math.inf, math.inf), (0.1, 0.1, 0.1, math.nan, 1), "doubt"),
    ],
)
def test_a_given_limit_takes_the_place_of_its_part_of_doubt(limits, signals, signal):
    policy, ids = GuardPolicy(stop=limits), np.arange(1)
    policy.check(0, 4000, ids, ids, np.zeros((1, 5)))
    stop = policy.check(10, 4000, ids, ids, [signals]).stop
    assert (stop and stop.signal) == signal
