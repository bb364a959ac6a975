"""How close each pair of elements comes in the data."""

from collections.abc import Sequence

import numpy as np
from ase.data import atomic_numbers, covalent_radii

from uqpot.descriptors.base import Neighbourhood
from uqpot.structures.labels import Frame
from uqpot.structures.readers import blaming


def shortest_contacts(descriptor: Neighbourhood, frames: Sequence[Frame], count: int) -> np.ndarray:
    """(elements, elements, count): the frames' closest contacts, the ``count`` least in order.

    None is longer than a covalent bond, so a pair that the frames never show bonded gets a bond's
    length. Unlike atoms can come as close as the mean of the two like pairs, as they will in a hot
    alloy whose data holds only hot metals and cold compounds; and no pair comes closer than the
    closest of all.
    """
    radii = covalent_radii[[atomic_numbers[symbol] for symbol in descriptor.elements]]
    bonds = np.minimum(radii + radii[:, None], 0.9 * min(descriptor.reaches))
    least, shortest = np.repeat(bonds[..., None], count, axis=2), 0.9 * min(descriptor.reaches)
    for frame in frames:
        with blaming(frame.origin):
            own = descriptor.neighbour_list(frame.atoms).closest(len(radii))
        shortest = min(shortest, own.min())
        if (closer := own < least[..., -1]).any():
            least[closer, -1] = own[closer]
            least[closer] = np.sort(least[closer])
    like = least.diagonal().T
    return np.minimum(least, (like + like[:, None]) / 2).clip(shortest)
