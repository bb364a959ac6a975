"""precision auto: double for static work, and mixed for dynamics."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.lammps import PAIR, TYPES, dump, dumped, lmp, setup, show, shown
from support.structures import alloy, moving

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


def test_time_steps_are_mixed_but_differences_within_them_are_not(model):
    in_lammps(
        "",
        MOVE
        + "fix slope all numdiff 2 1e-6\nrun 2\n"
        + dump("x y z fx f_slope[1]", "within.dump")
        + "unfix slope\nrun 3\n"
        + dump("x y z fx"),
    )
    within = dumped("within.dump")
    assert_allclose(within[:, 4], within[:, 3], atol=1e-4)
    atoms = alloy(27)
    atoms.positions = dumped()[:, :3]
    assert 1e-9 < np.abs(dumped()[:, 3] - model.predict(atoms)["forces"][:, 0]).max() < 1e-4


def test_monte_carlo_within_dynamics_compares_energies_of_one_precision(model):
    in_lammps("", MOVE + "fix mc all widom 1 1 1 7 3000\nrun 1\n" + show("f_mc[2]"))
    auto = Path("out.txt").read_text()
    in_lammps("double", MOVE + "fix mc all widom 1 1 1 7 3000\nrun 1\n" + show("f_mc[2]"))
    assert float(auto) == pytest.approx(shown()[0], rel=1e-10, abs=0) != 0


def error(atoms, model):
    return np.abs(atoms.get_forces() - model.predict(atoms)["forces"]).max()


def test_ase_is_mixed_only_while_momenta_show_dynamics(model):
    atoms, dynamics = moving(model, 300)
    for _ in range(3):
        assert 1e-9 < error(atoms, model) < 1e-4
        dynamics.run(1)
    for _ in range(2):  # The first move may still be a step of dynamics.
        atoms.positions[0] += 1e-6
        atoms.get_forces()
    assert error(atoms, model) < 1e-12
    dynamics.run(2)
    assert error(atoms, model) > 1e-9
    atoms.set_momenta(None)
    assert error(atoms, model) < 1e-12


def test_numerical_forces_are_right_by_default(model):
    atoms = alloy(28)
    atoms.calc = Calculator(model)
    force, energies = atoms.get_forces()[0, 0], []
    for step in (1e-6, -2e-6):
        atoms.positions[0, 0] += step
        energies.append(atoms.get_potential_energy())
    assert np.diff(energies)[0] / 2e-6 == pytest.approx(force, abs=1e-7)
