"""Named sets of symmetry functions."""

from collections.abc import Iterator
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np
from ase.data import atomic_numbers, covalent_radii

from uqpot.descriptors.functions import Function
from uqpot.errors import InputError, unknown_name

PRESETS = ("default", "fast", "accurate", "weighted", "set51", "set30")

_BOHR_SQUARED = 0.529177**2  # KLIFF's own rounding of the Bohr radius
_RADIAL_ETAS = (0.01, 0.02, 0.035, 0.06, 0.1, 0.2, 0.4)
Channel = tuple[str, ...]  # one neighbour element, or none for all together
Span = tuple[float, float]  # the shortest common distance, and the cutoff
Weights = tuple[tuple[float, ...], ...]  # rows of a factor for each element


class _Size(NamedTuple):
    radial: int  # shells of G2
    angular: int  # shells between which Legendre functions are formed
    inner_degree: int  # for the innermost pair of shells
    outer_degree: int  # and for the outermost, whose neighbours matter less by direction


# For one, two and three channels: functions grow with the square of the shells in all channels.
_SIZES = {
    "fast": (_Size(8, 3, 4, 2), _Size(6, 2, 4, 2), _Size(6, 2, 3, 1)),
    "default": (_Size(12, 6, 6, 3), _Size(8, 3, 5, 3), _Size(8, 2, 4, 4)),
    "accurate": (_Size(14, 7, 6, 2), _Size(12, 4, 6, 3), _Size(10, 3, 5, 2)),
}
_CONTRASTS = 3  # weightings besides the uniform one that enter angular functions


def build_preset(
    name: str, elements: tuple[str, ...], span: Span, element_blind: bool
) -> tuple[tuple[Function, ...], Weights]:
    if name not in PRESETS:
        raise unknown_name("descriptor", name, PRESETS)
    if name == "weighted" and element_blind:
        raise InputError("The weighted descriptor tells elements apart, so it cannot be blind.")
    channels: list[Channel] = [()] if element_blind else [(element,) for element in elements]
    if name.startswith("set"):
        sets = [_kliff(name, centre, channels, span[1]) for centre in elements]
    elif name != "weighted" and len(channels) <= len(_SIZES[name]):
        size = _SIZES[name][len(channels) - 1]
        sets = [_by_channel(centre, channels, span, size) for centre in elements]
    else:
        sizes = _SIZES.get(name, _SIZES["default"])
        sets = [_weighted(centre, len(elements), span, sizes) for centre in elements]
        return tuple(f for own in sets for f in own), _weights(elements)
    return tuple(f for own in sets for f in own), ()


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


def _by_channel(
    centre: str, channels: list[Channel], span: Span, size: _Size
) -> Iterator[Function]:
    cutoff = span[1]
    for channel, shell in product(channels, _shells(size.radial, span, 0.9, 0.9)):
        yield Function("g2", centre, channel, cutoff, *shell[:2])
    densities = product(channels, _shells(size.angular, span))
    for (a, first), (b, second) in combinations_with_replacement(densities, 2):
        for degree in _degrees(size, first, second):
            yield Function("legendre", centre, a + b, cutoff, *first[:2], degree, 0.0, *second[:2])


def _weighted(centre: str, count: int, span: Span, sizes: tuple[_Size, ...]) -> Iterator[Function]:
    """G2 for every weighting, which tells all the elements apart. Angular functions pair the
    uniform density with itself, and with a fixed number of contrasts on fewer shells."""
    cutoff, uniform, contrast = span[1], sizes[0], sizes[2]
    for weighting in range(count):
        for shell in _shells((contrast if weighting else uniform).radial, span, 0.9, 0.9):
            yield Function("g2", centre, (), cutoff, *shell[:2], weightings=(weighting,))
    plain = [(0, shell) for shell in _shells(uniform.angular, span)]
    pairs = [(uniform, *pair) for pair in combinations_with_replacement(plain, 2)]
    for weighting in range(1, min(count, _CONTRASTS + 1)):
        own = [(weighting, shell) for shell in _shells(contrast.angular, span, end=0.6)]
        pairs += [(contrast, *pair) for pair in product(plain[:-2], own)]
        pairs.append((contrast, own[0], own[0]))
    for size, (a, first), (b, second) in pairs:
        for degree in _degrees(size, first, second):
            numbers = *first[:2], degree, 0.0, *second[:2]
            yield Function("legendre", centre, (), cutoff, *numbers, weightings=(a, b))


def _weights(elements: tuple[str, ...]) -> Weights:
    """Cosines of rising frequency over the elements in order of size: an orthogonal basis whose
    first rows give similar elements similar weights."""
    sizes = [(covalent_radii[atomic_numbers.get(each, 0)], each) for each in elements]
    places = (np.array([sorted(sizes).index(size) for size in sizes]) + 0.5) / len(elements)
    rows = np.cos(np.pi * np.outer(range(len(elements)), places)).round(12)
    return tuple(map(tuple, rows.tolist()))


class _Shell(NamedTuple):
    eta: float
    shift: float
    place: float  # from 0 for the innermost to 1 for the outermost


def _shells(count: int, span: Span, start: float = 0.85, end: float = 0.9) -> list[_Shell]:
    """Gaussians whose standard deviation is their spacing."""
    shifts, spacing = np.linspace(start * span[0], end * span[1], count, retstep=True)
    eta = 0.5 / float(spacing) ** 2
    return [_Shell(eta, float(shift), k / (count - 1)) for k, shift in enumerate(shifts)]


def _degrees(size: _Size, first: _Shell, second: _Shell) -> range:
    lost = (size.inner_degree - size.outer_degree) * (first.place + second.place) / 2
    return range(int(size.inner_degree - lost + 1e-9) + 1)
