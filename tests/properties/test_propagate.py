"""σ against the engine's own, and which structures decide the verdict."""

import re
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from ase import Atoms, units
from ase.build import bulk
from ase.calculators.mixing import SumCalculator
from ase.md.verlet import VelocityVerlet
from ase.optimize import BFGS, FIRE
from numpy.testing import assert_allclose
from support.structures import alloy, of_composition

import uqpot
from uqpot.potentials.trust.compositions import with_open_zeros
from uqpot.properties.propagation.frames import frames_around
from uqpot.properties.propagation.propagate import WIDENING
from uqpot.structures.readers import read_frames

SILICON = uqpot.pretrained("Si")
A, B = alloy(200), alloy(201)


def diamond(a=5.468):
    return bulk("Si", a=a, cubic=True).repeat(2)


def energy_of(atoms):
    return lambda calculator: calculator.get_potential_energy(atoms)


def rebuilt(model, **changes):
    return uqpot.Model.from_parameters(replace(model.parameters, **changes))


@pytest.mark.parametrize(
    "options",
    [{"method": name} for name in ("twin", "laplace", "ensemble", "dropout", "bnn")]
    + [{"method": "ensemble", "prediction": "best"}]
    + [{"head": "mixture", "posterior": "ensemble", "members": 2}],
    ids=lambda options: " ".join(map(str, options.values())),
)
def test_a_linear_function_has_the_members_spread(learned, options):
    model = learned(**options)
    parameters = model.parameters
    calibration = parameters.record["calibration"] | {"stress_scale": None}
    model = rebuilt(model, record=parameters.record | {"calibration": calibration})

    def linear(calculator):
        first, second = (calculator.get_potential_energy(each) for each in (A, B))
        return [first, first - second, *calculator.get_stress(A)]

    found, a, b = uqpot.propagate(model, linear), model.predict(A), model.predict(B)
    difference = a["member_energies"] - b["member_energies"] - (a["energy"] - b["energy"])
    assert_allclose(found.value, [a["energy"], a["energy"] - b["energy"], *a["stress"]], 1e-10)
    expected = [a["energy_sigma_epistemic"], np.sqrt(np.mean(difference**2)), *a["stress_sigma"]]
    assert_allclose(found.sigma / WIDENING, expected, 1e-6)


@pytest.mark.parametrize("ratio", [0.5, 8.0])
def test_a_stress_is_no_surer_than_its_own_calibration(model, ratio):
    scale = ratio * model.parameters.energy_scale
    model = rebuilt(
        model, record=model.parameters.record | {"calibration": {"stress_scale": scale}}
    )
    found = uqpot.propagate(model, lambda calculator: calculator.get_stress(A))
    own = model.predict(A, ["stress_sigma", "energy_sigma_epistemic"])
    assert_allclose(found.sigma, own["stress_sigma"] * max(1, WIDENING / ratio), rtol=1e-4)
    energy = uqpot.propagate(model, energy_of(A))
    assert_allclose(energy.sigma, WIDENING * own["energy_sigma_epistemic"], rtol=1e-4)


def test_a_relaxed_length_has_the_sigma_of_perturbation_theory():
    from scipy.optimize import brentq

    def lattice(calculator):
        return brentq(lambda a: calculator.get_stress(bulk("Si", a=a))[0], 5.4, 5.55, xtol=1e-12)

    found = uqpot.propagate(SILICON, lattice)
    low, at, high = (SILICON.predict(bulk("Si", a=found.value + k * 1e-3)) for k in (-1, 0, 1))
    slope = (high["stress"][0] - low["stress"][0]) / 2e-3
    assert found.trusted and isinstance(found.value, float) and isinstance(found.sigma, float)
    assert found.sigma == pytest.approx(WIDENING * at["stress_sigma"][0] / slope, rel=0.1)


def crowded(closer=0.38):
    atoms = diamond()
    atoms.positions[0] += closer * atoms.get_distance(0, 1, vector=True)
    return atoms


@pytest.mark.parametrize("optimiser", [BFGS, FIRE])
def test_only_the_end_of_a_relaxation_counts_unless_its_start_is_read(optimiser):
    def relaxed(calculator, reads_start=False):
        atoms = crowded()
        atoms.calc = calculator
        start = atoms.get_potential_energy() if reads_start else 0.0
        optimiser(atoms, logfile=None).run(0.01)
        return atoms.get_potential_energy() - start

    assert uqpot.propagate(SILICON, relaxed).trusted
    found = uqpot.propagate(SILICON, lambda calculator: relaxed(calculator, reads_start=True))
    assert not found.trusted
    assert_allclose(found.frames[0].positions, crowded().positions)


def test_the_end_of_a_relaxation_counts_when_only_its_geometry_is_read():
    def bond(calculator):
        atoms = diamond()
        atoms.append("Si")
        atoms.positions[-1], atoms.calc = 5.468 / 2, calculator
        BFGS(atoms, logfile=None).run(0.05)
        return atoms.get_distances(-1, range(64), mic=True).min()

    found = uqpot.propagate(SILICON, bond)
    assert not found.trusted and {len(frame) for frame in found.frames} == {65}
    assert all(frame.calc is None for frame in found.frames)


def test_a_collapsed_end_is_not_offered_for_labelling():
    end = diamond()
    end.positions[0] += 0.5 * end.get_distance(0, 1, vector=True)
    assert min(frame.get_distance(0, 1) for frame in frames_around(end, diamond())) > 2
    assert_allclose(next(frames_around(end, crowded(0.25))).positions, crowded(0.25).positions)
    assert_allclose(next(frames_around(diamond(), crowded())).positions, diamond().positions)


def test_every_point_of_a_scan_counts_though_it_ends_at_rest():
    def scan(calculator, first):
        atoms, energies = bulk("Si"), []
        atoms.calc = SumCalculator([calculator])
        for a in np.linspace(first, 5.468, 5):
            atoms.set_cell(bulk("Si", a=a).cell, scale_atoms=True)
            energies.append(atoms.get_potential_energy())
        return energies

    assert uqpot.propagate(SILICON, lambda calculator: scan(calculator, 5.4)).trusted
    assert not uqpot.propagate(SILICON, lambda calculator: scan(calculator, 4.6)).trusted


def test_guarded_dynamics_like_the_data_is_trusted():
    def mean_energy(calculator):
        atoms = diamond()
        atoms.rattle(0.08, seed=1)
        atoms.calc = calculator
        dynamics = VelocityVerlet(atoms, 2 * units.fs)
        dynamics.attach(uqpot.Guard(atoms), interval=10)
        return np.mean([atoms.get_potential_energy() for _ in dynamics.irun(20)])

    found = uqpot.propagate(SILICON, mean_energy)
    assert found.trusted and found.sigma > 0 and found.frames


def test_without_landmarks_the_verdict_rests_on_novelty():
    model = rebuilt(SILICON, landmarks={})
    assert uqpot.propagate(model, energy_of(diamond())).trusted
    assert not uqpot.propagate(model, energy_of(bulk("Si", "fcc", a=3.9))).trusted


def test_a_result_that_is_not_finite_is_not_trusted():
    function = energy_of(diamond())
    assert not uqpot.propagate(SILICON, lambda calculator: function(calculator) * np.nan).trusted


def collapses(atoms):
    atoms.positions[0] += 0.4 * atoms.get_distance(0, 1, vector=True)
    return atoms.get_potential_energy()


def stalls(atoms):
    BFGS(atoms, logfile=None).run(1e-6, steps=2)
    return atoms.get_potential_energy()


@pytest.mark.parametrize(
    ("mishap", "reason", "has_sigma"),
    [
        (collapses, r"with a member, Si [01] \w+", True),
        (stalls, "with a member, a relaxation did not converge", True),
        (lambda atoms: np.nan, "with a member, the result is not finite", False),
        (lambda atoms: 1 / 0, "with a member, ZeroDivisionError.* was raised", False),
    ],
)
def test_a_result_is_not_trusted_if_one_member_fails(mishap, reason, has_sigma):
    def function(calculator):
        atoms = bulk("Si", a=5.468, cubic=True)
        atoms.rattle(0.02, seed=0)
        atoms.calc = calculator
        return mishap(atoms) if next(runs) == 3 else atoms.get_potential_energy()

    runs = count()
    found, sound = (uqpot.propagate(SILICON, function) for _ in range(2))
    assert (sound.trusted, sound.reason) == (True, "")
    assert not found.trusted and re.match(reason, found.reason)
    assert found.value == sound.value and np.isfinite(found.sigma) == has_sigma
    shortest = [each.frames[0].get_distance(0, 1) for each in (found, sound)]
    assert (shortest[0] < 1.5) == (mishap is collapses) and shortest[1] > 2


def test_a_relaxation_has_converged_only_if_its_last_optimiser_has():
    def relaxed(calculator, finish):
        atoms = bulk("Si", a=5.468, cubic=True)
        atoms.rattle(0.02, seed=0)
        atoms.calc = calculator
        FIRE(atoms, logfile=None).run(1e-3, steps=2)
        optimiser = BFGS(atoms, logfile=None)
        while finish and not optimiser.run(1e-3, steps=optimiser.nsteps + 1):
            pass
        return atoms.get_potential_energy()

    assert uqpot.propagate(SILICON, lambda calculator: relaxed(calculator, True)).trusted
    found = uqpot.propagate(SILICON, lambda calculator: relaxed(calculator, False))
    assert (found.trusted, found.reason) == (False, "a relaxation did not converge")


def test_only_a_result_that_needs_an_open_zero_of_energy_has_its_sigma(model):
    frames = read_frames(of_composition(4, 5))
    opened = uqpot.Model.from_parameters(with_open_zeros(model.parameters, frames))
    structures = [of_composition(n_gold, 1, 2)[0] for n_gold in (3, 4, 5)]
    structures += [Atoms("Cu"), Atoms("Au")]

    def both(*weights):
        def reaction(calculator):
            parts = zip(weights, structures, strict=False)
            return sum(weight * calculator.get_potential_energy(each) for weight, each in parts)

        return (uqpot.propagate(each, reaction) for each in (opened, model))

    found, closed = both(1, -2, 1)
    assert found.sigma == pytest.approx(closed.sigma) and found.trusted and closed.trusted
    swap = np.linalg.norm(opened.parameters.open_zeros @ [-1, 1])
    found, closed = both(0, -1, 1)
    assert 3 < found.sigma == pytest.approx(np.hypot(closed.sigma, WIDENING * swap))
    assert not found.trusted and "compositions leave open" in found.reason
    found, closed = both(0, -1, 1, 1, -1)  # The lone atoms' energies do not move with the zeros.
    assert found.sigma == pytest.approx(np.hypot(closed.sigma, WIDENING * swap))


def test_faults_are_named(learned):
    function, counts = energy_of(diamond()), iter(range(1, 99))
    damaged = SILICON.parameters.landmarks | {"Si.points": np.ones((3, 2))}
    with pytest.raises(uqpot.InputError, match=r"landmarks\.Si\.points"):
        rebuilt(SILICON, landmarks=damaged)
    for model, given, cause in (
        (learned(method="mve"), function, "mve, has no members.*twin"),
        (SILICON, 3.0, "needs a function"),
        (SILICON, lambda _: 3.0, "never used the calculator"),
        (SILICON, lambda calculator: {"e": function(calculator)}, "real number or an array"),
        (SILICON, lambda calculator: [function(calculator)] * next(counts), "one shape"),
    ):
        with pytest.raises(uqpot.InputError, match=cause):
            uqpot.propagate(model, given)


def test_random_numbers_and_shared_structures_never_pass_for_sigma():
    def shaken(calculator, rng=np.random):
        atoms = diamond()
        atoms.positions += rng.normal(0, 0.05, (len(atoms), 3))
        return calculator.get_potential_energy(atoms) - calculator.get_potential_energy(diamond())

    np.random.seed(1)
    unseeded = uqpot.propagate(SILICON, shaken)
    seeded = uqpot.propagate(SILICON, lambda each: shaken(each, np.random.RandomState(1)))
    assert (unseeded.value, unseeded.sigma) == (seeded.value, seeded.sigma)

    shared = diamond()

    def vacancy(calculator):
        del shared[0]
        return calculator.get_potential_energy(shared)

    def resumed(calculator):
        shared.calc = calculator
        BFGS(shared, logfile=None).run(1e-3)
        return shared.get_potential_energy()

    with pytest.raises(uqpot.InputError, match="copy any structure"):
        uqpot.propagate(SILICON, vacancy)
    shared = diamond()[1:]
    assert uqpot.propagate(SILICON, resumed).sigma > 0
