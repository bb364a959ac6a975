"""The one rule that sets a learned model's cutoff, size and length of training from the data."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uqpot.descriptors.learned import Shape
from uqpot.potentials import preparation
from uqpot.potentials.settings import Settings
from uqpot.structures.labels import Frame


class _Size(NamedTuple):
    radial: int
    angular: int
    cubic: int
    degree: int
    hidden: int


class _Effort(NamedTuple):
    neighbours: int  # that the cutoff encloses
    size: int  # a place in _SIZES
    steps: float  # over the square root of the number of atoms


_SIZES = (
    _Size(4, 2, 2, 3, 8),
    _Size(4, 4, 2, 4, 16),
    _Size(10, 6, 4, 4, 32),
    _Size(6, 10, 6, 4, 48),
    _Size(4, 14, 8, 4, 96),
)
_EFFORTS = {
    "fast": _Effort(28, 1, 60),
    "default": _Effort(50, 2, 60),
    "accurate": _Effort(64, 3, 180),
}
_CUTOFF_RANGE = (3.5, 10.0)
_MOLECULAR_CUTOFF, _MOST_BONDS = 6.0, 2.7  # It stays within the first, or so many bond lengths.
_FEW_NEIGHBOURS = 20  # With no more than these, as in molecules, a larger size costs little.
_INTERVALS = 64


class Recipe(NamedTuple):
    shape: Shape
    shortest: float  # the shortest common distance
    hidden: int  # the width of both layers, unless the settings give layers


def choose_recipe(
    frames: Sequence[Frame], settings: Settings, cutoff: float | None = None
) -> Recipe:
    effort, reach = _EFFORTS[settings.preset], _CUTOFF_RANGE[1]
    elements = preparation.elements_of(frames)
    nearest, enclosing = preparation.distances_to(frames, settings.neighbours or effort.neighbours, reach)
    wide = min(np.median(enclosing), max(_MOLECULAR_CUTOFF, _MOST_BONDS * np.median(nearest)))
    cutoff = cutoff or settings.cutoff or round(float(np.clip(wide, *_CUTOFF_RANGE)), 2)
    shortest = preparation.shortest_common(nearest, cutoff, reach)

    def shape_of(size: _Size) -> Shape:
        return Shape(elements, cutoff, _INTERVALS, *size[:4])

    sparse = np.median(preparation.distances_to(frames, _FEW_NEIGHBOURS, reach)[1]) > cutoff
    size = _SIZES[effort.size + int(sparse)]
    if (wanted := settings.size) is not None:
        size = min(_SIZES, key=lambda s: abs(math.log(s.hidden * shape_of(s).width / wanted)))
        size = size._replace(hidden=int(np.clip(wanted // shape_of(size).width, 4, 256)))
    return Recipe(shape_of(size), shortest, size.hidden)


def usual_epochs(n_atoms: int, n_batches: int, settings: Settings) -> int:
    return math.ceil(_EFFORTS[settings.preset].steps * math.sqrt(n_atoms) / n_batches)
