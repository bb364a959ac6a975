"""What a set of frames tells a fit, as a Gram matrix that a model keeps for choosing more.

A linear model on random features of the descriptor stands in for the network. Forces see how those
features change as atoms move, so an atom gives one row for each random motion of its frame.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers

from uqpot.descriptors.base import Descriptor
from uqpot.errors import InputError
from uqpot.uq.whitening import z_scores

_MOST_FEATURES = 256  # Their Gram matrix then takes 260 kB of the file, for any number of elements.
_GAIN, _OWN_SHARE = 0.7, 0.5  # the size of a feature's argument, and of an element's own part in it
_STEP, _STRAIN = 1e-3, 0.1  # Å, and the strain that goes with a motion of 1 Å
_PARTS = 10  # of a sample. Frame by frame, reading many elements' weights would take most time.


@dataclass(frozen=True)
class Information:
    descriptor: Descriptor
    centres: np.ndarray  # (elements, width), of the descriptor's values
    scales: np.ndarray  # the same shape: what turns them into z-scores
    gram: np.ndarray  # (features, features), summed over the training atoms

    @classmethod
    def blank(cls, descriptor: Descriptor, sample: Sequence[Atoms]) -> "Information":
        """Scaled to ``sample``, and knowing nothing."""
        values = np.concatenate([descriptor.values(atoms) for atoms in sample])
        indices = descriptor.element_indices(np.concatenate([a.numbers for a in sample]))
        own = [values[indices == k] for k in range(len(descriptor.elements))]
        own = [each if len(each) > 1 else values for each in own]
        centres = np.array([each.mean(axis=0) for each in own])
        scales = np.array([np.diag(z_scores(each)) for each in own])
        return cls(descriptor, centres, scales, np.zeros((_n_features(descriptor),) * 2))

    @classmethod
    def of(cls, descriptor: Descriptor, sample: Sequence[Atoms], n_atoms: int) -> "Information":
        """Of ``n_atoms`` training atoms, for which ``sample`` stands."""
        blank, rng = cls.blank(descriptor, sample), np.random.default_rng(0)
        gram = np.zeros_like(blank.gram)
        for part in np.array_split(np.arange(len(sample)), min(_PARTS, len(sample))):
            values = np.hstack([blank._varied(sample[k], rng) for k in part])
            rows = blank._rows(values, np.concatenate([sample[k].numbers for k in part]))
            gram += rows.T @ rows
        return replace(blank, gram=gram * n_atoms / sum(map(len, sample)))

    @classmethod
    def stored(cls, descriptor: Descriptor, arrays: Mapping[str, np.ndarray]) -> "Information":
        found = [arrays.get(name, np.zeros(0)) for name in ("centres", "scales", "gram")]
        shape, size = (len(descriptor.elements), descriptor.width), _n_features(descriptor)
        triangle = np.triu_indices(size)
        fits = [each.shape for each in found] == [shape, shape, triangle[0].shape]
        if not (fits and all(np.isfinite(each).all() for each in found)):
            raise InputError("The model's record of its training data is damaged.")
        gram = np.zeros((size, size))
        gram[triangle] = gram.T[triangle] = found[2]
        return cls(descriptor, found[0], found[1], gram)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        triangle = self.gram[np.triu_indices_from(self.gram)]
        return {"centres": self.centres, "scales": self.scales, "gram": triangle}

    def rows(
        self, atoms: Atoms, rng: np.random.Generator, chosen: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """(rows, features): of the ``chosen`` atoms, as if their forces were labelled."""
        return self._rows(self._varied(atoms, rng)[:, chosen], atoms.numbers[chosen])

    def _varied(self, atoms: Atoms, rng: np.random.Generator) -> np.ndarray:
        """(3, atoms, width): the descriptor as it is, and after each of two random motions."""
        values = [self.descriptor.values(atoms)]
        moved = Atoms(atoms.numbers, pbc=atoms.pbc)
        for _ in range(2):
            strain = np.eye(3) + rng.normal(0, _STEP * _STRAIN, (3, 3))
            moved.cell = atoms.cell.array @ strain
            moved.positions = atoms.positions @ strain + rng.normal(0, _STEP, (len(atoms), 3))
            values.append(self.descriptor.values(moved))
        return np.array(values)

    def _rows(self, varied: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        indices = self.descriptor.element_indices(numbers)
        found = np.empty((*varied.shape[:2], len(self.gram)))
        for index in np.unique(indices):
            scores = (varied[:, indices == index] - self.centres[index]) * self.scales[index]
            weights = self._weights[index]
            found[:, indices == index] = scores @ weights[:-1] + weights[-1]
        features = np.arcsinh(found)  # It never levels off, so a far environment still counts.
        return np.concatenate(features[1:] - features[0]) / _STEP

    @cached_property
    def _weights(self) -> list[np.ndarray]:
        """RandomState's numbers are the same in every NumPy, as a stored matrix needs."""
        width = self.descriptor.width
        sizes = np.append(np.full(width, _GAIN / width**0.5), 1.0)[:, None]

        def drawn(seed: int) -> np.ndarray:
            return sizes * np.random.RandomState(seed).normal(size=(width + 1, len(self.gram)))

        shared = drawn(0)
        return [shared + _OWN_SHARE * drawn(atomic_numbers[e]) for e in self.descriptor.elements]


def _n_features(descriptor: Descriptor) -> int:
    return min(2 * descriptor.width, _MOST_FEATURES)
