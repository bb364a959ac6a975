"""Models with a random second hop, and its formulas in plain torch."""

from dataclasses import fields, replace

import numpy as np
import torch
from ase.neighborlist import neighbor_list
from scipy.interpolate import BSpline

from uqpot.descriptors.learned import RadialFactors
from uqpot.potentials.terms.second_hop import GATE_INPUTS, INPUTS, SecondHop


def with_second_hop(model):
    """Each fit gets its own, and they are about as strong as the networks."""
    rng, n = np.random.default_rng(1), len(model.elements)

    def arrays():
        def scaling(size):
            return np.array([rng.normal(0, 0.1, size), rng.uniform(0.1, 0.3, size)])

        return {
            "inner": np.array([1.8]),
            "edges": np.full((n, n), 1e-3),
            "priors": np.full(8, 0.3),
            "shared": rng.normal(0, 0.7, (6, 24)),
            "specific": rng.normal(0, 0.4, (8, 6, 24)),
            "embedding": rng.normal(size=(n, 2)),
            "gate_scaling": scaling(GATE_INPUTS),
            "gate_layer": rng.normal(0, 0.2, (GATE_INPUTS + n, 16)),
            "gate_readout": rng.normal(0, 0.2, (17, 16)),
            "gate_factors": rng.uniform(0.5, 2, 16),
            "scaling": scaling(INPUTS),
            "layer": rng.normal(0, 0.1, (INPUTS + n, 32)),
            "readout": rng.normal(0, 0.03, 32),
        }

    hop = SecondHop(
        np.array([0.9 * model.cutoff]), tuple(arrays() for _ in model.parameters.factors)
    )
    return model.from_parameters(replace(model.parameters, terms=(*model.parameters.terms, hop)))


def plain_energies(arrays, radials, elements, i, j, vectors):
    """Of each atom. ``radials`` are (pairs, 3, channels)."""

    def summed(rows):
        return rows.new_zeros(len(elements), *rows.shape[1:]).index_add(0, i, rows)

    def layer(rows, prefix):
        a, b = torch.triu_indices(rows.shape[1], rows.shape[1])
        products = rows[:, a] * rows[:, b]
        pairs = torch.stack([products[..., 0], products[..., 1:].sum(2)], 2).flatten(1)
        shift, scale = arrays[f"{prefix}scaling"]
        inputs, weights = torch.cat([rows[..., 0], pairs], 1), arrays[f"{prefix}layer"]
        return (inputs - shift) * scale @ weights[: len(shift)] + weights[len(shift) + elements]

    y = torch.nn.functional.pad(vectors / vectors.norm(dim=1, keepdim=True), (1, 0), value=1)[
        :, None
    ]
    p, q, s = radials[..., None].unbind(1)
    own, readout = summed(p * y), arrays["gate_readout"]
    gates = (layer(own, "gate_").tanh() @ readout[:-1] + readout[-1]) * arrays["gate_factors"]
    numbers, gates = gates[..., None].chunk(2, 1)
    sent = torch.cat([numbers, gates * own[..., 1:]], 2)[j]
    received = summed(q * (sent * y).sum(2, keepdim=True) * y + s * sent)
    return torch.nn.functional.silu(layer(torch.cat([own, received], 1), "")) @ arrays["readout"]


def plain_hop(model, atoms, fit=0):
    """Each atom's energy, with ASE's neighbours and SciPy's splines."""
    term = next(term for term in model.parameters.terms if term.name == "second_hop")
    own, reach = term.fits[fit], term.reach.item()
    factors = RadialFactors(*(own[each.name] for each in fields(RadialFactors)))
    shape = replace(model.descriptor.shape, cutoff=reach)
    kinds = model.descriptor.element_indices(atoms.numbers)
    i, j, r, d = neighbor_list("ijdD", atoms, reach)
    knots = (np.arange(shape.intervals + 7) - 3) / shape.intervals * reach
    radials = np.zeros((len(r), 24))
    for a, b in {*zip(kinds[i], kinds[j], strict=True)}:
        chosen = (kinds[i] == a) & (kinds[j] == b)
        radials[chosen] = BSpline(knots, factors.knots(shape.native(), a, b), 3)(r[chosen])
    arrays = {name: torch.tensor(values).double() for name, values in own.items()}
    given = radials.reshape(-1, 3, 8), kinds.astype(int), i, j, d
    return plain_energies(arrays, *map(torch.tensor, given)).numpy()
