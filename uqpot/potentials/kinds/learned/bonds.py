"""Keeps hydrogen on its molecule where the data never shows a bond break.

Such data leaves the energy of a loose atom open, and a fit may make it low. So the fit also sees
training frames with one hydrogen pulled away, and pays only if their energy rises too little.
"""

from collections.abc import Sequence

import numpy as np
from ase import Atoms

from uqpot.structures.checks.distances import neighbour_distances
from uqpot.structures.labels import Frame

_BONDED = 1.4  # Å. A hydrogen that is further from every atom is loose.
_ENOUGH_LOOSE = 0.1  # So large a share of frames with a loose hydrogen shows the true cost.
_STRETCHES = (0.4, 2.5)  # Å
_DEPTH, _STIFFNESS = 2.5, 1.9  # eV and 1/Å: a Morse curve below those of usual bonds to hydrogen
_ATOMS, _MOST_TRIES = 24_000, 5000


def stretched(frames: Sequence[Frame]) -> list[Frame]:
    """Frames whose ``energy`` is a lower bound. It fades as more of the data has loose hydrogen."""
    held = [frame for frame in frames if frame.energy is not None and 1 in frame.atoms.numbers]
    usable = [frame for frame in held if _is_intact(frame)]
    loose = 1 - len(usable) / max(len(held), 1)
    if (depth := _DEPTH * (1 - loose / _ENOUGH_LOOSE)) <= 0:
        return []
    rng, n_atoms = np.random.default_rng(0), 0
    found: list[Frame] = []
    for index in rng.integers(len(usable), size=_MOST_TRIES):
        frame = usable[index]
        atoms, stretch = _pulled(frame.atoms, rng)
        if stretch > _STRETCHES[0]:
            rise = depth * (1 - np.exp(-_STIFFNESS * stretch)) ** 2
            found.append(Frame(atoms, frame.origin, (frame.energy or 0.0) + rise, None, None))
            n_atoms += len(atoms)
        if n_atoms >= _ATOMS:
            break
    return found


def _is_intact(frame: Frame) -> bool:
    nearest = neighbour_distances(frame, [1], 2 * _BONDED)
    return bool(nearest[frame.atoms.numbers == 1].max() <= _BONDED)


def _pulled(atoms: Atoms, rng: np.random.Generator) -> tuple[Atoms, float]:
    """A copy with one hydrogen moved, and how much further it then is from its nearest atom."""
    moved, hydrogen = atoms.copy(), rng.choice(np.flatnonzero(atoms.numbers == 1))
    others = np.delete(np.arange(len(atoms)), hydrogen)
    before = atoms.get_distances(hydrogen, others, mic=atoms.pbc.any())
    direction = rng.normal(size=3)
    direction *= (before.min() + rng.uniform(*_STRETCHES)) / np.linalg.norm(direction)
    moved.positions[hydrogen] = atoms.positions[others[before.argmin()]] + direction
    return moved, moved.get_distances(hydrogen, others, mic=atoms.pbc.any()).min() - before.min()
