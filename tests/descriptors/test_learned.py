"""The learned descriptor's values and derivatives, on random weights."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from support import reference
from support.structures import CELLS, alloy

import uqpot
from uqpot import _native
from uqpot.descriptors import learned
from uqpot.descriptors.learned import Learned
from uqpot.descriptors.native_expansion import NativeExpansion
from uqpot.descriptors.plain_expansion import PlainExpansion
from uqpot.descriptors.shape import Pairs, Shape
from uqpot.potentials.model.model_file import ElementParameters, Parameters
from uqpot.uq.frozen import FrozenNetwork

SIZES = [(0, 2, 2, 2), (2, 4, 2, 3), (10, 6, 4, 4), (12, 6, 2, 5), (4, 2, 6, 6)]


def random_descriptor(size=SIZES[2], fits=1):
    shape, rng = Shape(("Cu", "Au"), 4.6, 11, *size), np.random.default_rng(0)
    tables = rng.normal(0, 0.3, (fits, 2, 2, 14, shape.radial + shape.angular))
    tables[..., -3:, :] = 0
    return Learned(shape, tables, rng.normal(size=(fits, min(size[3], 4), size[2], size[1])))


def linear_model(descriptor, weights=(1.0,)):
    rows = np.random.default_rng(1).normal(size=(2, len(weights), 1, descriptor.width + 1))
    elements = tuple(
        ElementParameters(
            0.0, np.zeros(descriptor.width), tuple(FrozenNetwork((), (), r) for r in own)
        )
        for own in rows
    )
    per_fit = (1,) * len(weights)
    return uqpot.Model.from_parameters(
        Parameters(descriptor, elements, weights, networks_per_fit=per_fit)
    ), rows


@pytest.mark.parametrize("name", CELLS)
def test_values_on_any_cell_match_the_reference(name, instruction_set):
    descriptor, atoms = random_descriptor(), CELLS[name]
    expected = reference.learned_descriptor(descriptor, atoms)
    assert expected.shape == (len(atoms), descriptor.width) == (len(atoms), 151)
    assert_allclose(descriptor.values(atoms), expected, atol=1e-10)
    tensors = (torch.tensor(each) for each in (atoms.positions, atoms.cell.array))
    assert_allclose(descriptor.torch(atoms.numbers, *tensors, atoms.pbc), expected, atol=1e-10)


@pytest.mark.parametrize("size", SIZES)
def test_every_size_runs_alike_in_every_engine(size, instruction_set, gpu):
    descriptor, atoms = random_descriptor(size), alloy(3, (3, 2, 1))
    (model, rows), values = (
        linear_model(descriptor),
        reference.learned_descriptor(descriptor, atoms),
    )
    own = rows[descriptor.element_indices(atoms.numbers), 0, 0]
    out = model.predict(atoms)
    assert_allclose(out["energies"], (own[:, :-1] * values).sum(1) + own[:, -1], atol=1e-9)
    slopes = descriptor.jacobian(atoms).by_position()
    assert_allclose(out["forces"], -np.einsum("id,idja->ja", own[:, :-1], slopes), atol=1e-9)
    for precision, device, tolerance in (("mixed", "cpu", 1e-4), ("double", "cuda", 1e-11)):
        found = uqpot.Calculator(model, precision, device=device).get_forces(atoms)
        assert_allclose(found, out["forces"], atol=tolerance * abs(out["forces"]).max())


@pytest.mark.parametrize("name", CELLS)
def test_the_gpu_matches_on_any_cell(gpu, name):
    model, _ = linear_model(random_descriptor(fits=2), (0.3, 0.7))
    calculator = uqpot.Calculator(model, "double", device="cuda")
    for result, expected in model.predict(CELLS[name]).items():
        found = calculator.get_property(result, CELLS[name])
        assert_allclose(found, expected, 1e-8, 1e-9, err_msg=result)


@pytest.mark.parametrize("weights", [(0.2, 0.5, 0.3), (0.0, 1.0, 0.0)])
def test_each_fit_has_its_own_radial_functions(weights, instruction_set):
    descriptor, atoms = random_descriptor(fits=3), alloy(4)
    (model, rows), energies = linear_model(descriptor, weights), []
    for fit in range(3):
        own = rows[descriptor.element_indices(atoms.numbers), fit, 0]
        values = reference.learned_descriptor(descriptor.of_fit(fit), atoms)
        energies.append((own[:, :-1] * values).sum() + own[:, -1].sum())
    out = model.predict(atoms)
    assert out["energy"] == pytest.approx(np.dot(weights, energies))
    assert out["energy_sigma"] == pytest.approx(np.std(energies))
    expected = reference.finite_difference_forces(atoms, lambda a: model.predict(a)["energy"])
    for forces in out["forces"], model.predict(atoms, ["forces"])["forces"]:
        assert_allclose(forces, expected, atol=1e-6)


def test_the_jacobian_is_autograds_in_positions_and_strain():
    descriptor, atoms = random_descriptor(SIZES[1]), alloy(5, (1, 1, 1))

    def values(positions, strain):
        moved, cell = positions + positions @ strain, torch.tensor(atoms.cell.array)
        return descriptor.torch(atoms.numbers, moved, cell + cell @ strain, atoms.pbc)

    start = torch.tensor(atoms.positions), torch.zeros(3, 3, dtype=torch.float64)
    by_position, by_strain = torch.autograd.functional.jacobian(values, start)
    found = descriptor.jacobian(atoms)
    assert_allclose(found.by_position(), by_position, atol=1e-10)
    assert_allclose(
        found.by_strain(), by_strain[..., [0, 1, 2, 1, 0, 0], [0, 1, 2, 2, 2, 1]], atol=1e-9
    )


def test_a_structure_larger_than_a_chunk_is_whole(monkeypatch):
    descriptor, atoms = random_descriptor(SIZES[0]), alloy(6, (2, 2, 1))
    whole = descriptor.jacobian(atoms)
    monkeypatch.setattr(learned, "_CHUNK_ATOMS", 5)
    for found, expected in zip(descriptor.jacobian(atoms), whole, strict=True):
        assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 2e-5)])
def test_the_kernels_backward_passes_are_autograds(size, dtype, tolerance, instruction_set):
    assert_passes_are_autograds(size, dtype, tolerance, "cpu")


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 2e-5)])
def test_the_gpus_backward_passes_are_autograds(size, dtype, tolerance, gpu):
    assert_passes_are_autograds(size, dtype, tolerance, gpu)


def assert_passes_are_autograds(size, dtype, tolerance, device):
    descriptor, atoms = random_descriptor(size), alloy(0, (3, 2, 2))[:37]
    *indices, vectors = (torch.as_tensor(a, device=device) for a in descriptor.shape.pairs(atoms))
    seeds = np.random.default_rng(0).normal(size=(len(atoms), descriptor.width))
    table, mix, seeds = (
        torch.tensor(each, dtype=dtype, device=device, requires_grad=True)
        for each in (descriptor.tables[0], descriptor.mixes[0], seeds)
    )

    def results(kind):
        expansion = kind(descriptor.shape, Pairs(*indices, vectors.to(dtype)), table, mix)
        pulls = *expansion.pull(seeds, True), expansion.pull(seeds.sin(), False)[0]
        loss = sum(each.square().sum() for each in (expansion.values, *pulls))
        by_table, *others = torch.autograd.grad(loss, [table, mix, seeds])
        found = expansion.values, *pulls, by_table[:, :, :-3], *others
        return [each.detach().cpu() for each in found]

    for found, expected in zip(results(NativeExpansion), results(PlainExpansion), strict=True):
        assert_allclose(found, expected, rtol=0, atol=tolerance * expected.abs().max())


def test_bad_shapes_and_pairs_are_refused():
    descriptor, atoms = random_descriptor(), alloy(0)
    for size, cause in (
        ((2, 3, 2, 4), "in pairs"),
        ((2, 2, 2, 7), "2 to 6"),
        ((70, 2, 2, 4), "64"),
    ):
        with pytest.raises(uqpot.InputError, match=cause):
            Shape(("Cu",), 4.0, 8, *size).native()
    pairs, weights = descriptor.shape.pairs(atoms), (descriptor.tables[0], descriptor.mixes[0])
    for spoiled in pairs._replace(kinds=pairs.kinds + 1), pairs._replace(counts=pairs.counts + 1):
        with pytest.raises(uqpot.InputError, match="out of range"):
            _native.DoubleBatch(descriptor.shape.native(), *spoiled, *weights)
    atoms.positions[3] = atoms.positions[5]
    with pytest.raises(uqpot.InputError, match="atoms 3 and 5: coincident"):
        descriptor.values(atoms)
