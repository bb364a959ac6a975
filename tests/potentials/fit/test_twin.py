"""What is particular to the twin. The contract of all methods covers its formula."""

import threading

import numpy as np
import pytest
import torch
from ase import Atoms
from support.structures import alloy, alloy_frames, labelled
from support.training import TRAIN, VALID, train

import uqpot
from uqpot.optimisers.checkpoints import Checkpoint
from uqpot.potentials.trust.members import member_models


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_it_is_the_default_and_its_first_fit_alone_predicts(learned):
    twin, single = learned(), learned(method="laplace")
    assert twin.method == "twin"
    for name in ("energy", "forces"):
        assert np.allclose(twin.predict(VALID[0])[name], single.predict(VALID[0])[name], 0, 1e-12)


def test_its_sigma_keeps_its_size_on_hotter_frames(learned):
    hot = [alloy(seed) for seed in range(500, 540)]
    for seed, atoms in enumerate(hot):
        atoms.rattle(0.15, seed)
    inside, outside = (
        uqpot.evaluate(learned(), frames)["all"]["forces"]
        for frames in (VALID, [*map(labelled, hot)])
    )
    assert outside["rmse"] > 4 * inside["rmse"]
    assert 0.5 < outside["rms_sigma"] / outside["rmse"] < 2.5 and outside["coverage"] > 0.85


def test_sigma_is_large_where_the_core_takes_over():
    model = train(alloy_frames(60), alloy_frames(24, 100), learning_rate=0.007)
    out = model.predict(Atoms("Cu2", [[0, 0, 0], [0, 0, 1.0]]))
    assert out["force_sigma_raw"][0] > 0.9 * abs(out["forces"][0, 2]) > 20
    assert out["force_sigma"][0] > 100 * model.thresholds(2).stop


def test_side_by_side_gives_the_model_and_the_checkpoint_of_one_after_the_other(
    two_threads, monkeypatch, tmp_path
):
    original, threads = Checkpoint.keep, set()
    monkeypatch.setattr(
        Checkpoint, "keep", lambda *given: threads.add(threading.get_ident()) or original(*given)
    )
    together = train(epochs=6, checkpoint=tmp_path / "c")
    assert len(threads) == 2

    torch.set_num_threads(1)
    threads.clear()
    resumed = train(epochs=6, checkpoint=tmp_path / "c", resume=True)
    assert not threads, "a finished stage ran again"
    for other in resumed, train(epochs=6):
        expected = other.predict(VALID[0])
        for name, found in together.predict(VALID[0]).items():
            assert np.allclose(found, expected[name], rtol=1e-6), name


@pytest.mark.parametrize("kind", ["trained", "learned"])
def test_a_twin_of_a_single_fit_does_not_start_as_its_copy(request, kind):
    start = request.getfixturevalue(kind)(method="laplace")
    short = {"iterations": 1} if kind == "trained" else {"epochs": 1, "learning_rate": 1e-6}
    model = uqpot.train(TRAIN, valid=VALID, start=start, method="twin", progress=False, **short)
    first, second = (
        uqpot.evaluate(fit, VALID)["all"]["forces"]["rmse"] for fit in member_models(model)
    )
    assert second > 2 * first


def test_a_learned_variance_is_refused():
    with pytest.raises(uqpot.InputError, match="A twin takes the head"):
        train(method="twin", head="mixture")
