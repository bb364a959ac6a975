"""Slow, plain sums of the long-range pair laws, over all atoms and their periodic images.

Both laws are integrals of Gaussians, c ∫ t^m exp(-t² r²) dt from 0 to b. A crystal's are summed
over waves. In anything else each pair is summed over its images, and the Gaussians that are much
wider than the cell see a uniform sheet or line.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import erf, erfc, exp1, gamma, gammainc

COULOMB = 14.399645
LAWS = {"coulomb": (2 * COULOMB / np.sqrt(np.pi), 0), "dispersion": (-1.0, 5)}  # c and m
REACH = 5.5  # exp(-REACH²) is negligible


class Field(NamedTuple):
    """In the order of ``_native.FieldSolver.solve``. The energy is ``sources @ potentials / 2``."""

    potentials: np.ndarray
    forces: np.ndarray
    virial: np.ndarray
    virials: np.ndarray


def reference_field(positions, cell, pbc, kind, width, sources):
    """The arguments are those of ``_native.FieldSolver.solve``."""
    positions, sources = np.asarray(positions, float), np.asarray(sources, float)
    vectors = np.asarray(cell, float)[np.asarray(pbc, bool)]
    b = 1 / (width * np.sqrt(2))
    sums = _over_waves if len(vectors) == 3 else _over_pairs
    potentials, fields, virials = sums(positions, vectors, kind, b, sources)
    c, m = LAWS[kind]
    potentials = potentials - sources * c * b ** (m + 1) / (m + 1)
    virials = virials * sources[:, None, None]
    return Field(potentials, fields * sources[:, None], virials.sum(0), virials)


def reference_energy(positions, cell, pbc, kind, width, sources):
    return sources @ reference_field(positions, cell, pbc, kind, width, sources).potentials / 2


def _points(vectors, radius):
    """A lattice's points, among them all within the radius of any point of its middle cell."""
    most = np.ceil(radius * np.linalg.norm(np.linalg.pinv(vectors), axis=0)).astype(int)
    return np.array(list(product(*(range(-n, n + 1) for n in most)))) @ vectors


def _over_waves(positions, cell, kind, b, sources):
    k = _points(2 * np.pi * np.linalg.inv(cell).T, 2 * b * REACH)
    h = np.linalg.norm(k, axis=1) / (2 * b)
    kept = (h < REACH) & ((h > 0) | (kind == "dispersion"))
    k, h = k[kept], h[kept]
    if kind == "coulomb":
        g = np.pi * COULOMB * np.exp(-(h**2)) / (b * h) ** 2
        slope = -g * (1 + 1 / h**2) / (4 * b**2)  # in k²
    else:
        tail = np.exp(-(h**2)) - np.sqrt(np.pi) * h * erfc(h)
        g = -(np.pi**1.5) * b**3 / 3 * (np.exp(-(h**2)) - 2 * h**2 * tail)
        slope = np.pi**1.5 * b / 4 * tail
    waves = np.exp(1j * positions @ k.T)
    waves *= (sources @ waves).conj() / abs(np.linalg.det(cell))
    tensors = np.multiply.outer(g / 2, np.eye(3)) + np.einsum("k,ka,kb->kab", slope, k, k)
    return waves.real @ g, (waves.imag * g) @ k, np.tensordot(waves.real, tensors, 1)


def _integral(m, b, s):
    """Of t^m exp(-t² s) from 0 to b. Far from a line it is -ln √s, and from a sheet -√(π s)."""
    s = np.maximum(s, 1e-30)
    if m == -2:
        return -np.exp(-b * b * s) / b - np.sqrt(np.pi * s) * erf(b * np.sqrt(s))
    if m == -1:
        return -(np.log(s) + exp1(b * b * s)) / 2
    a = (m + 1) / 2
    return gamma(a) * gammainc(a, b * b * s) / (2 * s**a)


def _over_pairs(positions, vectors, kind, b, sources):
    c, m = LAWS[kind]
    n, periods = len(positions), len(vectors)
    potentials, fields, virials = np.zeros(n), np.zeros((n, 3)), np.zeros((n, 3, 3))

    def add(d, g, slope):
        potentials[:] += g @ sources
        fields[:] -= 2 * np.einsum("ij,ija->ia", slope * sources, d)
        virials[:] -= np.einsum("ij,ija,ijb->iab", slope * sources, d, d)

    d = positions[:, None] - positions
    split, images = 0.0, np.zeros((1, 3))
    if periods:
        dual = np.linalg.pinv(vectors)
        d -= np.round(d @ dual) @ vectors
        split = min(b, np.pi / (REACH * np.linalg.norm(vectors, axis=1).max()))
        images = _points(vectors, REACH / split)
        across = d - d @ dual @ vectors
        scale = c * np.pi ** (periods / 2) / np.sqrt(np.linalg.det(vectors @ vectors.T))
        s = (across**2).sum(-1)
        g = scale * _integral(m - periods, split, s)
        add(across, g, -scale * _integral(m - periods + 2, split, s))
        virials += np.multiply.outer(g @ sources / 2, dual @ vectors)
    for image in images:
        s = ((d + image) ** 2).sum(-1)
        g, slope = (c * (_integral(k, b, s) - _integral(k, split, s)) for k in (m, m + 2))
        add(d + image, g, -slope)
    return potentials, fields, virials
