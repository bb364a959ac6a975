"""Against real KLIFF, in the environment that `make test-kliff` builds."""

import numpy as np
import pytest
import torch
from ase import Atoms
from kliff.dataset import Dataset
from kliff.legacy import nn
from kliff.legacy.calculators import CalculatorTorch
from kliff.legacy.descriptors import SymmetryFunction
from kliff.models import NeuralNetwork
from numpy.testing import assert_allclose
from support.structures import alloy_frames

import uqpot
from uqpot.interop import kliff

CUTOFFS = {"Cu-Cu": 4.5, "Cu-Au": 4.5, "Au-Au": 4.5}
EVERY_KIND = {
    "g2": [{"eta": 0.1, "Rs": 1.5}, {"eta": 0.4, "Rs": 0.0}],
    "g1": None,
    "g3": [{"kappa": 0.7}],
    "g5": [{"zeta": 2, "lambda": -1, "eta": 0.02}],
    "g4": [{"zeta": 1.5, "lambda": 1, "eta": 0.01}],
}


def dataset(frames):
    plain = []
    for frame in frames:
        atoms = Atoms(frame.numbers, frame.positions, cell=frame.cell, pbc=True)
        atoms.info["energy"], atoms.arrays["forces"] = (
            frame.get_potential_energy(),
            frame.get_forces(),
        )
        plain.append(atoms)
    return Dataset.from_ase(ase_atoms_list=plain, energy_key="energy", forces_key="forces")


@pytest.mark.parametrize("functions", ["set51", "set30", EVERY_KIND])
def test_values_and_derivatives_equal_kliffs(functions):
    (configuration,) = dataset(alloy_frames(1)).get_configs()
    ours, theirs = (
        kind(CUTOFFS, "cos", functions).transform(configuration, fit_forces=True, fit_stress=True)
        for kind in (kliff.SymmetryFunction, SymmetryFunction)
    )
    for found, expected in zip(ours, theirs, strict=True):
        assert_allclose(found, expected, atol=1e-10)


def test_kliffs_calculator_takes_the_descriptor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames = alloy_frames(3)
    for frame in frames:
        frame.numbers[:] = frame.calc.atoms.numbers[:] = 29

    def predictions(kind):
        descriptor = kind({"Cu-Cu": 4.5}, "cos", "set30", normalize=True)
        torch.manual_seed(0)
        network = NeuralNetwork(descriptor)
        network.add_layers(nn.Linear(descriptor.get_size(), 5), nn.Tanh(), nn.Linear(5, 1))
        calculator = CalculatorTorch(network)
        calculator.create(dataset(frames).get_configs(), reuse=False)
        results = calculator.compute(next(iter(calculator.get_compute_arguments(3))))
        return [torch.stack(results[name]).detach().numpy() for name in ("energy", "forces")]

    for found, expected in zip(
        *map(predictions, (kliff.SymmetryFunction, SymmetryFunction)), strict=True
    ):
        assert np.abs(expected).max() > 0.01
        assert_allclose(found, expected, atol=1e-4)


def test_a_dataset_trains_the_same_model_as_its_frames(train_fixed):
    frames, valid = alloy_frames(10), alloy_frames(10, 100)
    for atoms in frames + valid:  # The dataset holds none, and they would calibrate stress σ.
        del atoms.calc.results["stress"]
    ours = train_fixed(frames, valid=valid, stress_weight=0)
    theirs = train_fixed(dataset(frames), valid=dataset(valid), stress_weight=0)
    for name, expected in ours.predict(valid[0]).items():
        assert_allclose(theirs.predict(valid[0])[name], expected, atol=1e-9, err_msg=name)


def test_unequal_cutoffs_are_refused():
    with pytest.raises(uqpot.InputError, match="one cutoff"):
        kliff.SymmetryFunction(CUTOFFS | {"Cu-Au": 4.0}, "cos", "set30")
