"""Fine-tuning on new frames alone keeps what the model knew."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import load
from support.structures import alloy, alloy_frames, labelled
from support.training import TRAIN, VALID, alloys_of, force_error, train

import uqpot
from uqpot.potentials.trust import memory


def trusted(model, frames):
    return np.mean([model.predict(atoms)["doubt"].max() <= 1 for atoms in frames])


def squeezed(seeds):
    frames = [alloy(seed, rattle=0.03, strain=0) for seed in seeds]
    for atoms in frames:
        atoms.set_cell(0.92 * atoms.cell, scale_atoms=True)
    return [*map(labelled, frames)]


def test_new_frames_alone_spoil_neither_the_error_nor_the_trust(learned):
    start, new, old = learned(), squeezed(range(30)), alloy_frames(20, 500)
    kept, forgot = (train(new[:20], new[20:], start=start, replay=each) for each in ("auto", False))
    assert force_error(kept, old) < 1.2 * force_error(start, old) < force_error(forgot, old)
    assert force_error(kept, new[20:]) < 0.5 * force_error(start, new[20:])
    assert trusted(kept, old) >= trusted(start, old) - 0.1 > trusted(forgot, old)
    starts = (train(alloy_frames(60), alloy_frames(24, 100), seed=seed) for seed in (1, 2))
    others = (train(new[:20], new[20:], start=own, seed=k) for k, own in enumerate(starts, 1))
    errors = [uqpot.evaluate(each, old)["all"]["forces"] for each in (kept, *others)]
    assert np.mean([each["coverage"] for each in errors]) > 0.88  # Seeds differ by 0.05.
    assert sum(kept.info["training_frames"].values()) == 20
    assert len([*memory.remembered(kept.parameters.memory)]) == 60 + 20


def test_an_element_that_the_new_frames_lack_is_kept(learned):
    new = alloys_of(["Cu", "Ag"], 30)
    tuned = train(new[:20], new[20:], start=learned())
    assert tuned.elements == ("Cu", "Ag", "Au")
    assert force_error(tuned, VALID) < 1.2 * force_error(learned(), VALID)


def test_another_level_of_theory_is_not_mixed_with_the_past(learned):
    new = alloy_frames(30, 700)
    for frame in new:
        frame.calc.results["energy"] -= 3.0 * len(frame)
    with pytest.warns(uqpot.UqpotWarning, match="another zero of energy"):
        alone = train(new[:20], new[20:], start=learned(), epochs=10)
    forced = train(new[:20], new[20:], start=learned(), epochs=10, replay=True)
    assert [each.info["model_labelled_frames"] for each in (alone, forced)] == [0, 60]
    for each in alone, forced:
        assert each.info["validation"]["all"]["energy"]["rmse"] < 0.02


def test_forces_that_are_three_sigma_off_are_of_another_level_of_theory(learned):
    new = alloy_frames(30, 700)
    for frame in new:
        own = learned().predict(frame, ["forces", "force_sigma_xyz"])
        frame.calc.results["forces"] = own["forces"] + np.copysign(
            3 * own["force_sigma_xyz"], own["forces"]
        )
    with pytest.warns(uqpot.UqpotWarning, match="have other forces"):
        alone = train(new[:20], new[20:], start=learned(), epochs=1)
    assert alone.info["model_labelled_frames"] == 0


def test_the_file_holds_the_structures_and_no_label_unless_it_is_told_not_to(learned):
    structures = memory.remembered(learned().parameters.memory)
    for kept, given in zip(structures, alloy_frames(60), strict=True):
        assert [*kept.symbols] == [*given.symbols] and kept.calc is None
        assert_allclose(kept.get_all_distances(True), given.get_all_distances(True), atol=1e-5)
    with_it, without = (load(train(epochs=1, remember=each).content) for each in (True, False))
    added = {f"memory.{k}" for k in ("sizes", "cells", "pbc", "numbers", "positions")}
    assert with_it.keys() - without.keys() == added


def test_of_many_structures_the_extreme_ones_are_kept(monkeypatch):
    monkeypatch.setattr(memory, "_MOST_ATOMS", 100)
    small = squeezed([0])
    kept = [*memory.remembered(train([*TRAIN, *small], epochs=1).parameters.memory)]
    assert sum(map(len, kept)) == 96
    assert min(each.get_volume() for each in kept) == pytest.approx(small[0].get_volume(), rel=1e-5)
