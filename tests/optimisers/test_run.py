"""Progress, and runs that are interrupted."""

import functools
import re
import signal

import pytest
import yaml
from ase.io import write
from support.commands import signalled
from support.training import LEARNED, SMALLER, TRAIN, VALID, force_error, train

import uqpot
from uqpot.optimisers.checkpoints import Checkpoint
from uqpot.optimisers.run import TrainingRun
from uqpot.potentials.fit import fitter
from uqpot.potentials.fit.objective import Watcher
from uqpot.potentials.settings import Settings
from uqpot.potentials.train.plan import prepare
from uqpot.potentials.train.trainer import Trainer


@pytest.mark.parametrize("method", ["twin", "ensemble", "bnn"])
@pytest.mark.parametrize("step", [2, 5])
@pytest.mark.parametrize("kind", [SMALLER | {"iterations": 3}, LEARNED | {"epochs": 4}])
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
    assert resumed.content == quick_train(TRAIN, **options).content


@pytest.mark.parametrize(
    ("change", "cause"), [({"seed": 1}, r"seed \(0, now 1\)"), ({"valid": VALID[1:]}, "other data")]
)
def test_a_checkpoint_of_another_run_is_refused(quick_train, tmp_path, change, cause):
    quick_train(TRAIN, valid=VALID, checkpoint=tmp_path / "c")
    with pytest.raises(uqpot.InputError, match=cause):
        quick_train(TRAIN, checkpoint=tmp_path / "c", resume=True, **{"valid": VALID} | change)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("kind", [SMALLER | {"optimiser": "adam"}, LEARNED])
def test_a_stopped_command_resumes(cli, tmp_path, monkeypatch, kind, how):
    monkeypatch.chdir(tmp_path)
    write("train.xyz", TRAIN)
    write("valid.xyz", VALID)
    (tmp_path / "o.yaml").write_text(yaml.safe_dump(kind | {"epochs": 80}))
    words = ["train", "train.xyz", "--valid", "valid.xyz", "--config", "o.yaml", "-o"]
    status = signalled([*words, "m"], "m.checkpoint", how)
    if how == signal.SIGINT:
        assert status == 130
        assert uqpot.load("m").predict(VALID[0])["force_sigma"].min() > 0
    else:
        assert not (tmp_path / "m").exists()
    assert cli(*words, "m", "--resume")[0] == cli(*words, "whole")[0] == 0
    assert uqpot.load("m").content == uqpot.load("whole").content
    assert not (tmp_path / "m.checkpoint").exists()


def test_progress_shows_the_validation_error_and_the_time_left(capsys):
    model = train(epochs=10, progress=True)
    lines = re.findall(
        r"epoch \d+/10: validation error (\S+) meV/Å, \S+ meV/atom, (.*)", capsys.readouterr().err
    )
    assert [bool(re.fullmatch(r"\d+ s left", each)) for _, each in lines] == [True] * 9 + [False]
    best = min(float(error) for error, _ in lines)
    assert 1e3 * force_error(model, VALID) == pytest.approx(best, rel=0.1)


def test_rare_measurements_of_the_training_error_choose_the_same_epoch(monkeypatch):
    measured, loss = [], Watcher.loss
    monkeypatch.setattr(Watcher, "loss", lambda self: measured.append(1) or loss(self))
    settings = Settings.resolve(None, LEARNED | {"method": "laplace", "epochs": 80})
    plan = prepare(TRAIN[:8], None, settings)
    rare = Trainer(plan, TrainingRun(False)).fit(settings)
    assert len(measured) == 72 // 4 + 8
    monkeypatch.setattr(fitter, "_MEASUREMENTS", 80)
    each = Trainer(plan, TrainingRun(False)).fit(settings)
    assert uqpot.Model.from_parameters(rare).content == uqpot.Model.from_parameters(each).content
