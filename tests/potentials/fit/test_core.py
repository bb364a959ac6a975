"""The ZBL core."""

import functools
import warnings
from dataclasses import replace

import numpy as np
import pytest
from ase import Atoms, units
from ase.md.verlet import VelocityVerlet
from numpy.testing import assert_allclose
from support import reference
from support.lammps import dump, dumped, lmp, setup
from support.structures import alloy, alloy_frames, labelled
from support.training import LEARNED, SMALL

import uqpot
from uqpot.potentials.fit.freezing import with_terms

TRAIN, VALID = alloy_frames(60), alloy_frames(24, 100)


@pytest.fixture(scope="module", params=[SMALL, LEARNED], ids=["fixed", "learned"])
def train(request):
    return functools.partial(uqpot.train, TRAIN, valid=VALID, progress=False, **request.param)


@pytest.fixture(scope="module")
def cored(train):
    return train()


def crushed():
    atoms = alloy(80)
    for atom, other, distance in ((0, 1, 1.5), (2, 1, 1.9), (4, 5, 0.9)):
        atoms.set_distance(other, atom, distance, fix=0, mic=True)
    return atoms


@pytest.mark.parametrize("pair", ["Cu2", "CuAu", "Au2"])
def test_a_dimer_repels_all_the_way_down(cored, pair):
    distances = np.linspace(1.9, 0.3, 81)
    out = [cored.predict(Atoms(pair, [[0, 0, 0], [0, 0, r]])) for r in distances]
    assert min(each["forces"][1, 2] for each in out) > 0
    assert (np.diff([each["energy"] for each in out]) > 0).all()
    assert min(each["novelty"].min() for each in out) > 3


def test_close_in_it_is_lammpss_zbl(cored, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dimer = Atoms("CuAu", [[5, 5, 5], [5.3, 5.4, 5.5]], cell=[30, 30, 30], pbc=True)
    zbl = "pair_style zbl 9 10\npair_coeff 1 1 29 29\npair_coeff 2 2 79 79\npair_coeff 1 2 29 79\n"
    lmp(setup(dimer, ["Cu", "Au"]) + zbl + "run 0\n" + dump("fx fy fz"))
    assert_allclose(cored.predict(dimer)["forces"], dumped(), rtol=1e-6)


def test_forces_and_stress_are_derivatives_inside_the_fade(cored, instruction_set):
    def energy(atoms):
        return cored.predict(atoms, ["energy"])["energy"]

    atoms = crushed()
    out = cored.predict(atoms)
    assert_allclose(out["forces"], reference.finite_difference_forces(atoms, energy), 1e-7, 1e-5)
    assert_allclose(out["stress"], reference.finite_difference_stress(atoms, energy), 1e-7, 1e-6)
    assert_allclose(uqpot.Calculator(cored, "mixed").get_forces(atoms), out["forces"], 1e-4, 1e-2)


def test_the_gpu_has_the_same_core(cored, gpu):
    calculator = uqpot.Calculator(cored, "double", device="cuda")
    for name, expected in cored.predict(crushed()).items():
        assert_allclose(
            calculator.get_property(name, crushed()), expected, 1e-8, 1e-8, err_msg=name
        )


def test_the_core_leaves_the_datas_contacts_to_the_network(cored, train):
    bare = train(zbl=False)
    assert (bare.info["terms"], cored.info["terms"]) == ([], ["core"])
    for atoms in VALID:
        squeezed = atoms.copy()
        squeezed.set_cell(0.98 * atoms.cell, scale_atoms=True)
        assert_allclose(*(each.predict(squeezed)["forces"] for each in (cored, bare)), atol=1e-8)


@pytest.mark.parametrize("share", [0.95, 0.9, 0.85])
def test_contacts_just_shorter_than_the_datas_keep_their_force(learned, share):
    model, errors = learned(), []
    for seed in range(8):
        atoms = alloy(seed, (2, 2, 2), rattle=0.02)
        a, b = model.descriptor.element_indices(atoms.numbers[:2])
        atoms.set_distance(0, 1, share * model.info["closest_contacts"][a][b])
        expected = labelled(atoms).get_forces()[0]
        error = model.predict(atoms, ["forces"])["forces"][0] - expected
        errors.append(np.linalg.norm(error) / np.linalg.norm(expected))
    assert np.mean(errors) < 0.2


def test_a_hole_that_the_core_cannot_close_is_named(learned):
    parameters = learned().parameters
    (core,) = parameters.terms

    def with_energies_times(factor):
        elements = [
            replace(each, networks=[replace(n, readout=factor * n.readout) for n in each.networks])
            for each in parameters.elements
        ]
        return with_terms(replace(parameters, elements=elements, terms=()), [core])

    assert_allclose(with_energies_times(1).terms[0].closest, 0.8 * core.contacts)
    with warnings.catch_warnings(action="error"):
        core.check(learned())
    upside_down = with_energies_times(-20)
    assert_allclose(upside_down.terms[0].closest, 0.95 * core.contacts)
    with pytest.warns(uqpot.UqpotWarning, match="attracts despite the core: Cu-Cu at"):
        core.check(uqpot.Model.from_parameters(upside_down))


def test_a_fast_atom_does_not_pass_through_the_shipped_silicon():
    pair = Atoms("Si2", [[0, 0, 0], [0, 0, 3]], calculator=uqpot.Calculator(uqpot.pretrained("Si")))
    pair.set_momenta([[0, 0, np.sqrt(2000 * pair.get_masses()[0])], [0, 0, 0]])
    before = pair.get_total_energy()
    VelocityVerlet(pair, 0.01 * units.fs).run(900)
    assert pair.get_momenta()[0, 2] < 0.05 * pair.get_momenta()[1, 2]
    assert pair.get_total_energy() == pytest.approx(before, abs=1)
