"""Seeded random cells, species and function sets against the plain reference."""

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.neighborlist import neighbor_list
from numpy.testing import assert_allclose
from support import reference

import uqpot
from uqpot.descriptors import ACSF, Function
from uqpot.descriptors.functions import CUTOFF_SHAPES
from uqpot.potentials.model.model_file import ElementParameters, Parameters
from uqpot.uq.frozen import FrozenNetwork


def random_case(seed):
    rng = np.random.default_rng(seed)
    elements = rng.choice(["H", "C", "Si", "Cu", "W"], rng.integers(1, 5), replace=False).tolist()
    blind = rng.random() < 0.25

    def function(centre):
        kind = str(rng.choice(["g1", "g2", "g3", "g4", "g5", "legendre"]))
        count = 0 if blind else 1 if kind in ("g1", "g2", "g3") else 2
        cutoff, eta, shift = rng.choice([3.1, 3.7, 4.2]), rng.uniform(0, 0.8), rng.uniform(0, 3)
        rest = {
            "g1": (),
            "g2": (eta, shift),
            "g3": (4 * eta,),
            "legendre": (eta, shift, rng.integers(9), 0, *rng.random(2)),
        }.get(kind, (eta / 4, shift, rng.choice([1, 2, 5, 8, 9, 2.7]), rng.choice([-1, 1, 0.4])))
        neighbours = tuple(rng.choice(elements, count).tolist())
        return Function(kind, centre, neighbours, *map(float, (cutoff, *rest)))

    functions = tuple(function(centre) for centre in elements for _ in range(rng.integers(1, 9)))
    acsf = ACSF(tuple(elements), functions, str(rng.choice(CUTOFF_SHAPES)), rng.uniform(0, 0.8))
    while True:
        count = rng.integers(1, 8)
        cell = np.diag(rng.uniform(2.5, 6, 3)) + rng.normal(0, 0.6, (3, 3))
        scaled, pbc = rng.uniform(-0.2, 1.2, (count, 3)), rng.random(3) < 0.75
        atoms = Atoms(rng.choice(elements, count), scaled @ cell, cell=cell, pbc=pbc)
        if atoms.get_volume() > 10 * count and not len(neighbor_list("i", atoms, 0.9)):
            return acsf, atoms, rng


@pytest.mark.parametrize("seed", range(20))
def test_a_random_potential_matches_the_reference_after_saving(seed, instruction_set, tmp_path):
    acsf, atoms, rng = random_case(seed)
    elements = []
    for size in acsf.sizes:
        width = rng.integers(1, 12)
        layer, readout = (rng.normal(0, 0.3, k) for k in ((width, size + 1), (1, width + size + 1)))
        network = FrozenNetwork((layer,), ("tanh",), readout)
        elements.append(ElementParameters(rng.normal(), rng.normal(size=size), (network,)))
    uqpot.Model.from_parameters(Parameters(acsf, tuple(elements))).save(tmp_path / "m")
    model = uqpot.load(tmp_path / "m")

    positions = torch.tensor(atoms.positions, requires_grad=True)
    values = reference.descriptor(acsf, atoms, positions)
    energy, one = 0 * positions.sum(), torch.ones(1)
    for row, index in zip(values, acsf.element_indices(atoms.numbers), strict=True):
        own = elements[index]
        inputs = torch.cat([row[: len(own.shift)] - torch.tensor(own.shift), one])
        hidden = torch.tanh(torch.tensor(own.networks[0].layers[0]) @ inputs)
        read = torch.tensor(own.networks[0].readout[0]) @ torch.cat([hidden, inputs])
        energy = energy + own.reference_energy + read
    forces = -torch.autograd.grad(energy, positions)[0].numpy()

    assert_allclose(model.descriptor.values(atoms), values.detach(), atol=1e-10)
    for precision, tolerance in ("double", 1e-9), ("mixed", 1e-3):
        atoms.calc = uqpot.Calculator(model, precision=precision)
        assert atoms.get_potential_energy() == pytest.approx(energy.item(), abs=tolerance)
        assert_allclose(atoms.get_forces(), forces, atol=tolerance)


def test_a_model_cannot_claim_unbounded_working_memory():
    shifts = np.linspace(0, 5, 4000)
    acsf = ACSF(("H",), tuple(Function("g2", "H", (), 5.0, 1.0, float(each)) for each in shifts))
    with pytest.raises(uqpot.InputError, match="over 2 GB of working memory"):
        acsf.values(Atoms("H", cell=[0.305] * 3, pbc=True))
