"""Choosing and fitting charges and dispersion, and adding D3 to labels."""

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import bulk, fcc111, molecule
from ase.calculators.singlepoint import SinglePointCalculator
from dftd3.ase import DFTD3
from numpy.testing import assert_allclose
from support.long_range import Salt, salt
from support.structures import alloy_frames, graphite
from support.training import LEARNED, force_error, train

import uqpot
from uqpot.optimisers.run import TrainingRun
from uqpot.potentials.fit.least_squares import Weights
from uqpot.potentials.fit.objective import Objective
from uqpot.potentials.kinds.learned.gradient import mean_gradient
from uqpot.potentials.settings import Settings
from uqpot.potentials.terms.choice import formal_charges, is_polar
from uqpot.potentials.terms.d3 import with_d3
from uqpot.potentials.train.plan import prepare
from uqpot.properties.survey import survey
from uqpot.structures.readers import read_frames

SHAPES = [(1, 1, 1), (1, 1, 4), (1, 4, 1), (4, 1, 1)]


@pytest.fixture(scope="module")
def salts():
    return [salt(seed, SHAPES[seed % 4]) for seed in range(32)]


@pytest.fixture(scope="module")
def ionic(salts):
    return train(salts[:20], salts[20:], epochs=200)


def test_polar_materials_are_told_from_their_elements():
    covered = fcc111("Pt", (2, 2, 3)) + Atoms("O3")
    polar = "NaCl", "MgO", "PbTe", "H2O", "Li3N", "SiO2", "C5H8O2", "GaN"
    assert all(is_polar([Atoms(each)]) for each in polar)
    assert not any(
        is_polar([Atoms(each)]) for each in ("Si", "SiGe", "CuAu", "NiAl", "Ar", covered)
    )


@pytest.mark.parametrize(
    ("formula", "expected"),
    [("BaTiO3", [2, 4, -2]), ("H2O", [1, -2]), ("Li10GeP2S12", [1, 4, 5, -2]), ("Al2O3", [3, -2])],
)
def test_charges_start_from_the_formal_ones(formula, expected):
    counts = Atoms(formula).symbols.formula.count()
    shares = np.array([*counts.values()]) / sum(counts.values())
    assert_allclose(formal_charges([*counts], shares), expected)


def test_a_metal_keeps_its_local_model(model):
    assert model.info["terms"] == ["core"]


def test_layers_get_dispersion_and_a_cutoff_that_reaches_the_next():
    frames = [graphite().repeat((2, 2, 1)) for _ in range(8)]
    for seed, atoms in enumerate(frames):
        atoms.rattle(0.03, seed=seed)
        forces = 10 * (graphite().repeat((2, 2, 1)).positions - atoms.positions)
        atoms.calc = SinglePointCalculator(atoms, energy=(forces**2).sum() / 20, forces=forces)
    plan = prepare(frames, None, Settings.resolve(None, {}))
    assert plan.summary.endswith("Beyond the cutoff: dispersion.")
    assert 5.5 < plan.recipe.shape.cutoff < 6.7


@pytest.mark.parametrize("pbc", [True, [True, True, False], False])
def test_the_terms_gradients_are_those_of_the_loss(pbc):
    frames = alloy_frames(6)
    for atoms in frames[::2] if pbc is not True else ():
        found = {name: atoms.calc.results[name] for name in ("energy", "forces")}
        atoms.pbc = pbc
        atoms.calc = SinglePointCalculator(atoms, **found)
    settings = Settings.resolve(None, LEARNED | {"charges": True, "dispersion": True})
    plan = prepare(frames[:5], frames[5:], settings)
    generator = torch.Generator().manual_seed(0)
    potential = plan.kind.fitter(plan.batched, TrainingRun(False))._random(settings, generator, 2)
    batch, weights = plan.batched.featuriser.batch(plan.dataset.frames), Weights(3, 2, 0.5)
    loss = Objective(potential, weights, 1, (1, 1))
    charges, dispersion = potential.terms
    charges._neutral = np.eye(2)
    with torch.no_grad():
        charges.fixed += torch.tensor([[0.3, -0.3]])
        charges.weights += torch.randn(charges.weights.shape, generator=generator)
        found, _ = mean_gradient(potential, batch, weights)
        for parameter in charges.fixed, charges.weights, dispersion.roots:
            step = 0.02 * found[parameter] / found[parameter].norm()
            sides = []
            for move in 1, -2, 1:
                parameter += move * step
                sides.append(float(loss(batch, None)))
            assert (sides[0] - sides[1]) / 0.04 == pytest.approx(
                float(found[parameter].norm()), rel=0.04
            )


def test_a_salt_gets_its_charges_and_holds_in_a_larger_cell(ionic, salts):
    assert ionic.info["terms"] == ["core", "charges"]
    born = ionic.predict(bulk("NaCl", "rocksalt", 5.77))["born_charges"]
    assert_allclose(born, [np.eye(3), -np.eye(3)], atol=0.1)
    large, local = [salt(40, (3, 3, 2))], train(salts[:20], salts[20:], epochs=60, charges=False)
    assert force_error(ionic, large) < 0.4 * force_error(local, large)


def test_the_optical_phonons_are_split_as_the_labellers_are(ionic):
    found = {
        each.name: each
        for each in survey(ionic, bulk("NaCl", "rocksalt", 5.77), ["lattice", "phonons"]).properties
    }
    cube = bulk("NaCl", "rocksalt", found["a"].value, cubic=True)

    def frequency(axis):
        """Of a wave along z that is 16 cubes long, in which the ions swing against each other."""
        atoms = cube.repeat((1, 1, 16))
        masses, wave = atoms.get_masses(), np.cos(2 * np.pi * atoms.get_scaled_positions()[:, 2])
        moves = 1e-2 * wave * np.where(atoms.numbers == 11, 1, -1) / masses
        atoms.positions[:, axis] += moves
        return (-Salt().get_forces(atoms)[:, axis] @ moves / (masses @ moves**2)) ** 0.5 * 15.6333

    assert found["phonon_LO"].value == pytest.approx(frequency(2), rel=0.05)
    assert found["phonon_TO"].value == pytest.approx(frequency(0), rel=0.05)
    assert found["phonon_LO"].value > 1.2 * found["phonon_TO"].value
    assert found["phonon_G_highest"].value == pytest.approx(found["phonon_LO"].value, rel=1e-3)
    assert 0 < found["born_charge_Na"].sigma < 0.5


def test_fine_tuning_keeps_the_charges_and_can_drop_them(ionic, salts):
    tuned = uqpot.train(
        salts[:8], valid=salts[20:], start=ionic, epochs=1, learning_rate=1e-9, progress=False
    )
    assert_allclose(*(each.predict(salts[1])["charges"] for each in (tuned, ionic)), atol=1e-5)
    local = uqpot.train(
        salts[:8], valid=salts[20:], start=ionic, epochs=1, charges=False, progress=False
    )
    assert local.info["terms"] == ["core"]


def test_the_training_frames_total_charge_is_the_default(salts):
    frames = [salt(seed) for seed in range(20)]
    for atoms in frames:
        atoms.info["charge"] = 1
    model = train(frames[:10], frames[10:], epochs=2)
    assert (
        model.predict(salts[0])["charges"].sum() == pytest.approx(model.info["total_charge"]) == 1
    )


@pytest.mark.parametrize("atoms", [graphite(), molecule("C6H6")], ids=["crystal", "molecule"])
def test_d3_is_added_once_as_its_authors_calculator_gives_it(atoms):
    atoms.rattle(0.05)
    labels = {"energy": -1.0, "forces": np.sin(atoms.positions)}
    labels |= {"stress": np.full(6, 0.01)} if atoms.pbc.all() else {}
    atoms.calc = SinglePointCalculator(atoms, **labels)
    (frame,) = with_d3(with_d3(read_frames([atoms]), "PBE"), "pbe")
    for name, label in labels.items():
        expected = DFTD3(method="pbe", damping="d3bj").get_property(name, atoms.copy())
        assert_allclose(getattr(frame, name) - label, expected, atol=1e-5)


def test_a_model_with_d3_is_trained_judged_and_tuned_on_corrected_labels(model):
    corrected, frames = train(add_d3="pbe", epochs=30), alloy_frames(4, 200)
    assert corrected.info["terms"] == ["core", "dispersion"]
    shift = corrected.predict(frames[0])["energy"] - frames[0].get_potential_energy()
    expected = DFTD3(method="pbe", damping="d3bj").get_potential_energy(frames[0].copy())
    assert shift == pytest.approx(expected, rel=0.05)
    assert uqpot.evaluate(corrected, frames)["all"]["energy"]["rmse"] < 0.05 * abs(expected) / 8
    tuned = uqpot.train(
        frames, valid=alloy_frames(10, 210), start=corrected, epochs=1, progress=False
    )
    assert tuned.added_d3 == "pbe"


def test_wrong_options_are_named_before_any_work():
    with pytest.raises(uqpot.InputError, match="no parameters for 'pbr'"):
        uqpot.train("missing.extxyz", add_d3="pbr")
    with pytest.raises(uqpot.InputError, match="charges: True is for"):
        uqpot.train("missing.extxyz", descriptor="fixed", charges=True)
