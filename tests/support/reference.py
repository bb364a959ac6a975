"""Slow, obvious versions of what the engine computes, written from the formulas."""

import math
from itertools import combinations_with_replacement

import numpy as np
import torch
from ase.data import atomic_numbers
from ase.neighborlist import neighbor_list
from scipy.interpolate import BSpline
from scipy.special import eval_legendre

POLYNOMIALS = {
    "poly1": {2: -3, 3: 2},
    "poly2": {3: -10, 4: 15, 5: -6},
    "poly3": {4: -35, 5: 84, 6: -70, 7: 20},
    "poly4": {5: -126, 6: 420, 7: -540, 8: 315, 9: -70},
}


def cutoff_function(r, radius, shape, alpha):
    x = ((r - alpha * radius) / (radius - alpha * radius)).clamp(0, 1 - 1e-12)
    if shape == "hard":
        value = torch.ones_like(r)
    elif shape == "cosine":
        value = (1 + torch.cos(math.pi * x)) / 2
    elif shape.startswith("tanh"):
        value = torch.tanh(1 - r / radius) ** 3 / (1 if shape == "tanh" else math.tanh(1) ** 3)
    elif shape == "exponential":
        value = torch.exp(1 - 1 / (1 - x**2))
    else:
        value = 1 + sum(factor * x**power for power, factor in POLYNOMIALS[shape].items())
    return value * (r < radius)


def window(at, left, right, shape, asymmetric=False):
    x = ((2 * at - left - right) / (right - left)).abs().clamp(max=1)
    return cutoff_function((2 - x) * x if asymmetric else x, 1, shape, 0)


def one_function(acsf, f, vectors, symbols):
    def envelope(r, eta=f.eta, shift=f.shift):
        if f.window:
            return window(r, f.shift, f.cutoff, f.window, f.asymmetric)
        taper = cutoff_function(r, f.cutoff, acsf.cutoff_shape, acsf.cutoff_alpha)
        return torch.exp(-eta * (r - shift) ** 2) * taper

    r = vectors.norm(dim=1)
    masks = [torch.tensor(symbols == each) for each in f.neighbours]
    first, second = (masks * 2)[:2] if masks else [torch.ones(len(r), dtype=torch.bool)] * 2
    if f.weightings:
        rows = torch.tensor(acsf.weights, dtype=r.dtype)[:, [*map(acsf.elements.index, symbols)]]
        first, second = rows[f.weightings[0]], rows[f.weightings[-1]]
    if "Z" in f.neighbours:
        first = second = r.new_tensor([atomic_numbers[symbol] for symbol in symbols])
    if f.kind in ("g1", "g3"):
        return (torch.cos(r * (f.eta if f.kind == "g3" else 0)) * envelope(r, 0) * first).sum()
    if f.kind in ("g2", "compact"):
        return (envelope(r) * first).sum()
    cos = vectors @ vectors.T / torch.outer(r, r)
    if f.kind == "legendre":
        powers = np.polynomial.legendre.leg2poly([0] * int(f.zeta) + [1])
        angular = sum(factor * cos**power for power, factor in enumerate(powers))
        return (
            (envelope(r) * first) @ angular @ (envelope(r, f.second_eta, f.second_shift) * second)
        )
    j, k = torch.triu_indices(len(r), len(r), 1)
    if f.window:
        sin = torch.linalg.cross(vectors[j], vectors[k]).norm(dim=1) / (r[j] * r[k])
        angular = window(torch.atan2(sin, cos[j, k]).rad2deg(), *f.angles, f.window)
    else:
        angular = 2 ** (1 - f.zeta) * (1 + f.lambda_ * cos[j, k]).clamp(min=0) ** f.zeta
    terms = angular * envelope(r[j]) * envelope(r[k])
    if f.kind in ("g4", "compact-narrow"):
        terms = terms * envelope((vectors[j] - vectors[k]).norm(dim=1))
    if "Z" in f.neighbours:
        return (terms * first[j] * second[k]).sum()
    return terms[(first[j] & second[k]) | (first[k] & second[j])].sum()


def descriptor(acsf, atoms, positions=None):
    """(atoms, width) as a torch tensor, differentiable in `positions`."""
    positions = torch.tensor(atoms.positions) if positions is None else positions
    i, j, shifts = neighbor_list("ijS", atoms, acsf.cutoff)
    vectors = positions[j] - positions[i] + torch.tensor(shifts @ atoms.cell.array)
    symbols = np.array(atoms.get_chemical_symbols())
    rows = []
    for atom, centre in enumerate(symbols):
        own = [f for f in acsf.functions if f.centre == centre]
        row = [one_function(acsf, f, vectors[i == atom], symbols[j[i == atom]]) for f in own]
        rows.append(torch.nn.functional.pad(torch.stack(row), (0, acsf.width - len(own))))
    return torch.stack(rows)


def finite_difference_forces(atoms, energy, step=1e-5):
    forces = np.zeros((len(atoms), 3))
    for index in np.ndindex(forces.shape):
        for sign in (1, -1):
            moved = atoms.copy()
            moved.positions[index] += sign * step
            forces[index] -= sign * energy(moved) / (2 * step)
    return forces


def finite_difference_stress(atoms, energy, step=1e-6):
    stress = np.zeros(6)
    for index, (a, b) in enumerate([(0, 0), (1, 1), (2, 2), (1, 2), (0, 2), (0, 1)]):
        for sign in (1, -1):
            strain = np.eye(3)
            strain[a, b] += sign * step / 2
            strain[b, a] += sign * step / 2
            strained = atoms.copy()
            strained.set_cell(atoms.cell.array @ strain, scale_atoms=True)
            stress[index] += sign * energy(strained) / (2 * step * atoms.get_volume())
    return stress


def learned_descriptor(learned, atoms):
    """(atoms, width), from Legendre polynomials and SciPy's B-splines: no harmonics."""
    shape, table, mix = learned.shape, learned.tables[0], learned.mixes[0]
    knots = np.arange(-3, shape.intervals + 4) * shape.cutoff / shape.intervals
    heights, weights = np.polynomial.legendre.leggauss(8)
    points = np.array(
        [
            [math.sqrt(1 - z * z) * math.cos(phi), math.sqrt(1 - z * z) * math.sin(phi), z]
            for z in heights
            for phi in np.arange(16) * math.pi / 8
        ]
    )
    triples = [
        (a, b, c)
        for a, b, c in combinations_with_replacement(range(1, min(shape.degree, 4) + 1), 3)
        if c <= a + b and (a + b + c) % 2 == 0
    ]
    index = [shape.elements.index(symbol) for symbol in atoms.symbols]
    centres, others, vectors = neighbor_list("ijD", atoms, shape.cutoff)
    rows = []
    for atom in range(len(atoms)):
        own = centres == atom
        r = np.linalg.norm(vectors[own], axis=1)
        units, radials = vectors[own] / r[:, None], np.zeros((len(r), table.shape[-1]))
        for k, other in enumerate(others[own]):
            radials[k] = BSpline(knots, table[index[atom], index[other]], 3)(r[k])
        angular, row = radials[:, : shape.angular], [radials[:, shape.angular :].sum(0)]
        for degree in range(shape.degree + 1):
            products = angular.T @ eval_legendre(degree, units @ units.T) @ angular
            row.append(products[np.triu_indices(shape.angular)])
        for triple in triples:
            densities = [
                mix[n - 1] @ angular.T @ eval_legendre(n, units @ points.T) for n in triple
            ]
            row.append(np.prod(densities, axis=0) @ np.repeat(weights, 16) / 32)
        rows.append(np.concatenate(row))
    return np.array(rows)


def radial_table(shape, factors):
    """(centre, neighbour, knots, channels), from a fit's radial factors."""
    inner, size = factors.inner.item(), len(factors.shared)
    centres, step = np.linspace(np.log(inner), np.log(shape.cutoff), size, retstep=True)

    def gaussians(r):
        envelope = (1 - (r / shape.cutoff) ** 2) ** 2
        return np.exp(-0.5 * ((np.log(r) - centres) / step) ** 2) * envelope

    r = ((np.arange(shape.intervals + 3) - 1).clip(0.5) * shape.cutoff / shape.intervals)[:, None]
    edge = factors.edges[..., None, None].astype(float)
    slopes = (gaussians(edge * 1.0001) - gaussians(edge * 0.9999)) / 0.0002
    depth = 1.5 * np.tanh(((edge / r) ** 3 - 1) / 4.5)
    basis = np.where(r < edge, gaussians(edge) - slopes * depth, gaussians(r))
    basis[..., -3:, :] = 0
    codes = np.column_stack([np.ones(len(edge)), factors.embedding])
    products = np.einsum("ai,bj->abij", codes, codes).reshape(len(edge), len(edge), -1)[..., 1:]
    specific = np.einsum("abp,pkc->abkc", products * factors.priors, factors.specific)
    return basis @ (factors.shared + specific)
