"""Searches on real Ray, on this machine."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
import yaml
from ase.io import write
from numpy.testing import assert_allclose
from support.structures import alloy, alloy_frames
from support.training import LEARNED, SMALL

import uqpot
from uqpot.cluster import private_node, without_api_server
from uqpot.potentials.settings import Settings
from uqpot.potentials.trust.members import ensemble_of
from uqpot.report.pages import Picture
from uqpot.structures.readers import read_frames
from uqpot.tuning.importance import importance
from uqpot.tuning.record import Trial
from uqpot.tuning.spaces import choose_space, distributions, settings_at
from uqpot.tuning.study import split
from uqpot.tuning.trials import _rungs, run_trials
from uqpot.uq.methods import METHODS

TUNE = ["tune", "train.xyz", "--valid", "valid.xyz", "--config", "o.yaml", "-o", "out"]


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("train.xyz", alloy_frames(24))
    write("valid.xyz", alloy_frames(12, 100))
    Path("o.yaml").write_text(yaml.safe_dump(SMALL | {"descriptor": "fast"}))


@pytest.fixture
def two_nodes():
    from ray.cluster_utils import Cluster

    with without_api_server():
        cluster = Cluster(True, head_node_args={"num_cpus": 1, **private_node()})
    try:
        cluster.add_node(num_cpus=1, **private_node())
        assert cluster.address.startswith("127.0.0.1:")
        yield cluster
    finally:
        cluster.shutdown()


def test_a_search_on_two_nodes_survives_a_kill_and_a_failed_trial(cli, two_nodes):
    Path("space.yaml").write_text("hidden: [[2], [3, 2], [4]]\nl2: [1e-6, 1e-3, 1e12]\n")
    words = [*TUNE, "--space", "space.yaml", "--top", "3", "--trials", "12"]
    words += ["--address", two_nodes.address]
    with subprocess.Popen([sys.executable, "-m", "uqpot", *words]) as process:
        while process.poll() is None and not Path("out/trials/0003.json").exists():
            time.sleep(0.01)
        process.kill()
    early = {path: path.read_bytes() for path in Path("out/trials").glob("0*.json")}
    assert 3 <= len(early) < 12
    assert cli(*words)[0] == 0
    assert {path: path.read_bytes() for path in early} == early

    table = pd.read_csv("out/trials.csv")
    assert sorted(table["trial"]) == list(range(1, 13))
    assert set(table["status"]) == {"finished", "stopped early", "failed"}
    assert list(table["status"] == "failed") == list(table["l2"].astype(float) == 1e12)
    assert table["loss"][0] == table["loss"].min()
    figures = uqpot.evaluate("out/best.uqpot", "valid.xyz")["all"]
    loss = np.hypot(figures["forces"]["rmse"], figures["energy"]["rmse"] * 12 * (8 / 24) ** 0.5)
    assert table["loss"][0] == pytest.approx(loss)
    again = uqpot.train("train.xyz", valid="valid.xyz", config="out/best.yaml", progress=False)
    assert again.info["settings"] == uqpot.load("out/best.uqpot").info["settings"]

    top = [uqpot.load(f"out/trials/{number:04}.uqpot") for number in table["trial"][:3]]
    forces = uqpot.load("out/ensemble.uqpot").predict(alloy(0))["forces"]
    assert_allclose(forces, np.mean([model.predict(alloy(0))["forces"] for model in top], 0))
    assert list(pd.read_csv("out/importance.csv")["hyperparameter"]) == ["hidden", "l2"]
    logs = Path(two_nodes.head_node.get_logs_dir_path())
    nodes = {node.node_id for node in two_nodes.list_all_nodes()}
    workers = "".join(path.read_text() for path in logs.glob("python-core-worker-*.log"))
    assert len(nodes) == 2
    assert all(node in workers for node in nodes)

    status, _, err = cli(*words, "--objective", "crps")
    assert status == 2
    assert "other objective" in err


def test_a_search_of_learned_models_joins_fits_with_their_own_radial_functions(cli, one_worker):
    Path("o.yaml").write_text(yaml.safe_dump(LEARNED | {"epochs": 8}))
    assert cli(*TUNE, "--trials", "3", "--top", "3")[0] == 0
    trials = [uqpot.load(path) for path in Path("out/trials").glob("*.uqpot")]
    ensemble = uqpot.load("out/ensemble.uqpot")
    assert len(ensemble.descriptor.tables) == len(trials) == 3
    for name in ("energy", "forces"):
        mean = np.mean([model.predict(alloy(0))[name] for model in trials], 0)
        assert_allclose(ensemble.predict(alloy(0))[name], mean, atol=1e-9)
    again = uqpot.train("train.xyz", valid="valid.xyz", config="out/best.yaml", progress=False)
    assert again.info["settings"] == uqpot.load("out/best.uqpot").info["settings"]


def trials_without_ray(problem, space, objective, record, count, first_share, cpus, ended):
    """Each search on Ray starts a worker, whose imports take longer than these trials."""
    proposals = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    for _ in range(count):
        point = proposals.ask(distributions(space)).params
        models, rungs = zip(*_rungs(point, problem, first_share), strict=True)
        ended(record.add(point, list(rungs), 0.0, models[-1], None))


def test_the_study_reports_five_methods_by_group(cli, one_worker, monkeypatch):
    runners = iter([run_trials, *[trials_without_ray] * 4])
    monkeypatch.setattr("uqpot.tuning.search.run_trials", lambda *given: next(runners)(*given))
    monkeypatch.setattr("uqpot.report.html.picture", lambda caption, _: Picture(caption, ""))
    Path("o.yaml").write_text("members: 2\ncutoff: 4.0\n")
    words = "study train.xyz valid.xyz --trials 2 --epochs 1 --atoms 200 --config o.yaml -o out"
    assert cli(*words.split())[0] == 0
    table = pd.read_csv("out/findings.csv").set_index(["set", "method", "group"])
    assert len(table) == 5 * 3
    assert table.loc["CuAu", "bnn", "warm"]["training_share"] == 0.5
    assert (table["force_rms_sigma"] > 0).all()
    assert "Side by side" in Path("out/CuAu/report.html").read_text()


def test_the_papers_split_favours_test_in_a_tiny_group():
    frames = alloy_frames(33)
    for frame, name in zip(frames, ["a"] * 30 + ["b", "b", "c"], strict=True):
        frame.info["config_type"] = name
    parts = split(read_frames(frames), 0, None)
    groups = ["".join(sorted(frame.group() for frame in part)) for part in parts]
    assert groups == ["a" * 24 + "bc", "aaa", "aaab"]


@pytest.mark.parametrize("name", ["uqpot", "wimer"])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("descriptor", ["fixed", "learned"])
def test_each_corner_of_a_space_is_a_valid_setting(name, method, descriptor):
    base, found = Settings.resolve(None, {"method": method, "descriptor": descriptor}), []
    own = [(16,), (64, 64)] if descriptor == "learned" else [(4,), (12, 12)]
    for end in (0, -1):
        point = {
            key: (getattr(each, "choices", None) or (each.low, each.high))[end]
            for key, each in distributions(choose_space(name, base)).items()
        }
        found.append(settings_at(base, point).hidden)
    assert found == ([(2, 2), (256,) * 4] if name == "wimer" else own)


def test_an_ensemble_of_unequal_mixtures_is_their_mean(trained):
    models = [trained(method="mdn", components=2), trained(method="mdn"), trained(method="bnn")]
    found = uqpot.Model.from_parameters(ensemble_of(models, False)).predict(alloy(0))
    for name in ("energy", "forces"):
        assert_allclose(found[name], np.mean([m.predict(alloy(0))[name] for m in models], 0))


def test_importance_finds_the_hyperparameter_that_matters():
    rng, trials = np.random.default_rng(0), []
    for number in range(60):
        point = {"l2": rng.random(), "activation": str(rng.choice(['"a"', '"b"']))}
        scores = {"loss": point["l2"], "nll": point["activation"] == '"a"', "share": 1}
        trials.append(Trial(number=number, point=point, rungs=[scores], seconds=0))
    found = importance(trials, ["loss", "nll"])
    assert found.idxmax().to_dict() == {"loss": "l2", "nll": "activation"}
    assert (found.min() < 0.05).all()


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        ("cutoff: [4, 5]", "Unknown option to search over 'cutoff'"),
        ("l2: 3", "must be a list"),
        ("activation: [relu]", "activation is 'relu'"),
        ("dropout: {low: 0.1, high: 2}", "dropout is 2"),
    ],
)
def test_a_bad_space_is_refused_before_any_work(cli, space, cause):
    Path("space.yaml").write_text(space)
    status, _, err = cli(*TUNE, "--space", "space.yaml")
    assert (status, Path("out").exists()) == (2, False)
    assert cause in err
