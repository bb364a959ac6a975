"""The optional ZBL core: where it starts, and labels with it taken out."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers, covalent_radii

from uqpot.descriptors.acsf import ACSF, Function
from uqpot.errors import UqpotWarning
from uqpot.potentials.model import Model
from uqpot.potentials.model_file import ElementParameters, Parameters
from uqpot.structures.labels import Frame
from uqpot.structures.readers import blaming
from uqpot.uq.frozen import FrozenNetwork


def closest_distances(acsf: ACSF, frames: Sequence[Frame]) -> np.ndarray:
    """(elements, elements). A pair that the frames never show bonded gets a bond's length."""
    radii = covalent_radii[[atomic_numbers[symbol] for symbol in acsf.elements]]
    closest = np.minimum(radii + radii[:, None], 0.9 * min(acsf._reaches))
    for frame in frames:
        with blaming(frame.origin):
            closest = np.minimum(closest, acsf._neighbours(frame.atoms).closest(len(radii)))
    return closest


def without_core(acsf: ACSF, core: np.ndarray | None, frames: Sequence[Frame]) -> Sequence[Frame]:
    """What is left of the labels for the networks to fit."""
    if core is None:
        return frames
    reach = ACSF(acsf.elements, tuple(Function("g1", e, (), acsf.cutoff) for e in acsf.elements))
    silent = ElementParameters(0.0, np.zeros(1), (FrozenNetwork((), (), np.zeros((1, 2))),))
    alone = Model._of(Parameters(reach, (silent,) * len(acsf.elements), core=core))
    predictor, remainders = alone._predictor("double"), []
    for frame in frames:
        out = predictor.predict(frame.atoms, ["forces"])
        labels = {name: getattr(frame, name) for name in ("energy", "forces", "stress")}
        left = {name: value - out[name] for name, value in labels.items() if value is not None}
        remainders.append(replace(frame, **left))
    return remainders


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
