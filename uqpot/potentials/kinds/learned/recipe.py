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
# Where layers or molecules only touch, it spans so many of their gaps. That takes in the next one,
# out to where dispersion is a plain r⁻⁶ tail, and stays short of the one after it.
_GAPS = 1.75
_FEW_NEIGHBOURS = 20  # With no more than these, as in molecules, a larger size costs little.
_FOURFOLD = 1.25  # times the shortest bond, holds just four neighbours in a tetrahedral lattice
_RATES = {"element": 0.01, "compound": 0.007, "molecules": 0.005}  # chosen on validation frames
_LONGER = 1.35  # Molecules and varied data still gain from so many more steps.
# The descent limits a fit to molecules, and not their data. So the accurate preset gives them more
# steps and a higher rate, which needs less of the energies' noisy gradient.
_THOROUGH_STEPS, _THOROUGH_RATE, _THOROUGH_ENERGY = 2.0, 1.6, 1 / 3
# Each trait of the data rises from 0 to 1 between two values, so that no frame tips the recipe.
_SPARSE_SHARES = (0.25, 0.75)  # of the atoms have few neighbours
# The number of atoms times their RMS force, in eV/Å. The smaller model was chosen on sets up to
# NbMoTaW, at the lower end, and the larger on carbon, at the upper.
_VARIED_DATA = (0.9e5, 1.5e5)
_LOOSE_SHARES = (0.1, 0.3)  # of the frames consist of layers or molecules that only touch
_COMPOUND_SHARES = (0.0, 0.05)  # of the atoms are not of the commonest element
_RARE = 0.025  # A smaller share of the atoms, or of the frames, is an impurity.
_WILD_SHARE = 0.01  # of the frames, such as squeezed dimers, may have forces unlike the rest
_INTERVALS = 64
_EDGE_FRAMES = 10  # have a contact inside a pair's edge, and so fix the slope there


class Reach(NamedTuple):
    """What the data says of the long-range terms, before any fit."""

    charges: bool
    dispersion: bool
    formal: np.ndarray  # (elements,): the formal charges, over their RMS
    neutral: np.ndarray  # (elements, elements): see TrainableCharges
    total: float  # the frames' total charge
    inner: float  # Å: the shortest bond


class Recipe(NamedTuple):
    shape: Shape
    edges: np.ndarray  # (elements, elements): inside these, radial functions are extrapolated
    joint: bool  # whether each pair of elements has terms of its own
    hidden: int  # the width of both layers, unless the settings give layers
    steps: float  # over the square root of the number of atoms
    rate: float
    molecular: bool  # whether atoms have few neighbours
    reach: Reach | None = None  # the long-range terms
    second_hop: bool = False
    energy_share: float = 1.0  # of the energies' weight, in the descent


def choose_recipe(
    frames: Sequence[Frame], settings: Architecture, cutoff: float | None = None
) -> Recipe:
    (neighbours, place), reach = _PRESETS[settings.preset], _CUTOFF_RANGE[1]
    elements = survey.elements_of(frames)
    ranks = 1, 4, 5, _FEW_NEIGHBOURS, settings.neighbours or neighbours
    nearest, fourth, fifth, few, enclosing = survey.distances_to(frames, ranks, reach)
    wide = min(np.median(enclosing), max(_MOLECULAR_CUTOFF, _MOST_BONDS * np.median(nearest)))
    cutoff = cutoff or settings.cutoff or _across_gaps(float(wide), frames)
    survey.check_bonded(nearest, cutoff, reach)

    def shape_of(size: _Size) -> Shape:
        return Shape(elements, cutoff, _INTERVALS, *size[:4])

    counts = np.bincount(np.concatenate([frame.atoms.numbers for frame in frames]))
    shares = np.sort(counts)[::-1] / counts.sum()
    sparse = _rise(np.mean(few > cutoff), _SPARSE_SHARES)
    varied = _rise(_variety(frames), _VARIED_DATA)
    compound = _rise(1 - shares[0], _COMPOUND_SHARES)
    large, (lower, upper) = max(sparse, varied), _SIZES[place : place + 2]
    hidden = 4 * round(_between(lower.hidden, upper.hidden, large) / 4)
    steps = _between(lower.steps, _LONGER * upper.steps, large)
    rate = _between(_RATES["element"], _RATES["compound"], compound)
    rate = _between(rate, _RATES["molecules"], sparse)

    # The descriptor comes only in whole sizes, and takes the nearest.
    size = upper if round(large) else lower
    # A degree more gains where the error is small, and costs a fifth. It gains little on compounds,
    # and on lattices such as silicon's, whose few bonds the lower degrees resolve.
    is_fourfold = np.median(fourth) < _FOURFOLD * np.median(nearest) < np.median(fifth)
    is_plain = round(compound) or (is_fourfold and settings.neighbours is None)
    if settings.preset != "fast" and not round(varied) and (round(sparse) or not is_plain):
        size = size._replace(degree=size.degree + 1)
    if settings.preset == "fast" and not round(large):
        size = size._replace(degree=size.degree - 1)
    if (wanted := settings.size) is not None:
        size = min(_SIZES, key=lambda s: abs(math.log(s.hidden * shape_of(s).width / wanted)))
        hidden = int(np.clip(wanted // shape_of(size).width, 4, 256))
        steps = size.steps * _between(1, _LONGER, large)
    shape = shape_of(size)
    contacts = shortest_contacts(shape, frames, _EDGE_FRAMES)
    edges = np.minimum(contacts[..., -1], 1.15 * contacts[..., 0]).clip(max=0.6 * cutoff)
    # Such terms would spoil the guess for a mixture of many elements that the data does not hold.
    mixed = np.mean([len(set(frame.atoms.numbers)) > 3 for frame in frames])
    joint = bool(shares[3:].sum() < _RARE or mixed > _RARE)
    recipe = Recipe(shape, edges, joint, hidden, steps, rate, bool(round(sparse)))
    if settings.preset != "accurate" or not recipe.molecular:
        return recipe
    return recipe._replace(
        steps=_THOROUGH_STEPS * steps, rate=_THOROUGH_RATE * rate, energy_share=_THOROUGH_ENERGY
    )


def is_loosely_bound(frames: Sequence[Frame]) -> bool:
    return bool(np.isfinite(survey.gaps_between_pieces(frames)).mean() > _LOOSE_SHARES[0])


def _across_gaps(cutoff: float, frames: Sequence[Frame]) -> float:
    gaps = survey.gaps_between_pieces(frames)
    if (loose := np.isfinite(gaps)).any():
        spanning = max(cutoff, _GAPS * float(np.median(gaps[loose])))
        cutoff = _between(cutoff, spanning, _rise(loose.mean(), _LOOSE_SHARES))
    return round(float(np.clip(cutoff, *_CUTOFF_RANGE)), 2)


def _variety(frames: Sequence[Frame]) -> float:
    """The number of atoms times their RMS force, to which no frame adds more than is common."""
    forces = [frame.known_forces for frame in frames if len(frame.known_forces)]
    squares, counts = np.array([(np.mean(own**2), len(own)) for own in forces]).T
    capped = squares.clip(max=np.quantile(squares, 1 - _WILD_SHARE, method="lower"))
    return float(np.sqrt(counts.sum() * (counts @ capped)))


def _rise(value: float, ends: tuple[float, float]) -> float:
    return float(np.interp(value, ends, (0, 1)))


def _between(low: float, high: float, share: float) -> float:
    return float(np.interp(share, (0, 1), (low, high)))
