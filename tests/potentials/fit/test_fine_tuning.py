"""Training that goes on from a model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.structures import alloy, alloy_frames, labelled
from support.training import TRAIN, VALID, alloys_of, force_error, train

import uqpot


@pytest.mark.parametrize("options", [{}, {"method": "ensemble", "members": 2}])
def test_fine_tuning_starts_from_the_models_own_forces(learned, options):
    start = learned(**options)
    still = {"epochs": 1, "learning_rate": 1e-12, "replay": False}
    kept = train(alloy_frames(20, 700), start=start, **still | options)
    assert_allclose(kept.descriptor.tables, start.descriptor.tables, atol=1e-6)
    before, after = start.predict(VALID[0]), kept.predict(VALID[0])
    assert_allclose(after["forces"], before["forces"], atol=1e-4)
    assert after["energy"] == pytest.approx(before["energy"], abs=0.02)


def test_fine_tuning_takes_new_elements_and_another_zero_of_energy(learned):
    metals = ["Cu", "Au", "Ag", "Ni"]
    frames = alloys_of(metals, 40)
    for frame in frames:
        frame.calc.results["energy"] -= 150.0 * (frame.numbers == 79).sum() + 3.0 * len(frame)
    tuned, fresh = (
        train(frames[:20], frames[20:], start=each, epochs=12) for each in (learned(), None)
    )
    assert tuned.elements == ("Ni", "Cu", "Ag", "Au")
    assert force_error(tuned, frames[20:]) < 0.7 * force_error(fresh, frames[20:])
    assert tuned.info["validation"]["all"]["energy"]["rmse"] < 0.03


@pytest.mark.filterwarnings("ignore::uqpot.UqpotWarning")  # EMT's hydrogen has very large forces.
def test_a_new_element_with_shorter_bonds_is_learned(learned):
    frames = [alloy(seed, rattle=0.04) for seed in range(40)]
    for seed, atoms in enumerate(frames):
        atoms.append("H")
        atoms.positions[-1] = atoms.positions[0] + np.random.default_rng(seed).normal(0.95, 0.07, 3)
    frames = [*map(labelled, frames)]
    kept = train(frames[:28], frames[28:], start=learned(), epochs=1, learning_rate=1e-12)
    assert_allclose(
        kept.predict(VALID[0])["forces"], learned().predict(VALID[0])["forces"], atol=1e-4
    )
    assert len(kept.descriptor.factors[0].shared) > len(learned().descriptor.factors[0].shared)
    tuned = train(frames[:28], frames[28:], start=learned(), epochs=250)
    assert force_error(tuned, frames[28:]) < 0.1 * np.std([a.get_forces() for a in frames[28:]])


def test_the_starting_model_decides_the_descriptor(learned, trained):
    for option in {"iterations": 2}, {"descriptor": "fixed"}:
        with pytest.raises(uqpot.InputError, match="the starting model has the learned descriptor"):
            train(start=learned(), **option)
    assert train(start=trained(), optimiser="adam", epochs=1).descriptor == trained().descriptor
    with pytest.warns(uqpot.UqpotWarning, match="hold no Au"):
        frames = alloys_of(["Cu"], 22)
        copper = train(frames[:12], frames[12:], start=learned(), epochs=1, replay=False)
    assert copper.elements == ("Cu",)


def test_fine_tuning_goes_on_from_the_model(train_fixed, trained):
    def error(**options):
        tuned = train_fixed(TRAIN, valid=VALID, iterations=1, **options)
        return tuned.info["validation"]["all"]["forces"]["rmse"]

    assert error(start=trained()) < error() / 2


@pytest.mark.parametrize("options", [{}, {"method": "ensemble", "members": 2}])
def test_training_goes_on_from_a_models_weights(trained, train_fixed, options):
    start = trained(**options)
    still = {"optimiser": "adam", "epochs": 1, "learning_rate": 1e-12, "cutoff": None}
    kept = train_fixed(alloy_frames(20, 700), valid=VALID, start=start, **still | options)
    assert kept.descriptor == start.descriptor
    for name in ("energy", "forces"):
        assert_allclose(kept.predict(VALID[0])[name], start.predict(VALID[0])[name], atol=1e-4)
    silver = alloy_frames(1)[0]
    silver.numbers[0] = silver.calc.atoms.numbers[0] = 47
    with pytest.raises(uqpot.InputError, match="starting model's elements"):
        train_fixed([*TRAIN[:5], silver], start=start)


def test_fixed_functions_take_another_zero_of_energy(train_fixed, trained):
    def errors(shift):
        frames = alloy_frames(42, 700)
        for frame in frames:
            frame.calc.results["energy"] += shift * (len(frame) + (frame.numbers == 79).sum())
        tuned = train_fixed(frames[:30], valid=frames[30:], start=trained(), iterations=2)
        return [tuned.info["validation"]["all"][name]["rmse"] for name in ("energy", "forces")]

    assert errors(-102.0) == pytest.approx(errors(0.0), rel=0.3)


@pytest.mark.parametrize("kind", ["trained", "learned"])
def test_options_that_the_start_overrules_are_named_and_not_recorded(request, kind):
    start = request.getfixturevalue(kind)()
    options = {
        "cutoff": 3.7,
        "hidden": [3, 3],
        "activation": "tanh",
        "epochs": 1,
        "optimiser": "adam",
    }
    with pytest.warns(uqpot.UqpotWarning, match="no effect: cutoff, hidden, activation.$"):
        tuned = uqpot.train(TRAIN, valid=VALID, start=start, progress=False, **options)
    recorded, layers = tuned.info["settings"], start.parameters.elements[0].networks[0].layers
    assert (recorded["cutoff"], recorded["hidden"]) == (4.5, [*map(len, layers)])
    assert recorded["activation"] == start.info["settings"]["activation"]


def test_members_that_start_from_one_network_come_to_differ(train_fixed, trained):
    tuned = train_fixed(
        TRAIN,
        valid=VALID,
        start=trained(),
        method="ensemble",
        members=3,
        iterations=10,
        replay=False,
    )
    raw = np.concatenate([tuned.predict(atoms)["force_sigma_raw"] for atoms in VALID])
    assert np.sqrt(np.mean(raw**2) / 3) > 0.1 * force_error(tuned, VALID)
    assert force_error(tuned, VALID) < 1.5 * force_error(trained(), VALID)
