"""What the options mean together."""

import pytest
from ase.build import bulk
from support.structures import labelled
from support.training import TRAIN, train

import uqpot
from uqpot.potentials.settings import Settings


@pytest.mark.parametrize(
    ("options", "descriptor"),
    [
        ({}, "learned"),
        ({"preset": "fast"}, "learned"),
        ({"preset": "accurate", "optimiser": "adam", "size": 900, "neighbours": 30}, "learned"),
        ({"descriptor": "set30", "optimiser": "soap"}, "set30"),
        ({"preset": "fast", "iterations": 3}, "fast"),
        ({"preset": "accurate", "optimiser": "gauss-newton"}, "accurate"),
        ({"element_blind": False}, "default"),
        ({"scaling": "whiten"}, "default"),
        ({"cache": "folder"}, "default"),
        ({"preset": "wimer"}, "set51"),
    ],
)
def test_the_options_choose_the_kind_of_descriptor(options, descriptor):
    settings = Settings.resolve(None, options)
    assert settings.descriptor == settings.changed(seed=1).descriptor == descriptor
    assert Settings.resolve(None, settings.identity).identity == settings.identity
    assert settings.zbl == (descriptor != "set51")
    assert (settings.method == "ensemble") == (settings.preset == "accurate")


@pytest.mark.parametrize(
    "option", [{"iterations": 3}, {"preset": "wimer"}, {"optimiser": "gauss-newton"}]
)
def test_an_option_of_fixed_functions_is_refused_with_the_learned_descriptor(option):
    with pytest.raises(uqpot.InputError, match=f"{next(iter(option))}: .* is for fixed functions"):
        train(descriptor="learned", **option)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cutof": 4}, "Did you mean 'cutoff'"),
        ({"method": "ensembel"}, "Did you mean 'ensemble'"),
        ({"group_weights": {"cold": 2}}, "Choose from: cool, warm"),
        ({"cutoff": -1}, "cutoff is -1"),
        ({"cutoff": 1.2}, "No two atoms"),
        ({"head": "mean", "posterior": "point"}, "gives no σ"),
        ({"valid": [labelled(bulk("Ag"))]}, "frame 0: Atom 0 is Ag"),
    ],
)
def test_a_bad_option_is_named(quick_train, options, cause):
    with pytest.raises(uqpot.InputError, match=cause):
        quick_train(TRAIN, **options)
