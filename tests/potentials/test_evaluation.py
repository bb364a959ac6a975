import re
from pathlib import Path

import numpy as np
import pytest
from ase.build import bulk
from ase.io import write
from scipy.stats import spearmanr
from support.structures import alloy_frames

import uqpot
from uqpot.potentials.trust.evaluation import Rows, collect_errors, summarise
from uqpot.report import plots
from uqpot.structures.readers import read_frames


@pytest.fixture(scope="module")
def silicon():
    return uqpot.pretrained("Si")


@pytest.fixture
def frames(silicon):
    """With the model's own labels and some noise. The first three are perfect crystals."""
    found, rng = [], np.random.default_rng(0)
    for k in range(8):
        atoms = bulk("Si", a=5.4 + 0.02 * k, cubic=True)
        atoms.rattle(0.05 * (k > 2), seed=k)
        out = silicon.predict(atoms)
        atoms.arrays["REF_forces"] = (out["forces"] + rng.normal(0, 0.02, (8, 3))) * (k > 2)
        atoms.info = {
            "REF_energy": out["energy"] + rng.normal(0, 0.01),
            "REF_stress": out["stress"],
        }
        atoms.info["config_type"] = "hot" if k > 3 else "cold"
        found.append(atoms)
    return found


def test_the_worst_frames_are_listed(silicon, frames, cli, tmp_path, monkeypatch):
    frames[5].info["REF_energy"] += 8
    frames[6].arrays["REF_forces"] += 0.5
    worst = uqpot.evaluate(silicon, frames)["worst"]
    assert worst["energy"][0]["rmse"] == pytest.approx(1, abs=0.01)
    assert worst["forces"][0]["rmse"] == pytest.approx(0.5, abs=0.02)
    assert [worst[name][0]["origin"] for name in ("energy", "forces")] == ["frame 5", "frame 6"]
    monkeypatch.chdir(tmp_path)
    silicon.save("m.uqpot")
    write("a.xyz", frames)
    _, out, _ = cli("evaluate", "m.uqpot", "a.xyz", "--report", "r.html", "--bootstrap", "0")
    for shown in (out, Path("r.html").read_text()):
        assert re.search(r"(?s)Worst frames in forces.*?frame (\d) \(hot\)", shown)[1] == "6"


def test_the_labels_own_rms(silicon, frames):
    hot = uqpot.evaluate(silicon, frames)["groups"]["hot"]
    forces = np.array([atoms.arrays["REF_forces"] for atoms in frames[4:]])
    energies = [atoms.info["REF_energy"] / 8 for atoms in frames[4:]]
    assert hot["forces"]["label_rms"] == pytest.approx(np.sqrt(np.mean(forces**2)))
    assert hot["energy"]["label_rms"] == pytest.approx(np.std(energies))
    assert uqpot.evaluate(silicon, frames[4:5])["all"]["energy"]["label_rms"] is None


def test_the_energies_rms_ignores_each_elements_zero(model):
    given, sizes = alloy_frames(6), []
    for shift in (0, 100):
        for k, atoms in enumerate(given):
            atoms.calc, atoms.numbers[:] = None, [29] * (k + 1) + [79] * (7 - k)
            atoms.info["energy"], atoms.arrays["forces"] = k % 2 + shift * k, np.ones((8, 3))
        sizes.append(uqpot.evaluate(model, given)["all"]["energy"]["label_rms"])
    assert 0 < sizes[0] == pytest.approx(sizes[1])


def test_forces_that_are_zero_by_symmetry_give_no_absurd_interval(silicon, frames):
    cold = uqpot.evaluate(silicon, frames, bootstrap=40)["groups"]["cold"]["forces"]
    assert np.abs(list(cold["intervals"].values())).max() < 100
    assert "rmse" in cold["intervals"]
    assert "normalised_calibration_error" not in cold["intervals"]


def test_ranks_give_no_credit_for_telling_elements_apart():
    rng, count = np.random.default_rng(0), 6000
    elements = rng.choice(["Li", "Ge"], count)
    sizes = np.where(elements == "Li", 0.1, 1.0)[:, None] * np.ones(3)
    own = rng.lognormal(0, 0.5, (count, 1))
    errors, frames = sizes * own * rng.normal(size=(count, 3)), np.arange(count) // 100

    def figures(sigmas):
        rows = Rows(frames, elements, elements, errors, errors, sigmas, *np.zeros((2, count)))
        return summarise({"forces": rows})["all"]["forces"]

    blind = figures(sizes * rng.lognormal(0, 0.1, (count, 1)))
    assert abs(blind["spearman"]) < 0.04 and blind["auroc"] == pytest.approx(0.5, abs=0.04)
    assert figures(sizes)["spearman"] is None
    expected = spearmanr(own[:, 0], np.linalg.norm(errors / sizes, axis=1)).statistic
    assert figures(sizes * own)["spearman"] == pytest.approx(expected, abs=0.005)


def test_parity_shows_stress_and_a_colour_for_each_group(silicon, frames):
    errors = collect_errors(silicon, read_frames(frames))
    figure = plots.parity(errors)
    assert [each.get_text().strip() for each in figure.legends[0].texts] == ["cold", "hot"]
    cold, hot = (each.lines[0] for each in figure.axes[2].containers)
    assert cold.get_color() != hot.get_color()
    assert np.allclose(hot.get_xdata(), 160.21766 * errors["stress"].target[4:].ravel())
