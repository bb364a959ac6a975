"""Campaigns that label for a result."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.io import read, write
from ase.optimize import BFGS, FIRE
from support.campaigns import LEARN, NO_LIMITS, ONE_ENGINE
from support.structures import alloy, alloy_frames, labelled
from support.training import LEARNED, VALID

import uqpot
from uqpot.active.config import Config
from uqpot.active.goals.at_rest import standing_of
from uqpot.properties.survey import survey
from uqpot.structures.readers import read_frames

RESULTS = """
from ase.build import bulk
from ase.optimize import BFGS

def vacancy(calculator):
    whole = bulk("Cu", a=3.6, cubic=True).repeat(2)
    holed = whole[1:]
    whole.calc = holed.calc = calculator
    BFGS(holed, logfile=None).run(0.005, 100)
    return holed.get_potential_energy() - 31 / 32 * whole.get_potential_energy()

def broken(calculator):
    calculator.get_forces(bulk("Cu", a=3.6))
    return unknown
"""
COPPER = {"data": None, "labeller": "ase.calculators.emt:EMT", "labeller_options": {}}
COPPER |= {"temperatures": 300, "steps": 60, "batch": 6, "train": LEARNED} | NO_LIMITS
pytestmark = [ONE_ENGINE, pytest.mark.filterwarnings("ignore::uqpot.UqpotWarning")]


@pytest.fixture(autouse=True)
def copper(campaign):
    Path("wanted.py").write_text(RESULTS)
    write("start.extxyz", bulk("Cu", a=3.6, cubic=True))


def test_goals_are_met_and_right(campaign, cli):
    goals = {"wanted:vacancy": 0.03, "C11": 3}
    status, out, _ = cli("learn", campaign.configure(goals=goals, budget=42, **COPPER), "--json")
    found = json.loads(out)
    assert (status, found["status"]) == (0, "converged") and found["n_labels"] < 42
    import wanted

    model = uqpot.load("run/model.uqpot")
    printed = survey(model, read("start.extxyz"), ["elastic"])
    truths = {"wanted:vacancy": wanted.vacancy(EMT()), "C11": printed.values_by(EMT())["C11"]}
    for name, own in found["goals"].items():
        assert own["trusted"] and own["sigma"] <= goals[name]
        assert abs(own["value"] - truths[name]) < 2 * own["sigma"]
        assert abs(own["checked"] - truths[name]) < 0.3 * goals[name]
    assert found["goals"]["C11"]["value"] == pytest.approx(printed.properties[0].value, abs=0.05)
    assert "Goal: wanted:vacancy" in Path("run/report.html").read_text()
    again = uqpot.learn("campaign.yaml", progress=False)
    assert again.n_labels == found["n_labels"]
    assert again.goals["C11"].value == again.goals["C11"]["value"] == found["goals"]["C11"]["value"]


def test_labels_reveal_an_error_that_the_members_share(campaign, model):
    """Only the two structures that the result rests on are asked for."""
    first, second, idle = map(alloy, (90, 91, 92))

    def difference(calculator):
        calculator.get_forces(idle)
        return calculator.get_potential_energy(first) - calculator.get_potential_energy(second)

    def standing(*labels):
        frames, config = (
            labels and read_frames(labels),
            Config.read(campaign.configure(**NO_LIMITS)),
        )
        return standing_of("gap", 1.0, lambda _: difference, model, frames, config)

    unchecked = standing()
    assert unchecked.is_narrow and not unchecked.met
    assert {each.positions.sum() for each in unchecked.anchors} == {
        each.positions.sum() for each in (first, second)
    }
    labels = [labelled(each.copy()) for each in (first, second)]
    assert standing(*labels).met
    assert standing(*labels).checked == pytest.approx(difference(EMT()), abs=1e-9)
    labels[0].calc.results["energy"] += 2
    labels[0].calc.results["free_energy"] = labels[0].calc.results["energy"]
    assert not standing(*labels).met and standing(*labels).sigma == pytest.approx(2, abs=0.2)


def test_a_result_of_dynamics_can_be_a_goal(campaign):
    goals = {"density": {"sigma": 0.2, "temperature": 300, "atoms": 108, "minutes": 0.1}}
    outcome = campaign.learn(goals=goals, budget=24, **COPPER | {"temperatures": [300, 700]})
    found = outcome.goals["density"]
    assert (outcome.status, found.unit) == ("converged", "g/cm³")
    assert abs(found.value - 8.96) < 2 * found.sigma + 0.05  # EMT's, at 300 K
    assert [each.parent.name for each in Path("run/rounds").glob("*/runs")] == [
        max(each.name for each in Path("run/rounds").iterdir())
    ]


@pytest.mark.parametrize(
    ("goals", "message"),
    [
        ({"C1l": 1}, "Did you mean 'C1"),
        ({"diffusion_Li": 1}, "Unknown property of Cu"),
        ({"wanted:vacncy": 1}, "Cannot load 'wanted:vacncy'"),
        ({"C11": -1}, "goals.C11.sigma"),
        ({"C11": {"sigma": 1, "temperature": 300}}, "takes no temperature"),
        ({"heat_capacity": 1}, "two temperatures or more"),
    ],
)
def test_a_wrong_goal_is_named_before_any_label(campaign, cli, goals, message):
    campaign.configure(goals=goals, budget=20, **COPPER)
    status, _, said = cli(*LEARN)
    assert status == 2 and message in " ".join(said.split())
    assert not Path("run").exists()


def test_a_fault_in_a_goals_function_is_shown_and_loses_no_label(campaign):
    with pytest.raises(uqpot.InputError, match=r"wanted:broken failed(?s:.*)'unknown' is not"):
        campaign.learn(goals={"wanted:broken": 1}, budget=12, **COPPER | {"save": 50, "stop": 99})
    assert len([*Path("run/labels").glob("*.extxyz")]) == 6
    assert np.isfinite(uqpot.load("run/model.uqpot").predict(bulk("Cu"))["energy"])


def test_a_round_with_few_new_labels_goes_on_from_the_last_with_a_sound_sigma(campaign):
    write("first.extxyz", alloy_frames(24))
    write("start.extxyz", alloy(70, (2, 2, 1), rattle=0.02, strain=0))
    outcome = campaign.learn(budget=12, target=1e-6, temperatures=600, steps=40, train=LEARNED)
    records = sorted(Path("run/rounds").glob("*/training.json"))
    fresh = [json.loads(each.read_text())["fresh"] for each in records]
    assert fresh[:3] == [24] * 3 and fresh[-1] > 32
    first, warm = (
        uqpot.evaluate(f"run/rounds/{k}/model.uqpot", VALID)["all"]["forces"]
        for k in ("000", "002")
    )
    assert warm["rmse"] < 1.05 * first["rmse"] and warm["coverage"] > 0.9
    assert outcome.n_labels == 12


def test_a_goals_own_molecule_is_labelled_though_it_lies_within_the_core(campaign, model):
    def dimer(calculator):
        return calculator.get_potential_energy(Atoms("Cu2", [[0, 0, 0], [0, 0, 1.2]]))

    config = Config.read(campaign.configure(**NO_LIMITS))
    found = standing_of("dimer", 1.0, lambda _: dimer, model, [], config)
    assert not found.trusted and "too close" in found.reason
    assert [each.get_distance(0, 1) for each in found.anchors] == pytest.approx([1.2, 1.116, 1.26])


def test_members_too_wide_to_run_give_their_first_order(campaign, model):
    def relaxed(calculator):
        atoms = alloy(90)
        atoms.calc = calculator
        BFGS(atoms, logfile=None).run(0.002, 200)
        return atoms.get_potential_energy()

    def widened(factor):
        scale = factor * model.parameters.energy_scale
        return uqpot.Model.from_parameters(replace(model.parameters, energy_scale=scale))

    assert uqpot.propagate(widened(40), relaxed).reason.startswith("with a member")
    config = Config.read(campaign.configure(**NO_LIMITS))
    found = standing_of("it", 99, lambda _: relaxed, widened(40), [], config)
    assert found.sigma == pytest.approx(40 * uqpot.propagate(model, relaxed).sigma, rel=0.4)
    assert found.is_narrow and not found.met


def test_a_member_that_never_settles_is_not_waited_for(model, monkeypatch):
    monkeypatch.setattr("uqpot.properties.propagation.recorder._ENDLESS", 30)
    tolerances = iter([0.05])

    def relaxed(calculator):
        atoms = alloy(90)
        atoms.calc = calculator
        FIRE(atoms, logfile=None).run(next(tolerances, 1e-30))
        return atoms.get_potential_energy()

    found = uqpot.propagate(model, relaxed)
    assert found.reason == "with a member, a relaxation did not converge" and np.isfinite(
        found.value
    )
