"""Campaigns on a real Slurm: see with_slurm.sh."""

import subprocess
import time
from pathlib import Path

import pytest
from support.campaigns import FIRST_SIX, LEARN, calls, trained_on

import uqpot

SLURM = {"partition": "short", "time": "2:00:00", "tasks": 2, "setup": ["export GREETING='a $b'"]}


def queue(fields):
    words = "squeue", "--array", "--noheader", f"--format={fields}"
    return subprocess.check_output(words, text=True).splitlines()


def wait_for(path, process):
    while not Path(path).exists():
        assert process.poll() is None
        time.sleep(0.05)


def test_jobs_outlive_a_killed_campaign_and_a_straggler_holds_up_no_round(campaign):
    campaign.configure({"slow": ["000-001"]}, slurm=SLURM, budget=6)
    with subprocess.Popen(LEARN) as process:
        wait_for("run/slurm/000-002.job", process)
        process.kill()
    array = Path("run/slurm/000-001.job").read_text().partition("_")[0]
    assert f"{array}_1 short 2:00:00 2" in queue("%i %P %l %C")

    with subprocess.Popen(LEARN) as process:
        try:
            wait_for("run/rounds/002/model.uqpot", process)
            assert trained_on(uqpot.load("run/rounds/001/model.uqpot")) == 12 + 2
            assert process.poll() is None, "the last model must wait for every label"
        finally:
            Path("go").touch()
    assert (process.returncode, sorted(calls())) == (0, FIRST_SIX)
    assert trained_on(uqpot.load("run/model.uqpot")) == 12 + 6
    assert Path("calls").read_text().count(" a $b\n") == 6


def test_a_job_that_dies_fails_with_its_log_and_can_be_tried_again(campaign):
    dying = {"setup": 'if [ "$SLURM_ARRAY_TASK_ID" = 1 ]; then echo no such module; exit 1; fi'}
    assert trained_on(campaign.learn(slurm=dying).model) == 12 + 2
    assert "no such module" in Path("run/labels/000-001.failed").read_text()
    Path("run/labels/000-001.failed").unlink()
    assert trained_on(campaign.learn(slurm={}).model) == 12 + 3


def test_a_refusal_is_passed_on(campaign):
    with pytest.raises(uqpot.InputError, match=r"Slurm refused(?s:.*)invalid partition"):
        campaign.learn(slurm={"partition": "x; touch made"})
    assert not Path("made").exists()
