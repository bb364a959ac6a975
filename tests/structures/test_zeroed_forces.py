"""Zeros that a constraint wrote are no labels, and those of symmetry are."""

import numpy as np
import pytest
from ase import constraints
from ase.build import bulk, fcc111
from ase.calculators.emt import EMT
from ase.io import write
from support.structures import alloy_frames, labelled
from support.training import force_error, train

import uqpot
from uqpot.structures.readers import read_frames

pytestmark = pytest.mark.filterwarnings("ignore:The forces on")
HELD = {
    "atoms": [constraints.FixAtoms(range(4))],
    "heights": [constraints.FixCartesian(k, (0, 0, 1)) for k in range(4)],
    "slanting lines": [constraints.FixedLine(k, (1, 2, 3)) for k in range(4)],
    "bonds": [constraints.FixBondLengths([(0, 1), (2, 3)])],
}


def with_forces(atoms, held, applied=True):
    atoms = atoms.copy()
    atoms.set_constraint(held)
    atoms.calc = EMT()
    atoms.info["REF_energy"] = atoms.get_potential_energy()
    atoms.arrays["REF_forces"], atoms.calc = atoms.get_forces(apply_constraint=applied), None
    return atoms


def slab():
    atoms = fcc111("Cu", (2, 2, 3), vacuum=6, periodic=True)
    atoms.positions[4:] += np.random.default_rng(0).normal(0, 0.1, (8, 3))
    return atoms


@pytest.mark.parametrize("kind", HELD)
def test_constrained_forces_are_masked_and_true_ones_are_kept(kind):
    zeroed, true = read_frames([with_forces(slab(), HELD[kind], each) for each in (True, False)])
    assert zeroed.has_force.tolist() == [False] * 4 + [True] * 8
    assert true.has_force.all()


@pytest.mark.parametrize("kind", ["atoms", "heights"])
def test_zeros_are_found_in_a_file_that_has_lost_its_constraints(kind, tmp_path):
    atoms = with_forces(slab(), HELD[kind])
    atoms.set_constraint()
    write(tmp_path / "slab.xyz", atoms)
    with pytest.warns(uqpot.UqpotWarning, match=r"4 atom\(s\) are a constraint's zeros"):
        (frame,) = read_frames(tmp_path / "slab.xyz")
    assert frame.has_force.tolist() == [False] * 4 + [True] * 8


def test_zeros_of_symmetry_and_of_a_fixed_centre_are_labels(tmp_path):
    vacancy, flat = bulk("Cu", cubic=True).repeat(2)[1:], fcc111("Cu", (1, 1, 5), vacuum=6)
    free = with_forces(slab(), constraints.FixCom())
    free.set_constraint()
    write(tmp_path / "still.xyz", [*map(labelled, (vacancy, flat, bulk("Cu"))), free])
    frames = read_frames(tmp_path / "still.xyz")
    assert all((frame.forces == 0).any() for frame in frames[:3])
    assert all(frame.has_force.all() for frame in frames)


def test_a_fit_and_its_errors_pass_over_them():
    frames = [with_forces(atoms, HELD["atoms"]) for atoms in alloy_frames(70)]
    model = train(frames[:60], frames[60:], method="laplace")
    fixed = [(model.predict(a)["forces"] - a.get_forces())[:4] for a in alloy_frames(10, 60)]
    true = [atoms.get_forces()[:4] for atoms in alloy_frames(10, 60)]
    assert np.linalg.norm(fixed) < 0.2 * np.linalg.norm(true)
    misses = [(model.predict(a)["forces"] - a.arrays["REF_forces"])[4:] for a in frames[60:]]
    assert force_error(model, frames[60:]) == pytest.approx(np.sqrt(np.mean(np.square(misses))))
