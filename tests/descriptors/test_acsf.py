import numpy as np
import pytest
import torch
from ase import Atoms
from ase.io import read
from ase.neighborlist import neighbor_list
from numpy.testing import assert_allclose
from support.descriptors import assert_matches_reference, every_kind, weighted_case
from support.structures import CELLS, alloy

from uqpot import InputError, _native
from uqpot.descriptors import ACSF, Function
from uqpot.descriptors.functions import CUTOFF_SHAPES


@pytest.mark.parametrize("name", CELLS)
def test_any_cell_matches_the_reference(name, instruction_set):
    assert_matches_reference(every_kind(), CELLS[name])


@pytest.mark.parametrize("shape", CUTOFF_SHAPES)
def test_every_cutoff_shape_matches_the_reference(shape, instruction_set):
    assert_matches_reference(every_kind(shape, alpha=0.6), alloy(3, (1, 1, 1)))


def test_element_blind_functions_match_the_reference():
    assert_matches_reference(every_kind(blind=True), alloy(4))


def test_element_weighted_functions_match_the_reference(instruction_set):
    assert_matches_reference(*weighted_case())


def test_weighted_functions_grow_linearly_with_the_elements():
    symbols = ["Ti", "V", "Cr", "Fe", "Co", "Ni", "Cu", "Zn"]
    widths = [ACSF.preset("default", symbols[:count], 5.0).width for count in (4, 6, 8)]
    assert widths[2] - widths[1] == widths[1] - widths[0] <= 16


@pytest.mark.parametrize("degree", range(9))
def test_every_degree_matches_the_reference(degree):
    function = Function("legendre", "Cu", (), 4.0, 0.5, 2.0, degree, 0, 0.3, 3.0)
    atoms = alloy(5, (1, 1, 1))
    atoms.numbers[:] = 29
    assert_matches_reference(ACSF(("Cu",), (function,)), atoms)


@pytest.mark.parametrize("step", [1, -1])
def test_many_shells_of_unequal_degree_match_the_reference(step, instruction_set):
    degrees = [8, 7, 7, 5, 4, 4, 3, 2, 1, 1, 1, 0][::step]
    functions = [
        Function("legendre", "Cu", (), 4.0, 0.5, 0.3 * k, degree, 0, 0.4, 0.3 * k)
        for k, degree in enumerate(degrees)
    ]
    atoms = alloy(5, (1, 1, 1))
    atoms.numbers[:] = 29
    assert_matches_reference(ACSF(("Cu",), tuple(functions)), atoms)


@pytest.mark.parametrize("frame", [0, 8, 12, 24])
@pytest.mark.parametrize("blind", [True, False])
def test_presets_equal_kliff(data, frame, blind, instruction_set):
    atoms = read(data / "mlearn/Si-test.extxyz", frame)
    kliff = np.load(data / "peers/kliff/Si-test-descriptors.npz")
    for name in ("set30", "set51"):
        pairs = ACSF.preset(name, ["Si"], 5.5, element_blind=blind).jacobian(atoms)
        assert_allclose(pairs.values, kliff[f"{name}_{frame}"], rtol=0, atol=1e-10)
    gradient = pairs.by_position().sum(axis=0)
    assert_allclose(gradient, kliff[f"set51_sum_gradient_{frame}"], rtol=0, atol=1e-10)


def test_channels_add_up_to_the_element_blind_preset():
    atoms, elements = alloy(6), ["Cu", "Au"]
    resolved = ACSF.preset("set51", elements, 4.5).values(atoms)
    radial, angular = resolved[:, :16].reshape(-1, 2, 8), resolved[:, 16:].reshape(-1, 3, 43)
    blind = ACSF.preset("set51", elements, 4.5, element_blind=True).values(atoms)
    assert_allclose(np.hstack([radial.sum(1), angular.sum(1)]), blind, atol=1e-12)


def test_torch_gradients_in_positions_cell_and_through_forces():
    atoms, acsf = alloy(7, (1, 1, 1)), every_kind()
    positions = torch.tensor(atoms.positions, requires_grad=True)
    cell = torch.tensor(atoms.cell.array, requires_grad=True)

    def describe(positions, cell):
        return acsf.torch(atoms.numbers, positions, cell, atoms.pbc)

    def forces(weights):
        energy = torch.tanh(describe(positions, cell) @ weights).sum()
        return torch.autograd.grad(energy, (positions, cell), create_graph=True)

    assert torch.autograd.gradcheck(describe, (positions, cell))
    weights = torch.linspace(-0.2, 0.2, acsf.width, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(forces, weights)
    with pytest.raises(NotImplementedError, match="second derivative"):
        torch.autograd.grad(forces(weights)[0].square().sum(), positions)


def test_a_reused_neighbour_list_misses_no_pair_under_motion_and_strain():
    acsf, atoms, rng = every_kind(), alloy(8, (2, 2, 2)), np.random.default_rng(0)
    reused = _native.Neighbours(acsf.cutoff, skin=1.0)
    for _ in range(60):
        atoms.positions += rng.normal(0, 0.03, (len(atoms), 3))
        strain = np.eye(3) * 0.997 + rng.normal(0, 0.004, (3, 3))
        atoms.set_cell(atoms.cell.array @ strain, scale_atoms=True)
        kept = acsf._kernel().values(acsf.neighbour_list(atoms, reused))
        assert_allclose(kept, acsf.values(atoms), atol=1e-11)
    assert 1 < reused.searches < 15
    assert acsf.neighbour_list(atoms).n_pairs == len(neighbor_list("i", atoms, acsf.cutoff))


def test_thousands_of_neighbours_work_and_more_are_refused():
    functions = Function("g1", "H", (), 5.0), Function("g4", "H", (), 5.0, 0, 0, 1, 1)
    acsf = ACSF(("H",), functions, "hard")
    dense = Atoms("H", cell=[0.55] * 3, pbc=True)
    values = acsf.values(dense)[0]
    assert values[0] == len(neighbor_list("i", dense, 5.0)) > 3000
    assert np.isfinite(values[1])
    with pytest.raises(InputError, match="20000 neighbours"):
        acsf.values(Atoms("H", cell=[0.2] * 3, pbc=True))
    with pytest.raises(InputError, match="so small or so flat"):
        acsf.values(Atoms("H", cell=[1e-6, 5, 5], pbc=True))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (Function("g7", "Cu", (), 4.0), "Unknown symmetry function"),
        (Function("g2", "Ag", (), 4.0), "Unknown element"),
        (Function("g2", "Cu", (), float("nan")), "cutoff"),
        (Function("g2", "Cu", (), 4.0, -1.0), "eta"),
        (Function("g4", "Cu", (), 4.0, 0.1, 0, 0.5, 1), "zeta"),
        (Function("g4", "Cu", ("Cu",), 4.0, 0.1, 0, 1, 1), "2 neighbour"),
    ],
)
def test_a_bad_function_is_named(function, cause):
    with pytest.raises(InputError, match=cause):
        ACSF(("Cu",), (function,))
