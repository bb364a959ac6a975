"""Chooses the fixed functions and their cutoff from the data."""

from collections.abc import Mapping, Sequence

import numpy as np

from uqpot.descriptors.acsf import ACSF
from uqpot.potentials.data.survey import check_bonded, distances_to, elements_of
from uqpot.structures.labels import Frame

NEIGHBOURS = 44
_CUTOFF_RANGE = (3.5, 6.5)


def choose_functions(
    frames: Sequence[Frame],
    name: str,
    element_blind: bool = False,
    neighbours: int = NEIGHBOURS,
    cutoffs: Mapping[str, float] | None = None,
) -> ACSF:
    """The cutoff is the largest of the elements' ``cutoffs``. An element without one takes the
    distance that encloses so many ``neighbours`` of the median atom."""
    elements = elements_of(frames)
    nearest, enclosing = distances_to(frames, (1, neighbours), _CUTOFF_RANGE[1])
    usual = round(float(np.clip(np.median(enclosing), *_CUTOFF_RANGE)), 2)
    cutoff = max((cutoffs or {}).get(element, usual) for element in elements)
    check_bonded(nearest, cutoff, _CUTOFF_RANGE[1])
    shortest = round(min(float(np.quantile(nearest, 0.01)), 0.6 * cutoff), 2)
    return ACSF.preset(name, elements, cutoff, element_blind=element_blind, shortest=shortest)
