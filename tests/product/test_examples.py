"""Runs the examples, and the README's, as a user would."""

import re
import shutil
import subprocess
import sys

import pytest
from ase.io import read
from support import ROOT
from support.lammps import BIN

import uqpot
from uqpot.structures.readers import read_frames


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = shutil.copytree(ROOT / "examples", tmp_path_factory.mktemp("run") / "examples")

    def command(*words, status=0):
        done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
        assert done.returncode == status, done.stdout[-2000:] + done.stderr[-2000:]
        return done.stdout

    command(sys.executable, "make_model.py")
    command.folder = folder
    return command


def test_guarded_md_survives_the_cold_and_is_stopped_in_the_heat(run):
    out = run(sys.executable, "guarded_md.py")
    assert out.startswith("300 K")
    assert "Stopped at step" in out
    assert "force_sigma" in read(run.folder / "uncertain.extxyz").arrays


def test_the_lammps_input_saves_and_then_stops(run):
    kelvin, count = re.search(
        r"at (\d+) K, with (\d+)", run(BIN / "lmp", "-in", "in.guarded")
    ).groups()
    worst = [frame.arrays["doubt"].max() for frame in read(run.folder / "doubtful.extxyz", ":")]
    assert int(kelvin) > 600 and 1 < len(worst) == int(count) < 30
    assert 0.5 < worst[0] < worst[-1] > 1


def test_the_campaign_adds_labels(run):
    assert re.match(
        r"(Converged|Budget spent), at [1-9]", run(BIN / "uqpot", "learn", "campaign.yaml")
    )


def test_the_physics_is_the_references_within_its_sigma(run):
    rows = re.findall(r"(\S+) ± (\S+) +EMT (\S+)", run(sys.executable, "physics.py"))
    assert len(rows) == 3
    for value, sigma, expected in rows:
        assert float(value) == pytest.approx(float(expected), rel=0.05)
        assert abs(float(value) - float(expected)) < 3 * float(sigma)
        assert 0 < float(sigma) < 0.1 * float(value)


def test_the_readmes_examples_run(run):
    text = (ROOT / "README.md").read_text()
    (python,), (lammps,) = (
        re.findall(f"```{kind}\n(.*?)```", text, re.DOTALL) for kind in ("python", "lammps")
    )
    assert 0.01 < float(run(sys.executable, "-c", python)) < 0.3
    (run.folder / "in.readme").write_text(lammps)
    halted = re.search(r"the run at step (\d+)", run(BIN / "lmp", "-in", "in.readme", status=1))
    assert int(halted[1]) > 1000, "it runs through the melting point, and is stopped far above it"
    (run.folder / "frame.xyz").write_text(re.search(r"```\n(2\nLattice.*?)```", text, re.S)[1])
    assert read_frames(run.folder / "frame.xyz")[0].forces[0, 0] == 0.45


def test_the_pretrained_model_has_its_published_error(data):
    forces = uqpot.evaluate(uqpot.pretrained("Si"), data / "mlearn/Si-test.extxyz")["all"]["forces"]
    assert forces["rmse"] < 0.1 and 0.92 < forces["coverage"] < 0.98
