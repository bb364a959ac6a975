"""A result counts only if it is of the structure that was asked for."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from ase.build import fcc111
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from ase.io import read, write
from ase.optimize import BFGS
from numpy.testing import assert_allclose
from support.campaigns import Campaign
from support.structures import alloy, labelled

import uqpot
from uqpot.active.labelling.codes.calculators import by_calculator
from uqpot.active.labelling.codes.programs import boxed
from uqpot.active.labelling.matching import result_in
from uqpot.active.store import Store
from uqpot.structures.labels import LabelKeys
from uqpot.structures.writers import annotated, write_frames


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def handed_back(asked, *results):
    write("result.traj", [labelled(each) for each in results])
    return result_in(Path("result.traj"), asked, LabelKeys())


def as_a_code_gives(asked, turned=True):
    atoms = boxed(asked)[np.argsort(asked.numbers, kind="stable")]
    atoms.pbc = True
    if turned:
        atoms.rotate(70, (3, 1, 2), rotate_cell=True)
    atoms.translate([0.4, -7.0, 1.1] if asked.pbc.any() else 0)
    atoms.wrap()
    atoms.positions, atoms.cell = atoms.positions.round(4), atoms.cell.array.round(4)
    return atoms


def structure(kind):
    atoms = fcc111("Cu", (2, 2, 2)) if kind == "slab" else alloy(4)
    atoms.symbols[1] = "Au"
    atoms.rattle(0.05)
    if kind == "cluster":
        atoms.pbc, atoms.cell = False, None
    return atoms


@pytest.mark.parametrize("kind", ["crystal", "slab", "cluster"])
def test_a_sorted_turned_wrapped_and_rounded_result_is_put_back(kind):
    asked = structure(kind)
    asked.set_initial_magnetic_moments(np.arange(len(asked)))
    found = handed_back(asked, as_a_code_gives(asked))
    assert_allclose(found.atoms.positions, asked.positions, atol=3e-4)
    assert_allclose(found.forces, EMT().get_forces(asked), atol=5e-3)
    assert np.array_equal(found.atoms.get_initial_magnetic_moments(), np.arange(len(asked)))
    if kind == "crystal":
        assert_allclose(found.stress, EMT().get_stress(asked), atol=2e-4)
    else:
        assert found.stress is None and np.array_equal(found.atoms.pbc, asked.pbc)


def test_any_order_and_any_basis_of_the_lattice_will_do():
    asked = structure("crystal")
    other = asked[np.random.default_rng(0).permutation(len(asked))]
    other.cell = np.array([[1, 1, 0], [0, 1, 0], [-1, 0, 1]]) @ asked.cell
    other.wrap()
    assert_allclose(handed_back(asked, other).forces, EMT().get_forces(asked), atol=1e-8)


def test_a_relaxation_counts_by_its_first_step_and_not_by_its_last():
    asked = structure("crystal")
    relaxed = asked.copy()
    relaxed.positions += 0.02 * EMT().get_forces(asked)
    found = handed_back(asked, asked.copy(), relaxed)
    assert found.energy == pytest.approx(EMT().get_potential_energy(asked))
    with pytest.raises(uqpot.InputError, match=r"result.traj is not taken.*not within"):
        handed_back(asked, relaxed)

    class Relaxing(EMT):
        def get_forces(self, atoms):
            atoms.calc = EMT()
            BFGS(atoms, logfile=None).run(steps=2)
            return atoms.get_forces()

    with pytest.raises(uqpot.InputError, match="another structure"):
        by_calculator(asked, Relaxing())


@pytest.mark.parametrize("fault", ["moved", "swapped", "sheared", "element", "not periodic"])
def test_another_structure_is_named(fault):
    asked = structure("crystal")
    other = asked.copy()
    if fault == "moved":
        other.positions[3, 0] += 0.01
    elif fault == "swapped":
        pair = [1, list(asked.symbols).index("Cu")]
        other.numbers[pair] = other.numbers[pair[::-1]]
    elif fault == "sheared":
        other.cell[1] += 0.01 * other.cell[0]
    elif fault == "element":
        other.symbols[1] = "Ag"
    else:
        other.pbc = False
    with pytest.raises(uqpot.InputError, match="another structure"):
        handed_back(asked, other)


def test_zeros_that_a_code_gave_for_fixed_atoms_are_stored_as_no_label():
    asked, store = structure("slab"), Store(Path("run"))
    result = labelled(as_a_code_gives(asked))
    result.set_constraint(FixAtoms(mask=result.symbols == "Au"))
    result.calc.results["forces"] = result.get_forces()
    write("result.traj", result)
    store.settle("000-000", result_in(Path("result.traj"), asked, LabelKeys()))
    assert np.array_equal(store.labelled(0)["000-000"].has_force, asked.numbers != 79)


def test_a_file_that_is_only_copied_back_is_no_label_and_nothing_is_lost():
    campaign = Campaign()
    model = campaign.learn(labeller="folder").model
    names = sorted(path.name for path in Path("run/to-label").iterdir())
    shutil.copytree("run/to-label", "run/labelled", dirs_exist_ok=True)
    labelled(read(f"run/to-label/{names[0]}")).write(f"run/labelled/{names[1]}")
    own = read(f"run/to-label/{names[2]}")
    write_frames(f"run/labelled/{names[2]}", [annotated(own, model.predict(own))])
    with pytest.warns(uqpot.UqpotWarning, match="Still waiting for") as caught:
        assert campaign.learn(labeller="folder").status == "waiting for labels"
    assert len([each for each in caught if "Still waiting" in str(each.message)]) == 3
    assert not list(Path("run/labels").iterdir())
    for folder in "to-label", "labelled":
        assert sorted(path.name for path in Path("run", folder).iterdir()) == names
