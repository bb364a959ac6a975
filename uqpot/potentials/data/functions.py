"""Chooses the fixed functions and their cutoff from the data."""

from collections.abc import Sequence

import numpy as np

from uqpot.descriptors.acsf import ACSF
from uqpot.potentials.data.survey import check_bonded, distances_to, elements_of
from uqpot.potentials.settings import FIXED_NEIGHBOURS, WIMER_CUTOFFS, Architecture
from uqpot.structures.labels import Frame

_CUTOFF_RANGE = (3.5, 6.5)


def choose_descriptor(frames: Sequence[Frame], settings: Architecture) -> ACSF:
    elements = elements_of(frames)
    ranks = 1, settings.neighbours or FIXED_NEIGHBOURS
    nearest, enclosing = distances_to(frames, ranks, _CUTOFF_RANGE[1])
    cutoff = settings.cutoff or round(float(np.clip(np.median(enclosing), *_CUTOFF_RANGE)), 2)
    if settings.preset == "wimer" and not settings.cutoff:
        cutoff = max(WIMER_CUTOFFS.get(element, cutoff) for element in elements)
    check_bonded(nearest, cutoff, _CUTOFF_RANGE[1])
    shortest = round(min(float(np.quantile(nearest, 0.01)), 0.6 * cutoff), 2)
    return ACSF.preset(
        settings.descriptor,
        elements,
        cutoff,
        element_blind=settings.element_blind,
        shortest=shortest,
    )
