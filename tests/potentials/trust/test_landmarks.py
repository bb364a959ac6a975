"""The stored environments keep a rare structure, and their distances are in Å."""

import numpy as np
import pytest
from ase.build import bulk
from support.structures import labelled

from uqpot.potentials.trust.landmarks import REACH, Landmarks, landmark_arrays, median_force
from uqpot.structures.readers import read_frames


def copper(rattle, seed=0):
    atoms = bulk("Cu", a=3.6, cubic=True).repeat(2)
    atoms.symbols[::4] = "Au"
    atoms.rattle(rattle, seed=seed)
    return atoms


def remoteness(descriptor, arrays, atoms, force=0.0):
    own = Landmarks(*(arrays[f"Cu.{name}"] for name in ("axes", "points", "slope")))
    return own.remoteness(descriptor.values(atoms)[atoms.symbols == "Cu"], force)


def test_distance_is_the_displacement_that_made_it(model):
    def around(rattle, seed):
        atoms = copper(0.1)
        atoms.rattle(rattle, seed=seed)
        return atoms

    frames = read_frames([labelled(around(1e-3, seed)) for seed in range(1, 33)])
    arrays = landmark_arrays(model.descriptor, frames, frames)
    for rattle in 0.01, 0.03:
        found = np.median(remoteness(model.descriptor, arrays, around(rattle, 99))) * REACH
        assert found == pytest.approx(rattle, rel=0.35)


def test_one_frame_outside_the_sample_is_remembered_and_warm_frames_pass(model):
    sample = read_frames([labelled(copper(0.08, seed)) for seed in range(30)])
    rare, warm = labelled(copper(0)[1:]), labelled(copper(0.08, 99))
    without, including = (
        landmark_arrays(model.descriptor, sample, frames)
        for frames in (sample, [*sample, *read_frames(rare)])
    )
    assert remoteness(model.descriptor, without, copper(0)).max() < 1
    assert remoteness(model.descriptor, without, warm, median_force(warm.get_forces())).max() < 1
    assert remoteness(model.descriptor, without, rare).max() > 1
    assert remoteness(model.descriptor, including, rare).max() < 0.7


def test_a_disordered_material_is_allowed_the_variety_of_its_coldest_frames(model):
    """Its frames have no forces to speak of, as in a glass at rest."""
    frames = [labelled(copper(0.25, seed)) for seed in range(81)]
    for atoms in frames:
        atoms.calc.results["forces"] *= 1e-3
    arrays = landmark_arrays(model.descriptor, *[read_frames(frames[1:])] * 2)
    assert np.median(remoteness(model.descriptor, arrays, frames[0])) < 0.5
    assert remoteness(model.descriptor, arrays, frames[0]).max() < 1
