"""Energy σ includes what the compositions of the training frames leave open."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.structures import of_composition
from support.training import train

import uqpot
from uqpot.potentials.trust.compositions import with_open_zeros
from uqpot.structures.readers import read_frames

VALENCE, ALL_ELECTRON = (-3.7, -0.7), (-5000.0, -900.0)


def trained_on_one(zeros, more=(), **options):
    frames = [*of_composition(4, 20, 0, zeros), *more]
    return train(frames, of_composition(4, 10, 100, zeros), **{"epochs": 20} | options)


def errors_and_sigmas(model, frames):
    found = model.predict_many(frames, ["energy_sigma"])
    errors = [
        out["energy"] - a.get_potential_energy() for out, a in zip(found, frames, strict=True)
    ]
    return np.abs(errors), np.array([out["energy_sigma"] for out in found])


@pytest.fixture(scope="module")
def one_composition():
    return trained_on_one(ALL_ELECTRON)


def test_sigma_has_the_size_of_the_codes_zeros(one_composition):
    for model, zeros in (one_composition, ALL_ELECTRON), (trained_on_one(VALENCE), VALENCE):
        errors, sigmas = errors_and_sigmas(model, of_composition(6, 5, 200, zeros))
        assert np.all(errors > 4) and np.all(errors < sigmas) and np.all(sigmas < 10 * errors)


def test_the_datas_own_composition_gets_nothing(one_composition):
    closed = uqpot.Model.from_parameters(replace(one_composition.parameters, open_zeros=None))
    atoms = of_composition(4, 1, 200)[0].repeat(3)
    found, expected = (each.predict(atoms)["energy_sigma"] for each in (one_composition, closed))
    assert found == pytest.approx(expected, rel=1e-12)


def test_the_members_carry_it_to_ase(one_composition):
    atoms = of_composition(5, 1, 200)[0]
    calculator = uqpot.Calculator(one_composition, precision="mixed")
    energy, members, epistemic = (
        calculator.get_property(name, atoms)
        for name in ("energy", "member_energies", "energy_sigma_epistemic")
    )
    assert 4100 < epistemic == pytest.approx(np.sqrt(np.mean((members - energy) ** 2)))


def test_one_other_frame_leaves_the_sigma_of_least_squares(model):
    frames = read_frames([*of_composition(4, 200), *of_composition(5, 1)])
    zeros = with_open_zeros(model.parameters, frames).open_zeros
    error = 8 * model.info["validation"]["all"]["energy"]["rmse"]
    # A swap's energy is that frame's, less the mean of the others.
    assert np.linalg.norm(zeros @ [-1, 1]) == pytest.approx(error * (1 + 1 / 200) ** 0.5, rel=0.01)
    varied = read_frames([*of_composition(2, 10), *of_composition(6, 10)])
    assert with_open_zeros(model.parameters, varied).open_zeros is None


def test_an_open_energy_does_not_set_the_scale(one_composition):
    own, other = (of_composition(n, 12, 300, ALL_ELECTRON) for n in (4, 5))
    alone, mixed = (uqpot.calibrate(one_composition, each) for each in (own, own + other))
    assert mixed.parameters.energy_scale == alone.parameters.energy_scale
    assert_allclose(mixed.parameters.open_zeros, one_composition.parameters.open_zeros)
    # One fold has never seen the last frame's composition, and misses it by 4,100 eV.
    model = train([*own, other[0]], None, epochs=10)
    errors, sigmas = errors_and_sigmas(model, other[1:])
    assert np.mean(errors < 2 * sigmas) > 0.8 and sigmas.max() < 5


def test_fine_tuning_keeps_known_zeros_only_for_the_same_code(model, one_composition):
    for start, zeros, widest in (
        (model, (0, 0), 0.2),
        (model, ALL_ELECTRON, np.inf),
        (one_composition, ALL_ELECTRON, np.inf),
    ):
        tuned = trained_on_one(zeros, start=start, epochs=10)
        errors, sigmas = errors_and_sigmas(tuned, of_composition(6, 5, 200, zeros))
        assert np.all(errors < 2 * sigmas)
        assert np.linalg.norm(tuned.parameters.open_zeros @ [-1, 1]) < widest
