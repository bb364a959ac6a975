"""Fixed functions in the CUDA back end: on the host by default, and on a GPU with --gpu."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from support.descriptors import assert_matches_reference, every_kind, weighted_case
from support.structures import CELLS, alloy

from uqpot.descriptors.functions import CUTOFF_SHAPES


@pytest.mark.parametrize("name", CELLS)
def test_descriptors_of_any_cell_match_the_reference(gpu, name):
    assert_matches_reference(every_kind(), CELLS[name], gpu)


@pytest.mark.parametrize("shape", CUTOFF_SHAPES)
def test_every_cutoff_shape_matches_the_reference(gpu, shape):
    assert_matches_reference(every_kind(shape, blind=True), alloy(3, (1, 1, 1)), gpu)


def test_element_weighted_functions_match_the_reference(gpu):
    assert_matches_reference(*weighted_case(), gpu)


@pytest.mark.parametrize("name", CELLS)
def test_forward_products_equal_the_cpus_jacobian(gpu, name):
    acsf, atoms = every_kind(), CELLS[name]
    tangents = np.random.default_rng(0).normal(size=(len(atoms), 3))
    positions = torch.tensor(atoms.positions, device=gpu, requires_grad=True)
    values = acsf.torch(atoms.numbers, positions, positions.new_tensor(atoms.cell.array), atoms.pbc)
    seeds = torch.zeros_like(values, requires_grad=True)
    (gradient,) = torch.autograd.grad(values, positions, seeds, create_graph=True)
    (changes,) = torch.autograd.grad(gradient, seeds, positions.new_tensor(tangents))
    assert changes.device == positions.device
    expected = np.einsum("idja,ja->id", acsf.jacobian(atoms).by_position(), tangents)
    assert_allclose(changes.cpu(), expected, atol=1e-9)
