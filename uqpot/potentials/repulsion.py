"""The optional ZBL core: where it starts, and a check that it wins."""

import warnings
from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers, covalent_radii

from uqpot.descriptors.base import Neighbourhood
from uqpot.errors import UqpotWarning
from uqpot.potentials.model import Model
from uqpot.potentials.model_file import Parameters
from uqpot.potentials.settings import Settings
from uqpot.structures.labels import Frame
from uqpot.structures.readers import blaming

# The core's taper is steep, and σ knows nothing of it. It stays clear of the contacts that a warmer
# run makes first, which also leaves it zero on every training frame.
_MARGIN = 0.85
_FIRST_MARGIN = 0.95  # for work that was begun in format version 1


def choose_core(
    descriptor: Neighbourhood, frames: Sequence[Frame], settings: Settings, start: Parameters | None
) -> np.ndarray | None:
    """(elements, elements). A pair that the frames never show bonded gets a bond's length, and one
    that a starting model has seen closer keeps that distance."""
    earlier = None if start is None else start.core
    if not (settings.zbl or (settings._version == 1 and earlier is not None)):
        return None
    radii = covalent_radii[[atomic_numbers[symbol] for symbol in descriptor.elements]]
    closest = np.minimum(radii + radii[:, None], 0.9 * min(descriptor._reaches))
    for frame in frames:
        with blaming(frame.origin):
            closest = np.minimum(closest, descriptor._neighbours(frame.atoms).closest(len(radii)))
    if settings._version == 1:
        return _FIRST_MARGIN * closest
    core = _MARGIN * closest
    if start is not None and earlier is not None:
        names = descriptor.elements, start.descriptor.elements
        new, old = (np.ix_(k, k) for k in np.intersect1d(*names, return_indices=True)[1:])
        core[new] = np.minimum(core[new], earlier[old])
    return core


def check_dimers(model: Model) -> None:
    """Warns of a pair that the network pulls together faster than the core pushes it apart."""
    core, predictor = model._parameters.core, model._predictor("double")
    if core is None:
        return
    for (a, first), (b, second) in combinations_with_replacement(enumerate(model.elements), 2):
        for distance in np.linspace(0.9, 0.4, 26) * core[a, b]:
            dimer = Atoms([first, second], [[0, 0, 0], [0, 0, distance]])
            if predictor.predict(dimer, ["forces"])["forces"][1, 2] <= 0:
                message = (
                    f"A lone {first}-{second} pair attracts at {distance:.2f} Å despite the core. "
                    "Add dimers to the training data."
                )
                warnings.warn(message, UqpotWarning, stacklevel=2)
                break
