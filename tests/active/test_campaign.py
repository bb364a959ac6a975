import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml
from ase.calculators.emt import EMT
from ase.io import read, write
from numpy.testing import assert_allclose
from support import ROOT, reference
from support.structures import alloy, alloy_frames, labelled
from support.training import LEARNED, SMALL

import uqpot
from uqpot import cluster
from uqpot.active.campaign import warn_if_loosened
from uqpot.active.exploration import BiasedCalculator
from uqpot.active.store import Store

LEARN = [sys.executable, "-m", "uqpot", "learn", "campaign.yaml"]
FIRST_SIX = ["000-000", "000-001", "000-002", "001-000", "001-001", "001-002"]


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    shutil.copy(ROOT / "tests/support/labellers.py", tmp_path)
    write("first.extxyz", alloy_frames(12))
    write("start.extxyz", alloy(70, (2, 2, 1), rattle=0.02, strain=0))


def configure(labels=None, **changes):
    config = {
        "folder": "run",
        "data": "first.extxyz",
        "structures": "start.extxyz",
        "labeller": "labellers:Logged",
        "labeller_options": {"log": str(Path("calls").absolute())} | (labels or {}),
        "temperatures": [300, 3000],
        "steps": 150,
        "timestep": 3,
        "walkers": 3,
        "save": 0.001,
        "stop": 0.02,
        "budget": 6,
        "batch": 3,
        "train": SMALL | {"iterations": 2, "hidden": [2], "cutoff": 4.0},
    }
    Path("campaign.yaml").write_text(yaml.safe_dump(config | changes))
    return "campaign.yaml"


def calls():
    return [line.split()[0] for line in Path("calls").read_text().splitlines()]


@pytest.mark.parametrize(
    "changes",
    [{"bias": 0.1, "pressures": [None, 1.0]}, {"engine": "lammps", "pressures": [1.0]}],
    ids=["ase", "lammps"],
)
def test_a_campaign_spends_its_budget_and_keeps_a_record(changes):
    outcome = uqpot.learn(configure({"fail": ["000-001"]}, **changes), progress=False)
    assert (outcome.status, outcome.n_labels) == ("budget spent", 6)
    assert sum(uqpot.load("run/model.uqpot").info["training_frames"].values()) == 12 + 5
    with h5py.File("run/record.h5") as record:
        assert list(record["labels"]) == calls() == [k for k in FIRST_SIX if k != "000-001"]
        assert b"did not converge" in record["failures/000-001"][()]
        assert list(record["rounds/labels"]) == [0, 2, 5]
        atoms = read("run/labels/001-002.extxyz")
        assert_allclose(record["labels/001-002/forces"], EMT().get_forces(atoms), atol=1e-6)
        assert_allclose(record["labels/001-002/stress"], EMT().get_stress(atoms), atol=1e-7)
    assert "&lt;b&gt;SCF" in Path("run/report.html").read_text()

    assert uqpot.learn("campaign.yaml", progress=False).n_labels == 6
    assert uqpot.learn(configure(budget=7, **changes), progress=False).n_labels == 7
    assert len(calls()) == len(set(calls())) == 6


def test_it_converges_without_labels_where_nothing_stops(cli):
    status, out, _ = cli("learn", configure(temperatures=50, save=None, stop=None))
    assert (status, out.startswith("Converged, at 0 label(s)")) == (0, True)


def test_kills_lose_no_label_and_repeat_none():
    configure({"kill": ["000-001", "001-002"]})
    assert subprocess.run(LEARN, capture_output=True).returncode == -signal.SIGKILL
    first = Path("run/labels/000-000.extxyz").read_bytes()
    # Then from outside: while it trains, and again while it explores.
    for awaited in ("run/labels/000-002.extxyz", "run/rounds/001/model.uqpot"):
        with subprocess.Popen(LEARN, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not Path(awaited).exists():
                time.sleep(0.005)
            process.kill()
        assert process.returncode == -signal.SIGKILL
    while (done := subprocess.run(LEARN, capture_output=True)).returncode == -signal.SIGKILL:
        pass
    assert done.returncode == 0
    assert calls() == FIRST_SIX
    assert Path("run/labels/000-000.extxyz").read_bytes() == first


def test_a_label_that_always_kills_the_campaign_is_given_up():
    configure({"kill": ["000-000"], "always": True}, budget=3)
    codes = [subprocess.run(LEARN, capture_output=True).returncode for _ in range(4)]
    assert codes == [-signal.SIGKILL] * 3 + [0]
    assert "never ended" in Path("run/labels/000-000.failed").read_text()
    assert calls() == FIRST_SIX[1:3]


def test_ray_runs_walkers_and_labels_and_outlives_a_dead_worker():
    outcome = uqpot.learn(configure({"kill": ["000-001"]}, ray="local", budget=3), progress=False)
    assert (outcome.status, sorted(calls())) == ("budget spent", ["000-000", "000-002"])
    assert "died" in Path("run/labels/000-001.failed").read_text()
    assert str(os.getpid()) not in Path("calls").read_text().split()


def test_a_local_ray_stays_on_this_machine():
    with cluster.runner("local") as run:
        import ray

        assert dict(run([int])) == {0: 0}
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
        assert "dashboard" not in ray._private.worker._global_node.all_processes


def test_a_hand_off_waits_for_files_and_takes_in_only_the_right_ones():
    config = configure(labeller="folder", budget=3)
    assert uqpot.learn(config, progress=False).status == "waiting for labels"
    asked = sorted(Path("run/to-label").iterdir())
    assert [path.stem for path in asked] == FIRST_SIX[:3]
    assert read(asked[0]).calc is None
    labelled(read(asked[0])).write("run/labelled/000-000.traj")
    Path("run/labelled/000-001.failed").write_text("out of time")
    labelled(alloy(1)).write("run/labelled/000-002.extxyz")
    with pytest.warns(uqpot.UqpotWarning, match="Still waiting for 000-002.*another structure"):
        assert uqpot.learn(config, progress=False).status == "waiting for labels"
    assert list(Path("run/to-label").iterdir()) == asked[2:]
    labelled(read(asked[2])).write("run/labelled/000-002.extxyz")
    outcome = uqpot.learn(config, progress=False)
    assert (outcome.status, sum(outcome.model.info["training_frames"].values())) == (
        "budget spent",
        14,
    )


def test_two_campaigns_cannot_share_a_folder():
    configure()
    with Store(Path("run")).opened():
        done = subprocess.run(LEARN, capture_output=True, text=True)
    assert (done.returncode, "Another campaign or search is running" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"temperature": 300}, "Did you mean 'temperatures'"),
        ({"steps": -1}, "steps: Input should be greater than 0"),
        ({"labeller": "ase.calculators.emt:EMTT"}, "Cannot load the labeller"),
        ({"engine": "lammps", "bias": 0.1}, "needs `engine: ase`"),
        ({"folder": "."}, "holds other files"),
        ({"train": {"hiden": [3]}}, "Did you mean 'hidden'"),
        ({"labeller_options": {"wrong": 1}}, "Every labelling failed"),
    ],
)
def test_a_mistake_is_named(cli, changes, cause):
    status, _, err = cli("learn", configure(**changes))
    assert (status, cause in err) == (2, True), err


def test_the_bias_climbs_the_energys_sigma(model):
    atoms, calculator = alloy(71), BiasedCalculator(model, "double")
    calculator.bias = 0.2
    plain = model.predict(atoms)["forces"]
    push = calculator.get_forces(atoms) - plain
    calculator.get_property("force_sigma", atoms)
    assert_allclose(calculator.get_forces(atoms) - plain, push)
    slope = -reference.finite_difference_forces(
        atoms, lambda moved: model.predict(moved)["energy_sigma_epistemic"]
    )
    assert_allclose(push, 0.2 * np.linalg.norm(plain) * slope / np.linalg.norm(slope), atol=1e-5)


@pytest.mark.filterwarnings("error")
def test_ending_on_a_much_worse_model_is_a_warning(model):
    noisy, rng = alloy_frames(12, 100), np.random.default_rng(0)
    for atoms in noisy:
        atoms.calc.results["forces"] += rng.normal(0, 0.5, (len(atoms), 3))
    worse = uqpot.calibrate(model, noisy)
    warn_if_loosened(worse, model)
    with pytest.warns(uqpot.UqpotWarning, match="raised the validation RMSE"):
        warn_if_loosened(model, worse)


def test_a_new_campaign_trains_the_learned_descriptor_from_round_to_round():
    outcome = uqpot.learn(configure(train=LEARNED | {"epochs": 15}, budget=3), progress=False)
    first = uqpot.load("run/rounds/000/model.uqpot")
    assert (outcome.n_labels, outcome.model.info["settings"]["descriptor"]) == (3, "learned")
    assert outcome.model.info["settings"]["hidden"] is None
    picks = sorted(Path("run/labels").glob("*.extxyz"))
    before, after = (
        uqpot.evaluate(m, picks)["all"]["forces"]["rmse"] for m in (first, outcome.model)
    )
    assert after < before
