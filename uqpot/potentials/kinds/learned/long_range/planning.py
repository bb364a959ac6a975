"""Which long-range terms a model gets, and where their training starts."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from ase.data import covalent_radii
from ase.symbols import symbols2numbers

from uqpot.descriptors.shape import Shape
from uqpot.potentials.kinds.learned.long_range.trainable import (
    TrainableCharges,
    TrainableDispersion,
    TrainableTerm,
)
from uqpot.potentials.kinds.learned.radials import most_similar
from uqpot.potentials.kinds.learned.recipe import Reach, is_loosely_bound
from uqpot.potentials.model.model_file import Parameters
from uqpot.potentials.options import TrainingOptions
from uqpot.potentials.terms.choice import formal_charges, is_polar
from uqpot.potentials.terms.long_range import Charges, Dispersion
from uqpot.structures.checks.charge_states import stated_charge
from uqpot.structures.labels import Frame

_CLOUD_WIDTH = 2.0  # Å. Narrower clouds fit no better, and need a finer mesh.
_TAIL_WIDTHS = 3.5  # in the cutoff, where the tail is then 94% of C6 / r⁶
_LEAST_TAIL_WIDTH = 1.5  # Å
_INTERVALS, _FUNCTIONS = 128, 10  # of the splines, and Gaussians in log r
_FIRST_CHARGE = 0.6  # e: the RMS of the fixed charges at the start
_POLARITY_UNIT, _DIPOLE_UNIT = 0.15, 0.3  # of f in e, and of u and v times the distance
_FIRST_POLARITY, _FIRST_DIPOLE = (
    0.25,
    0.02,
)  # in those units; the first for each e between two atoms
_NEARLY_NEUTRAL = 0.02  # a net charge per atom, over the fixed charges: dilute defects stay below
_ROOT_UNIT = 6.5  # times the covalent radius to the power 1.5, is near √C6 for H, C, O, S and Xe
_FIRST_ROOT = 0.7  # of that


def choose_reach(
    frames: Sequence[Frame],
    shape: Shape,
    inner: float,
    options: TrainingOptions,
    start: Parameters | None,
) -> Reach:
    """A starting model keeps its terms. It gains one by default only along with new elements."""
    structures = [frame.atoms for frame in frames]
    kept = [term.name for term in start.terms] if start else []
    is_open = start is None or not set(shape.elements) <= set(start.descriptor.elements)
    charges, dispersion = options.charges, options.dispersion
    if charges == "auto":
        charges = Charges.name in kept or (is_open and is_polar(structures))
    if dispersion == "auto":
        wanted = is_open and (options.add_d3 is not None or is_loosely_bound(frames))
        dispersion = Dispersion.name in kept or wanted
    indices = (shape.element_indices(atoms.numbers) for atoms in structures)
    shares = np.array([np.bincount(k, minlength=len(shape.elements)) / len(k) for k in indices])
    squares, axes = np.linalg.eigh(shares.T @ shares / len(shares))
    free = axes[:, squares < _NEARLY_NEUTRAL**2]
    total = stated_charge(max(structures, key=len)) or 0.0
    mean = shares.mean(axis=0)
    formal = formal_charges(shape.elements, mean)
    formal /= math.sqrt(mean @ formal**2) or 1.0
    return Reach(charges, dispersion, formal, free @ free.T, total, inner)


def starting_terms(
    reach: Reach | None,
    shape: Shape,
    strength: float,
    earlier: Parameters | None = None,
    fit: int = 0,
) -> list[TrainableTerm]:
    """From one ``fit`` of an ``earlier`` model, or else from guesses times ``strength``."""
    known = {term.name: term.of_fits([fit]) for term in earlier.terms} if earlier else {}
    elements = earlier.descriptor.elements if earlier else shape.elements
    sources = [most_similar(element, elements) for element in shape.elements]
    terms: list[TrainableTerm] = []
    if reach and reach.charges:
        charges = known.get(Charges.name)
        if isinstance(charges, Charges):
            weights = charges.weights[:, sources][:, :, sources]
            charges = replace(charges, fixed=charges.fixed[:, sources], weights=weights)
        else:
            charges = _guessed_charges(reach, shape, strength)
        charges = replace(charges, total=np.array([reach.total]))
        terms.append(TrainableCharges(charges, shape.cutoff, reach.neutral, _units(reach, shape)))
    if reach and reach.dispersion:
        units = _ROOT_UNIT * covalent_radii[symbols2numbers(shape.elements)] ** 1.5
        dispersion = known.get(Dispersion.name)
        if isinstance(dispersion, Dispersion):
            dispersion = replace(dispersion, roots=dispersion.roots[:, sources])
        else:
            width = max(shape.cutoff / _TAIL_WIDTHS, _LEAST_TAIL_WIDTH)
            dispersion = Dispersion(np.array([width]), strength**0.5 * _FIRST_ROOT * units[None])
        terms.append(TrainableDispersion(dispersion, units))
    return terms


def _guessed_charges(reach: Reach, shape: Shape, strength: float) -> Charges:
    """They start in proportion to the formal ones, which also settles their overall sign.
    Where no fixed charges keep every frame neutral, the bonds are polar instead. With no charge at
    all there would be no gradient, so v starts above zero too."""
    wanted = strength * _FIRST_CHARGE * reach.formal
    fixed = wanted @ reach.neutral
    rest, first_neighbours = wanted - fixed, np.exp(-0.5 * (np.arange(_FUNCTIONS) / 2) ** 2)
    weights = np.zeros((1, len(wanted), len(wanted), _FUNCTIONS, 3))
    weights[..., 0] = _FIRST_POLARITY * (rest[:, None] - rest)[..., None] * first_neighbours
    weights[..., 1], weights[..., 2] = first_neighbours, _FIRST_DIPOLE * first_neighbours
    return Charges(
        np.array([_CLOUD_WIDTH]),
        np.array([reach.total]),
        fixed[None],
        _basis(reach, shape),
        weights * _units(reach, shape),
    )


def _centres(reach: Reach, shape: Shape) -> np.ndarray:
    return np.geomspace(0.9 * reach.inner, shape.cutoff, _FUNCTIONS)


def _basis(reach: Reach, shape: Shape) -> np.ndarray:
    """Gaussians in log r under an envelope. They vanish at short range, which bounds the
    charges."""
    squares = np.arange(-1, _INTERVALS - 1).clip(0.1)[:, None] / _INTERVALS
    centres = _centres(reach, shape)
    offsets = np.log(shape.cutoff * squares**0.5 / centres) / math.log(centres[1] / centres[0])
    values = np.exp(-0.5 * offsets**2) * (1 - squares) ** 2
    return np.pad(values * (values > 1e-12), ((0, 3), (0, 0)))  # Less would be slow in a float.


def _units(reach: Reach, shape: Shape) -> np.ndarray:
    """Charge passes mostly between near neighbours. Far ones would stand in for the network, which
    fits a little better and spoils the Born charges, so a weight's unit falls as 1 / r²."""
    centres = _centres(reach, shape)[:, None]
    units = np.array([_POLARITY_UNIT, _DIPOLE_UNIT, _DIPOLE_UNIT]) / centres ** [0, 1, 1]
    return units * (reach.inner / centres) ** 2
