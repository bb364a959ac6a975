"""A cheap labeller beside the real one."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ase.io import write
from support.campaigns import LEARN, NO_LIMITS, ONE_ENGINE, calls
from support.structures import alloy, alloy_frames
from support.training import LEARNED, VALID

import uqpot

TEACHERS = """
import os, signal
from pathlib import Path
import numpy as np
from ase.calculators.emt import EMT

class Soft(EMT):
    "Four fifths of the truth for a slightly larger lattice, with another zero of energy."

    def __init__(self, log=None, fatal=None, noise=0, lacks=None):
        super().__init__()
        self.log, self.fatal, self.noise, self.lacks = log, fatal, noise, lacks

    def calculate(self, atoms, *rest):
        if self.lacks in atoms.get_chemical_symbols():
            raise ValueError("No such element")
        if self.log:
            with open(self.log, "a") as file:
                print(Path.cwd().name, file=file)
            if len(Path(self.log).read_text().split()) == self.fatal:
                os.kill(os.getppid(), signal.SIGKILL)
                signal.pause()
        smaller = atoms.copy()
        smaller.set_cell(0.99 * atoms.cell, scale_atoms=True)
        super().calculate(smaller, *rest)
        self.atoms, found = atoms.copy(), self.results
        energy = 0.8 * found["energy"] - 5 * len(atoms)
        noise = self.noise * np.random.default_rng(len(atoms)).normal(size=(len(atoms), 3))
        self.results = {"energy": energy, "free_energy": energy}
        self.results |= {"forces": 0.792 * found["forces"] + noise}
        self.results |= {"stress": 0.8 * 0.99**3 * found["stress"]}
"""
TAUGHT = {"teacher": "teachers:Soft", "budget": 0, "temperatures": 600, "steps": 80} | NO_LIMITS
TAUGHT |= {"walkers": 2, "train": LEARNED | {"epochs": 25}}
pytestmark = [ONE_ENGINE, pytest.mark.filterwarnings("ignore::uqpot.UqpotWarning")]


@pytest.fixture(autouse=True)
def few(campaign):
    Path("teachers.py").write_text(TEACHERS)
    write("first.extxyz", alloy_frames(4))
    write("start.extxyz", [alloy(seed) for seed in range(200, 240)])


def test_a_corrected_teacher_beats_the_labels_alone_and_sigma_is_against_those(campaign):
    outcome = campaign.learn(**TAUGHT)
    alone, taught = (
        uqpot.evaluate(each, VALID)["all"] for each in ("run/rounds/000/model.uqpot", outcome.model)
    )
    assert (outcome.status, outcome.n_labels) == ("budget spent", 0)
    assert taught["forces"]["rmse"] < 0.5 * alone["forces"]["rmse"]
    assert taught["energy"]["rmse"] < 0.02 and taught["forces"]["coverage"] > 0.9
    assert 0.6 < outcome.error / taught["forces"]["rmse"] < 3
    assert sum(outcome.model.info["training_frames"].values()) == 4
    assert outcome.model.info["model_labelled_frames"] > 80

    label = next(Path("run/teacher").glob("*/labels/*.extxyz"))
    with pytest.raises(uqpot.InputError, match="has a teacher's labels"):
        campaign.learn(**TAUGHT | {"folder": "other", "data": str(label)})
    without = campaign.learn(**TAUGHT | {"teacher": None})
    assert without.model.content == Path("run/rounds/000/model.uqpot").read_bytes()


def test_a_teacher_that_does_not_help_is_dropped_before_it_labels_much(campaign, cli):
    log = str(Path("taught").absolute())
    campaign.configure(**TAUGHT | {"teacher_options": {"noise": 2, "log": log}})
    status, _, said = cli(*LEARN)
    assert status == 0 and "does not help" in said
    assert len(Path(log).read_text().split()) == 2 + 4
    assert not uqpot.load("run/model.uqpot").info["model_labelled_frames"]


def test_an_element_that_the_teacher_lacks_is_named_before_any_real_label(campaign):
    with pytest.raises(uqpot.InputError, match=r"cannot label Au\. .*No such element"):
        campaign.learn(**TAUGHT | {"teacher_options": {"lacks": "Au"}, "data": None, "budget": 9})
    assert not Path("calls").exists()


def test_a_kill_loses_none_of_the_teachers_labels(campaign):
    options = {"log": str(Path("taught").absolute()), "fatal": 20}
    given = TAUGHT | {"teacher_options": options, "budget": 2, "batch": 2, "steps": 20}
    campaign.configure(**given)
    assert subprocess.run([sys.executable, "-m", "uqpot", *LEARN]).returncode == -9
    outcome = campaign.learn(**given)
    names, counts = np.unique(Path("taught").read_text().split(), return_counts=True)
    assert len(names) > 60 and np.sum(counts - 1) == 1  # the one under way
    assert outcome.n_labels == len(calls()) == 2
    assert sum(outcome.model.info["training_frames"].values()) == 6
