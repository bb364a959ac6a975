"""Doubt and the shape of force σ in every engine and host, against plain NumPy."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from ase.io import read, write
from numpy.testing import assert_allclose
from support import doubt as reference
from support.lammps import PAIR, TYPES, dump, dumped, lmp, setup
from support.structures import CELLS, alloy

import uqpot
from uqpot import tensor_files

ARCHIVE = Path(__file__).parents[2] / "archive"
EARLIER = ["1/potentials/ensemble", "1/potentials/mve", "2/potentials/zbl", "2/potentials/learned"]


def varied():
    """A slab with a close pair, an adatom, and a layer of one element."""
    atoms = alloy(5, (3, 3, 3), rattle=0.05, strain=0)
    atoms.cell[2, 2] += 4
    atoms.numbers[atoms.positions[:, 0] < 2.5] = 29
    atoms.positions[50] += 0.3 * (atoms.positions[49] - atoms.positions[50])
    atoms.positions[atoms.positions[:, 2].argmax(), 2] += 1.5
    return atoms


def tuned(model):
    """With numbers that differ by element, and let each part of the formula lead somewhere."""
    found = model.predict(varied())
    knee = np.median(
        found["force_sigma_epistemic"] * found["force_sigma_raw"] / found["force_sigma"]
    )
    shape = {
        "knees": [0.2 * knee, 0.3 * knee],
        "ceilings": [2 * knee, 3 * knee],
        "rises": [0.3, 0.5],
    }
    shape |= {
        "exponent": [0.7],
        "sigma_limits": np.median(found["force_sigma"]) * np.array([1, 0.5]),
    }
    trust = model.parameters.trust | {name: np.array(each) for name, each in shape.items()}
    landmarks = {k: 0.2 * v if "slope" in k else v for k, v in model.parameters.landmarks.items()}
    return uqpot.Model.from_parameters(replace(model.parameters, trust=trust, landmarks=landmarks))


def assert_follows(model, atoms, precision="double", device="cpu"):
    found = model.predictor(precision, device=device).predict(atoms, ["doubt", "force_sigma"])
    tolerance = 1e-8 if precision == "double" else 2e-3
    assert_allclose(found["force_sigma"], reference.force_sigma(model, atoms), tolerance, 1e-12)
    assert_allclose(found["doubt"], reference.doubt(model, atoms), tolerance)


def test_each_part_leads_on_some_atoms_of_the_test_structure(model):
    parts = reference.parts(tuned(model), varied())
    assert {[*parts][k] for k in np.argmax([*parts.values()], axis=0)} == {*parts} - {"novelty"}


@pytest.mark.parametrize("precision", ["double", "mixed"])
def test_every_instruction_set_follows_the_formula(model, instruction_set, precision):
    assert_follows(tuned(model), varied(), precision)


@pytest.mark.parametrize("precision", ["double", "mixed"])
def test_the_gpu_follows_it(model, gpu, precision):
    assert_follows(tuned(model), varied(), precision, gpu)


@pytest.mark.parametrize("name", CELLS)
def test_any_cell_follows_it_with_only_its_own_elements_expanded(model, name):
    assert_follows(model, CELLS[name])


@pytest.mark.parametrize("method", ["laplace", "ensemble", "mve"])
def test_other_methods_on_fixed_functions_follow_it(trained, method):
    model = trained(method=method)
    assert_follows(model if method == "mve" else tuned(model), varied())


def test_sigma_is_the_same_with_and_without_doubt(model):
    alone, both = (model.predict(varied(), ["force_sigma", *more]) for more in ([], ["doubt"]))
    assert np.array_equal(alone["force_sigma"], both["force_sigma"])
    assert "novelty" not in both  # It would cost a tenth of a step.


def test_single_precision_keeps_a_distance_far_from_the_middle_of_the_landmarks(model):
    far = {
        k: np.vstack([v, v[:9] + 100])
        for k, v in model.parameters.landmarks.items()
        if "points" in k
    }
    moved = replace(model.parameters, landmarks=model.parameters.landmarks | far)
    moved = tuned(uqpot.Model.from_parameters(moved))
    found = moved.predictor("mixed").predict(varied(), ["doubt"])["doubt"]
    ratios = found / reference.doubt(moved, varied())
    # Of two landmarks that are nearly as near, rounding may take the further, which is the safe
    # side.
    assert np.mean(abs(ratios - 1) < 2e-3) > 0.9 and ratios.min() > 1 - 2e-3


@pytest.mark.parametrize("name", EARLIER)
def test_earlier_files_take_their_limits_from_their_record(name):
    assert_follows(uqpot.load(ARCHIVE / f"{name}.uqpot"), varied())


def test_a_name_in_the_record_is_not_taken_for_its_limits():
    model = uqpot.load(ARCHIVE / "2/potentials/learned.uqpot")
    arrays, metadata = tensor_files.from_bytes(model.content)
    decoy = {'a "calibration": {\\': {"calibration": {"limits": [1e-9, 1e-9]}, "é}": "],"}}
    metadata["record"] = json.dumps(decoy | json.loads(metadata["record"]))
    renamed = uqpot.Model(tensor_files.to_bytes(arrays, metadata))
    assert np.array_equal(*(m.predict(varied(), "doubt")["doubt"] for m in (model, renamed)))


def test_a_sigma_that_is_not_finite_gives_a_huge_doubt(model):
    elements = [replace(each, force_scale=1e200) for each in model.parameters.elements]
    broken = uqpot.Model.from_parameters(replace(model.parameters, elements=tuple(elements)))
    assert (broken.predict(alloy(), "doubt")["doubt"] == 1e30).all()


def test_the_calculator_and_the_command_give_it_by_atom(model, model_path, gpu, cli, tmp_path):
    atoms, expected = varied(), reference.doubt(model, varied())
    atoms.calc = uqpot.Calculator(model)
    assert_allclose(atoms.calc.get_property("doubt", atoms), expected, 1e-8)
    assert_allclose(atoms.arrays["doubt"], expected, 1e-8)
    positions = torch.tensor(atoms.positions, device=gpu)
    found = uqpot.Calculator(model, device=gpu).evaluate(atoms, positions, ["doubt"])["doubt"]
    assert_allclose(found.cpu(), expected, 1e-8)
    write(tmp_path / "in.extxyz", varied())
    assert cli("predict", model_path, tmp_path / "in.extxyz", "-o", tmp_path / "out.extxyz")[0] == 0
    assert_allclose(read(tmp_path / "out.extxyz").arrays["doubt"], expected, 1e-5)


class TestLammps:
    @pytest.fixture(autouse=True)
    def folder(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)

    @pytest.mark.parametrize("device", ["cpu", "cuda"])
    @pytest.mark.parametrize("announced", [True, False])
    def test_two_ranks_follow_the_formula(self, model, gpu, device, announced):
        """A dump announces its steps, so doubt comes with the forces, and otherwise after σ."""
        atoms, model = varied(), tuned(model)
        model.save("m.uqpot")
        computes = "compute s all uqpot/atom force_sigma\ncompute d all uqpot/atom doubt\n"
        columns = "c_s c_d fx fy fz"
        early = f"dump 1 all custom 1 early.dump {columns}\n" * announced
        pair = PAIR.replace("double", f"double device {device}")
        lmp(setup(atoms, TYPES) + pair + computes + early + "run 0\n" + dump(columns), ranks=2)
        assert_allclose(dumped()[:, 0], reference.force_sigma(model, atoms), 1e-8)
        assert_allclose(dumped()[:, 1], reference.doubt(model, atoms), 1e-8)
        assert_allclose(dumped()[:, 2:], model.predict(atoms)["forces"], atol=1e-9)

    @pytest.mark.parametrize("name", EARLIER[::3])
    def test_earlier_files_need_no_python(self, name):
        pair = PAIR.replace("m.uqpot", f'"{ARCHIVE / name}.uqpot"')
        lmp(f"{setup(varied(), TYPES)}{pair}compute d all uqpot/atom doubt\nrun 0\n{dump('c_d')}")
        expected = reference.doubt(uqpot.load(ARCHIVE / f"{name}.uqpot"), varied())
        assert_allclose(dumped()[:, 0], expected, 1e-8)

    def test_a_model_without_sigma_has_none(self):
        model = uqpot.load(ARCHIVE / "2/potentials/imported.uqpot")
        with pytest.raises(uqpot.InputError, match=r"no doubt.*uqpot calibrate"):
            model.predict(alloy(), "doubt")
        model.save("m.uqpot")
        script = f"{setup(varied(), TYPES)}{PAIR}compute d all uqpot/atom doubt\nrun 0\n"
        assert "no doubt. Add uncertainty with 'uqpot calibrate'" in lmp(script, check=False).stdout
