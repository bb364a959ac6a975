"""The structures whose labels would most improve a result."""

from collections.abc import Iterator, Sequence

import numpy as np
from ase import Atoms
from ase.neighborlist import neighbor_list

from uqpot.potentials.model.potential import Model
from uqpot.properties.propagation.recorder import Seen

_MOST_DOUBTFUL, _WIDEST = 4, 2  # structures
_RATTLES = (0.03, 0.06)  # Å
_COLLAPSED = 0.75  # of the shortest distance at a relaxation's start
_CONTACT = 3.5  # Å


def worth_labelling(model: Model, seen: Sequence[Seen]) -> Iterator[Atoms]:
    """A spread of the doubtful structures or, with none, those of the widest energy σ."""
    if chosen := [each for each in seen if each.doubt > 1]:
        chosen = chosen[:: -(-len(chosen) // _MOST_DOUBTFUL)]
    else:
        found = model.predict_many([each.atoms for each in seen], ["energy_sigma"])
        chosen = [seen[k] for k in np.argsort([-out["energy_sigma"] for out in found])[:_WIDEST]]
    for each in chosen:
        yield from frames_around(each.atoms, each.start)


def frames_around(end: Atoms, start: Atoms | None = None) -> Iterator[Atoms]:
    """The true minimum is not quite where the model's is, so its surroundings are labelled too:
    half way back to a relaxation's start, and two rattled copies."""
    end, rng = sound_end(end, start), np.random.default_rng(0)
    moves = [np.zeros((len(end), 3))]
    if start is not None and len(start) == len(end) and np.allclose(start.cell, end.cell):
        back = (start.positions - end.positions) / 2
        moves += [back] * bool(np.abs(back).max() > max(_RATTLES))
    moves += [rng.normal(0, size, (len(end), 3)) for size in _RATTLES if len(end) > 1]
    for move in moves:
        yield Atoms(end.numbers, end.positions + move, cell=end.cell, pbc=end.pbc)


def sound_end(end: Atoms, start: Atoms | None) -> Atoms:
    """Where the model let atoms fall together, the start stands in for an end that no labeller
    could use."""
    return start if start is not None and _shortest(end) < _COLLAPSED * _shortest(start) else end


def _shortest(atoms: Atoms) -> float:
    return float(neighbor_list("d", atoms, _CONTACT).min(initial=_CONTACT))
