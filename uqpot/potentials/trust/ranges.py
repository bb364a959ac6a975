"""The ranges that simple geometric measures have in the training data, as a few boxes for each
element. csrc/math/ranges.hpp has the measures: density, contact, and each element's share and
nearness.

They see what both fits of a twin are blind to, such as a compressed crystal or a lone adsorbate.
"""

from collections.abc import Sequence

import numpy as np

from uqpot.descriptors.base import Neighbourhood
from uqpot.structures.labels import Frame

# How far below and above a sharp edge of the data doubt reaches 1. All but shares are logarithms.
# One neighbour of another element is no new composition, and moves a share by about 0.1.
# One element's atoms may recede far, as they do in a healthy liquid or a random alloy.
_DENSITY, _CONTACT, _SHARE, _NEARNESS = (0.10, 0.10), (0.03, 0.03), (0.13, 0.13), (0.10, 0.04)
# A larger or longer run goes past the data's extremes by about as much as those lie beyond this
# quantile. A longer tail, in margins, comes from a few odd frames. With it, the engine's
# kTrainingExcess is the most that a training atom can have.
_QUANTILE, _LONGEST_TAIL = 0.05, 2
# A liquid's cavities give longer tails to low densities and, less so, to long contacts.
_CAVITY_TAILS = 8, 3
# A pair's closest contact marks its repulsive wall, unless the two never met, as two adsorbates.
# Such a stranger may come nearly as close as a bond: to this share of the atom's usual closeness.
_STRANGER, _FAR_CLOSENESS = 0.25, 60  # The second is the engine's kFarCloseness.
# A gap of so many margins parts two boxes, so that a lone atom or a molecule among the frames does
# not vouch for the way to it.
_GAP, _MOST_BOXES = 2, 4


def range_arrays(descriptor: Neighbourhood, frames: Sequence[Frame]) -> dict[str, np.ndarray]:
    """``boxes`` is (boxes, measures, 4): the low and high bounds, and the width beyond each."""
    count = len(descriptor.elements)
    margins = np.transpose([_DENSITY, _CONTACT, *[_SHARE, _NEARNESS] * count])
    contacts, rows, elements = np.full((count, count), descriptor.cutoff), [], []
    for frame in frames:
        neighbours = descriptor.neighbour_list(frame.atoms)
        contacts = np.minimum(contacts, neighbours.closest(count))
        rows.append(neighbours.measures(count).astype(np.float32))
        elements.append(descriptor.element_indices(frame.atoms.numbers))
    measures, owners = np.concatenate(rows), np.concatenate(elements)
    groups = {k: _groups(measures[owners == k], margins[0]) for k in np.unique(owners)}
    arrays = {
        "boxes": [_box(g, margins, descriptor.cutoff) for own in groups.values() for g in own],
        "box_elements": [k for k, own in groups.items() for _ in own],
        "contacts": contacts,
    }
    return {name: np.array(values, np.float32) for name, values in arrays.items()}


def _groups(measures: np.ndarray, margins: np.ndarray) -> list[np.ndarray]:
    """Split again and again at the widest gap in density or contact."""

    def widest_gap(group: np.ndarray) -> tuple[float, int, float]:
        ordered = np.sort(group[:, :2], axis=0)
        gaps = np.diff(ordered, axis=0, append=ordered[-1:]) / margins[:2]
        row, column = divmod(int(gaps.argmax()), 2)
        return gaps[row, column], column, ordered[row, column]

    groups = [measures]
    while len(groups) < _MOST_BOXES:
        (gap, column, edge), index = max((widest_gap(own), k) for k, own in enumerate(groups))
        if gap <= _GAP:
            break
        group = groups.pop(index)
        groups += [group[group[:, column] <= edge], group[group[:, column] > edge]]
    return groups


def _box(group: np.ndarray, margins: np.ndarray, cutoff: float) -> np.ndarray:
    least, low, high, most = np.quantile(group, [0, _QUANTILE, 1 - _QUANTILE, 1], axis=0)
    longest = _LONGEST_TAIL * margins
    longest[[0, 1], [0, 1]] = margins[[0, 1], [0, 1]] * _CAVITY_TAILS
    tails = np.minimum([low - least, most - high], longest)
    box = np.column_stack([least + tails[0], most - tails[1], *(2 * tails + margins)])

    nearness = slice(3, None, 2)
    usual = (cutoff / np.exp(np.median(group[:, 1]))) ** 8 / _FAR_CLOSENESS
    unmet = np.exp(-np.expm1(8 * most[nearness]))  # 1 for a stranger, and 0 for a close neighbour
    reach = np.log1p(_STRANGER * usual * unmet) / 8
    box[nearness, 3] = np.maximum(box[nearness, 3], reach - box[nearness, 1])
    return box
