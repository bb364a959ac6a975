"""The training structures that a model keeps, so that fine-tuning can show them to it again.

Only elements, positions and cells are kept. The model labels them itself when they are needed.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

import numpy as np
from ase import Atoms

from uqpot.errors import InputError
from uqpot.potentials.model.potential import Model
from uqpot.structures.labels import Frame

_MOST_ATOMS = 16_000  # which take 256 kB of the file
_NAMES = "sizes", "cells", "pbc", "numbers", "positions"


def memory_arrays(model: Model, frames: Sequence[Frame]) -> dict[str, np.ndarray]:
    structures = [frame.atoms for frame in frames]
    if sum(map(len, structures)) > _MOST_ATOMS:
        ranked = [structures[k] for k in _ranked(model, structures)]
        count = np.searchsorted(np.cumsum([*map(len, ranked)]), _MOST_ATOMS, "right")
        structures = ranked[: max(int(count), 1)]
    columns = (
        [*map(len, structures)],
        [atoms.cell.array for atoms in structures],
        [atoms.pbc for atoms in structures],
        np.concatenate([atoms.numbers for atoms in structures]),
        np.concatenate([atoms.get_positions(wrap=True) for atoms in structures]),
    )
    return {name: np.array(each, np.float32) for name, each in zip(_NAMES, columns, strict=True)}


def remembered(arrays: Mapping[str, np.ndarray]) -> Iterator[Atoms]:
    if not arrays:
        return
    try:
        sizes, cells, pbc, numbers, positions = (arrays[name] for name in _NAMES)
        ends = np.cumsum(sizes.astype(int))[:-1]
        parts = np.split(numbers.astype(int), ends), np.split(positions, ends), cells, pbc > 0
        for own, places, cell, periodic in zip(*parts, strict=True):
            yield Atoms(own, places, cell=cell, pbc=periodic)
    except (KeyError, ValueError) as error:
        raise InputError(f"The model's remembered structures are damaged ({error}).") from None


def _ranked(model: Model, structures: Sequence[Atoms]) -> list[int]:
    """In turn: one at the edge of a range, one with a novel atom, and two at random. So a model of
    these few trusts as much as one of all."""
    descriptor, edges = model.descriptor, dict[int, list[tuple[int, np.ndarray]]]()
    for index, atoms in enumerate(structures):
        measures = descriptor.neighbour_list(atoms).measures(len(descriptor.elements))
        for number in np.unique(atoms.numbers):
            own = measures[atoms.numbers == number]
            edges.setdefault(number, []).append((index, np.r_[own.max(axis=0), -own.min(axis=0)]))
    farthest = [
        np.array([index for index, _ in own])[np.argmax([row for _, row in own], axis=0)]
        for own in edges.values()
    ]
    named = ((str(k), atoms) for k, atoms in enumerate(structures))
    predictions = model.predictor("mixed").predict_many(named, ["novelty"])
    novel = np.argsort([-each.checked()["novelty"].max() for each in predictions])
    drawn = np.random.default_rng(0).permutation(len(structures))
    turns = zip_longest(np.transpose(farthest).ravel(), novel, drawn[::2], drawn[1::2])
    return [*dict.fromkeys(int(k) for turn in turns for k in turn if k is not None)]
