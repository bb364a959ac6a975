"""What the options mean together."""

import pytest
from ase.build import bulk
from support.structures import labelled
from support.training import train

import uqpot
from uqpot.potentials.settings import Settings


@pytest.mark.parametrize(
    ("options", "descriptor"),
    [
        ({}, "learned"),
        ({"preset": "fast"}, "learned"),
        ({"preset": "accurate", "optimiser": "adam", "size": 900, "neighbours": 30}, "learned"),
        ({"descriptor": "set30", "optimiser": "soap"}, "set30"),
        ({"descriptor": "fixed", "preset": "accurate", "iterations": 3}, "fixed"),
        ({"preset": "wimer", "scaling": "whiten"}, "set51"),
    ],
)
def test_only_the_descriptor_or_a_papers_preset_chooses_the_kind(options, descriptor):
    settings = Settings.resolve(None, options)
    assert settings.descriptor == settings.changed(seed=1).descriptor == descriptor
    assert Settings.resolve(None, settings.identity).identity == settings.identity
    assert settings.zbl == (descriptor != "set51")
    is_fixed_accurate = settings.preset == "accurate" and descriptor != "learned"
    assert (settings.method == "ensemble") == is_fixed_accurate


@pytest.mark.parametrize("others", [{}, {"descriptor": "learned"}, {"preset": "fast"}])
@pytest.mark.parametrize(
    "option",
    [
        {"iterations": 3},
        {"element_blind": False},
        {"scaling": "whiten"},
        {"cache": "folder"},
        {"optimiser": "gauss-newton"},
    ],
)
def test_an_option_of_fixed_functions_is_refused_with_a_remedy_that_works(option, others):
    wanted = others.get("preset", "fixed")
    remedy = f"{next(iter(option))}: .* is for fixed functions.* descriptor: {wanted}"
    with pytest.raises(uqpot.InputError, match=remedy):
        train(**option, **others)
    assert Settings.resolve(None, option | others | {"descriptor": wanted}).descriptor == wanted


@pytest.mark.parametrize("descriptor", ["learned", "fixed"])
@pytest.mark.parametrize(
    "option",
    [
        {"energy_weight": 50},
        {"stress_weight": 2},
        {"energy_size_exponent": 0.25},
        {"head": "mean"},
        {"posterior": "ensemble"},
    ],
)
def test_an_option_changes_no_other(descriptor, option):
    usual, given = (Settings.resolve(None, {"descriptor": descriptor} | o) for o in ({}, option))
    assert given.identity == usual.identity | option


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cutof": 4}, "Did you mean 'cutoff'"),
        ({"method": "ensembel"}, "Did you mean 'ensemble'"),
        ({"group_weights": {"cold": 2}}, "Choose from: cool, warm"),
        ({"descriptor": "default"}, "now named 'fixed'"),
        ({"descriptor": "learned", "preset": "wimer"}, "preset: wimer is for fixed functions"),
        ({"head": "mean-variance"}, "such as method: laplace"),
        ({"cutoff": -1}, "cutoff is -1"),
        ({"cutoff": 1.2}, "No two atoms"),
        ({"head": "mean", "posterior": "point"}, "gives no σ"),
        ({"valid": [labelled(bulk("Ag"))]}, "frame 0: Atom 0 is Ag"),
    ],
)
def test_a_bad_option_is_named(options, cause):
    with pytest.raises(uqpot.InputError, match=cause):
        train(**{"valid": None} | options)
