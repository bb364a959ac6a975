"""What is read off the training frames before any fit: descriptor, scaling, reference energies."""

from collections.abc import Sequence

import numpy as np
from ase.data import chemical_symbols

from uqpot.descriptors.acsf import ACSF
from uqpot.errors import InputError, unknown_name
from uqpot.potentials.settings import WIMER_CUTOFFS, Settings
from uqpot.structures.labels import Frame
from uqpot.structures.readers import blaming
from uqpot.structures.screening import neighbour_distances

_CUTOFF_RANGE = (3.5, 6.5)
_SAMPLED_FRAMES = 200


def elements_of(frames: Sequence[Frame]) -> tuple[str, ...]:
    numbers = np.unique(np.concatenate([frame.atoms.numbers for frame in frames]))
    return tuple(chemical_symbols[number] for number in numbers)


def choose_descriptor(frames: Sequence[Frame], settings: Settings) -> ACSF:
    elements = elements_of(frames)
    sample = frames[:: -(-len(frames) // _SAMPLED_FRAMES)]
    ranks, reach = [1, settings.neighbours], _CUTOFF_RANGE[1]
    nearest, enclosing = np.concatenate([neighbour_distances(f, ranks, reach) for f in sample]).T
    cutoff = settings.cutoff or round(float(np.clip(np.median(enclosing), *_CUTOFF_RANGE)), 2)
    if settings.preset == "wimer" and not settings.cutoff:
        cutoff = max(WIMER_CUTOFFS.get(element, cutoff) for element in elements)
    if nearest.min() >= min(cutoff, _CUTOFF_RANGE[1]):
        raise InputError(f"No two atoms lie within the cutoff of {cutoff} Å. Are lengths in Å?")
    shortest = round(min(float(np.quantile(nearest, 0.01)), 0.6 * cutoff), 2)
    return ACSF.preset(
        settings.descriptor,
        elements,
        cutoff,
        element_blind=settings.element_blind,
        shortest=shortest,
    )


def descriptor_samples(acsf: ACSF, frames: Sequence[Frame]) -> list[np.ndarray]:
    """For each element, the descriptors of all its atoms."""
    blocks: list[list[np.ndarray]] = [[] for _ in acsf.elements]
    for frame in frames:
        with blaming(frame.origin):
            values, elements = acsf.values(frame.atoms), acsf._element_indices(frame.atoms.numbers)
        for index, size in enumerate(acsf.sizes):
            blocks[index].append(values[elements == index, :size])
    return [np.concatenate(own) for own in blocks]


def energies_per_element(
    acsf: ACSF, frames: Sequence[Frame], energies: Sequence[float | None]
) -> np.ndarray:
    """The energy of an atom of each element that best adds up to each frame's, where given."""
    rows = [
        np.append(
            np.bincount(acsf._element_indices(frame.atoms.numbers), minlength=len(acsf.elements)),
            energy,
        )
        / len(frame.atoms)
        for frame, energy in zip(frames, energies, strict=True)
        if energy is not None
    ]
    table = np.array(rows)
    return np.linalg.lstsq(table[:, :-1], table[:, -1], rcond=1e-8)[0]


def check_labels(frames: Sequence[Frame], settings: Settings) -> None:
    forces = [frame.forces for frame in frames if frame.forces is not None]
    if not forces or not np.abs(np.concatenate(forces)).max() > 1e-8:
        raise InputError("Every force is zero. Add frames with displaced atoms.")
    with_forces = elements_of([frame for frame in frames if frame.forces is not None])
    if lacking := set(elements_of(frames)).difference(with_forces):
        raise InputError(f"No frame has forces on {', '.join(sorted(lacking))}. Add some.")
    groups = {frame.group() or "" for frame in frames} - {""}
    for name in settings.group_weights.keys() - groups:
        raise unknown_name("config_type in group_weights", name, sorted(groups))
