"""Small campaigns on a Cu-Au alloy, in the current folder."""

import shutil
import sys
from pathlib import Path

import yaml
from ase.io import write

import uqpot
from support import ROOT
from support.structures import alloy, alloy_frames
from support.training import SMALL

LEARN = [sys.executable, "-m", "uqpot", "learn", "campaign.yaml"]
FIRST_SIX = ["000-000", "000-001", "000-002", "001-000", "001-001", "001-002"]
NO_LIMITS = {"save": None, "stop": None}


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
            "train": SMALL | {"iterations": 2, "hidden": [2], "cutoff": 4.0},
        }
        Path("campaign.yaml").write_text(yaml.safe_dump(config | changes))
        return "campaign.yaml"

    def learn(self, labels=None, **changes):
        return uqpot.learn(self.configure(labels, **changes), progress=False)


def calls():
    return [line.split()[0] for line in Path("calls").read_text().splitlines()]


def trained_on(model):
    return sum(model.info["training_frames"].values())
