import functools
import gc
import os
from contextlib import nullcontext
from pathlib import Path

import pytest
from filelock import FileLock
from support import emulator
from support.campaigns import Campaign
from support.structures import alloy_frames
from support.training import LEARNED, SMALL

import uqpot
from uqpot import _native
from uqpot.files import fingerprint
from uqpot.optimisers.run import TrainingRun
from uqpot.potentials.settings import Settings
from uqpot.potentials.train.plan import prepare
from uqpot.potentials.train.trainer import Trainer

# Before Ray is first imported: no usage reports, and no address but the loopback.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
# Ray lowers the priority of its workers, which then starve beside the other tests.
os.environ.update(RAY_worker_niceness="0")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")
    parser.addoption("--gpu", action="store_true", help="run device tests on a real GPU")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--gpu"):
        left_out = [item for item in items if item.get_closest_marker("needs_gpu")]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]
    gc.freeze()  # or each full collection would go through all the imported libraries again


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("UQPOT_DATA"):
        pytest.skip("UQPOT_DATA does not name the folder of reference data")
    return Path(os.environ["UQPOT_DATA"]).resolve()


@pytest.fixture(params=_native.instruction_sets())
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("UQPOT_SIMD", request.param)
    return request.param


@pytest.fixture
def gpu(request, monkeypatch):
    """Device "cuda", which is the emulator unless --gpu is given."""
    monkeypatch.delenv("UQPOT_CUDA_LIBRARY", raising=False)
    with nullcontext() if request.config.getoption("--gpu") else emulator.as_gpu():
        yield "cuda"


@pytest.fixture(scope="session")
def models_folder(request, tmp_path_factory):
    """One for all the workers of a run."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if hasattr(request.config, "workerinput") else own


def _trainer_of(common, folder):
    """Each model is trained once in a run, by the first worker that needs it."""

    @functools.cache
    def trainer():
        plan = prepare(alloy_frames(60), alloy_frames(24, 100), Settings.resolve(None, common))
        return Trainer(plan, TrainingRun(False))

    @functools.cache
    def model(**options):
        settings = Settings.resolve(None, common | options)
        path = folder / fingerprint(sorted(settings.identity.items()))
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                trainer().model(settings).save(path)
        return uqpot.load(path)

    return model


@pytest.fixture(scope="session")
def learned(models_folder):
    """A small Cu-Au model with the default descriptor, for any method's options."""
    return _trainer_of(LEARNED, models_folder)


@pytest.fixture(scope="session")
def trained(models_folder):
    """The same on fixed functions."""
    return _trainer_of(SMALL, models_folder)


@pytest.fixture(scope="session")
def model(learned):
    return learned()


@pytest.fixture(scope="session")
def model_path(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "cuau.uqpot"
    model.save(path)
    return path


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process, and gives its exit status, output and errors."""
    from uqpot.cli import main

    def run(*words):
        monkeypatch.setattr("sys.argv", ["uqpot", *map(str, words)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def one_worker(monkeypatch):
    """A local Ray gets one core, since each worker spends seconds on its imports."""
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 1}')


@pytest.fixture
def quick_train():
    return functools.partial(uqpot.train, progress=False, **LEARNED | {"epochs": 3})


@pytest.fixture
def train_fixed():
    return functools.partial(uqpot.train, progress=False, **SMALL | {"iterations": 3})


@pytest.fixture(params=["ase", "lammps"])
def campaign(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Campaign(request.param)
