"""Ctrl-C in training."""

import signal
from pathlib import Path

import pytest
import yaml
from ase.io import write
from support import spectra as simulation
from support.lammps import PAIR, TYPES, lmp, setup
from support.structures import alloy
from support.training import LEARNED, TRAIN

import uqpot
from uqpot import spectra
from uqpot.optimisers.run import TrainingRun

KINDS = {
    "potential": (["train", "train.xyz"], LEARNED | {"epochs": 3}, uqpot.load),
    "spectra": (
        ["spectra", "train", "train.csv", "--targets", "A"],
        simulation.QUICK | {"hidden": [4], "epochs": 3},
        spectra.load,
    ),
}


@pytest.fixture(params=KINDS)
def kind(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words, options, load = KINDS[request.param]
    write("train.xyz", TRAIN)
    Path("train.csv").write_text(simulation.text(simulation.cells(simulation.TRAIN)))
    Path("o.yaml").write_text(yaml.safe_dump(options))
    return [*words, "--config", "o.yaml", "-o", "m.uqpot"], load


def interrupted(cli, words):
    """Sends the signal as the first stage begins."""
    optimise, usual = TrainingRun.optimise, signal.signal(signal.SIGINT, signal.default_int_handler)

    def after_ctrl_c(run, *rest):
        if not run.interrupted:
            signal.raise_signal(signal.SIGINT)
        optimise(run, *rest)

    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(TrainingRun, "optimise", after_ctrl_c)
            status, out, _ = cli(*words)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert status == 130
    return out


@pytest.mark.filterwarnings("ignore::uqpot.UqpotWarning")
def test_a_finished_model_is_never_replaced_by_an_unfinished_one(cli, kind):
    words, load = kind
    Path("m.uqpot").write_bytes(b"a week of training")
    assert "m.unfinished.uqpot, and left m.uqpot as it was" in interrupted(cli, words)
    assert Path("m.uqpot").read_bytes() == b"a week of training"
    assert load("m.unfinished.uqpot").method
    assert cli(*words, "--resume")[0] == 0
    assert load("m.uqpot").method


def test_an_unfinished_model_says_so_wherever_it_is_used(cli, kind):
    words, load = kind

    def warned():
        said = [cli("info", "m.uqpot")[2]]
        if load is uqpot.load:
            said.append(lmp(setup(alloy(1), TYPES) + PAIR).stdout)
        return {"m.uqpot was interrupted" in each for each in said}

    interrupted(cli, words)
    assert warned() == {True}
    assert cli(*words, "--resume")[0] == 0
    assert warned() == {False}
