"""The optional ZBL core: where it starts, and a check that it wins."""

import warnings
from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers, covalent_radii

from uqpot.descriptors.acsf import ACSF
from uqpot.errors import UqpotWarning
from uqpot.potentials.model import Model
from uqpot.structures.labels import Frame
from uqpot.structures.readers import blaming

# The core's taper is steep, and σ knows nothing of it. It stays clear of the contacts that a warmer
# run makes first, which also leaves it zero on every training frame.
_MARGIN = 0.95


def core_radii(acsf: ACSF, frames: Sequence[Frame]) -> np.ndarray:
    """(elements, elements). A pair that the frames never show bonded gets a bond's length."""
    radii = covalent_radii[[atomic_numbers[symbol] for symbol in acsf.elements]]
    closest = np.minimum(radii + radii[:, None], 0.9 * min(acsf._reaches))
    for frame in frames:
        with blaming(frame.origin):
            closest = np.minimum(closest, acsf._neighbours(frame.atoms).closest(len(radii)))
    return _MARGIN * closest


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
