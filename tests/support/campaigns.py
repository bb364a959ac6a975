"""Small campaigns on a Cu-Au alloy, in the current folder."""

import itertools
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import yaml
from ase.io import write

import uqpot
from support import ROOT
from support.structures import alloy, alloy_frames
from support.training import SMALL
from uqpot.active.fitting import fit_round
from uqpot.active.labelling.job import label_here
from uqpot.files import fingerprint, write_whole
from uqpot.potentials.data.dataset import splits
from uqpot.structures.labels import fingerprint_of

LEARN = ["learn", "campaign.yaml"]
# For a test whose outcome no walker bears on.
ONE_ENGINE = pytest.mark.parametrize("campaign", ["ase"], indirect=True)
FIRST_SIX = ["000-000", "000-001", "000-002", "001-000", "001-001", "001-002"]
NO_LIMITS = {"save": None, "stop": None}
BRIEF = {"cutoff": 4.0, "size": 300, "epochs": 4, "batch_atoms": 48, "learning_rate": 0.04}
# How many labels it takes to converge is certain only if energies are right to 5 meV/atom. On a
# dozen frames, fixed functions get there in two steps, and the learned descriptor in thousands.
CLOSE_FIT = SMALL | {"iterations": 2, "hidden": [2], "cutoff": 4.0}
_FIRST_FITS = {}


class Campaign:
    """By default its walkers are soon stopped."""

    def __init__(self, engine="ase"):
        self.engine = engine
        shutil.copy(ROOT / "tests/support/labellers.py", Path.cwd())
        write("first.extxyz", alloy_frames(12))
        write("start.extxyz", alloy(70, (2, 2, 1), rattle=0.02, strain=0))

    def configure(self, labels=None, **changes):
        config = {
            "folder": "run",
            "data": "first.extxyz",
            "structures": "start.extxyz",
            "labeller": "labellers:Logged",
            "labeller_options": {"log": str(Path("calls").absolute())} | (labels or {}),
            "engine": self.engine,
            "temperatures": [300, 3000],
            "steps": 150,
            "timestep": 3,
            "walkers": 1,
            "save": 0.001,
            "stop": 0.05,
            "budget": 3,
            "batch": 3,
            "train": BRIEF,
        }
        Path("campaign.yaml").write_text(yaml.safe_dump(config | changes))
        return "campaign.yaml"

    def learn(self, labels=None, **changes):
        """With short cuts. Tests that call ``uqpot.learn`` or the command take none."""
        from uqpot.report.pages import Picture  # The GPU check has no matplotlib.

        with (
            mock.patch("uqpot.active.campaign.fit_round", _fitting_once),
            mock.patch("uqpot.active.labelling.dispatch.label_here", _labelling_harmlessly),
            mock.patch("uqpot.potentials.data.dataset.splits", _one_fold),
            mock.patch("uqpot.report.learning.picture", lambda caption, _: Picture(caption, "")),
        ):
            return uqpot.learn(self.configure(labels, **changes), progress=False)


def _one_fold(*given, **named):
    return itertools.islice(splits(*given, **named), 1)


def _fitting_once(store, number, data, config, unused):
    """Most campaigns here begin with the same fit. A later one finds it stored, as a rerun does."""
    if number or store.model_path(0).exists():
        return fit_round(store, number, data, config, unused)
    key = fingerprint(fingerprint_of(data), sorted(config.settings.identity.items()))
    if key in _FIRST_FITS:
        content, record = _FIRST_FITS[key]
        write_whole(store.model_path(0), content)
        store.save_training(0, record)
    fit = fit_round(store, 0, data, config, unused)
    _FIRST_FITS[key] = fit.model.content, store.training(0)
    return fit


def _labelling_harmlessly(jobs):
    """A labeller that cannot end or hang its process is spared the second that a new one takes."""
    name, options = jobs[0].labeller[:2]
    if name != "labellers:Logged" or options.keys() - {"log", "fail", "junk"}:
        label_here(jobs)
        return
    for job in jobs:
        job(SimpleNamespace(call=lambda function, _: function()))


def calls():
    return [line.split()[0] for line in Path("calls").read_text().splitlines()]


def trained_on(model):
    return sum(model.info["training_frames"].values())
