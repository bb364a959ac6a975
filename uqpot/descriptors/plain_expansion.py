"""The learned descriptor in plain torch operations, which run on any device."""

import functools
import math
from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
import torch
from torch import Tensor

from uqpot import _native
from uqpot.descriptors.base import VOIGT
from uqpot.descriptors.shape import Pairs, Shape


class PlainExpansion:
    """What ``NativeExpansion`` offers. Nothing here waits for the device."""

    def __init__(self, shape: Shape, pairs: Pairs[Tensor], table: Tensor, mix: Tensor) -> None:
        self._pairs, self._centres = pairs, _centres(pairs)
        self._weights = [
            each if each.requires_grad else each.detach().requires_grad_() for each in (table, mix)
        ]
        self._pushed: Tensor | float = 0.0
        with torch.enable_grad():
            self._vectors = pairs.vectors.detach().requires_grad_()
            self.values = _values(shape, pairs._replace(vectors=self._vectors), *self._weights)

    @torch.enable_grad()
    def push(self, seeds: Tensor, moves: Tensor, strains: Tensor | None) -> Tensor:
        seeds = seeds.detach().requires_grad_()
        forces, virials = self.pull(seeds, strains is not None)
        total = (forces * moves).sum() + (0 if strains is None else (virials * strains).sum())
        self._pushed = self._pushed + total
        return torch.autograd.grad(total, seeds, retain_graph=True)[0]

    def changes(self, moves: Tensor, strains: Tensor | None) -> Tensor:
        return self.push(torch.zeros_like(self.values), moves, strains)

    @torch.enable_grad()
    def weight_gradients(self, seeds: Tensor) -> tuple[Tensor, Tensor]:
        table, mix = torch.autograd.grad(self._pushed + (self.values * seeds).sum(), self._weights)
        return table, mix

    def pull(self, seeds: Tensor, with_virials: bool) -> tuple[Tensor, Tensor]:
        (gradients,) = torch.autograd.grad(
            self.values, self._vectors, seeds, True, create_graph=torch.is_grad_enabled()
        )
        forces = gradients.new_zeros(len(seeds), 3).index_add(0, self._centres, gradients)
        forces = forces.index_add(0, self._pairs.neighbours.long(), -gradients)
        if not with_virials:
            return forces, forces.new_zeros(0, 6)
        vectors = self._pairs.vectors
        shares = torch.stack([gradients[:, a] * vectors[:, b] for a, b in np.transpose(VOIGT)], 1)
        return forces, forces.new_zeros(len(seeds), 6).index_add(0, self._centres, shares)


def describe(
    shape: Shape,
    table: np.ndarray,
    mix: np.ndarray,
    numbers: np.ndarray,
    positions: Tensor,
    cell: Tensor,
    pbc: Sequence[bool],
) -> Tensor:
    found = _native.Neighbours(shape.cutoff, skin=0.0)
    elements = shape.element_indices(np.asarray(numbers))
    points, lattice = (each.numpy(force=True).astype(float) for each in (positions, cell))
    found.update(points, elements, lattice, [bool(flag) for flag in pbc])
    counts, neighbours, vectors = found.pairs()
    centres = np.repeat(np.arange(len(points)), counts)
    images = vectors - points[neighbours] + points[centres]
    shifts = np.rint(images @ np.linalg.pinv(lattice * np.array(pbc, bool)[:, None]))
    kinds = elements[centres] * len(shape.elements) + elements[neighbours]
    indices = [torch.as_tensor(each, device=cell.device) for each in (counts, neighbours, kinds)]
    moving = positions[neighbours] - positions[centres] + cell.new_tensor(shifts) @ cell
    pairs = Pairs(indices[0], indices[1], indices[2], moving)
    return _values(shape, pairs, positions.new_tensor(table), positions.new_tensor(mix))


def _centres(pairs: Pairs[Tensor]) -> Tensor:
    return torch.repeat_interleave(pairs.counts.long(), output_size=len(pairs.kinds))


def _values(shape: Shape, pairs: Pairs[Tensor], table: Tensor, mix: Tensor) -> Tensor:
    def summed(terms: Tensor) -> Tensor:
        return terms.new_zeros(len(pairs.counts), *terms.shape[1:]).index_add(0, centres, terms)

    centres, distances = _centres(pairs), pairs.vectors.norm(dim=1)
    radials = _radials(shape, distances, pairs.kinds.long(), table)
    harmonics = _harmonics(pairs.vectors / distances[:, None], shape.degree)
    moments = summed(radials[:, : shape.angular, None] * harmonics[:, None])
    by_degree = moments.split([2 * degree + 1 for degree in range(shape.degree + 1)], dim=2)
    first, second = torch.triu_indices(shape.angular, shape.angular, device=table.device)
    spectrum = [(own @ own.mT)[:, first, second] for own in by_degree]

    weights, on_sphere = _sphere(shape.cubic_degree, table.dtype, table.device)
    densities = [
        own @ rows @ y for own, rows, y in zip(mix, by_degree[1:], on_sphere, strict=False)
    ]
    cubic = [
        (densities[a - 1] * densities[b - 1] * densities[c - 1]) @ weights
        for a, b, c in combinations_with_replacement(range(1, shape.cubic_degree + 1), 3)
        if (a + b + c) % 2 == 0 and c <= a + b
    ]
    return torch.cat([summed(radials[:, shape.angular :]), *spectrum, *cubic], dim=1)


def _radials(shape: Shape, distances: Tensor, kinds: Tensor, table: Tensor) -> Tensor:
    """(pairs, channels), from uniform cubic B-splines."""
    along = (distances * (shape.intervals / shape.cutoff)).clamp(max=shape.intervals)
    interval = along.detach().long().clamp(max=shape.intervals - 1)
    after = (along - interval)[:, None]
    before, first = 1 - after, kinds * table.shape[2] + interval
    knots = [table.flatten(0, 2).index_select(0, first + k) for k in range(4)]
    return (
        knots[0] * before**3
        + knots[1] * (4 - 6 * after**2 + 3 * after**3)
        + knots[2] * (4 - 6 * before**2 + 3 * before**3)
        + knots[3] * after**3
    ) / 6


def _harmonics(units: Tensor, degree: int) -> Tensor:
    """(vectors, harmonics) by rising degree l, scaled so that the sum over a degree of Y(u) Y(v)
    is the Legendre polynomial P_l(u.v)."""
    x, y, z = units.unbind(1)
    real, imaginary, diagonal = torch.ones_like(x), torch.zeros_like(x), 1.0
    by_degree: list[list[Tensor]] = [[] for _ in range(degree + 1)]
    for m in range(degree + 1):
        before, polar = torch.zeros_like(z), torch.full_like(z, diagonal)
        for n in range(m, degree + 1):
            by_degree[n] += [polar * real, polar * imaginary] if m else [polar]
            raised = (2 * n + 1) * z * polar - math.sqrt(n * n - m * m) * before
            before, polar = polar, raised / math.sqrt((n + 1) ** 2 - m * m)
        real, imaginary = real * x - imaginary * y, real * y + imaginary * x
        diagonal *= math.sqrt((2 * m + 1) / (2 * m + 2)) if m else 1.0
    return torch.stack([each for own in by_degree for each in own], dim=1)


@functools.cache
def _sphere(
    degree: int, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """Weights that average a product of three harmonics exactly, and the harmonics of each degree
    from 1 at their points."""
    heights, weights = np.polynomial.legendre.leggauss(3 * degree // 2 + 1)
    angles = np.linspace(0, 2 * np.pi, 3 * degree + 1, endpoint=False)
    rings = np.outer(np.sqrt(1 - heights**2), np.exp(1j * angles)).ravel()
    points = np.column_stack([rings.real, rings.imag, np.repeat(heights, len(angles))])
    harmonics = _harmonics(torch.tensor(points, dtype=dtype, device=device), degree).T[1:]
    return (
        harmonics.new_tensor(np.repeat(weights, len(angles)) / (2 * len(angles))),
        harmonics.split([2 * n + 1 for n in range(1, degree + 1)]),
    )
