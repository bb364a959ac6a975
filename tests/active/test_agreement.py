"""Labels of two labellers, or of a labeller and the data, are trained on only if they agree."""

import json
import shutil
from pathlib import Path

import pytest
from ase.io import read
from support import ROOT
from support.archive import CAMPAIGN
from support.campaigns import CLOSE_FIT, Campaign, trained_on
from support.training import LEARNED

import uqpot
from uqpot.active.labelling.labeller import Labeller
from uqpot.active.store import REPEATS, Store

CODE = """from ase.calculators.emt import EMT
from {module}_level import SCALE, SHIFT

class Code(EMT):
    def __init__(self, note=None):
        super().__init__()

    def calculate(self, atoms, *rest):
        super().calculate(atoms, *rest)
        self.results["forces"] = SCALE * self.results["forces"]
        self.results["energy"] = self.results["free_energy"] = self.results["energy"] + SHIFT
"""
CALM = {"save": 1, "stop": 1e9, "structures": None, "temperatures": 100, "steps": 30}
CALM |= {"budget": 30, "target": 1.0, "labeller_options": {}, "train": CLOSE_FIT}


@pytest.fixture
def learn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    campaign, module = Campaign(), f"code_{abs(hash(tmp_path))}"
    Path(f"{module}.py").write_text(CODE.format(module=module))

    def run(scale=1.0, shift=0.0, comment="", **changes):
        Path(f"{module}_level.py").write_text(f"SCALE, SHIFT = {scale}, {shift}  # {comment}\n")
        return campaign.learn(**CALM | {"labeller": f"{module}:Code"} | changes)

    return run


def test_a_changed_labeller_is_tested_and_kept_only_if_it_agrees(learn):
    first = learn()
    assert first.status == "converged"
    spent = first.n_labels
    outcome = learn(comment="reworded", timeout=99)
    assert (outcome.status, outcome.n_labels) == ("converged", spent)
    with pytest.warns(uqpot.UqpotWarning, match="model is of the earlier labeller"):
        assert learn(scale=1.3, budget=spent).status == "budget spent"

    kept = Path("run/model.uqpot").read_bytes()
    for _ in range(2):
        with pytest.raises(uqpot.InputError, match=r"labeller has changed.*forces differ by"):
            learn(scale=1.3)
    assert Path("run/model.uqpot").read_bytes() == kept
    outcome = learn()
    assert (outcome.status, outcome.n_labels) == ("converged", spent + 1)

    # One repeat agrees, and then a batch tests the model against this labeller.
    outcome = learn(scale=1.001)
    assert (outcome.status, outcome.n_labels) == ("converged", spent + 1 + 1 + 3)
    assert (trained_on(first.model), trained_on(outcome.model)) == (
        12 + 3,
        12 + 5,
    )  # One tests the data.


def test_data_of_another_zero_of_energy_is_not_converged_upon(learn):
    """30 meV/atom is what another cutoff gives, and the forces do not show it."""
    with pytest.raises(uqpot.InputError, match=r"disagrees with `data`.*differs by 30 meV/atom"):
        learn(shift=8 * 0.03, train=LEARNED | {"epochs": 20})
    assert not any(REPEATS in each.info for each in Store(Path("run")).picks(0).values())


def test_labels_of_an_untested_labeller_are_left_out(learn):
    learn(budget=3)
    Path("run/labels/000-002.extxyz").unlink()
    with pytest.warns(uqpot.UqpotWarning) as caught:
        assert trained_on(learn(scale=1.3, budget=3).model) == 12 + 2
    assert any("from 000-002 on, are left out" in str(each.message) for each in caught)


def test_only_what_can_alter_a_label_changes_a_labellers_fingerprint(tmp_path):
    for folder, text in ("a", "one"), ("moved", "one"), ("other", "two"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "Si.upf").write_text(text)

    def fingerprint(**options):
        options = {"pseudo_dir": "a", "ecutwfc": 30} | options
        return Labeller("espresso", options, tmp_path, ("Si",)).fingerprint()

    same = {"command": "srun -n 64 /opt/pw.x -nk 4"}, {"max_seconds": 9}, {"pseudo_dir": "moved"}
    assert {fingerprint(**each) for each in (*same, {"ecutwfc": "3e1"})} == {fingerprint()}
    other = {"ecutwfc": 40}, {"kspacing": 0.3}, {"input_dft": "pbesol"}, {"pseudo_dir": "other"}
    assert len({fingerprint(**each) for each in (*other, {})}) == 5


@pytest.mark.filterwarnings("ignore::uqpot.UqpotWarning")
def test_the_labels_of_a_released_folder_are_held_to_the_same(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/archive/2", tmp_path / "archive"))
    other = {"labeller": "ase.calculators.morse:MorsePotential", "budget": 3}
    Path("campaign.yaml").write_text(json.dumps(CAMPAIGN | other))
    with pytest.raises(uqpot.InputError, match="labeller has changed"):
        uqpot.learn("campaign.yaml", progress=False)
    assert REPEATS in read("campaign/labels/001-000.extxyz").info
