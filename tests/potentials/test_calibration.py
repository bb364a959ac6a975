"""The scale of σ, in training and afterwards."""

import dataclasses

import numpy as np
import pytest
from ase.build import bulk
from numpy.testing import assert_allclose
from support.structures import alloy_frames, labelled
from support.training import (
    LEARNED,
    TRAIN,
    VALID,
    alloys_of,
    force_error,
    train,
)

import uqpot
from uqpot.potentials.kinds.learned.joint_fit import LearnedFitter
from uqpot.potentials.model.limits import shortfall
from uqpot.potentials.settings import Settings
from uqpot.potentials.train.plan import prepare


def test_few_frames_are_cross_validated_and_too_few_are_flagged(quick_train):
    with pytest.warns(uqpot.UqpotWarning, match="only 6 frame"):
        model = quick_train(TRAIN[:6])
    assert model.info["calibration"]["source"] == "cross-validation"
    assert sum(model.info["training_frames"].values()) == 6
    assert model.conformal_factors(0.95)["energy"] == np.inf
    with pytest.raises(uqpot.InputError, match="No frame can be held out"):
        quick_train(TRAIN[:1])


@pytest.mark.parametrize("kind", ["trained", "learned"])
def test_calibrate_changes_the_scale_alone(request, kind):
    model = request.getfixturevalue(kind)()
    noisy, rng = alloy_frames(30, 400), np.random.default_rng(0)
    for frame in noisy:
        frame.calc.results["forces"] += rng.normal(0, 0.2, (8, 3)) * (frame.numbers == 79)[:, None]
    refitted = uqpot.calibrate(model, noisy)
    before, after = model.predict(VALID[0]), refitted.predict(VALID[0])
    for name in ("energy", "forces", "novelty"):
        assert np.array_equal(before[name], after[name])
    assert_allclose(after["force_sigma_raw"], before["force_sigma_raw"])
    growth, gold = after["force_sigma"] / before["force_sigma"], VALID[0].numbers == 79
    assert growth[gold].min() > 3 * growth[~gold].max()
    for figures in uqpot.evaluate(refitted, noisy)["elements"].values():
        assert 0.95 <= figures["forces"]["coverage"] < 0.975
    assert refitted.thresholds(100) == model.thresholds(100)
    assert shortfall(model.parameters) is None


def _rattled(atoms, count, seed):
    rng, frames = np.random.default_rng(seed), [atoms.copy() for _ in range(count)]
    for each in frames:
        each.positions += rng.normal(0, rng.uniform(0.04, 0.1), (len(atoms), 3))
    return [*map(labelled, frames)]


def test_a_dopant_of_one_frame_stays_in_the_model_with_an_honest_sigma():
    """Its scale is a prior, so the coverage is promised over fits, and not for each."""
    host, found = bulk("Cu", a=3.59, cubic=True).repeat((2, 2, 1)), []
    for dopant in "Au", "Pt", "Ag", "Pd":
        doped = host.copy()
        doped.symbols[0] = dopant
        frames, valid = _rattled(host, 30, 1) + _rattled(doped, 1, 5), _rattled(host, 10, 2)
        with pytest.warns(uqpot.UqpotWarning, match=f"forces on {dopant}, so its σ is a guess"):
            model = train(frames, valid)
        figures = uqpot.evaluate(model, _rattled(doped, 30, 55))["elements"][dopant]["forces"]
        found.append([figures["coverage"], figures["rms_sigma"] / figures["rmse"]])
        assert model.conformal_factors()[dopant] == np.inf
    coverage, width = np.mean(found, axis=0)
    assert coverage > 0.85 and width < 6


def test_conformal_factors_cover_new_frames(model):
    factors, inside = model.conformal_factors(0.8), []
    for frame in alloy_frames(60, 500):
        out = model.predict(frame)
        widths = np.array([factors[s] for s in frame.symbols])[:, None] * out["force_sigma_xyz"]
        inside.append(np.abs(out["forces"] - frame.get_forces()) <= widths)
    assert np.mean(inside) == pytest.approx(0.8, abs=0.06)


def test_held_out_frames_calibrate_and_are_then_trained_on():
    frames = alloy_frames(100)
    plan = prepare(frames, None, Settings.resolve(None, LEARNED))
    apart = train(plan.dataset.frames, plan.dataset.held_out, epochs=60)
    whole = train(frames, None, epochs=60)
    stated = whole.info["validation"]["all"]["forces"]
    assert stated["frames"] == 10 and stated["rmse"] > force_error(whole, plan.dataset.held_out)
    counts = [sum(each.info["training_frames"].values()) for each in (apart, whole)]
    assert counts == [90, 100]
    assert force_error(whole, plan.dataset.held_out) < force_error(apart, plan.dataset.held_out)
    assert 0.9 < uqpot.evaluate(whole, alloy_frames(30, 300))["all"]["forces"]["coverage"] < 0.99


def test_sigma_keeps_its_scale_when_the_last_stage_changes_the_raw_one(monkeypatch):
    def sigma(inflation):
        def fit(self, settings):
            found, factor = original(self, settings), inflation if self._finishing else 1
            return dataclasses.replace(
                found, variance_units=factor * np.array(found.variance_units)
            )

        monkeypatch.setattr(LearnedFitter, "fit", fit)
        out = train(alloy_frames(100), None, epochs=4, method="mve").predict(VALID[0])
        return [*out["force_sigma"], out["energy_sigma"]]

    original = LearnedFitter.fit
    assert_allclose(sigma(9), sigma(1), rtol=1e-6)


def test_perfect_crystals_among_the_held_out_frames_do_not_shrink_sigma(model):
    gold, copper = (
        [labelled(bulk(s, a=a, cubic=True)) for a in (3.7, 3.9, 4.1)] for s in ("Au", "Cu")
    )
    warm = alloys_of(["Cu"], 12)

    def sigmas(frames):
        return uqpot.calibrate(model, frames).predict(VALID[0])["force_sigma"]

    with pytest.warns(uqpot.UqpotWarning, match="No held-out frame has forces on Au"):
        assert_allclose(sigmas(warm + gold + 20 * copper), sigmas(warm), rtol=1e-6)
    with pytest.raises(uqpot.InputError, match="Every held-out force is zero"):
        sigmas(gold + copper)
