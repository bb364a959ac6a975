"""The ranges of the training atoms' surroundings, and the words for an atom outside them."""

from dataclasses import replace

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.neighborlist import neighbor_list
from numpy.testing import assert_allclose
from support import doubt as reference
from support.structures import alloy, alloy_frames, labelled

import uqpot
from uqpot.potentials.trust.members import member_models
from uqpot.potentials.trust.ranges import range_arrays
from uqpot.structures.readers import read_frames

TRAINED_ON = alloy_frames(60)


def scaled(factor):
    atoms = alloy(7, (2, 2, 2), rattle=0.02, strain=0)
    atoms.set_cell(atoms.cell * factor, scale_atoms=True)
    return atoms


def leaving(height):
    """The last atom is above a slab."""
    atoms = scaled(1)
    atoms.cell[2, 2] += 15
    return atoms + Atoms("Cu", [[1.9, 1.9, 5.7 + height]])


def dimer(length):
    return Atoms("Cu2", [[0, 0, 0], [0, 0, length]], cell=[15] * 3, pbc=True)


def with_frames(model, more):
    frames = read_frames([*TRAINED_ON, *map(labelled, more)])
    return reference.with_trust(
        model, model.parameters.trust | range_arrays(model.descriptor, frames)
    )


def test_training_atoms_lie_well_within_them(model):
    found = np.concatenate([reference.excess(model, atoms) for atoms in TRAINED_ON])
    assert 0.2 < found.max() < 0.4 + 1e-5 and np.median(found) == 0


def test_a_lone_atom_or_a_molecule_does_not_vouch_for_the_way_to_it(model):
    lone = dimer(2.2)[:1]
    model = with_frames(model, [lone, dimer(2.2), dimer(2.25)])
    assert reference.excess(model, lone) == pytest.approx(0, abs=1e-4)
    assert reference.excess(model, dimer(2.22)).max() < 0.1
    assert reference.excess(model, dimer(3.2)).min() > 2
    for height in 2.5, 3.9:
        assert model.predict(leaving(height), "doubt")["doubt"][-1] > 1.5
        assert model.cause(leaving(height), 32) == "has too few neighbours"
    assert model.cause(dimer(2.37), 0) == "has too few neighbours"
    assert model.cause(dimer(2.0), 0).startswith("is too close to its Cu neighbour (2.00 Å")


def test_an_imported_potential_gets_them_when_it_is_calibrated(trained):
    model = trained(method="laplace")
    plain = next(member_models(model))
    calibrated = uqpot.calibrate(plain, TRAINED_ON, valid=alloy_frames(12, 100))
    expected = range_arrays(model.descriptor, read_frames(TRAINED_ON))["boxes"]
    assert_allclose(calibrated.parameters.trust["boxes"], expected)
    assert calibrated.predict(scaled(0.85), "doubt")["doubt"].min() > 1


@pytest.mark.parametrize(
    ("atoms", "index", "words"),
    [
        (scaled(1), 3, "is like the training atoms"),
        (scaled(0.88), 3, "is compressed"),
        (scaled(1.15), 3, "is stretched"),
        (leaving(2.5), 32, "has too few neighbours"),
        (leaving(9), 32, "has too few neighbours"),
    ],
)
def test_the_cause_is_said_in_words(model, atoms, index, words):
    assert model.cause(atoms, index) == words


def test_a_close_contact_is_named_with_its_length_and_the_datas(model):
    atoms = scaled(1)
    copper = atoms.symbols.search("Cu")[0]
    lengths = atoms.get_distances(copper, gold := atoms.symbols.search("Au"), mic=True)
    atoms.set_distance(copper, gold[lengths.argmin()], 1.6, fix=0, mic=True)
    least = min(neighbor_list("d", frame, {("Cu", "Au"): 3}).min() for frame in TRAINED_ON)
    expected = (
        f"is too close to its Au neighbour (1.60 Å; the training data has {least:.2f} at least)"
    )
    assert model.cause(atoms, copper) == expected


def test_a_new_composition_is_named_although_the_other_element_is_not_expanded(model):
    ordered = [bulk("Cu", a=3.8, cubic=True) for _ in range(5)]
    for seed, atoms in enumerate(ordered):
        atoms.symbols[0] = "Au"
        atoms.rattle(0.05, seed)
    ranges = range_arrays(model.descriptor, read_frames([*map(labelled, ordered)]))
    model, gold = reference.with_trust(model, model.parameters.trust | ranges), bulk("Au", a=3.8)
    assert model.cause(gold, 0) == "has more Au neighbours than in the training data"
    assert_allclose(model.predict(gold, "doubt")["doubt"], reference.doubt(model, gold), 1e-8)
    assert reference.excess(model, gold) > 5


def test_within_the_ranges_only_the_general_words_are_said(model):
    atoms, parameters = scaled(1), model.parameters
    strict = reference.with_trust(model, parameters.trust | {"sigma_limits": np.full(2, 1e-6)})
    assert strict.cause(atoms, 3) == "has too uncertain a force"
    moved = {k: v + 50 if "points" in k else v for k, v in parameters.landmarks.items()}
    remote = uqpot.Model.from_parameters(replace(parameters, landmarks=moved))
    assert remote.cause(atoms, 3) == "is in surroundings unlike the training data"
    with pytest.raises(uqpot.InputError, match="no atom 32 among 32"):
        model.cause(atoms, 32)


def test_a_stranger_may_come_close_and_a_known_pair_may_not_pass_its_wall(model):
    """Gold is alone in copper, and copper meets copper in every frame."""
    frames = [bulk("Cu", a=3.65, cubic=True).repeat(3) for _ in range(4)]
    for seed, atoms in enumerate(frames):
        atoms.symbols[0] = "Au"
        atoms.rattle(0.05, seed)
    ranges = range_arrays(model.descriptor, read_frames([*map(labelled, frames)]))
    model = reference.with_trust(model, model.parameters.trust | ranges)
    paired, clustered, squeezed = (frames[0].copy() for _ in range(3))
    paired.symbols[1] = clustered.symbols[1:4] = "Au"
    squeezed.set_distance(54, 55, 1.9, mic=True)
    assert reference.excess(model, paired)[0] < 1 < reference.excess(model, clustered)[0]
    assert reference.excess(model, squeezed)[54] > 1
