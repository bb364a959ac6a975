"""Named sets of symmetry functions."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, product

import numpy as np

from uqpot.descriptors.acsf import Function
from uqpot.errors import unknown_name

PRESETS = ("default", "set51", "set30")

_BOHR_SQUARED = 0.529177**2  # KLIFF's own rounding of the Bohr radius
_RADIAL_ETAS = (0.01, 0.02, 0.035, 0.06, 0.1, 0.2, 0.4)
Channel = tuple[str, ...]  # one neighbour element, or none for all together
Span = tuple[float, float]  # the shortest common distance, and the cutoff


def preset_functions(
    name: str, elements: Sequence[str], span: Span, element_blind: bool
) -> tuple[Function, ...]:
    if name not in PRESETS:
        raise unknown_name("descriptor", name, PRESETS)
    channels: list[Channel] = [()] if element_blind else [(element,) for element in elements]
    functions: list[Function] = []
    for centre in elements:
        if name == "default":
            functions += _default(centre, channels, span)
        else:
            functions += _kliff(name, centre, channels, span[1])
    return tuple(functions)


def _kliff(name: str, centre: str, channels: list[Channel], cutoff: float) -> Iterator[Function]:
    full = name == "set51"
    for channel, eta in product(channels, (0.001 if full else 0.0009, *_RADIAL_ETAS)):
        yield Function("g2", centre, channel, cutoff, eta / _BOHR_SQUARED)
    etas = (0.0001, 0.003, 0.008, 0.015, 0.025, 0.045, *([0.08] if full else []))
    for (first, second), eta in product(combinations_with_replacement(channels, 2), etas):
        for zeta, lambda_ in product((1, 2) if eta <= 0.008 else (1, 2, 4, 16), (-1, 1)):
            dropped = (eta, zeta) == (0.08, 16) if full else eta >= 0.008
            if lambda_ == 1 or not dropped:
                scaled = eta / _BOHR_SQUARED
                yield Function("g4", centre, first + second, cutoff, scaled, 0.0, zeta, lambda_)


def _default(centre: str, channels: list[Channel], span: Span) -> Iterator[Function]:
    """Shifted G2, and Legendre functions between shells. Each element gets fewer shells as there
    are more elements, since the functions grow with the square of the shells."""
    shortest, cutoff = span
    n_radial, n_angular, degree = {1: (10, 5, 4), 2: (8, 3, 4), 3: (6, 2, 4)}.get(
        len(channels), (6, 2, 2)
    )
    for channel, (eta, shift) in product(channels, _shells(n_radial, 0.9 * shortest, 0.9 * cutoff)):
        yield Function("g2", centre, channel, cutoff, eta, shift)
    densities = product(channels, _shells(n_angular, 0.7 * shortest, 0.75 * cutoff))
    for (a, first), (b, second) in combinations_with_replacement(densities, 2):
        for order in range(degree + 1):
            yield Function("legendre", centre, a + b, cutoff, *first, order, 0.0, *second)


def _shells(count: int, start: float, end: float) -> list[tuple[float, float]]:
    """η and shift of Gaussians whose standard deviation is their spacing."""
    shifts, spacing = np.linspace(start, end, count, retstep=True)
    return [(0.5 / float(spacing) ** 2, float(shift)) for shift in shifts]
