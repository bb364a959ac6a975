import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ase import Atoms
from ase.calculators.calculator import PropertyNotImplementedError
from ase.io import Trajectory, read
from numpy.testing import assert_allclose
from support.structures import alloy, moving

from uqpot import Calculator, InputError


@pytest.mark.parametrize("precision", ["mixed", "double"])
def test_nve_conserves_energy_on_a_reused_neighbour_list(model, precision):
    atoms, dynamics = moving(model, 500, precision=precision)
    energies = []
    dynamics.attach(lambda: energies.append((atoms.get_total_energy(), atoms.get_kinetic_energy())))
    dynamics.run(600)
    total, kinetic = np.transpose(energies)
    assert np.ptp(total) < 3e-3 * np.ptp(kinetic)
    assert atoms.calc._predictor.runner.neighbours.searches < 30


def test_sigma_is_computed_only_when_asked_and_never_kept_for_moved_atoms(model):
    atoms, _ = moving(model, 0, precision="double")
    atoms.get_forces()
    assert not any("sigma" in name or name == "novelty" for name in atoms.calc.results)
    for n_moves in (2, 1):  # At a steady interval it would be foreseen.
        for name, expected in model.predict(atoms).items():
            assert_allclose(
                atoms.calc.get_property(name, atoms), expected, atol=1e-11, err_msg=name
            )
        for _ in range(n_moves):
            atoms.rattle(0.05)
            atoms.get_potential_energy()
            assert "force_sigma" not in atoms.calc.results


def test_one_calculator_follows_changes_of_atoms_cell_and_periodicity(model):
    calculator = Calculator(model, precision="double")
    swapped, slab, strained = alloy(21), alloy(21), alloy(21)
    swapped.numbers = 108 - swapped.numbers
    slab.pbc[2] = False
    strained.set_cell(strained.cell.array * 0.98)
    for atoms in (alloy(21), swapped, slab, alloy(21), strained, alloy(22, (2, 2, 1)), Atoms()):
        assert_allclose(calculator.get_forces(atoms), model.predict(atoms)["forces"], atol=1e-11)


def test_threads_agree_and_survive_a_fork(model):
    atoms = alloy(23, (4, 4, 4))
    one, two = (Calculator(model, "double", threads) for threads in (1, 2))
    for name in ("forces", "stresses", "force_sigma"):
        assert_allclose(two.get_property(name, atoms), one.get_property(name, atoms), atol=1e-12)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        forces = pool.apply_async(Calculator(model, "double", 2).get_forces, [atoms]).get(60)
    assert_allclose(forces, one.get_forces(atoms), atol=1e-12)


def test_it_pickles_and_writes_to_ase_trajectories(model, tmp_path):
    atoms, _ = moving(model, 0)
    sigma = atoms.calc.get_property("force_sigma", atoms)
    with Trajectory(tmp_path / "run.traj", "w") as trajectory:
        trajectory.write(atoms)
    atoms.write(tmp_path / "run.extxyz")
    for name in ("run.traj", "run.extxyz"):
        back = read(tmp_path / name)
        assert_allclose(back.get_forces(), atoms.get_forces(), atol=1e-7)
        held = back.calc.parameters if name == "run.traj" else back.arrays
        assert_allclose(held["force_sigma"], sigma, atol=1e-7)
        assert back.info["energy_sigma"] == pytest.approx(
            model.predict(atoms)["energy_sigma"], 1e-3
        )
    copied = pickle.loads(pickle.dumps(atoms))
    copied.rattle(0.01)
    assert_allclose(copied.get_forces(), atoms.calc.get_forces(copied), atol=1e-5)


def test_no_writer_gets_the_sigma_of_an_earlier_structure(model, tmp_path):
    atoms, _ = moving(model, 0)
    atoms.calc.get_property("force_sigma", atoms)
    other = atoms.copy()
    atoms.rattle(0.05)
    atoms.write(tmp_path / "moved.traj")
    back = read(tmp_path / "moved.traj")
    assert "force_sigma" not in back.calc.parameters and "energy_sigma" not in back.info
    other.rattle(0.05)
    Calculator(model).get_forces(other)
    assert "force_sigma" not in other.arrays and "energy_sigma" not in other.info


def test_properties_are_exported_with_sigma(model):
    atoms, _ = moving(model, 0)
    expected = model.predict(atoms)
    atoms.calc.get_property("force_sigma", atoms)
    for found in atoms.calc.export_properties(), atoms.get_properties(["forces", "force_sigma"]):
        for name in ("forces", "force_sigma"):
            assert_allclose(dict(found)[name], expected[name], atol=1e-11)


def test_set_changes_what_is_computed_and_a_bad_option_changes_nothing(model):
    atoms, calculator = alloy(25), Calculator(model, "mixed")
    mixed, double = calculator.get_forces(atoms), model.predict(atoms)["forces"]
    assert np.abs(mixed - double).max() > 1e-9
    assert calculator.set(precision="double") == {"precision": "double"}
    for options, cause in (({"precision": "half"}, "half"), ({"precison": "mixed"}, "Did you")):
        with pytest.raises(InputError, match=cause):
            calculator.set(**options)
    for each in calculator, pickle.loads(pickle.dumps(calculator)):
        assert each.todict() == {"precision": "double"}
        assert_allclose(each.get_forces(atoms), double, atol=1e-12)


def test_threads_may_share_one_calculator(model):
    calculator = Calculator(model)
    frames = [alloy(seed, (2, 2, 2 + seed % 3)) for seed in range(4)]

    def worst_error(atoms):
        expected = model.predict(atoms)["forces"]
        return max(np.abs(calculator.get_forces(atoms) - expected).max() for _ in range(60))

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(worst_error, frames)) < 1e-10


def test_running_a_model_does_not_import_torch(model_path):
    script = (
        "import sys, ase, uqpot\n"
        "atoms = ase.Atoms('Cu2', [[0, 0, 0], [0, 0, 2.4]])\n"
        "atoms.calc = uqpot.Calculator(sys.argv[1])\n"
        "uqpot.Guard(atoms, novelty_stop=1e9, stop=1e9)()\n"
        "print('torch' in sys.modules)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script, model_path], text=True) == "False\n"
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda a: a.numbers.put(3, 47), "Atom 3 is Ag.*It knows Cu, Au"),
        (lambda a: a.positions.put(7, np.nan), "atom 2: position is not finite"),
        (lambda a: a.positions.put(7, np.inf), "atom 2: position is not finite"),
        (
            lambda a: a.positions.put([0, 1, 2], a.positions[5] + a.cell[0]),
            "atoms 0 and 5: coincident",
        ),
        (lambda a: a.set_cell([0, 0, 0]), "periodic vectors are zero"),
        (lambda a: a.cell.array.put(0, np.nan), "not finite"),
    ],
)
def test_a_bad_structure_is_named_and_the_calculator_recovers(model, spoil, cause):
    calculator, good, bad = Calculator(model), alloy(24), alloy(24)
    expected = calculator.get_forces(good)
    spoil(bad)
    for _ in range(2):
        with pytest.raises(InputError, match=cause):
            calculator.get_forces(bad)
    assert_allclose(calculator.get_forces(good), expected, atol=1e-5)


def test_a_molecule_has_no_stress(model):
    with pytest.raises(PropertyNotImplementedError, match="three lattice vectors"):
        Calculator(model).get_stress(Atoms("Cu"))


def test_the_skin_is_dropped_for_unrelated_frames_and_comes_back_for_a_trajectory(model):
    calculator, atoms = Calculator(model, "double"), alloy(23, (2, 2, 2))
    found, pairs = calculator._predictor.runner.neighbours, []
    for frame in atoms, atoms[::-1], atoms:
        assert_allclose(calculator.get_forces(frame), model.predict(frame)["forces"], atol=1e-10)
        pairs.append(found.n_pairs)
    assert pairs[0] > 1.3 * pairs[1] == 1.3 * pairs[2]
    for step in range(5):
        atoms.rattle(0.03, seed=step)
        assert_allclose(calculator.get_forces(atoms), model.predict(atoms)["forces"], atol=1e-10)
    assert found.searches == 4
