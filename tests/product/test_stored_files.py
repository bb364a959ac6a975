"""What users stored with any released format version still opens whole."""

import json
import shutil
from functools import partial
from pathlib import Path

import h5py
import pytest
import safetensors.numpy
import yaml
from numpy.testing import assert_allclose
from support import ROOT
from support.archive import (
    CAMPAIGN,
    TINY_LEARNED,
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
from uqpot.optimisers.checkpoints import begun_with
from uqpot.optimisers.descent import Descent
from uqpot.optimisers.gauss_newton import LevenbergMarquardt
from uqpot.tuning.problems import PotentialProblem

VERSIONS = sorted((ROOT / "tests/archive").glob("[0-9]*"), key=lambda p: int(p.name))
pytestmark = pytest.mark.filterwarnings("ignore::uqpot.UqpotWarning")


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def expected(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "archive"))
    return json.loads(Path("expected.json").read_text())


def contents(folder, pattern="*"):
    return {path: path.read_bytes() for path in Path(folder).rglob(pattern) if path.is_file()}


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


def rewrite_identity(path, **changes):
    with safetensors.safe_open(path, "np") as file:
        metadata = file.metadata()
    metadata["identity"] = json.dumps(json.loads(metadata["identity"]) | changes)
    safetensors.numpy.save_file(safetensors.numpy.load(Path(path).read_bytes()), path, metadata)


@pytest.mark.parametrize("expected", VERSIONS[1:2], indirect=True, ids=["2"])
@pytest.mark.parametrize(
    ("name", "train"),
    [("potential", partial(train_potential, method="mve")), ("learned", train_learned)],
)
def test_weights_that_have_lost_their_meaning_are_trained_again(expected, name, train):
    """As after a split or a recipe that differs from that of the release that stored them."""
    with safetensors.safe_open(path := f"{name}.checkpoint", "np") as file:
        metadata = file.metadata()
    arrays = safetensors.numpy.load_file(path)
    for key in arrays.keys() & {"0.weights", "0.best"}:
        arrays[key] = 10 * arrays[key][::-1]
    safetensors.numpy.save_file({k: v for k, v in arrays.items() if k[0] == "0"}, path, metadata)
    with pytest.warns(uqpot.UqpotWarning, match="starts again"):
        found = train(checkpoint=path, resume=True)
    assert found.content == train(**begun_with(path)).content


@pytest.mark.parametrize("expected", VERSIONS[1:2], indirect=True, ids=["2"])
class TestOptionsThatOthersOnceImplied:
    def test_a_checkpoint_keeps_them_unless_they_are_given(self, expected):
        implied = {"energy_size_exponent": 0.5, "stress_weight": 1.0}
        rewrite_identity("learned.checkpoint", energy_weight=50.0, **implied)
        options = {"checkpoint": "learned.checkpoint", "resume": True, "energy_weight": 50}
        with pytest.raises(uqpot.InputError, match=r"other stress_weight \(1.0, now 8.0"):
            train_learned(**options, stress_weight=8)
        assert train_learned(**options).info["settings"].items() >= implied.items()

    @pytest.mark.parametrize("stored", [{}, {"descriptor": "default"}])
    def test_a_campaign_gets_the_remedy_and_loses_nothing(self, expected, stored, capsys):
        train = {k: v for k, v in CAMPAIGN["train"].items() if k != "descriptor"} | stored
        summary = json.loads((path := Path("campaign/rounds/000/exploration.json")).read_text())
        summary["settings"]["train"] = train
        path.write_text(json.dumps(summary))
        before = contents("campaign")
        Path("campaign.yaml").write_text(yaml.safe_dump(CAMPAIGN | {"train": train}))
        with pytest.raises(uqpot.InputError, match=r"descriptor: fixed|named 'fixed'"):
            uqpot.learn("campaign.yaml")
        assert contents("campaign") == before

        train |= {"descriptor": "fixed"}
        Path("campaign.yaml").write_text(yaml.safe_dump(CAMPAIGN | {"train": train}))
        model = uqpot.learn("campaign.yaml").model
        assert "Changed since round 0: train" not in "".join(capsys.readouterr())
        assert model.descriptor == uqpot.load("campaign/rounds/000/model.uqpot").descriptor
        assert contents("campaign/labels").items() <= before.items()


@pytest.mark.parametrize("expected", VERSIONS[:1], indirect=True, ids=["1"])
class TestWorkOfTheFirstVersion:
    """Its `defaults` folder was made with options that would now choose the learned descriptor."""

    def test_a_checkpoint_keeps_its_weights_through_two_resumes(self, expected, monkeypatch):
        """It has more atoms than functions, or each processor would whiten them differently."""
        path, step, began_at = "defaults/half-way.checkpoint", Descent.step, []
        stored = safetensors.numpy.load_file(path)

        def noting(descent):
            began_at.append(descent.state()["weights"].detach().numpy())
            return step(descent)

        monkeypatch.setattr(Descent, "step", noting)
        options = yaml.safe_load(Path("defaults/options.yaml").read_text())
        options |= {"preset": "fast", "cutoff": 4.2, "valid": "valid.extxyz", "progress": False}
        forces = json.loads(Path("defaults/forces.json").read_text())
        for _ in range(2):
            model = uqpot.train("defaults/frames.extxyz", checkpoint=path, resume=True, **options)
            assert isinstance(model.descriptor, ACSF) and model.method == "laplace"
            assert model.info["settings"]["zbl"]  # today's default
            model.save("m")
            assert_allclose(predictions("m")["forces"], forces, atol=5e-3)
        assert len(began_at) == options["epochs"] - stored["0.steps"]
        assert_allclose(began_at[0], stored["0.weights"], rtol=0)
        with safetensors.safe_open(path, "np") as file:
            assert file.metadata()["format_version"] == "3"

    def test_a_search_keeps_its_trials(self, expected, cli, one_worker):
        first = {"number": 1, "seconds": 1.0}
        first["point"] = {"hidden": "[4]", "activation": '"tanh"', "energy_weight": 9.0}
        first["rungs"] = [{"share": 1.0, "loss": 9.0, "crps": 1.0, "nll": 1.0, "rmsce": 1.0}]
        (trials := Path("defaults/search/trials")).mkdir()
        (trials / "0001.json").write_text(json.dumps(first))
        shutil.copy("potentials/laplace.uqpot", trials / "0001.uqpot")
        before = contents(trials)
        words = "train.extxyz --valid valid.extxyz --config defaults/options.yaml --trials 2"
        with pytest.MonkeyPatch.context() as patch:  # The stand-in has another descriptor.
            patch.setattr(PotentialProblem, "ensemble", lambda _, models: models[0])
            for _ in range(2):
                assert cli("tune", *words.split(), "-o", "defaults/search")[0] == 0
        assert contents(trials).items() > before.items() and len(contents(trials)) == 4
        assert uqpot.load("defaults/search/best.uqpot").info["settings"]["descriptor"] == "fixed"
        assert json.loads(Path("defaults/search/search.json").read_text())["format_version"] == 3

    def test_a_campaign_keeps_its_labels_and_takes_todays_descriptor(self, expected):
        before = contents("campaign/labels") | contents("campaign/rounds/000", "*.uqpot")
        Path("campaign.yaml").write_text(yaml.safe_dump(CAMPAIGN | {"train": TINY_LEARNED}))
        outcome = uqpot.learn("campaign.yaml", progress=False)
        assert outcome.model.info["settings"]["descriptor"] == "learned"
        assert sum(outcome.model.info["training_frames"].values()) == 10 + 2
        assert contents("campaign").items() >= before.items()
        assert json.loads(Path("campaign/campaign.json").read_text())["format_version"] == 3
