"""Whether other frames are packed as this one is. If none is, extreme labels may well be right."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from uqpot.structures.checks.distances import neighbour_distances
from uqpot.structures.labels import Frame

_SAMPLED, _FEWEST = 300, 4  # frames, the one in question included
_ALIKE = np.array([0.15, 0.08, 0.08])  # in the logarithms of _packing


class Packings:
    """Nothing is measured until a frame is asked about."""

    def __init__(self, frames: Sequence[Frame]) -> None:
        self._sample = frames[:: len(frames) // _SAMPLED + 1]

    def has_like(self, frame: Frame) -> bool:
        alike = np.all(abs(self._packings - _packing(frame)) < _ALIKE, axis=1)
        return bool(alike.sum() >= min(_FEWEST, len(alike)))

    @cached_property
    def _packings(self) -> np.ndarray:
        return np.array([_packing(frame) for frame in self._sample])


def _packing(frame: Frame) -> np.ndarray:
    """The shortest distance, and the median ones to the first and the sixth neighbour."""
    distances = neighbour_distances(frame, [1, 6], 6.0)
    return np.log(np.append(distances.min(), np.median(distances, axis=0)).clip(0.1))
