"""Whatever goes wrong in a labelling fails that label alone, and no label is made twice."""

import os
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from ase.io import read
from support.campaigns import FIRST_SIX, LEARN, ONE_ENGINE, calls, trained_on
from support.commands import signalled
from support.structures import alloy, labelled

import uqpot
from uqpot import cluster
from uqpot.active.labelling.isolation import Isolated, Lost


@ONE_ENGINE
def test_a_labeller_that_exits_crashes_or_hangs_fails_alone(campaign):
    faults = {"exit": ["000-000"], "crash": ["000-001"], "hang": ["000-002"]}
    assert campaign.learn(faults, budget=4, batch=4, timeout=6).status == "budget spent"
    reasons = [path.read_text() for path in sorted(Path("run/labels").glob("*.failed"))]
    assert all(map(str.__contains__, reasons, ["SystemExit", "died", "ended after 6 s"]))
    assert (len(reasons), calls()) == (3, ["000-003"])
    program = int(Path("run/work/000-002/pid").read_text())
    assert not psutil.pid_exists(program) or psutil.Process(program).status() == "zombie"


@ONE_ENGINE
def test_when_all_fail_it_stops_and_mended_options_try_them_again(campaign):
    with pytest.raises(uqpot.InputError, match=r"Every labelling failed(?s:.*)wrong"):
        campaign.learn({"wrong": 1})
    assert (campaign.learn().n_labels, calls()) == (3, FIRST_SIX[:3])


def test_kills_lose_no_label_and_repeat_none(campaign):
    campaign.configure({"kill_campaign": ["000-001"]}, budget=6)
    assert signalled(LEARN, "never") == -signal.SIGKILL
    first = Path("run/labels/000-000.extxyz").read_bytes()
    # Then from outside: while it trains, and again while it explores.
    for awaited in ("run/labels/000-002.extxyz", "run/rounds/001/model.uqpot"):
        assert signalled(LEARN, awaited) == -signal.SIGKILL
    assert uqpot.learn("campaign.yaml", progress=False).n_labels == 6
    assert calls() == FIRST_SIX
    assert Path("run/labels/000-000.extxyz").read_bytes() == first


def test_ray_runs_walkers_and_labels_and_outlives_a_dead_worker(campaign, one_worker):
    outcome = campaign.learn({"kill_campaign": ["000-001"]}, ray="local")
    assert (outcome.status, sorted(calls())) == ("budget spent", ["000-000", "000-002"])
    assert "died" in Path("run/labels/000-001.failed").read_text()
    assert str(os.getpid()) not in Path("calls").read_text().split()


def test_a_local_ray_stays_on_this_machine(one_worker):
    with cluster.runner("local") as run:
        import ray

        assert dict(run([int])) == {0: 0}
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
        assert "dashboard" not in ray._private.worker._global_node.all_processes


def test_a_hand_off_waits_for_files_and_takes_in_only_the_right_ones(campaign):
    config = campaign.configure(labeller="folder")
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
    assert (outcome.status, trained_on(outcome.model)) == ("budget spent", 14)


def test_a_call_that_is_ended_does_not_go_on_once_its_program_is_gone(tmp_path, monkeypatch):
    def wait_then_write():
        subprocess.run(["sleep", "600"])
        (tmp_path / "half-done").touch()

    def slow_kill(process, kill=psutil.Process.kill):
        kill(process)
        time.sleep(0.3)

    monkeypatch.setattr(psutil.Process, "kill", slow_kill)
    with Isolated() as process, pytest.raises(Lost, match="ended after"):
        process.call(wait_then_write, 2)
    assert not (tmp_path / "half-done").exists()
