import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose
from support import ROOT
from support.structures import alloy

import uqpot
from uqpot.potentials.model import model_file


def test_a_saved_model_is_plain_safetensors_and_round_trips(model, model_path):
    with safetensors.safe_open(model_path, "numpy") as file:
        assert file.metadata()["format_version"] == "3"
        assert json.loads(file.metadata()["record"])["method"] == "twin"
    loaded = uqpot.load(model_path)
    assert model_file.to_bytes(loaded.parameters) == model_path.read_bytes()
    for name, expected in model.predict(alloy(0)).items():
        assert np.array_equal(loaded.predict(alloy(0))[name], expected)


@pytest.mark.parametrize("version", ["1", "2"])
def test_an_earlier_file_predicts_the_same_in_todays_version(version):
    paths = sorted((ROOT / "tests/archive" / version / "potentials").iterdir())
    assert len(paths) > 10
    for old in map(uqpot.load, paths):
        new, atoms = uqpot.Model.from_parameters(old.parameters), alloy(0)
        atoms.symbols = np.resize(old.elements, len(atoms))
        assert new.info == old.info
        assert old.info["terms"] == ["core"] * (b'"core.closest"' in old.content)
        for name, expected in old.predict(atoms).items():
            assert np.array_equal(new.predict(atoms)[name], expected)


def test_the_factors_of_version_2_give_the_tables_that_it_stored():
    stored = uqpot.load(ROOT / "tests/archive/2/potentials/learned-ensemble.uqpot").descriptor
    assert_allclose(replace(stored, dense=None).tables, stored.dense, atol=3e-6)


def test_every_truncation_is_refused(model_path, tmp_path):
    content = model_path.read_bytes()
    for length in [*range(12), *range(12, len(content), 4999), len(content) - 1]:
        (tmp_path / "cut").write_bytes(content[:length])
        with pytest.raises(uqpot.InputError, match="truncated"):
            uqpot.load(tmp_path / "cut")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda arrays, text: text.update(format_version="4"), "version 4.*upgrade uqpot"),
        (lambda arrays, text: text.update(format="other"), "not a uqpot potential"),
        (lambda arrays, text: text.update(record="{"), "damaged"),
        (lambda arrays, text: arrays.pop("Au.shift"), "lacks the array 'Au.shift'"),
        (lambda arrays, text: arrays.update({"Cu.shift": np.zeros(3)}), "wrong shape"),
        (lambda arrays, text: arrays["Cu.shift"].put(0, np.nan), "not finite"),
        (lambda arrays, text: arrays["network0.layer0"].put(3, 0.5), "test structure"),
        (lambda arrays, text: arrays["readout.offsets"].put(0, 1e12), "offsets"),
    ],
)
def test_a_damaged_model_is_refused_with_the_cause(model_path, tmp_path, spoil, cause):
    arrays = safetensors.numpy.load_file(model_path)
    with safetensors.safe_open(model_path, "numpy") as file:
        text = file.metadata()
    spoil(arrays, text)
    safetensors.numpy.save_file(arrays, tmp_path / "bad", text)
    with pytest.raises(uqpot.InputError, match=cause):
        uqpot.load(tmp_path / "bad")


def test_a_failed_save_leaves_the_earlier_file(model, tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    (tmp_path / "m.uqpot").write_text("earlier")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        model.save(tmp_path / "m.uqpot")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
