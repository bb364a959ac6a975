"""A user's function or LAMMPS input as a walker, and adsorbates."""

import json
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from ase.build import bcc110, fcc100, fcc111, fcc211, molecule
from ase.constraints import FixAtoms
from ase.io import read, write
from numpy.testing import assert_allclose
from support.campaigns import LEARN, NO_LIMITS, ONE_ENGINE
from support.lammps import TYPES, setup
from support.structures import alloy

import uqpot
from uqpot.active.config import Config
from uqpot.active.walkers.adsorbates import adsorbate_named, placed
from uqpot.active.walkers.functions import watched

SQUEEZE = """
from ase.io import read

def squeeze(calculator):
    atoms = read("start.extxyz")
    for _ in range(25):
        atoms.set_cell(atoms.cell * 0.995, scale_atoms=True)
        calculator.get_potential_energy(atoms)
"""
INPUT = """variable potential string "my old model.uqpot"
pair_style uqpot
pair_coeff * * ${potential} Cu Au
velocity all create 200 1
fix move all nve
run 400
"""
pytestmark = pytest.mark.filterwarnings("ignore::uqpot.UqpotWarning")


def walks(number=0):
    return json.loads(Path(f"run/rounds/{number:03d}/exploration.json").read_text())["walks"]


@ONE_ENGINE
def test_a_function_is_a_walker_under_the_guard(campaign):
    Path("squeezing.py").write_text(SQUEEZE)
    campaign.learn(explore="squeezing:squeeze", **NO_LIMITS)
    ((walk),) = walks()
    assert walk["steps"] > 5 and "above the limit" in walk["stop"]
    volumes = [read(each).get_volume() for each in Path("run/labels").iterdir()]
    assert len(volumes) == 3 and min(volumes) < 0.85 * read("start.extxyz").get_volume()


@ONE_ENGINE
def test_a_lammps_input_runs_with_the_rounds_model(campaign):
    Path("in.mine").write_text(setup(read("first.extxyz", 0).repeat((1, 2, 2)), TYPES) + INPUT)
    outcome = campaign.learn(explore=["in.mine"], save=50, stop=99)
    assert walks() == [{"steps": 400, "stop": None}] and outcome.error > 0
    steps = [read(each).info["step"] for each in sorted(Path("run/labels").iterdir())]
    assert steps[0] <= 200 < steps[1]  # The sample is spread along the run.


@ONE_ENGINE
def test_a_function_that_never_ends_is_ended_once_it_is_lost(campaign, model):
    def endless(calculator):
        atoms = alloy(3)
        while True:
            atoms.set_cell(atoms.cell * 1.003, scale_atoms=True)
            calculator.get_forces(atoms)

    walk, is_whole, _ = watched(
        "it", endless, Config.read(campaign.configure(**NO_LIMITS)), 0, model
    )
    assert not is_whole and walk.stop and walk.uncertain and walk.steps < 700


@ONE_ENGINE
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"explore": ["dynamic"]}, "'dynamic' is not `dynamics`"),
        ({"explore": ["nowhere:f"]}, "Cannot load 'nowhere:f'"),
        ({"explore": []}, "give `goals`"),
        ({"adsorbates": "O"}, "need a slab"),
        ({"adsorbates": "C2H6O"}, "Name one of"),
        ({"adsorbates": "water"}, "is no one molecule"),
    ],
)
def test_what_cannot_be_explored_is_named(campaign, cli, options, message):
    campaign.configure(**options)
    status, _, said = cli(*LEARN)
    assert status == 2 and message in " ".join(said.split())


def neighbours(atoms):
    distances = atoms.get_distances(-1, range(len(atoms) - 1), mic=True)
    return int(np.sum(distances < 1.05 * distances.min()))


@pytest.mark.parametrize(
    ("slab", "expected"),
    [
        (fcc111("Pt", (3, 3, 3), vacuum=7), [1, 2, 3, 3]),
        (fcc100("Cu", (3, 3, 3), vacuum=7), [1, 2, 4]),
        (bcc110("Fe", (3, 4, 3), vacuum=7), [1, 2, 2, 3]),
    ],
)
def test_the_sites_are_the_textbooks_however_the_slab_lies(slab, expected):
    slab.pbc = True
    turned = slab.copy()
    turned.set_cell(slab.cell[[2, 0, 1]])
    turned.rotate(40, (1, 2, 3), rotate_cell=True)
    turned.translate(0.5 * turned.cell[0])
    turned.wrap()
    for own in slab, turned:
        assert sorted(neighbours(each.atoms) for each in placed(own, Atoms("O"))) == expected


def test_a_molecule_stands_on_each_end_on_the_side_that_is_free():
    slab = fcc211("Cu", (3, 3, 3), vacuum=8)
    slab.set_constraint(FixAtoms(mask=slab.positions[:, 2] > slab.positions[:, 2].mean()))
    found = [each.atoms for each in placed(slab, molecule("CO"))]
    assert {atoms.symbols[-2:][int(atoms.positions[-2:, 2].argmax())] for atoms in found} == {*"CO"}
    for atoms in found:
        assert atoms.positions[-2:, 2].max() < slab.positions[:, 2].mean()
        assert atoms.get_distance(-1, -2) == pytest.approx(molecule("CO").get_distance(0, 1))
        assert atoms.get_all_distances(mic=True)[-2:, :-2].min() > 1.9
        assert [*atoms.constraints[0].index] == [*slab.constraints[0].index]


def test_an_adsorbates_file_is_made_whole(tmp_path):
    water = molecule("H2O", cell=[8] * 3, pbc=True)
    water.wrap()
    write(tmp_path / "mine.extxyz", water)
    found = adsorbate_named("mine.extxyz", tmp_path)
    assert_allclose(found.get_all_distances(), molecule("H2O").get_all_distances(), atol=1e-6)


@ONE_ENGINE
def test_adsorbates_are_placed_lifted_and_alone_and_fixed_layers_stay(campaign):
    slab = fcc111("Cu", (3, 3, 2), vacuum=7, periodic=True)
    slab.set_constraint(FixAtoms(range(9)))
    slab.info = {}
    write("start.extxyz", slab)
    path = Path(campaign.configure(adsorbates="unquoted", budget=16, batch=2, steps=20))
    path.write_text(path.read_text().replace("unquoted", "[NO]"))
    assert Config.read(path).adsorbates == ["NO"]

    outcome = campaign.learn(adsorbates="O", budget=16, batch=4, steps=20, **NO_LIMITS)
    assert outcome.model.elements == ("O", "Cu", "Au") and len(walks(1)) == 3
    labels = [read(each) for each in sorted(Path("run/labels").iterdir())]
    slabs = [atoms for atoms in labels if len(atoms) == 19]
    heights = [atoms.positions[-1, 2] - slab.positions[:, 2].max() for atoms in slabs]
    assert min(heights) < 1.6 and max(heights) > 3 and 1 in map(len, labels)
    for atoms in slabs:
        assert_allclose(atoms.positions[:9], slab.positions[:9], atol=1e-7)
        assert np.abs(atoms.get_forces(apply_constraint=False)[:9]).max() > 1e-3
    assert outcome.model.predict(Atoms("O"))["energy"] == pytest.approx(4.6, abs=1e-6)
    with pytest.raises(uqpot.InputError, match=r"hold no H\. Name a new folder"):
        campaign.learn(adsorbates=["O", "H"])
