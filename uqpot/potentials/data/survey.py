"""What is read off the training frames before any fit: descriptor, scaling, reference energies."""

from collections.abc import Sequence

import numpy as np
from ase.data import chemical_symbols

from uqpot.descriptors.acsf import ACSF
from uqpot.descriptors.base import Descriptor, Neighbourhood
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


def distances_to(frames: Sequence[Frame], rank: int, reach: float) -> np.ndarray:
    """(2, atoms): to the nearest neighbour and to that of ``rank``, for a sample of the frames."""
    sample = frames[:: -(-len(frames) // _SAMPLED_FRAMES)]
    return np.concatenate([neighbour_distances(frame, [1, rank], reach) for frame in sample]).T


def check_bonded(nearest: np.ndarray, cutoff: float, reach: float) -> None:
    if nearest.min() >= min(cutoff, reach):
        raise InputError(f"No two atoms lie within the cutoff of {cutoff} Å. Are lengths in Å?")


def choose_descriptor(frames: Sequence[Frame], settings: Settings) -> ACSF:
    elements = elements_of(frames)
    nearest, enclosing = distances_to(frames, settings.neighbours or 44, _CUTOFF_RANGE[1])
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


def descriptor_samples(descriptor: Descriptor, frames: Sequence[Frame]) -> list[np.ndarray]:
    """For each element, the descriptors of all its atoms."""
    blocks: list[list[np.ndarray]] = [[] for _ in descriptor.elements]
    for frame in frames:
        with blaming(frame.origin):
            values, elements = (
                descriptor.values(frame.atoms),
                descriptor._element_indices(frame.atoms.numbers),
            )
        for index, size in enumerate(descriptor.sizes):
            blocks[index].append(values[elements == index, :size])
    return [np.concatenate(own) for own in blocks]


def energies_per_element(
    descriptor: Neighbourhood, frames: Sequence[Frame], energies: Sequence[float | None]
) -> np.ndarray:
    """The energy of an atom of each element that best adds up to each frame's, where given."""
    rows = [
        np.append(
            np.bincount(
                descriptor._element_indices(frame.atoms.numbers), minlength=len(descriptor.elements)
            ),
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
