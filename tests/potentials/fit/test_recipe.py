"""No single frame tips the recipe."""

import numpy as np
import pytest
from ase.build import bulk

from uqpot.potentials.kinds.learned.recipe import choose_recipe
from uqpot.potentials.settings import Settings
from uqpot.structures.checks.splits import sparing
from uqpot.structures.labels import Frame


def frame(*symbols, force=1.0):
    """Of 32 atoms, with the elements in turn."""
    atoms = bulk("Cu", cubic=True).repeat(2)
    atoms.symbols = np.resize(symbols, len(atoms))
    return Frame(atoms, "a test", 0.0, np.full((len(atoms), 3), force), None)


def recipe(frames):
    return choose_recipe(frames, Settings.resolve(None, {}))


def test_one_impurity_leaves_the_recipe_of_an_element():
    pure = [frame("Cu")] * 50
    before, after = recipe(pure), recipe([*pure, frame("Au", *["Cu"] * 31)])
    assert after.shape.degree == before.shape.degree > recipe([frame("Cu", "Au")]).shape.degree
    assert after.rate == pytest.approx(before.rate, rel=0.01)


def test_one_frame_of_four_elements_does_not_decide_the_terms_of_pairs():
    binaries, mixed = [frame("Cu", "Au"), frame("Ag", "Pt")] * 25, frame("Cu", "Au", "Ag", "Pt")
    assert not recipe([*binaries, mixed]).joint
    assert recipe([*binaries, *[mixed] * 10]).joint
    ternaries = [frame("Cu", "Au", "Ag")] * 50
    assert recipe([*ternaries, frame("Pt", "Cu")]).joint


def test_one_wild_frame_does_not_enlarge_the_model():
    calm = [frame("Cu")] * 50
    before, after = recipe(calm), recipe([*calm, frame("Cu", force=1e4)])
    assert (after.shape, after.hidden, after.steps) == (before.shape, before.hidden, before.steps)


def test_training_lengthens_by_degrees_as_data_grows():
    found = [recipe([frame("Cu", force=50)] * count) for count in range(56, 96)]
    steps, hidden = np.array([(each.steps, each.hidden) for each in found]).T
    assert (hidden[0], hidden[-1], np.diff(hidden).max()) == (32, 48, 4)
    assert steps[-1] > 1.8 * steps[0] and (steps[1:] / steps[:-1]).max() < 1.03


def test_frames_of_many_compositions_are_held_out_like_the_rest():
    metals = ["Ag", "Pt", "Au", "Pd", "Ni", "Al", "Ir", "Rh", "Co", "Fe", "Zn", "Pb"]
    frames = [frame("Cu")] * 8 + [frame("Cu", metal) for metal in metals]
    wanted = np.arange(len(frames)) % 4 == 0
    assert sparing(frames, wanted).tolist() == wanted.tolist()


@pytest.mark.parametrize(("symbol", "degree"), [("Ge", 4), ("Ni", 5), ("Fe", 5), ("Mg", 5)])
def test_a_tetrahedral_element_gets_a_degree_less(symbol, degree):
    (atoms := bulk(symbol).repeat(3)).rattle(0.05)
    frames = [Frame(atoms, "a test", 0.0, np.ones((len(atoms), 3)), None)]
    assert recipe(frames).shape.degree == degree
    assert choose_recipe(frames, Settings.resolve(None, {"neighbours": 46})).shape.degree == 5
