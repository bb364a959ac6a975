"""For precision "auto": single precision serves only to take the next step of dynamics."""

import weakref
from collections import Counter
from typing import NamedTuple

import numpy as np
from ase import Atoms

# The results that are computed together.
_ENERGIES = ("energy", "free_energy", "energies")
_STRESSES = ("stress", "stresses")
_SAMPLE = 256  # atoms, which tell a time step at no cost however large the structure is
# In Å. Rounding in mixed precision shifts a minimum by a tenth of this, so dynamics that moves less
# has come to rest, and is a relaxation.
_LEAST_MOVE = 1e-5
_NONE = np.zeros((0, 3))  # the momenta of atoms that have none


class _Seen(NamedTuple):
    atoms: weakref.ref[Atoms]
    positions: np.ndarray  # of the sample, as are the momenta
    momenta: np.ndarray
    cell: np.ndarray


class TimeSteps:
    """Follows the structures that a calculator is given, and what is asked of each.

    Momenta alone are no sign of dynamics, since snapshots keep theirs. An integrator changes one
    ``Atoms`` in place, gives it new momenta, and moves its atoms along them.
    """

    def __init__(self, mixed: bool = False) -> None:
        self.mixed = mixed  # whether the latest structure is one of dynamics
        self.exact: set[str] = set()  # its results that were computed again in double precision
        self._last: _Seen | None = None
        self._asked: Counter[tuple[str, ...]] = Counter()  # since the latest time step
        self._usual: Counter[tuple[str, ...]] = Counter()  # and on the one before

    def __reduce__(self) -> tuple[type["TimeSteps"], tuple[bool]]:
        return TimeSteps, (self.mixed,)

    def advance(self, atoms: Atoms) -> None:
        """Take note of a new structure, and decide ``mixed``."""
        before, now = self._last, _seen(atoms)
        moves = _moves(before, now) if before and now else None
        was_mixed, self._last, self.exact = self.mixed, now, set()
        if before is None or now is None or moves is None:
            self.mixed = False
        elif np.abs(moves).max() > _LEAST_MOVE:
            # By chance half of the coordinates move along their momenta, and in dynamics most do.
            along = np.count_nonzero(moves * now.momenta > 0)
            self.mixed = bool(along > 2 / 3 * np.count_nonzero(now.momenta))
            self._usual, self._asked = self._asked if was_mixed else Counter(), Counter()
        else:  # Berendsen's barostat reads the stress, and strains the cell, between two steps.
            strained = before.cell.tobytes() != now.cell.tobytes()
            self.mixed = was_mixed and strained and self._asked[_STRESSES] > 0
            self._usual = Counter()

    def has_left(self, atoms: Atoms) -> bool:
        """Whether the dynamics' results would go to atoms that are no longer part of it."""
        if not self.mixed:
            return False
        return self._last is None or self._last.atoms() is not atoms or not _momenta(atoms).any()

    def needs_double(self, name: str) -> set[str]:
        """Counts a request, and gives the results to compute again in double precision.

        A barostat or a logger asks for the same on every step. Any request beyond that may be for
        the first point of a finite difference. So may an energy that is asked for within the step:
        no integrator needs it, but a sum of calculators keeps it for whoever asks later.
        """
        group = _ENERGIES if name in _ENERGIES else _STRESSES if name in _STRESSES else ()
        if not (self.mixed and group):
            return set()
        self._asked[group] += 1
        unusual = self._asked[group] > self._usual[group]
        kept = group is _ENERGIES and self._is_within_step()
        return set(group) - self.exact if unusual or kept else set()

    def _is_within_step(self) -> bool:
        """A step ends by changing the momenta."""
        atoms = self._last and self._last.atoms()
        if self._last is None or atoms is None:
            return False
        return _momenta(atoms).tobytes() == self._last.momenta.tobytes()


def _sample(values: np.ndarray) -> np.ndarray:
    return values[:: len(values) // _SAMPLE + 1]


def _momenta(atoms: Atoms) -> np.ndarray:
    return _sample(atoms.arrays.get("momenta", _NONE))


def _seen(atoms: Atoms) -> _Seen | None:
    """None for atoms at rest."""
    if not (momenta := _momenta(atoms)).any():
        return None
    positions = _sample(atoms.positions)
    return _Seen(weakref.ref(atoms), positions.copy(), momenta.copy(), atoms.cell.array.copy())


def _moves(before: _Seen, now: _Seen) -> np.ndarray | None:
    """The displacements beside the cell's strain, if the same atoms now have other momenta."""
    if before.atoms() is not now.atoms() or before.momenta.shape != now.momenta.shape:
        return None
    if before.momenta.tobytes() == now.momenta.tobytes():
        return None
    if before.cell.tobytes() == now.cell.tobytes() or not np.linalg.det(before.cell):
        return now.positions - before.positions
    return now.positions - before.positions @ np.linalg.solve(before.cell, now.cell)
