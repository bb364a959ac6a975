"""What is read off the training frames before any fit: descriptor, scaling, reference energies."""

from collections.abc import Sequence

import numpy as np
from ase.data import chemical_symbols
from scipy.spatial import KDTree

from uqpot import _native
from uqpot.descriptors.acsf import ACSF
from uqpot.errors import InputError
from uqpot.potentials.settings import WIMER_CUTOFFS, Settings
from uqpot.structures.labels import Frame
from uqpot.structures.readers import blaming

_NEIGHBOURS = 36  # that the default cutoff encloses, for the median atom
_CUTOFF_RANGE = (3.5, 6.0)
_SAMPLED_FRAMES = 200
_LARGEST_STRESS = 5.0  # eV/Å³, or 800 GPa


def elements_of(frames: Sequence[Frame]) -> tuple[str, ...]:
    numbers = np.unique(np.concatenate([frame.atoms.numbers for frame in frames]))
    return tuple(chemical_symbols[number] for number in numbers)


def choose_descriptor(frames: Sequence[Frame], settings: Settings) -> ACSF:
    elements = elements_of(frames)
    sample = frames[:: -(-len(frames) // _SAMPLED_FRAMES)]
    nearest, enclosing = np.concatenate([_neighbour_distances(frame) for frame in sample]).T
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
    blocks = []
    for frame in frames:
        with blaming(frame.origin):
            blocks.append(acsf.values(frame.atoms))
    values = np.concatenate(blocks)
    elements = acsf.element_indices(np.concatenate([frame.atoms.numbers for frame in frames]))
    return [values[elements == index, :size] for index, size in enumerate(acsf.sizes)]


def energies_per_element(
    acsf: ACSF, frames: Sequence[Frame], energies: Sequence[float | None]
) -> np.ndarray:
    """The energy of an atom of each element that best adds up to each frame's, where given."""
    rows = [
        np.append(
            np.bincount(acsf.element_indices(frame.atoms.numbers), minlength=len(acsf.elements)),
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
    stresses = [np.abs(frame.stress).max() for frame in frames if frame.stress is not None]
    if settings.stress_weight and stresses and np.median(stresses) > _LARGEST_STRESS:
        raise InputError(
            f"The typical stress is {np.median(stresses):.3g}, too large to be in eV/Å³. "
            "Convert it, or leave it out with `stress_weight: 0` in --config."
        )


def _neighbour_distances(frame: Frame) -> np.ndarray:
    """(atoms, 2): the distance to the nearest neighbour, and to the last one wanted."""
    atoms, reach = frame.atoms, _CUTOFF_RANGE[1]
    found = _native.Neighbours(reach, skin=0.0)
    with blaming(frame.origin):
        found.update(atoms.positions, atoms.numbers, atoms.cell.array, atoms.pbc.tolist())
    sites = atoms.positions[found.owners] + found.shifts @ atoms.cell.array
    distances, _ = KDTree(sites).query(sites[: len(atoms)], k=[2, _NEIGHBOURS + 1])
    return np.minimum(distances, reach)
