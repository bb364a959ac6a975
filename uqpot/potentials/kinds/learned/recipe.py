"""The one rule that sets a learned model's cutoff, size and length of training from the data."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uqpot.descriptors.learned import Shape
from uqpot.potentials.data import survey
from uqpot.potentials.options import Architecture
from uqpot.potentials.terms.contacts import shortest_contacts
from uqpot.structures.labels import Frame


class _Size(NamedTuple):
    radial: int
    angular: int
    cubic: int
    degree: int
    hidden: int
    steps: float  # of training, over the square root of the number of atoms


_SIZES = (
    _Size(4, 2, 2, 3, 8, 50),
    _Size(4, 4, 2, 4, 16, 50),
    _Size(10, 6, 4, 4, 32, 50),
    _Size(6, 10, 6, 4, 48, 68),
    _Size(4, 12, 8, 4, 64, 89),
)
# By preset: the neighbours that the cutoff encloses, and a place in _SIZES.
_PRESETS = {"fast": (28, 1), "default": (46, 2), "accurate": (64, 3)}
_CUTOFF_RANGE = (3.5, 10.0)
_MOLECULAR_CUTOFF, _MOST_BONDS = 6.0, 2.7  # It stays within the first, or so many bond lengths.
_FEW_NEIGHBOURS = 20  # With no more than these, as in molecules, a larger size costs little.
_MUCH_DATA = 1e5  # eV/Å: the number of atoms times their RMS force, which shows how varied they are
_RATES = {"element": 0.01, "compound": 0.007, "molecules": 0.005}
_INTERVALS = 64
_EDGE_FRAMES = 10  # have a contact inside a pair's edge, and so fix the slope there


class Recipe(NamedTuple):
    shape: Shape
    edges: np.ndarray  # (elements, elements): inside these, radial functions are extrapolated
    joint: bool  # whether each pair of elements has terms of its own
    hidden: int  # the width of both layers, unless the settings give layers
    steps: float  # over the square root of the number of atoms
    rate: float
    molecular: bool  # whether atoms have few neighbours


def choose_recipe(
    frames: Sequence[Frame], settings: Architecture, cutoff: float | None = None
) -> Recipe:
    (neighbours, place), reach = _PRESETS[settings.preset], _CUTOFF_RANGE[1]
    elements = survey.elements_of(frames)
    ranks = 1, _FEW_NEIGHBOURS, settings.neighbours or neighbours
    nearest, few, enclosing = survey.distances_to(frames, ranks, reach)
    wide = min(np.median(enclosing), max(_MOLECULAR_CUTOFF, _MOST_BONDS * np.median(nearest)))
    cutoff = cutoff or settings.cutoff or round(float(np.clip(wide, *_CUTOFF_RANGE)), 2)
    survey.check_bonded(nearest, cutoff, reach)

    def shape_of(size: _Size) -> Shape:
        return Shape(elements, cutoff, _INTERVALS, *size[:4])

    sparse = np.median(few) > cutoff
    forces = np.concatenate([frame.known_forces for frame in frames])
    varied = len(forces) * np.sqrt(np.mean(forces**2)) > _MUCH_DATA
    size = _SIZES[place + int(sparse or varied)]
    # A degree more gains where the error is small, but little on compounds, and costs a quarter.
    if settings.preset != "fast" and not varied and (sparse or len(elements) == 1):
        size = size._replace(degree=size.degree + 1)
    if settings.preset == "fast" and not (sparse or varied):
        size = size._replace(degree=size.degree - 1)
    longer = 1.35 if sparse or varied else 1
    rate = _RATES["molecules" if sparse else "element" if len(elements) == 1 else "compound"]
    if (wanted := settings.size) is not None:
        size = min(_SIZES, key=lambda s: abs(math.log(s.hidden * shape_of(s).width / wanted)))
        size = size._replace(hidden=int(np.clip(wanted // shape_of(size).width, 4, 256)))
    shape = shape_of(size)
    contacts = shortest_contacts(shape, frames, _EDGE_FRAMES)
    edges = np.minimum(contacts[..., -1], 1.15 * contacts[..., 0])
    # Such terms would spoil the guess for a mixture of many elements that the data does not hold.
    joint = len(elements) <= 3 or any(len(set(f.atoms.numbers)) > 3 for f in frames)
    edges = edges.clip(max=0.6 * cutoff)
    return Recipe(shape, edges, joint, size.hidden, size.steps * longer, rate, bool(sparse))
