"""Training on a GPU, and runs that change their device: emulated, unless --gpu is given."""

import functools

import numpy as np
import pytest
import safetensors.torch
import torch
from support import spectra
from support.structures import alloy_frames
from support.training import LEARNED, SMALL, TRAIN, VALID

import uqpot
from uqpot.optimisers.checkpoints import Checkpoint
from uqpot.optimisers.descent import Descent
from uqpot.optimisers.gauss_newton import LevenbergMarquardt
from uqpot.uq.methods import METHODS

FEW = alloy_frames(4)
TINY = {"epochs": 3, "members": 2, "progress": False}


def potential(kind, **options):
    model = uqpot.train(FEW, valid=VALID[:3], **kind | TINY | options)
    found = model.predict(VALID[5])
    return np.column_stack([found["forces"], found["force_sigma"]])


def spectral(**options):
    model = spectra.train(spectra.simulated(40), hidden=[3], epochs=3, members=2, **options)
    found = model.predict(spectra.simulated(5, seed=1))
    return np.column_stack([found["A"], found["A_sigma"]])


KINDS = {
    "learned": functools.partial(potential, LEARNED),
    "fixed": functools.partial(potential, SMALL | {"iterations": 3}),
    "spectra": spectral,
}
pytestmark = pytest.mark.filterwarnings("ignore::uqpot.UqpotWarning")


@pytest.fixture
def steps(monkeypatch):
    """The device of each step that an optimiser takes."""
    devices = []

    def noting(step):
        return lambda self: (devices.append(torch.empty(0).device.type), step(self))[1]

    for optimiser in Descent, LevenbergMarquardt:
        monkeypatch.setattr(optimiser, "step", noting(optimiser.step))
    return devices


def cut_short(train, steps, total):
    """Trains until ``steps`` holds so many, and fails."""
    keep = Checkpoint.keep

    def failing(self, number, state, urgent):
        keep(self, number, state, True)
        if len(steps) == total:
            raise MemoryError

    with pytest.MonkeyPatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Checkpoint, "keep", failing)
        train()


def assert_alike(found, expected):
    """Another random start, or another scaling of the inputs, changes them by tenths."""
    assert (
        np.linalg.norm(found - expected, axis=0) < 0.02 * np.linalg.norm(expected, axis=0)
    ).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_method_goes_on_on_the_gpu_and_its_checkpoint_gives_the_cpu_that_model(
    gpu, steps, tmp_path, kind, method
):
    train = functools.partial(KINDS[kind], method=method, checkpoint=tmp_path / "c", resume=True)
    cut_short(train, steps, 1)
    expected = train(device=gpu)
    assert_alike(train(), expected)
    assert steps[0] == "cpu" and set(steps[1:]) == {"cuda"}


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_that_changes_its_device_twice_ends_as_one_that_stays(gpu, steps, tmp_path, kind):
    """By Adam, since rounding decides SOAP's first bases, and its runs then part ways."""
    train = functools.partial(KINDS[kind], method="bnn", optimiser="adam")
    expected, total = train(), len(steps)
    steps.clear()
    train = functools.partial(train, checkpoint=tmp_path / "c", resume=True)
    cut_short(functools.partial(train, device=gpu), steps, 1)
    cut_short(train, steps, total - 1)
    assert_alike(train(device=gpu), expected)
    assert steps == ["cuda", *["cpu"] * (total - 2), "cuda"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("same_start", [True, False])
def test_a_checkpoint_with_a_gpus_generator_goes_on_if_its_weights_mean_the_same(
    steps, tmp_path, monkeypatch, kind, same_start
):
    train = functools.partial(KINDS[kind], method="laplace", optimiser="adam")
    expected, total = train(), len(steps)
    steps.clear()
    with monkeypatch.context() as patch:
        if not same_start:
            patch.setattr("uqpot.uq.networks.draws._placed", lambda drawn: drawn.flip(0, -1))
        cut_short(functools.partial(train, checkpoint=(path := tmp_path / "c")), steps, 2)
    with safetensors.safe_open(path, "pt") as file:
        metadata, stored = file.metadata(), safetensors.torch.load(path.read_bytes())
    (name,) = (name for name in stored if name.endswith("generator"))
    stored[name] = torch.zeros(16, dtype=torch.uint8)  # a seed and an offset
    safetensors.torch.save_file(stored, path, metadata)
    found = train(checkpoint=path, resume=True)
    if kind == "learned" and not same_start:  # Its inputs are scaled by the start's functions.
        assert len(steps) == total + 2 and (found == expected).all()
    else:
        assert len(steps) == total and np.isfinite(found).all()


def test_a_cache_that_has_just_been_written_serves_the_gpu(gpu, tmp_path):
    assert_alike(KINDS["fixed"](device=gpu, cache=tmp_path), KINDS["fixed"]())


@pytest.mark.needs_gpu
@pytest.mark.parametrize("method", ["twin", "laplace", "bnn"])
@pytest.mark.parametrize(
    ("kind", "bound"), [(SMALL, 0.02), (LEARNED, 0.11)], ids=["fixed", "learned"]
)
def test_training_on_the_gpu_is_as_good_as_on_the_cpu(gpu, steps, kind, bound, method):
    def error(device):
        model = uqpot.train(
            TRAIN, valid=VALID, method=method, device=device, progress=False, **kind
        )
        return model.info["validation"]["all"]["forces"]["mae"]

    found = error(gpu)
    assert set(steps) == {"cuda"}
    assert found < min(1.5 * error("cpu"), bound)
