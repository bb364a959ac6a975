"""The campaign's side of Slurm, with stand-ins. tests/external runs the real one."""

import os
from pathlib import Path

import pytest
from ase.build import bulk

from uqpot.active.config import Slurm
from uqpot.active.labelling import slurm
from uqpot.active.labelling.job import Job
from uqpot.active.labelling.labeller import Labeller
from uqpot.active.store import Store


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.setattr(slurm, "_FIRST_PAUSE", 0.0)
    store = Store(tmp_path / "run")
    store.labels.mkdir(parents=True)
    store.ticket("000-000").parent.mkdir()
    store.ticket("000-000").write_text("7")
    emt = Labeller("ase.calculators.emt:EMT", {}, tmp_path, ("Cu",))
    return Job(store, "000-000", bulk("Cu"), emt, None)


def test_a_failure_does_not_count_while_its_job_may_run_again(job, monkeypatch):
    job.store.settle(job.name, "The first attempt was ended.")
    answers = [{"7"}, None, set(), None, {"7"}, {"7"}]

    def queued(*_):
        assert not job.store.failures()
        if len(answers) == 1:
            slurm._attempt(job)
        return answers.pop(0)

    monkeypatch.setattr(slurm, "_queued", queued)
    slurm.label_on_slurm([job], Slurm(), None)
    assert not answers and [path.name for path in job.store.labels.iterdir()] == ["000-000.extxyz"]


@pytest.mark.parametrize(
    ("ending", "submissions"),
    [("FAILED N/A  ", 0), ("NODE_FAIL N/A", 5), ("COMPLETED 2026-01-30T05:31:40", 5)],
)
def test_a_job_that_slurm_interrupted_goes_out_again(job, monkeypatch, ending, submissions):
    job.store.settle(job.name, "its own reason")
    sent, ended = [], ["17 PREEMPTED N/A", f"7 {ending}"]
    monkeypatch.setattr(slurm, "_submit", lambda jobs, _: sent.extend(jobs))
    monkeypatch.setattr(slurm, "_queued", lambda _: set())
    monkeypatch.setattr(slurm, "_squeue", lambda *words: ended * ("--states=all" in words))
    slurm.label_on_slurm([job], Slurm(), None)
    assert (len(sent), job.store.failures()) == (submissions, {"000-000": "its own reason"})


def test_the_shell_filters_no_job_and_the_jobs_cluster_is_asked(tmp_path, monkeypatch):
    program = Path(tmp_path, "squeue")
    program.write_text('#!/bin/sh\nenv | grep -E "^(SQUEUE_|SLURM_CLUSTERS)"\necho "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    for name in "SQUEUE_STATES", "SQUEUE_PARTITION", "SLURM_CLUSTERS", "LOGNAME":
        monkeypatch.setenv(name, "other")
    seen = slurm._queued("far")
    assert {"--all", "--array", "--clusters=far", f"--user={os.getuid()}"} <= seen
    assert not any("other" in word for word in seen)
