"""A few hundred points that stand for the training atoms' environments, and the distance to them.

``novelty`` measures from the middle of the data, so it misses a gap between two kinds of
environment, such as a crystal's and a liquid's. A relaxed defect often lies in that gap.

Distances are in Å: the size of the random displacements that change a descriptor as much. Thermal
motion scatters environments, so a structure is allowed a distance that grows with its forces.
"""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from ase import Atoms

from uqpot.descriptors.base import Descriptor
from uqpot.structures.labels import Frame
from uqpot.uq.whitening import z_scores

REACH = 0.15  # Å: how far from a landmark an atom of a structure at rest may be
CLUSTERED_ATOMS = 20_000  # are enough for a sample
_AXES, _CENTRES, _OUTPOSTS = 24, 192, 128  # for each element, which then takes 50 kB of the file
_ATOMS_PER_CENTRE = 8  # or more, so that a centre averages out the vibrations
_COVERED = 0.5  # of its allowance: a training atom farther than this may become an outpost
# Long runs go a few times as far as the training atoms' 99th percentile. So landmarks mostly judge
# structures near rest, and leave warm ones to σ and the ranges.
_WARM_MARGIN = 3
_COLD_SHARE = 0.25
_RATTLE = 0.02  # Å, over which the descriptor is still linear
_RATTLED_FRAMES = 40  # for each element: only a median is needed
_LLOYD_ROUNDS = 8  # The centres need not converge, since outposts cover what they miss.

_Described = tuple[dict[int, np.ndarray], float]  # values by element, and the median force


@dataclass(frozen=True)
class Landmarks:
    """Of one element."""

    axes: np.ndarray  # (axes, descriptor size): the main directions of the data, scaled to Å
    points: np.ndarray  # (landmarks, axes)
    slope: np.ndarray  # (1,): the allowance's growth, in Å per eV/Å of the median force

    def remoteness(self, values: np.ndarray, force: float) -> np.ndarray:
        """Each atom's distance to the nearest landmark, over what the median ``force`` allows."""
        distances = _nearest(values @ self.axes.T, self.points)[1]
        return distances / (REACH + self.slope * force)


def median_force(forces: np.ndarray) -> float:
    """A median, which a defect's few atoms do not move."""
    return float(np.median(np.linalg.norm(forces, axis=1))) if len(forces) else 0.0


def by_element(descriptor: Descriptor, atoms: Atoms) -> dict[int, np.ndarray]:
    """The values of each element that is present, by its index."""
    values, elements = descriptor.values(atoms), descriptor.element_indices(atoms.numbers)
    return {k: values[elements == k, : descriptor.sizes[k]] for k in np.unique(elements).tolist()}


def landmark_arrays(
    descriptor: Descriptor, sample: Sequence[Frame], frames: Sequence[Frame]
) -> dict[str, np.ndarray]:
    """Centres of clusters in ``sample``, and then outposts: the atoms of ``frames`` that those
    leave farthest away. A centre is near the resting place of the atoms that vibrate around it."""
    sampled, rng = list(_described(descriptor, sample)), np.random.default_rng(0)
    changes = _changes(descriptor, sample, [blocks for blocks, _ in sampled], rng)
    central = [_central(*_joined(sampled, k), own, rng) for k, own in enumerate(changes)]

    def uncovered(own: Landmarks, values: np.ndarray, force: float) -> np.ndarray:
        return values[own.remoteness(values, force) > _COVERED] @ own.axes.T

    remote = [
        ({k: uncovered(central[k], values, force) for k, values in blocks.items()}, force)
        for blocks, force in (sampled if sample is frames else _described(descriptor, frames))
    ]
    arrays: dict[str, np.ndarray] = {}
    for index, (symbol, own) in enumerate(zip(descriptor.elements, central, strict=True)):
        points = np.vstack([own.points, *_outposts(own, *_joined(remote, index))])
        unit = _unit(own.axes, points, *_joined(sampled, index))
        stored = {"axes": own.axes, "points": points, "slope": _WARM_MARGIN * own.slope}
        arrays |= {f"{symbol}.{k}": (each / unit).astype(np.float32) for k, each in stored.items()}
    return arrays


def _unit(axes: np.ndarray, points: np.ndarray, values: np.ndarray, forces: np.ndarray) -> float:
    """Of the stored distances, in Å. It is above 1 where even the coldest frames lie far from the
    landmarks, as in a disordered material, whose relaxed structures are as varied."""
    coldest = values[forces <= np.quantile(forces, _COLD_SHARE)] @ axes.T
    return max(float(np.quantile(_nearest(coldest, points)[1], 0.99)) / (_COVERED * REACH), 1.0)


def _described(descriptor: Descriptor, frames: Sequence[Frame]) -> Iterator[_Described]:
    return ((by_element(descriptor, f.atoms), median_force(f.known_forces)) for f in frames)


def _joined(described: Sequence[_Described], index: int) -> tuple[np.ndarray, np.ndarray]:
    """One element's rows, and the median force of each row's frame."""
    blocks, forces = zip(*((own[index], f) for own, f in described if index in own), strict=True)
    return np.concatenate(blocks), np.repeat(forces, [*map(len, blocks)])


def _changes(
    descriptor: Descriptor,
    frames: Sequence[Frame],
    present: Sequence[Container[int]],
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Of each element's descriptors, per Å of random displacement along each axis."""

    @cache
    def of_frame(number: int) -> dict[int, np.ndarray]:
        atoms = frames[number].atoms
        # In a cell of a few atoms, every neighbour would move with the centre.
        still = atoms.repeat(1 + atoms.pbc) if len(atoms) < 8 else atoms
        moved = still.copy()
        moved.positions += rng.normal(0, _RATTLE, (len(moved), 3))
        before, after = by_element(descriptor, still), by_element(descriptor, moved)
        return {k: (after[k] - before[k]) / _RATTLE for k in before}

    found = []
    for index in range(len(descriptor.elements)):
        holding = [number for number, own in enumerate(present) if index in own]
        chosen = holding[:: -(-len(holding) // _RATTLED_FRAMES)]
        found.append(np.concatenate([of_frame(number)[index] for number in chosen]))
    return found


def _central(
    values: np.ndarray, forces: np.ndarray, changes: np.ndarray, rng: np.random.Generator
) -> Landmarks:
    scale = z_scores(values)
    scaled = (values - values.mean(axis=0)) @ scale
    axes = np.linalg.eigh(scaled.T @ scaled)[1].T[-_AXES:] @ scale
    axes /= np.median(np.linalg.norm(changes @ axes.T, axis=1)) or 1.0
    points = values @ axes.T
    centres = points[
        rng.permutation(len(points))[: min(_CENTRES, -(-len(points) // _ATOMS_PER_CENTRE))]
    ]
    for _ in range(_LLOYD_ROUNDS):
        owners = _nearest(points, centres)[0]
        centres = np.array([points[owners == k].mean(axis=0) for k in np.unique(owners)])
    warm = forces > forces.mean() / 2
    slopes = _nearest(points[warm], centres)[1] / forces[warm]
    return Landmarks(axes, centres, np.quantile(slopes, [0.99]) if warm.any() else np.zeros(1))


def _outposts(own: Landmarks, points: np.ndarray, forces: np.ndarray) -> Iterator[np.ndarray]:
    allowed = REACH + own.slope * forces
    remoteness = _nearest(points, own.points)[1] / allowed
    for _ in range(_OUTPOSTS):
        if remoteness.max(initial=0) <= _COVERED:
            return
        yield (farthest := points[remoteness.argmax()])
        remoteness = np.minimum(remoteness, np.linalg.norm(points - farthest, axis=1) / allowed)


def _nearest(points: np.ndarray, landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The index of each point's nearest landmark, and its distance."""
    middle = landmarks.mean(axis=0)
    points, landmarks = points - middle, landmarks - middle
    indices = ((landmarks**2).sum(axis=1) / 2 - points @ landmarks.T).argmin(axis=1)
    return indices, np.linalg.norm(points - landmarks[indices], axis=1)
