"""Campaigns on a real Slurm: see with_slurm.sh."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from ase.build import bulk
from support.campaigns import FIRST_SIX, LEARN, calls, trained_on

import uqpot
from uqpot.active.config import Slurm
from uqpot.active.labelling.job import Job
from uqpot.active.labelling.labeller import Labeller
from uqpot.active.labelling.slurm import label_on_slurm
from uqpot.active.store import Store

COMMAND = [sys.executable, "-m", "uqpot", *LEARN]
SLURM = {"partition": "short", "time": "2:00:00", "tasks": 2, "setup": ["export GREETING='a $b'"]}

PATIENT = """import subprocess
from pathlib import Path
from ase.calculators.emt import EMT

def make():
    if not Path("began").exists():
        subprocess.run(["srun", "sh", "-c", "touch began; sleep 600"], check=True)
    return EMT()
"""


def queue(fields):
    words = "squeue", "--array", "--noheader", f"--format={fields}"
    return subprocess.check_output(words, text=True).splitlines()


def wait_for(path, process):
    while not Path(path).exists():
        assert process.poll() is None
        time.sleep(0.05)


def test_jobs_outlive_a_killed_campaign_and_a_straggler_holds_up_no_round(campaign):
    campaign.configure({"slow": ["000-001"]}, slurm=SLURM, budget=6)
    with subprocess.Popen(COMMAND) as process:
        wait_for("run/slurm/000-002.job", process)
        process.kill()
    array = Path("run/slurm/000-001.job").read_text().partition("_")[0]
    assert f"{array}_1 short 2:00:00 2" in queue("%i %P %l %C")

    with subprocess.Popen(COMMAND) as process:
        try:
            wait_for("run/rounds/002/model.uqpot", process)
            assert trained_on(uqpot.load("run/rounds/001/model.uqpot")) == 12 + 2
            assert process.poll() is None, "the last model must wait for every label"
        finally:
            Path("go").touch()
    assert (process.returncode, sorted(calls())) == (0, FIRST_SIX)
    assert trained_on(uqpot.load("run/model.uqpot")) == 12 + 5  # One label repeats the data's.
    assert Path("calls").read_text().count(" a $b\n") == 6


def test_a_job_that_dies_fails_with_its_log_and_can_be_tried_again(campaign):
    dying = {"setup": 'if [ "$SLURM_ARRAY_TASK_ID" = 1 ]; then echo no such module; exit 1; fi'}
    assert trained_on(campaign.learn(slurm=dying).model) == 12 + 2
    assert "no such module" in Path("run/labels/000-001.failed").read_text()
    Path("run/labels/000-001.failed").unlink()
    assert trained_on(campaign.learn(slurm={}).model) == 12 + 3


@pytest.mark.parametrize("partition", ["scavenge", "cancelled"])
def test_a_preempted_job_ends_with_its_label_whatever_the_shell_sets(
    tmp_path, monkeypatch, partition
):
    """One partition is hidden, and requeues its jobs after a grace time. The other cancels them."""
    (tmp_path / "patient.py").write_text(PATIENT)
    (store := Store(tmp_path / "run")).labels.mkdir(parents=True)
    job = Job(store, "000-000", bulk("Cu"), Labeller("patient:make", {}, tmp_path, ("Cu",)), None)
    options = Slurm(
        partition=partition, options={"no-requeue": True} if partition == "cancelled" else {}
    )
    shell = {"SQUEUE_STATES": "RUNNING", "SQUEUE_NAMES": "x", "SBATCH_PARTITION": "urgent"}
    for name, value in shell.items():
        monkeypatch.setenv(name, value)
    with ThreadPoolExecutor(1) as pool:
        waited = pool.submit(label_on_slurm, [job], options, None)
        while not (store.work(job.name) / "began").exists():
            assert not waited.done()
            time.sleep(0.1)
        subprocess.run(["srun", "--partition=urgent", "--ntasks=8", "true"], check=True, timeout=90)
        while not waited.done():
            assert not store.failures()
            time.sleep(0.1)
        waited.result()
    assert [path.name for path in store.labels.iterdir()] == ["000-000.extxyz"]
    assert len(list(store.folder.glob("slurm/*log.out"))) == 1 + (partition == "cancelled")


def test_a_refusal_is_passed_on(campaign):
    with pytest.raises(uqpot.InputError, match=r"Slurm refused(?s:.*)invalid partition"):
        campaign.learn(slurm={"partition": "x; touch made"})
    assert not Path("made").exists()


def test_each_temperature_of_a_survey_is_a_job(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    uqpot.pretrained("Si").save("si.uqpot")
    bulk("Si").write("Si.cif")
    Path("queue.yaml").write_text(
        "slurm:\n  partition: short\n  time: 1:00:00\n  cpus-per-task: 1\n"
    )
    words = "--temperature", "600,900", "--only", "density", "--atoms", 64, "--minutes", 0.01
    status, out, _ = cli(
        "properties",
        "si.uqpot",
        "Si.cif",
        *words,
        "--slurm",
        "queue.yaml",
        "--folder",
        "runs",
        "--json",
    )
    cold, hot = (each["value"] for each in json.loads(out) if each["name"] == "density")
    assert status == 0 and 2.3 > cold > hot > 2.2
    assert len([*Path("runs/slurm").glob("*_log.out")]) == 2
    assert "--time=1:00:00" in next(Path("runs/slurm").glob("*.sh")).read_text()
