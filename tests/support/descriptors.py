"""Sets of symmetry functions, and their check against the plain reference."""

import numpy as np
import torch
from numpy.testing import assert_allclose

from support import reference
from support.structures import alloy
from uqpot.descriptors import ACSF, Function


def every_kind(shape="cosine", alpha=0.0, blind=False):
    functions = []
    for centre, other in (("Cu", "Au"), ("Au", "Cu")):
        one, like, unlike = ((), (), ()) if blind else ((other,), (centre,) * 2, (other, centre))
        functions += [
            Function("g1", centre, one, 4.0),
            Function("g2", centre, one, 4.4, 0.7, 2.1),
            Function("g3", centre, one, 4.4, 3.3),
            Function("g4", centre, like, 4.4, 0.02, 0.0, 1, -1),
            Function("g4", centre, like, 4.4, 0.02, 0.0, 7, -1),
            Function("g4", centre, like, 4.4, 0.05, 1.5, 16, 1),
            Function("g4", centre, unlike, 4.0, 0.05, 0.0, 2.5, -1),
            Function("g4", centre, unlike, 4.0, 0.05, 0.0, 3, -1),
            Function("g5", centre, like, 4.4, 0.1, 1.0, 3, -0.6),
            Function("g5", centre, unlike, 4.0, 0.1, 0.0, 8 if centre == "Cu" else 2, 1),
            Function("g5", centre, unlike, 4.4, 0.1, 0.0, 12, 1),
            Function("g5", centre, like, 4.4, 0.1, 0.0, 1.5, -1),
            Function("legendre", centre, unlike, 4.4, 0.5, 2.0, 3, 0, 0.3, 3.0),
            Function("legendre", centre, like, 4.4, 0.5, 2.0, 0, 0, 0.3, 3.0),
        ]
    return ACSF(("Cu", "Au"), tuple(functions[:-1]), shape, alpha)


def compact_kinds():
    """With more angles in one shell than the kernel takes at once. H and He keep weights small."""
    functions = []
    for centre, other in (("H", "He"), ("He", "H")):
        like, unlike, pooled = (centre,) * 2, (other, centre), ("Z", "Z")
        cases = [
            ("compact", (other,), -4.0, 4.0, "poly1", True, ()),
            ("compact", ("Z",), 2.0, 4.4, "exponential", False, ()),
            ("compact-narrow", like, -4.4, 4.4, "poly3", True, (0, 120)),
            ("compact-narrow", pooled, 1.0, 4.4, "poly2", False, (-90, 90)),
            ("compact-wide", like, 3.0, 4.4, "poly4", False, (90, 270)),
            ("compact-wide", pooled, -3.2, 3.2, "exponential", False, (0, 180)),
            *(
                ("compact-wide", unlike, -4.4, 4.4, "poly2", True, (left, left + 70))
                for left in range(0, 111, 11)
            ),
        ]
        functions += [
            Function(
                kind,
                centre,
                named,
                cutoff,
                shift=inner,
                window=shape,
                asymmetric=narrowed,
                angles=angles,
            )
            for kind, named, inner, cutoff, shape, narrowed, angles in cases
        ]
        functions += [
            Function("g2", centre, ("Z",), 4.4, 0.7, 2.1),
            Function("g4", centre, pooled, 4.4, 0.02, 0.0, 2, -1),
            Function("g4", centre, like, 4.4, 0.02, 0.0, 3, -1),
        ]
    return ACSF(("H", "He"), tuple(functions))


def assert_matches_reference(acsf, atoms, device="cpu"):
    positions = torch.tensor(atoms.positions, requires_grad=True)
    expected = reference.descriptor(acsf, atoms, positions)
    seeds = np.random.default_rng(0).normal(size=expected.shape)
    (gradient,) = torch.autograd.grad(expected, positions, torch.tensor(seeds))
    pairs = acsf.jacobian(atoms)
    assert_allclose(pairs.values, expected.detach(), atol=1e-10)
    assert_allclose(np.einsum("id,idja->ja", seeds, pairs.by_position()), gradient, atol=1e-9)
    step = np.random.default_rng(1).normal(size=positions.shape)
    change = np.einsum("idja,ja->id", pairs.by_position(), step)
    for dtype, tolerance in ((torch.float64, 1e-9), (torch.float32, 2e-3)):
        moved = positions.detach().to(device, dtype).requires_grad_()
        values = acsf.torch(atoms.numbers, moved, moved.new_tensor(atoms.cell.array), atoms.pbc)
        weights = moved.new_tensor(seeds).requires_grad_()
        (pulled,) = torch.autograd.grad(values, moved, weights, create_graph=True)
        (pushed,) = torch.autograd.grad(pulled, weights, moved.new_tensor(step))
        assert_allclose(values.detach().cpu(), expected.detach(), atol=tolerance)
        assert_allclose(pulled.detach().cpu(), gradient, atol=tolerance)
        assert_allclose(pushed.cpu(), change, atol=tolerance)


def weighted_case():
    atoms = alloy(4, (1, 1, 1))
    atoms.symbols[:3] = ["Ni", "Pt", "Ag"]
    return ACSF.preset("fast", ("Ni", "Cu", "Ag", "Pt", "Au"), 4.0), atoms
