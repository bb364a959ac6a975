"""The memory budget, the cache, and runs that are interrupted."""

import functools
import signal
import subprocess
import sys
import time

import pytest
import torch
import yaml
from ase.io import write
from conftest import LEARNED, SMALL
from numpy.testing import assert_allclose
from structures import alloy_frames
from test_training import TRAIN, VALID, training_set

import uqpot
from uqpot.potentials.fit.fixed import fitter as fixed_fitting
from uqpot.potentials.data.batches import Featuriser
from uqpot.potentials.fit.potential import TrainablePotential
from uqpot.optimisers.checkpoints import Checkpoint
from uqpot.uq.network import Network


def test_the_engines_products_equal_stored_derivatives():
    data, _ = training_set()
    generator = torch.Generator().manual_seed(0)
    sizes = data.featuriser.descriptor.sizes
    potential = TrainablePotential(
        [Network.random([size, 3], "tanh", True, generator) for size in sizes], 1.0
    )
    found = []
    for slopes in (True, False):
        out = potential(data.featuriser.batch(data.frames, slopes))
        loss = out.forces.square().sum() + 1e3 * out.stress.square().sum()
        gradient = torch.autograd.grad(loss, potential.networks[0].dense[0].weight)[0]
        found.append([out.forces.detach(), out.stress.detach(), gradient])
    for stored, streamed in zip(*found, strict=True):
        assert_allclose(streamed, stored, atol=1e-3 * stored.abs().max())


def test_a_cache_serves_only_the_same_data_and_settings(quick_train, tmp_path, monkeypatch):
    computed, original = [], Featuriser.batch
    monkeypatch.setattr(
        Featuriser, "batch", lambda *a, **k: computed.append(1) or original(*a, **k)
    )

    def run(frames=TRAIN, **options):
        computed.clear()
        model = quick_train(frames, valid=VALID, memory_gb=0, cache=tmp_path, **options)
        return model._content, bool(computed)

    expected = quick_train(TRAIN, valid=VALID)._content
    assert run() == (expected, True)
    assert run() == (expected, False)
    changed = alloy_frames(30)
    changed[-1].calc.results["forces"][0, 0] += 1e-3
    assert run(changed) == (quick_train(changed, valid=VALID)._content, True)
    assert run(cutoff=4.4) == (quick_train(TRAIN, valid=VALID, cutoff=4.4)._content, True)


def test_much_work_switches_to_adam(quick_train, monkeypatch, capsys):
    monkeypatch.setattr(fixed_fitting, "_MOST_WORK", 1e6)
    quick_train(TRAIN, valid=VALID, progress=True)
    assert "Adam 6/6" in capsys.readouterr().err


@pytest.mark.parametrize("method", ["ensemble", "bnn"])
@pytest.mark.parametrize("step", [2, 5])
@pytest.mark.parametrize("kind", [SMALL | {"iterations": 3}, LEARNED | {"epochs": 4}])
def test_resuming_from_any_step_gives_the_same_model(tmp_path, monkeypatch, kind, method, step):
    quick_train = functools.partial(uqpot.train, progress=False, **kind)
    options = {"valid": VALID, "method": method, "members": 2}
    original, steps = Checkpoint.keep, iter(range(1, step))

    def failing(self, number, state, urgent):
        original(self, number, state, True)
        if next(steps, None) is None:
            raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "keep", failing)
        with pytest.raises(MemoryError):
            quick_train(TRAIN, checkpoint=tmp_path / "c", **options)
    resumed = quick_train(TRAIN, checkpoint=tmp_path / "c", resume=True, **options)
    assert resumed._content == quick_train(TRAIN, **options)._content


@pytest.mark.parametrize(
    ("change", "cause"), [({"seed": 1}, r"seed \(0, now 1\)"), ({"valid": VALID[1:]}, "other data")]
)
def test_a_checkpoint_of_another_run_is_refused(quick_train, tmp_path, change, cause):
    quick_train(TRAIN, valid=VALID, checkpoint=tmp_path / "c")
    with pytest.raises(uqpot.InputError, match=cause):
        quick_train(TRAIN, checkpoint=tmp_path / "c", resume=True, **{"valid": VALID} | change)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("kind", [SMALL | {"optimiser": "adam"}, LEARNED])
def test_a_stopped_command_resumes(cli, tmp_path, monkeypatch, kind, how):
    monkeypatch.chdir(tmp_path)
    write("train.xyz", TRAIN)
    write("valid.xyz", VALID)
    (tmp_path / "o.yaml").write_text(yaml.safe_dump(kind | {"epochs": 80}))
    words = ["train", "train.xyz", "--valid", "valid.xyz", "--config", "o.yaml", "-o"]
    with subprocess.Popen(
        [sys.executable, "-m", "uqpot", *words, "m"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not (tmp_path / "m.checkpoint").exists():
            time.sleep(0.005)
        process.send_signal(how)
    if how == signal.SIGINT:
        assert process.returncode == 130
        assert uqpot.load("m").predict(VALID[0])["force_sigma"].min() > 0
    else:
        assert not (tmp_path / "m").exists()
    assert cli(*words, "m", "--resume")[0] == cli(*words, "whole")[0] == 0
    assert uqpot.load("m")._content == uqpot.load("whole")._content
    assert not (tmp_path / "m.checkpoint").exists()
