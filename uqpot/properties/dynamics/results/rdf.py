"""Radial distributions, and where each has its first peak."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement

import numpy as np
from ase import Atoms
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks

from uqpot.properties.dynamics.results.findings import Finding
from uqpot.properties.dynamics.reweighting import averaged
from uqpot.properties.dynamics.runs.chains import Chain, error_scale
from uqpot.properties.results import Curves
from uqpot.properties.task import Axes
from uqpot.structures.pairs import pairs_within

_REACH, _BIN = 8.0, 0.02  # Å
_MOST_FRAMES = 400  # of each chain
_SMOOTHING = 3  # bins, only to find which peak is the first
_TOP = 0.3  # of a peak's height above its surroundings: a cubic is fitted to that part


def blanks(atoms: Atoms, temperature: float) -> list[Finding]:
    pairs = combinations_with_replacement(dict.fromkeys(atoms.symbols), 2)
    return [Finding(f"rdf_{a}_{b}", "Å", "rdf", temperature) for a, b in pairs]


def measured(chains: Sequence[Chain]) -> Iterator[Finding]:
    leg, scale = chains[0].leg, error_scale(chains)
    edges = np.arange(0, _REACH + _BIN / 2, _BIN)
    radii, rows, kept = (edges[1:] + edges[:-1]) / 2, [], []
    for chain in chains:
        own = chain.series("deviations")
        indices = np.arange(0, len(own), -(-len(own) // _MOST_FRAMES))
        rows += [_distributions(atoms, edges) for atoms in chain.frames(indices)]
        kept.append(own[indices])
    deviations = np.concatenate(kept)
    for blank, heights in zip(
        blanks(leg.start, leg.temperature), np.swapaxes(rows, 0, 1), strict=True
    ):
        whole = averaged(heights, deviations).estimate(leg.temperature, scale)
        axes = Axes(radii.round(3).tolist(), "r (Å)", "g(r)")
        finding = blank._replace(curves=Curves(axes, whole.value[:, None], whole.sigma[:, None]))
        if (peak := _first_peak(radii, whole.value)) is None:
            yield finding._replace(fault="it has no clear peak")
            continue
        place, gradient = peak
        moved = averaged((heights - whole.value) @ gradient + place, deviations)
        yield finding._replace(estimate=moved.estimate(leg.temperature, scale).part(0))


def _distributions(atoms: Atoms, edges: np.ndarray) -> np.ndarray:
    """(pairs of elements, bins), in the order of ``blanks``."""
    numbers, size = [*dict.fromkeys(atoms.numbers)], len(edges) - 1
    kinds, n_kinds = (atoms.numbers[:, None] == numbers).argmax(axis=1), len(numbers)
    centres, others, vectors = pairs_within(atoms, _REACH)
    bins = np.minimum(np.sqrt(np.einsum("pa,pa->p", vectors, vectors)) / _BIN, size - 1).astype(int)
    counts = np.bincount(
        (kinds[centres] * n_kinds + kinds[others]) * size + bins, None, n_kinds**2 * size
    )
    totals, (a, b) = np.bincount(kinds), np.triu_indices(n_kinds)
    shells = 4 / 3 * np.pi * np.diff(edges**3) / atoms.cell.volume
    return counts.reshape(n_kinds, n_kinds, size)[a, b] / np.outer(totals[a] * totals[b], shells)


def _first_peak(radii: np.ndarray, heights: np.ndarray) -> tuple[float, np.ndarray] | None:
    """Its place, and the derivatives of that in the heights."""
    smooth = gaussian_filter1d(heights, _SMOOTHING)
    peaks, found = find_peaks(smooth, height=1, prominence=0.15, width=0, rel_height=_TOP)
    if not len(peaks):
        return None
    top = slice(int(found["left_ips"][0]), int(found["right_ips"][0]) + 2)
    offsets = radii[top] - radii[peaks[0]]
    fit = np.linalg.pinv(np.vander(offsets, 4, increasing=True))
    cubic = np.polynomial.Polynomial(fit @ heights[top])
    roots = np.array(cubic.deriv().roots(), complex)
    summits = [x.real for x in roots if not x.imag and cubic.deriv(2)(x.real) < 0]
    if not (summits and offsets[0] < summits[0] < offsets[-1]):
        return None
    x, gradient = float(summits[0]), np.zeros_like(heights)
    gradient[top] = -np.array([0, 1, 2 * x, 3 * x**2]) @ fit / cubic.deriv(2)(x)
    return radii[peaks[0]] + x, gradient
