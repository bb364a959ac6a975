"""Hydrogen stays on a molecule whose data shows no broken bond."""

import numpy as np
import pytest
from ase.build import molecule
from ase.calculators.singlepoint import SinglePointCalculator
from support.training import force_error, train

from uqpot.potentials.kinds.learned.bonds import stretched
from uqpot.structures.readers import read_frames


def springy_water(seed):
    """Springs between all three atoms."""
    atoms = molecule("H2O")
    rest = atoms.get_all_distances()
    atoms.rattle(0.03, seed)
    vectors, lengths = atoms.get_all_distances(vector=True), atoms.get_all_distances()
    forces = 20 * np.einsum("ij,ija->ia", (lengths - rest) / (lengths + np.eye(3)), vectors)
    atoms.calc = SinglePointCalculator(
        atoms, energy=5 * np.sum((lengths - rest) ** 2), forces=forces
    )
    return atoms


FRAMES = [*map(springy_water, range(60))]


def test_a_loose_hydrogen_costs_energy_and_the_fit_is_as_good():
    loose = stretched(read_frames(FRAMES[48:]))[:300]

    def too_low(model):
        found = model.predict_many([frame.atoms for frame in loose], ["energy"])
        return np.mean([out["energy"] < f.energy for out, f in zip(found, loose, strict=True)])

    held, free = (
        train(FRAMES[:48], FRAMES[48:], method="laplace", batch_atoms=18, zbl=zbl)
        for zbl in (True, False)
    )
    assert too_low(held) < 0.5 * too_low(free)
    assert force_error(held, FRAMES[48:]) < 1.5 * force_error(free, FRAMES[48:])


def test_the_bound_fades_as_the_data_breaks_bonds_and_needs_hydrogen():
    broken = springy_water(0)
    broken.positions[1] *= 2.5
    broken.calc = SinglePointCalculator(broken, energy=1.0, forces=np.ones((3, 3)))
    intact, with_one = (
        np.mean([frame.energy for frame in stretched(read_frames(frames))])
        for frames in (FRAMES, [*FRAMES, broken])
    )
    usual = np.mean([atoms.get_potential_energy() for atoms in FRAMES])
    assert (with_one - usual) / (intact - usual) == pytest.approx(1 - 10 / (len(FRAMES) + 1), 1e-2)
    assert not stretched(read_frames([*FRAMES[:8], broken]))
    broken.symbols[1:] = "F"
    broken.calc = SinglePointCalculator(broken, energy=1.0, forces=np.ones((3, 3)))
    assert not stretched(read_frames([broken]))
