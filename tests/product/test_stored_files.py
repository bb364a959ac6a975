"""What users stored with any released format version still opens whole."""

import json
import shutil
from pathlib import Path

import h5py
import pytest
import safetensors.numpy
import yaml
from numpy.testing import assert_allclose
from support import ROOT
from support.archive import (
    CAMPAIGN,
    keys,
    predictions,
    train_learned,
    train_potential,
    train_spectral,
    write_archive,
)

import uqpot
from uqpot import spectra
from uqpot.descriptors import ACSF
from uqpot.optimisers.descent import Descent
from uqpot.optimisers.gauss_newton import LevenbergMarquardt

VERSIONS = sorted((ROOT / "tests/archive").glob("[0-9]*"), key=lambda p: int(p.name))
pytestmark = pytest.mark.filterwarnings("ignore::uqpot.UqpotWarning")


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def expected(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "archive"))
    return json.loads(Path("expected.json").read_text())


def assert_predicts(path, stored):
    found = predictions(path)
    for name, values in stored.items():
        assert_allclose(found[name], values, rtol=1e-5, atol=1e-6, err_msg=f"{path}: {name}")


def test_every_model_predicts_what_it_did(expected, cli):
    assert len(expected) > 20
    for path, stored in expected.items():
        assert_predicts(path, stored)
        assert cli("info", path)[0] == 0


def test_checkpoints_resume_without_repeating_a_step(expected, monkeypatch):
    for optimiser in Descent, LevenbergMarquardt:
        monkeypatch.setattr(optimiser, "step", lambda _: pytest.fail("It started again."))
    train_potential(method="mve", checkpoint="potential.checkpoint", resume=True).save("m")
    assert_allclose(
        predictions("m")["forces"], expected["potentials/mve.uqpot"]["forces"], atol=1e-3
    )
    model = train_spectral(hidden=[3], epochs=3, checkpoint="spectra.checkpoint", resume=True)
    assert_allclose(model.predict("valid.csv")["B"][:2], expected["spectra/dense.uqpot"]["B"], 1e-3)


def test_a_campaign_goes_on_with_its_labels(expected):
    with h5py.File("campaign/record.h5") as record:
        before = {name: own["forces"][:] for name, own in record["labels"].items()}
    Path("campaign.yaml").write_text(yaml.safe_dump(CAMPAIGN | {"budget": 3}))
    assert uqpot.learn("campaign.yaml", progress=False).n_labels == len(before) + 1
    with h5py.File("campaign/record.h5") as record:
        for name, forces in before.items():
            assert_allclose(record[f"labels/{name}/forces"], forces)


def test_the_stored_keys_change_only_with_a_new_version(tmp_path):
    write_archive(tmp_path / "now", ["laplace", "mdn"])
    kinds = (".uqpot", ".checkpoint", ".json", ".h5")
    found = [path for path in (tmp_path / "now").rglob("*") if path.suffix in kinds]
    assert len(found) > 15
    for path in (path for path in found if path.name != "expected.json"):
        archived = VERSIONS[-1] / path.relative_to(tmp_path / "now")
        assert keys(path) == keys(archived), f"{archived.name} needs a new format version"


def test_a_newer_version_is_refused_with_the_remedy(expected):
    for path in "potentials/mve.uqpot", "spectra/mve.uqpot", "potential.checkpoint":
        with safetensors.safe_open(path, "np") as file:
            metadata = file.metadata() | {"format_version": "99"}
        safetensors.numpy.save_file(safetensors.numpy.load(Path(path).read_bytes()), path, metadata)
    Path("campaign/campaign.json").write_text('{"format": "uqpot-campaign", "format_version": 99}')
    for attempt in (
        lambda: uqpot.load("potentials/mve.uqpot"),
        lambda: spectra.load("spectra/mve.uqpot"),
        lambda: train_potential(method="mve", checkpoint="potential.checkpoint", resume=True),
        lambda: uqpot.learn("campaign.yaml"),
    ):
        with pytest.raises(uqpot.InputError, match=r"version 99.*[Uu]pgrade uqpot"):
            attempt()


@pytest.mark.parametrize("expected", VERSIONS[1:], indirect=True, ids=lambda path: path.name)
def test_learned_work_goes_on(expected, monkeypatch):
    stored = expected["potentials/learned.uqpot"]["forces"]
    train_learned(start="potentials/learned.uqpot", learning_rate=1e-12).save("tuned")
    assert_allclose(predictions("tuned")["forces"], stored, atol=1e-3)
    monkeypatch.setattr(Descent, "step", lambda _: pytest.fail("It started again."))
    train_learned(checkpoint="learned.checkpoint", resume=True).save("m")
    assert_allclose(predictions("m")["forces"], stored, atol=1e-3)


@pytest.mark.parametrize("expected", VERSIONS[:1], indirect=True, ids=["1"])
class TestTheFirstVersionsDefaults:
    """Its `defaults` folder was made with options that would now choose the learned descriptor."""

    def test_a_checkpoint_keeps_them_through_two_resumes(self, expected):
        """It has more atoms than functions, or each processor would whiten them differently."""
        options = yaml.safe_load(Path("defaults/options.yaml").read_text())
        options |= {"preset": "fast", "cutoff": 4.2}
        stored = json.loads(Path("defaults/forces.json").read_text())
        for _ in range(2):
            model = uqpot.train(
                "defaults/frames.extxyz",
                valid="valid.extxyz",
                checkpoint="defaults/half-way.checkpoint",
                resume=True,
                progress=False,
                **options,
            )
            assert isinstance(model.descriptor, ACSF) and not model.info["settings"]["zbl"]
            assert model.method == "laplace" and model.thresholds(10) < model.thresholds(10**6)
            model.save("m")
            assert_allclose(predictions("m")["forces"], stored, atol=5e-3)

    def test_a_search_keeps_them(self, expected, cli):
        words = "train.extxyz --valid valid.extxyz --config defaults/options.yaml --trials 1"
        assert cli("tune", *words.split(), "-o", "defaults/search")[0] == 0
        assert isinstance(uqpot.load("defaults/search/best.uqpot").descriptor, ACSF)

    def test_a_campaign_keeps_them(self, expected):
        shutil.rmtree("campaign/rounds")
        Path("campaign.yaml").write_text(
            yaml.safe_dump(CAMPAIGN | {"train": {"optimiser": "adam", "epochs": 1}, "stop": 1e3})
        )
        settings = uqpot.learn("campaign.yaml", progress=False).model.info["settings"]
        kept = {"descriptor": "default", "hidden": [8], "iterations": 8, "zbl": True}
        assert {name: settings[name] for name in kept} == kept
        assert json.loads(Path("campaign/campaign.json").read_text())["format_version"] == 1
