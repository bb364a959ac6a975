"""The ZBL core: where it starts, and a check that it wins."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
from ase import Atoms

from uqpot.descriptors.base import Neighbourhood
from uqpot.errors import UqpotWarning
from uqpot.potentials.data.contacts import shortest_contacts
from uqpot.potentials.model.model_file import Parameters
from uqpot.potentials.model.potential import Model
from uqpot.potentials.settings import Settings
from uqpot.structures.labels import Frame

# Shares of a pair's closest contact. The core's taper is steep, and σ knows nothing of it, so it
# starts as far in as the network can be left alone. At any of these it is zero on all the data.
_MARGINS = (0.8, 0.85, 0.9, 0.95)
_SCAN = np.linspace(0.85, 0.35, 26)


def closest_contacts(
    descriptor: Neighbourhood, frames: Sequence[Frame], settings: Settings, start: Parameters | None
) -> np.ndarray | None:
    """(elements, elements), or None for no core. What a starting model has seen counts too."""
    earlier, first_format = None if start is None else start.core, settings.in_first_format
    if not (settings.zbl or (first_format and earlier is not None)):
        return None
    closest = shortest_contacts(descriptor, frames, 1, inferred=not first_format)[..., 0]
    if start is not None and earlier is not None and not first_format:
        seen = np.array(start.record.get("closest_contacts", earlier / _MARGINS[-1]))
        names = descriptor.elements, start.descriptor.elements
        new, old = (np.ix_(k, k) for k in np.intersect1d(*names, return_indices=True)[1:])
        closest[new] = np.minimum(closest[new], seen[old])
    return closest


def with_core(parameters: Parameters, closest: np.ndarray | None, settings: Settings) -> Parameters:
    """Each pair's core starts at the least margin at which its dimer repels all the way in."""
    if closest is None:
        return parameters
    margins = _MARGINS[-1:] if settings.in_first_format else _MARGINS
    core = margins[0] * closest
    for margin in margins[1:]:
        scans = _dimer_forces(Model.from_parameters(replace(parameters, core=core)), closest)
        attracting = [pair for pair, forces in scans.items() if forces.min() <= 0]
        if not attracting:
            break
        for a, b in attracting:
            core[a, b] = core[b, a] = margin * closest[a, b]
    record = parameters.record | {"closest_contacts": closest.tolist()}
    return replace(parameters, core=core, record=record)


def check_dimers(model: Model, closest: np.ndarray | None) -> None:
    """Warns of holes: distances at which a dimer has less energy than where its scan began."""
    if closest is None:
        return
    holes = []
    for (a, b), forces in _dimer_forces(model, closest).items():
        if (inside := forces.cumsum() <= 0).any():
            distance = _SCAN[inside][0] * closest[a, b]
            holes.append(f"{model.elements[a]}-{model.elements[b]} at {distance:.2f} Å")
    if holes:
        listed = ", ".join(holes[:5]) + ", and more" * (len(holes) > 5)
        message = f"A lone pair attracts despite the core: {listed}. Add dimers to the data."
        warnings.warn(message, UqpotWarning, stacklevel=2)


def _dimer_forces(model: Model, closest: np.ndarray) -> dict[tuple[int, int], np.ndarray]:
    """By pair of elements, along the scan. A repulsion is positive."""
    positions = np.zeros((len(_SCAN), 2, 3))  # The dimers lie far apart in one structure.
    positions[..., 0] = 2 * model.cutoff * np.arange(len(_SCAN))[:, None]
    found, predictor = {}, model.predictor("double")
    for (a, first), (b, second) in combinations_with_replacement(enumerate(model.elements), 2):
        positions[:, 1, 2] = _SCAN * closest[a, b]
        dimers = Atoms([first, second] * len(_SCAN), positions.reshape(-1, 3))
        found[a, b] = predictor.predict(dimers, ["forces"])["forces"][1::2, 2]
    return found
