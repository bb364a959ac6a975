"""What is read off the training frames before any fit: elements, distances, energies."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np
from ase import Atoms
from ase.data import chemical_symbols
from ase.geometry import minkowski_reduce

from uqpot.descriptors.base import Descriptor, Neighbourhood
from uqpot.errors import InputError
from uqpot.structures.checks.distances import neighbour_distances
from uqpot.structures.checks.pieces import loose_pieces
from uqpot.structures.labels import Frame
from uqpot.structures.readers import blaming

_SAMPLED_FRAMES = 200


def elements_of(frames: Sequence[Frame]) -> tuple[str, ...]:
    numbers = np.unique(np.concatenate([frame.atoms.numbers for frame in frames]))
    return tuple(chemical_symbols[number] for number in numbers)


def distances_to(frames: Sequence[Frame], ranks: Sequence[int], reach: float) -> np.ndarray:
    """(ranks, atoms): to the neighbour of each rank, for a sample of the frames."""
    sample = frames[:: -(-len(frames) // _SAMPLED_FRAMES)]
    return np.concatenate([neighbour_distances(frame, ranks, reach) for frame in sample]).T


def gaps_between_pieces(frames: Sequence[Frame]) -> np.ndarray:
    """In Å, for a sample of the frames. It is NaN for one without layers or molecules that
    touch."""
    gaps = []
    for frame in frames[:: -(-len(frames) // _SAMPLED_FRAMES)]:
        with blaming(frame.origin):
            gaps.append(pieces.gap if (pieces := loose_pieces(frame.atoms)) else np.nan)
    return np.array(gaps)


def check_bonded(nearest: np.ndarray, cutoff: float, reach: float) -> None:
    if nearest.min() >= min(cutoff, reach):
        raise InputError(f"No two atoms lie within the cutoff of {cutoff} Å. Are lengths in Å?")


def descriptor_samples(descriptor: Descriptor, frames: Sequence[Frame]) -> list[np.ndarray]:
    """For each element, the descriptors of all its atoms."""
    rows = []
    for frame in frames:
        with blaming(frame.origin):
            rows.append(descriptor.values(frame.atoms))
    values = np.concatenate(rows)
    elements = descriptor.element_indices(np.concatenate([f.atoms.numbers for f in frames]))
    return [values[elements == index, :size] for index, size in enumerate(descriptor.sizes)]


def energies_per_element(
    descriptor: Neighbourhood, frames: Sequence[Frame], energies: Sequence[float | None]
) -> np.ndarray:
    """The energy of an atom of each element that best adds up to each frame's, where given."""
    known = [(f.atoms, e) for f, e in zip(frames, energies, strict=True) if e is not None]
    indices = (descriptor.element_indices(atoms.numbers) for atoms, _ in known)
    shares = [np.bincount(own, minlength=len(descriptor.elements)) / len(own) for own in indices]
    return np.linalg.lstsq(shares, [energy / len(atoms) for atoms, energy in known], rcond=1e-8)[0]


def cell_width(atoms: Atoms) -> float:
    """The distance from an atom to its nearest image, or 0 if it has none."""
    lengths = np.linalg.norm(minkowski_reduce(atoms.cell, atoms.pbc)[0], axis=1)
    return float(min(lengths[atoms.pbc], default=0))


def widest_cell_within(frames: Sequence[Frame], cutoff: float) -> float | None:
    """If every atom sees an image of itself, the largest distance to the nearest in any frame."""
    widths = [*takewhile(lambda w: 0 < w < cutoff, (cell_width(frame.atoms) for frame in frames))]
    return max(widths) if len(widths) == len(frames) else None
