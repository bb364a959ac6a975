import numpy as np
import pytest
from ase import Atoms
from numpy.testing import assert_allclose
from support.structures import alloy, awkward_cells

import uqpot
from uqpot.potentials.model import predictor

FRAMES = [*awkward_cells().values(), Atoms(), alloy(1, (3, 3, 2)), alloy(2)]


@pytest.mark.parametrize("batch_atoms", [8192, 20])
@pytest.mark.parametrize("results", [None, ["forces"], "energy_sigma"])
def test_each_frame_gets_what_predict_gives(trained, learned, monkeypatch, batch_atoms, results):
    monkeypatch.setattr(predictor.HostRunner, "batch_atoms", batch_atoms)
    for each in trained(), learned(), learned(method="ensemble"):
        for atoms, found in zip(FRAMES, each.predict_many(FRAMES, results), strict=True):
            expected = each.predict(atoms, results)
            assert found.keys() == expected.keys()
            for name, values in expected.items():
                assert np.shape(found[name]) == np.shape(values)
                assert_allclose(found[name], values, 1e-10, 1e-10, err_msg=name)


def test_the_frames_share_one_call_of_the_engine(model, monkeypatch):
    calls, original = [], predictor.Predictor._results
    monkeypatch.setattr(
        predictor.Predictor, "_results", lambda *a: calls.append(len(a[1])) or original(*a)
    )
    model.predict_many(FRAMES)
    assert calls == [len(FRAMES)]
    assert model.predict_many([]) == []


def test_a_generator_may_reuse_one_structure(model):
    def moving(atoms):
        for step in range(3):
            atoms.rattle(0.02, seed=step)
            yield atoms

    expected = [model.predict(atoms)["energy"] for atoms in moving(alloy(0))]
    assert_allclose([each["energy"] for each in model.predict_many(moving(alloy(0)))], expected)


def test_a_bad_frame_is_named(model):
    coincident, silver, molecule = alloy(0), alloy(0), awkward_cells()["molecule"]
    coincident.positions[2], silver.numbers[1] = coincident.positions[6], 47
    for bad, cause in (
        (coincident, "atoms 2 and 6: coincident"),
        (silver, "Atom 1 is Ag"),
        (molecule, "Stress needs a cell"),
    ):
        with pytest.raises(uqpot.InputError, match=f"Frame 2: {cause}"):
            model.predict_many([alloy(1), alloy(2), bad, alloy(3)], ["stress"])
