import json
import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from ase import Atoms
from ase.calculators.emt import EMT
from ase.io import read, write
from numpy.testing import assert_allclose
from support.structures import alloy_frames
from support.training import LEARNED, SMALL

import uqpot

HOSTILE = "_<script>alert(1)</script> [bold] $x^$"


@pytest.fixture(autouse=True)
def workplace(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m.uqpot")
    frames = alloy_frames(12, 600)
    for frame in frames[::3]:
        frame.info["config_type"] = HOSTILE
    write("test.extxyz", frames)
    write("train.extxyz", alloy_frames(20))
    Path("small.yaml").write_text(yaml.safe_dump(LEARNED | {"epochs": 2}))


def test_train_makes_the_default_model_and_ends_with_its_errors(cli):
    words = "train train.extxyz --valid test.extxyz --config small.yaml -o new.uqpot"
    status, out, err = cli(*words.split())
    model = uqpot.load("new.uqpot")
    assert (status, model.method, model.info["settings"]["descriptor"]) == (0, "twin", "learned")
    assert "Fit, epoch 2/2" in err
    rmse = 1e3 * uqpot.evaluate(model, "test.extxyz")["all"]["forces"]["rmse"]
    assert re.search(rf"^all +12 .* {rmse:.1f} ", out, re.MULTILINE)


def test_train_shows_progress_and_ends_with_a_table(cli):
    Path("small.yaml").write_text(yaml.safe_dump(SMALL | {"iterations": 3}))
    options = "--config", "small.yaml", "--valid", "test.extxyz", "--descriptor", "set30"
    status, out, err = cli("train", "train.extxyz", "-o", "new/m.uqpot", "--cutoff", 4.2, *options)
    model = uqpot.load("new/m.uqpot")
    assert (status, model.cutoff, model.descriptor.width) == (0, 4.2, 2 * 8 + 3 * 22)
    assert "Gauss-Newton 3/3" in err
    rmse = 1e3 * uqpot.evaluate(model, "test.extxyz")["all"]["forces"]["rmse"]
    assert re.search(rf"^all +12 .* {rmse:.1f} ", out, re.MULTILINE)


def test_evaluate_matches_a_direct_calculation(cli, model):
    found = json.loads(cli("evaluate", "m.uqpot", "test.extxyz", "--json")[1])
    frames = [frame for frame in read("test.extxyz", ":") if frame.info["config_type"] == "warm"]
    results = [model.predict(frame) for frame in frames]
    errors = np.array([r["forces"] - f.get_forces() for r, f in zip(results, frames, strict=True)])
    energies = [
        (r["energy"] - f.get_potential_energy()) / 8 for r, f in zip(results, frames, strict=True)
    ]
    sigmas = np.array([r["force_sigma_xyz"] for r in results])
    warm = found["groups"]["warm"]
    assert warm["forces"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert warm["forces"]["coverage"] == pytest.approx(np.mean(np.abs(errors) < 1.96 * sigmas))
    assert warm["energy"]["mae"] == pytest.approx(np.mean(np.abs(energies)))
    low, high = found["elements"]["Au"]["forces"]["intervals"]["rmse"]
    assert low < found["elements"]["Au"]["forces"]["rmse"] < high


def test_the_report_is_self_contained_and_names_stay_text(cli):
    status, out, _ = cli(
        "evaluate", "m.uqpot", "test.extxyz", "--by", "config_type", "--report", "r.html"
    )
    page = Path("r.html").read_text()
    assert status == 0
    assert HOSTILE in out
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert re.findall(r'src="(\w+:\w+)', page) == ["data:image"] * 4


def test_compare_writes_models_metrics_and_a_report(cli):
    words = "train.extxyz --test test.extxyz --valid test.extxyz --config small.yaml -o out"
    assert cli("compare", *words.split(), "--methods", "laplace, mve")[0] == 0
    figures = json.loads(Path("out/metrics.json").read_text())
    for method in ("laplace", "mve"):
        rmse = uqpot.evaluate(f"out/{method}.uqpot", "test.extxyz")["all"]["forces"]["rmse"]
        assert figures[method]["all"]["forces"]["rmse"] == rmse
    assert "Side by side" in Path("out/report.html").read_text()


def test_predict_writes_every_result_and_keeps_the_labels(cli, model):
    write("molecule.xyz", Atoms("Cu3", [[0, 0, 0], [0, 0, 2.3], [0, 2.4, 0]]))
    assert cli("predict", "m.uqpot", "test.extxyz", "molecule.xyz", "-o", "out.extxyz")[0] == 0
    given, written = [*read("test.extxyz", ":"), read("molecule.xyz")], read("out.extxyz", ":")
    for before, after in zip(given, written, strict=True):
        stored = after.info | after.arrays | after.calc.results
        for name, expected in model.predict(before).items():
            assert_allclose(stored[name], expected, atol=1e-7, err_msg=name)
    assert_allclose(written[0].arrays["REF_forces"], given[0].get_forces())
    assert written[0].info["REF_energy"] == given[0].get_potential_energy()
    assert written[0].info["config_type"] == HOSTILE


def test_calibrate_writes_a_new_model(cli):
    assert cli("calibrate", "m.uqpot", "test.extxyz", "-o", "m2.uqpot")[0] == 0
    assert uqpot.load("m2.uqpot").info["calibration"]["frames"] == 12


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("train none.xyz -o x", "none.xyz is missing"),
        ("train train.extxyz -o train.extxyz", "also an input"),
        ("train train.extxyz -o train.extxyz/m", "not a writable folder"),
        ("train train.extxyz -o x --method best", "Choose from: twin, laplace"),
        ("train train.extxyz -o x --config m.uqpot", "Cannot read the config"),
        ("train train.extxyz -o x --forces-key f", "No frame has forces under 'f'"),
        ("train m.uqpot -o x", "Cannot read m.uqpot"),
        ("evaluate test.extxyz test.extxyz", "not a uqpot model"),
        ("evaluate m.uqpot test.extxyz --by kind", "No frame has 'kind'"),
        ("predict m.uqpot test.extxyz -o test.extxyz", "also an input"),
        ("calibrate m.uqpot test.extxyz -o x --correct", "--correct does not apply"),
        ("info none", "No such file"),
        ("plugin --lmp none", "not an executable"),
        ("import-n2p2 . --units si -o x", "Choose from: bohr-hartree"),
    ],
)
def test_a_mistake_exits_with_status_2_and_its_cause(cli, words, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, err = cli(*words.split())
    assert status == 2
    assert cause in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_demo_stops_the_hot_run_and_leaves_its_files(cli):
    status, out, _ = cli("demo", "my demo")
    assert status == 0
    model, frame = uqpot.load("my demo/alloy.uqpot"), read("my demo/stopped.extxyz")
    assert model.predict(frame)["doubt"].max() > 0.99
    before, after = map(float, re.search(r"grown from (\S+) to (\S+) eV", out).groups())
    error = np.linalg.norm(model.predict(frame)["forces"] - EMT().get_forces(frame), axis=1)
    assert error.max() == pytest.approx(after, rel=0.05) and after > 3 * before
    assert re.search(r"C11 .* yes", out) and re.search(r"surface_111 .* NO", out)
    assert "Phonon bands" in Path("my demo/properties.html").read_text()
    assert int(re.search(r"Stopped at step \d+, at (\d+) K", out)[1]) > 600
    assert Path("my demo/sigma.png").read_bytes().startswith(b"\x89PNG")
