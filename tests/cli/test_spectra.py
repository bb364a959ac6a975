import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from numpy.testing import assert_allclose
from support.spectra import QUICK, bands, cells, simulated, text, write_ccs

from uqpot import spectra
from uqpot.spectra.data.pds import OXIDES

NAME = "<b>total $x^$ N"
TRAIN = ["spectra", "train", "train.csv", "--config", "quick.yaml", "-o", "m.uqpot"]


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("quick.yaml").write_text(yaml.safe_dump(QUICK))
    for name, seed in ("train", 0), ("test", 1):
        rows = cells(simulated(60, seed, shots=2))
        rows[0][2], rows[1][0], rows[2][0] = NAME, "=1+1", "=1+1"
        Path(f"{name}.csv").write_text(text(rows))


def test_train_predict_evaluate_calibrate_and_info(cli):
    status, out, _ = cli(*TRAIN, "--targets", f"a, {NAME}", "--group", "id")
    assert status == 0 and re.search(r"^A +60 +120 ", out, re.MULTILINE) and "PLS" in out
    assert cli("spectra", "predict", "m.uqpot", "test.csv", "-o", "out.csv")[0] == 0
    found, given = pd.read_csv("out.csv"), pd.read_csv("test.csv")
    assert list(found["id"]) == ["'=1+1"] * 2 + list(given["id"][2:])
    assert_allclose(found["REF_A"], given["A"])
    assert_allclose(found["A_upper"] - found["A_lower"], 3.92 * found["A_sigma"], rtol=1e-4)

    out = cli("spectra", "evaluate", "m.uqpot", "test.csv", "--json", "--report", "r.html")[1]
    figures = json.loads(out)["targets"]["A"]
    assert figures["rmse"] == pytest.approx(np.sqrt(np.mean((found["A"] - given["A"]) ** 2)))
    assert figures["coverage"] == given["A"].between(found["A_lower"], found["A_upper"]).mean()
    page = Path("r.html").read_text()
    assert page.count("<img") == 2 and "<b>" not in page and "&lt;b&gt;total" in page

    assert cli("calibrate", "m.uqpot", "test.csv", "-o", "again.uqpot")[0] == 0
    assert "from calibration spectra" in cli("info", "again.uqpot")[1]
    assert cli("calibrate", "m.uqpot", "test.csv", "--correct", "-o", "moved.uqpot")[0] == 0
    assert re.search(r"Corrected +A, ", cli("info", "moved.uqpot")[1])
    for words, cause in (
        (["spectra", "predict", "m.uqpot", "test.csv", "-o", "test.csv"], "also an input"),
        (["spectra", "predict", "m.uqpot", ".", "-o", "test.csv"], "also an input"),
        (["spectra", "evaluate", "m.uqpot", "test.csv", "--where", "id"], "COLUMN=VALUE"),
        (["calibrate", "m.uqpot", "test.csv", "-o", "x", "--units", "y"], "does not apply"),
        ([*TRAIN, "--targets", "AA"], "Did you mean 'A'"),
    ):
        status, _, err = cli(*words)
        assert status == 2 and cause in err


def test_a_search_on_ray(cli, one_worker):
    words = "train.csv", "--targets", "A", "--valid", "test.csv", "--config", "quick.yaml"
    assert cli("tune", *words, "--trials", 4, "--top", 2, "-o", "out")[0] == 0
    best, both = (
        spectra.evaluate(f"out/{name}.uqpot", "test.csv")["targets"]["A"]["rmse"]
        for name in ("best", "ensemble")
    )
    trials = pd.read_csv("out/trials.csv")
    assert trials["loss"].min() == pytest.approx(best / pd.read_csv("train.csv")["A"].std(ddof=0))
    assert both != best and both == pytest.approx(best, rel=0.2)
    assert trials["length_scale"].nunique() == 4


def test_the_study_on_spectra_simulated_from_the_real_compositions(cli, data):
    standards = pd.read_csv(data / "spectra/chemcam/compositions.csv").drop_duplicates("Target")
    standards = standards.dropna(subset=list(OXIDES))[:120]
    grid, rng = np.linspace(240, 850, 400), np.random.default_rng(0)
    lines = bands(grid, [260, 290, 320, 395, 425, 455, 550, 650, 750], 6)
    for _, row in standards.iterrows():
        shots = row[list(OXIDES)].to_numpy(float) @ lines + 20 + rng.normal(0, 0.1, (7, 400))
        write_ccs(Path("calib", row["Target"].replace("/", ""), "simulated.csv"), grid, shots)
    write_ccs(Path("mars/simulated.csv"), grid, shots + 30 * bands(grid, [700], 20))
    standards.to_csv("calib/ccam_calibration_compositions.csv", index=False)
    options = {"epochs": 30, "learning_rate": 3e-3, "members": 3, "refine_epochs": 2}
    Path("short.yaml").write_text(yaml.safe_dump(options | {"batch_size": 16}))
    words = "calib", "--mars", "mars", "--config", "short.yaml", "-o", "out"
    status, _, err = cli("spectra", "study", *words)
    assert status == 0, err
    rmse = pd.read_csv("out/rmse.csv", index_col="target")
    assert list(rmse) == ["ensemble", "laplace", "variational", "PLS"]
    assert_allclose(rmse.loc["All"], rmse.loc[list(OXIDES)].mean())
    assert rmse.loc["SiO2"].max() < 0.8 * standards["SiO2"].std()
    width, score = (pd.read_csv(f"out/interval_{k}.csv", index_col=0) for k in ("width", "score"))
    assert (score >= width).all(axis=None)
    assert Path("out/report.html").read_text().count("<img") == 5
    assert spectra.load("out/laplace.uqpot").info["settings"]["noise_prior"] == [-0.5, 0.1]
