"""precision auto: double for static work, and mixed for dynamics."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from ase import units
from ase.calculators.emt import EMT
from ase.calculators.mixing import SumCalculator
from ase.io import read
from ase.md import Langevin, VelocityVerlet
from ase.md.nose_hoover_chain import IsotropicMTKNPT
from ase.md.nptberendsen import NPTBerendsen
from ase.optimize import BFGS
from numpy.testing import assert_allclose, assert_array_equal
from support.lammps import PAIR, TYPES, dump, dumped, lmp, setup, show, shown
from support.structures import alloy, at, moving

from uqpot import Calculator

MOVE = "velocity all create 300 1\nfix md all nve\n"
STATIC = (
    "compute p all pressure NULL virial\ncompute born all born/matrix numdiff 1e-6 p\n"
    "thermo_style custom step c_born[1] c_born[4] fnorm\nrun 0\n"
    "variable c11 equal $(c_born[1]:%.16g)\nthermo_style custom step pe fnorm\n"
    "dynamical_matrix all regular 1e-8 file matrix.txt\nminimize 0 1e-8 500 5000\n"
    + show("v_c11", "pe", "fnorm")
)


@pytest.fixture(autouse=True)
def workplace(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m.uqpot")


def in_lammps(precision, script):
    pair = PAIR.replace("precision double", precision and f"precision {precision}")
    lmp(setup(alloy(27), TYPES) + pair + script)


def test_static_recipes_in_lammps_are_those_of_double_precision():
    found = {}
    for precision in ("", "double", "mixed"):
        in_lammps(precision, STATIC)
        found[precision] = np.concatenate([np.loadtxt("matrix.txt").ravel(), shown()])
    assert_array_equal(found[""], found["double"])
    assert found[""][-1] < 1e-8 < found["mixed"][-1]


def recorded_errors(model, commands, ranks=1):
    """Of the forces on each step of the runs, against those of double precision."""
    record = "dump d all custom 1 steps.dump id type x y z fx fy fz\n"
    record += "dump_modify d sort id format float %.16g\n"
    lmp(setup(alloy(27), TYPES) + PAIR.replace("precision double", "") + record + commands, ranks)
    return np.array(
        [
            np.abs(
                frame.get_forces() - model.predict(at(alloy(27), frame.positions))["forces"]
            ).max()
            for frame in read("steps.dump", ":", specorder=TYPES)
        ]
    )


def test_only_the_steps_that_dynamics_goes_on_from_are_mixed(model):
    errors = recorded_errors(model, MOVE + "run 4\nrun 1\n", ranks=2)
    assert list(errors > 1e-10) == [False, True, True, True, False, False]
    assert errors.max() < 1e-4


@pytest.mark.parametrize(
    "commands", [MOVE + "timestep 0\n", "fix scan all move linear 0.1 0 0 units box\n"]
)
def test_a_run_that_only_evaluates_is_in_double_precision(model, commands):
    assert recorded_errors(model, commands + "run 3\n").max() < 1e-10


def test_damped_dynamics_in_lammps_relaxes_to_the_end():
    in_lammps("", MOVE + "fix v all viscous 0.3\ntimestep 0.005\nrun 4000\n" + show("fnorm"))
    assert shown()[0] < 1e-9


def test_differences_within_a_time_step_are_in_double_precision():
    within = "dump d all custom 2 within.dump fx f_slope[1]\ndump_modify d delay 2\n"
    within += "dump_modify d format float %.16g\n"
    in_lammps("", MOVE + "fix slope all numdiff 2 1e-6\n" + within + "run 3\n")
    assert_allclose(*dumped("within.dump").T, atol=1e-4)


def curvature(atoms, step=1e-4):
    """Of the energy along a strain, in eV, from the atoms' own calculator."""
    cell, energies = atoms.cell.array.copy(), [atoms.get_potential_energy()]
    for strain in step, -step, 0:
        atoms.set_cell(cell @ np.diag([1 + strain, 1, 1]), scale_atoms=True)
        energies.append(atoms.get_potential_energy() if strain else 0)
    return np.dot(energies, [-2, 1, 1, 0]) / step**2


def exact(atoms, model):
    copy = atoms.copy()
    copy.calc = Calculator(model, "double")
    return copy


def test_a_difference_may_start_from_the_end_of_a_lammps_run(model):
    strain = "change_box all x scale {} remap\nrun 0\nvariable {} equal $(pe:%.16g)\n"
    in_lammps(
        "",
        MOVE
        + "run 20\nvariable a equal $(pe:%.16g)\n"
        + dump("x y z")
        + strain.format(1.0001, "b")
        + strain.format(0.9999 / 1.0001, "c")
        + show("(v_b+v_c-2*v_a)/1e-8"),
    )
    atoms = exact(at(alloy(27), dumped()), model)
    scaled, energies = atoms.get_scaled_positions(wrap=False), []
    for factor in 1, 1.0001, 0.9999 / 1.0001:  # LAMMPS scales the first edge, and keeps the tilts.
        atoms.cell[0] *= factor
        atoms.set_scaled_positions(scaled)
        energies.append(atoms.get_potential_energy())
    assert shown()[0] == pytest.approx(np.dot(energies, [-2, 1, 1]) / 1e-8, rel=1e-5)


def test_monte_carlo_within_dynamics_compares_energies_of_one_precision(model):
    in_lammps("", MOVE + "fix mc all widom 1 1 1 7 3000\nrun 1\n" + show("f_mc[2]"))
    auto = Path("out.txt").read_text()
    in_lammps("double", MOVE + "fix mc all widom 1 1 1 7 3000\nrun 1\n" + show("f_mc[2]"))
    assert float(auto) == pytest.approx(shown()[0], rel=1e-10, abs=0) != 0


def error(atoms, model):
    return np.abs(atoms.get_forces() - model.predict(atoms)["forces"]).max()


WARM = {"timestep": 2 * units.fs, "temperature_K": 300}
DYNAMICS = {
    "verlet": lambda atoms: VelocityVerlet(atoms, 2 * units.fs),
    "logged": lambda atoms: VelocityVerlet(atoms, 2 * units.fs, logfile="log", trajectory="t.traj"),
    "langevin": lambda atoms: Langevin(atoms, **WARM, friction=0.5, fixcm=False),
    "berendsen": lambda atoms: NPTBerendsen(atoms, **WARM, pressure_au=0, compressibility_au=1),
    "mtk": lambda atoms: IsotropicMTKNPT(atoms, **WARM, pressure_au=0, tdamp=10, pdamp=20),
}


def passes_in_double(calculator, dynamics, steps, monkeypatch):
    """How many evaluations of a run give the energy of double precision."""
    predict, count = calculator._predictor.predict, []

    def counting(structure, names):
        found = predict(structure, names)
        expected = calculator.model.predict(structure, ["energy"])["energy"]
        count.append(abs(found["energy"] - expected) < 1e-11)
        return found

    monkeypatch.setattr(calculator._predictor, "predict", counting)
    dynamics.run(steps)
    assert len(count) >= steps
    return sum(count)


@pytest.mark.parametrize("name", DYNAMICS)
def test_dynamics_is_mixed_and_a_difference_at_its_end_is_right(model, name, monkeypatch):
    atoms, _ = moving(model, 300)
    with DYNAMICS[name](atoms) as dynamics:
        dynamics.run(3)
        assert passes_in_double(atoms.calc, dynamics, 30, monkeypatch) == 0
    assert 1e-9 < error(atoms, model) < 1e-4
    assert curvature(exact(atoms, model)) == pytest.approx(curvature(atoms), rel=1e-5)


def test_a_sum_of_calculators_keeps_mixed_forces_but_an_exact_energy(model):
    atoms, dynamics = moving(model, 300)
    own = atoms.calc
    atoms.calc = SumCalculator([own, EMT()])
    dynamics.run(5)
    expected = model.predict(atoms)
    energy = expected["energy"] + EMT().get_potential_energy(atoms)
    assert atoms.get_potential_energy() == pytest.approx(energy, abs=1e-11)
    assert 1e-9 < np.abs(own.results["forces"] - expected["forces"]).max() < 1e-4


def test_the_stress_and_the_copies_of_a_run_are_exact(model):
    atoms, dynamics = moving(model, 300)
    dynamics.run(5)
    expected, pickled = model.predict(atoms), pickle.loads(pickle.dumps(atoms))
    for name in "stress", "stresses", "energies", "energy":
        assert_allclose(atoms.calc.get_property(name, atoms), expected[name], rtol=0, atol=1e-12)
    for forces in pickled.get_forces(), atoms.calc.get_forces(atoms.copy()):
        assert_allclose(forces, expected["forces"], rtol=0, atol=1e-12)


def test_snapshots_are_exact_whatever_momenta_they_carry(model):
    atoms, dynamics = moving(model, 300)
    assert error(atoms, model) < 1e-12
    frames = [atoms.copy() for _ in dynamics.irun(4)]
    for frame in frames:
        frame.calc = atoms.calc
        assert error(frame, model) < 1e-12
    for seed in range(4):
        frame.rattle(1e-4, seed=seed)
        frame.set_momenta(np.random.default_rng(seed).normal(size=(len(atoms), 3)))
        assert error(frame, model) < 1e-12
    frame.positions += 1e-3 * frame.get_velocities()
    assert error(frame, model) < 1e-12


@pytest.mark.parametrize(
    "relax",
    [
        lambda atoms: BFGS(atoms, logfile=None).run(fmax=1e-8, steps=1500),
        lambda atoms: Langevin(atoms, 1.0, temperature_K=0, friction=0.1, fixcm=False).run(900),
    ],
    ids=["optimiser", "damping"],
)
def test_a_run_relaxes_to_the_end(model, relax):
    atoms, dynamics = moving(model, 300)
    dynamics.run(3)
    relax(atoms)
    assert np.abs(model.predict(atoms)["forces"]).max() < 1e-8


def test_numerical_forces_are_right_by_default(model):
    atoms = alloy(28)
    atoms.calc = Calculator(model)
    force, energies = atoms.get_forces()[0, 0], []
    for step in (1e-6, -2e-6):
        atoms.positions[0, 0] += step
        energies.append(atoms.get_potential_energy())
    assert np.diff(energies)[0] / 2e-6 == pytest.approx(force, abs=1e-7)
