"""A few hundred points that stand for the training atoms' environments, and the distance to them.

``novelty`` measures from the middle of the data, so it misses a gap between two kinds of
environment, such as a crystal's and a liquid's. A relaxed defect often lies in that gap.

Distances are in Å: the size of the random displacements that change a descriptor as much. Thermal
motion scatters environments, so a structure is allowed a distance that grows with its forces.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np
from ase import Atoms

from uqpot.descriptors.base import Descriptor
from uqpot.errors import InputError
from uqpot.structures.labels import Frame
from uqpot.uq.whitening import z_scores

REACH = 0.15  # Å: how far from a landmark an atom of a structure at rest may be
_AXES, _CENTRES, _OUTPOSTS = 24, 192, 128  # for each element
_COVERED = 0.5  # of its allowance: a training atom farther than this may become an outpost
_RATTLE, _RATTLED_FRAMES = 0.02, 40
_ROUNDS = 8


@dataclass(frozen=True)
class Landmarks:
    """Of one element."""

    axes: np.ndarray  # (axes, descriptor size): the main directions of the data, scaled to Å
    points: np.ndarray  # (landmarks, axes)
    slope: np.ndarray  # (1,): the allowance's growth, in Å per eV/Å of the median force

    @classmethod
    def stored(cls, arrays: Mapping[str, np.ndarray], symbol: str, size: int) -> "Landmarks":
        found = cls(*(arrays.get(f"{symbol}.{each.name}", np.zeros(0)) for each in fields(cls)))
        shapes = found.axes.shape[1:], found.points.shape[1:], found.slope.shape
        if shapes != ((size,), found.axes.shape[:1], (1,)) or not found.points.size:
            raise InputError(f"The model's landmarks for {symbol} are damaged.")
        return found

    def remoteness(self, values: np.ndarray, agitation: float) -> np.ndarray:
        """Each atom's distance to the nearest landmark, over what is allowed."""
        distances = _nearest(values @ self.axes.T, self.points)[1]
        return distances / (REACH + self.slope * agitation)


def agitation_of(forces: np.ndarray) -> float:
    """A median, which a defect's few atoms do not move."""
    return float(np.median(np.linalg.norm(forces, axis=1))) if len(forces) else 0.0


def by_element(descriptor: Descriptor, atoms: Atoms) -> list[np.ndarray]:
    values, elements = descriptor.values(atoms), descriptor.element_indices(atoms.numbers)
    return [values[elements == index, :size] for index, size in enumerate(descriptor.sizes)]


def landmark_arrays(
    descriptor: Descriptor, sample: Sequence[Frame], frames: Sequence[Frame]
) -> dict[str, np.ndarray]:
    """Centres of clusters in ``sample``, and then outposts: the atoms of ``frames`` that those
    leave farthest away. A centre is near the resting place of the atoms that vibrate around it."""
    arrays: dict[str, np.ndarray] = {}
    sampled, rng = list(_described(descriptor, sample)), np.random.default_rng(0)
    central = [
        _central(*_joined(sampled, index), _changes(descriptor, sample, index, rng), rng)
        for index in range(len(descriptor.elements))
    ]
    remote: list[tuple[list[np.ndarray], float]] = []
    for blocks, agitation in sampled if sample is frames else _described(descriptor, frames):
        pairs = zip(central, blocks, strict=True)
        kept = [v[own.remoteness(v, agitation) > _COVERED] @ own.axes.T for own, v in pairs]
        remote.append((kept, agitation))
    for index, (symbol, own) in enumerate(zip(descriptor.elements, central, strict=True)):
        points = np.vstack([own.points, *_outposts(own, *_joined(remote, index))])
        arrays |= {f"{symbol}.{k}": v for k, v in (vars(own) | {"points": points}).items()}
    return arrays


def _described(
    descriptor: Descriptor, frames: Sequence[Frame]
) -> Iterator[tuple[list[np.ndarray], float]]:
    return ((by_element(descriptor, f.atoms), agitation_of(f.known_forces)) for f in frames)


def _joined(
    described: Sequence[tuple[list[np.ndarray], float]], index: int
) -> tuple[np.ndarray, np.ndarray]:
    """One element's rows, and the agitation of each row's frame."""
    blocks = [own[index] for own, _ in described]
    return np.concatenate(blocks), np.repeat([a for _, a in described], [*map(len, blocks)])


def _changes(
    descriptor: Descriptor, frames: Sequence[Frame], index: int, rng: np.random.Generator
) -> np.ndarray:
    """Of one element's descriptors, per Å of random displacement along each axis."""
    holding = [f.atoms for f in frames if descriptor.elements[index] in f.atoms.symbols]
    found = []
    for atoms in holding[:: -(-len(holding) // _RATTLED_FRAMES)]:
        # In a cell of a few atoms, every neighbour would move with the centre.
        still = atoms.repeat(1 + atoms.pbc) if len(atoms) < 8 else atoms
        moved = still.copy()
        moved.positions += rng.normal(0, _RATTLE, (len(moved), 3))
        found.append(by_element(descriptor, moved)[index] - by_element(descriptor, still)[index])
    return np.concatenate(found) / _RATTLE


def _central(
    values: np.ndarray, agitations: np.ndarray, changes: np.ndarray, rng: np.random.Generator
) -> Landmarks:
    scale = z_scores(values)
    scaled = (values - values.mean(axis=0)) @ scale
    axes = np.linalg.eigh(scaled.T @ scaled)[1].T[-_AXES:] @ scale
    axes /= np.median(np.linalg.norm(changes @ axes.T, axis=1)) or 1.0
    points = values @ axes.T
    centres = points[rng.permutation(len(points))[: min(_CENTRES, -(-len(points) // 8))]]
    for _ in range(_ROUNDS):  # of Lloyd's algorithm
        owners = _nearest(points, centres)[0]
        centres = np.array([points[owners == k].mean(axis=0) for k in np.unique(owners)])
    warm = agitations > agitations.mean() / 2
    slopes = _nearest(points[warm], centres)[1] / agitations[warm]
    return Landmarks(axes, centres, np.quantile(slopes, [0.99]) if warm.any() else np.zeros(1))


def _outposts(own: Landmarks, points: np.ndarray, agitations: np.ndarray) -> Iterator[np.ndarray]:
    allowed = REACH + own.slope * agitations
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
