"""Tells a DFT step that has been read already."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from uqpot.structures.formats.findings import Step

# OUTCAR rounds positions to 1e-5 Å, and a restart converges the same structure anew.
_SAME_LENGTH, _SAME_ENERGY = 2e-5, 1e-3


class _Seen(NamedTuple):
    numbers: np.ndarray
    cell: np.ndarray
    positions: np.ndarray
    failed: bool  # or lacks forces


class Repeats:
    """A folder may hold a step in several files, and a restart computes its first step again."""

    def __init__(self) -> None:
        self._seen: dict[tuple[Path, int], list[_Seen]] = defaultdict(list)

    def is_new(self, step: Step, folder: Path) -> bool:
        """A step that is known to be good is no repeat of one that failed."""
        if (atoms := step.atoms) is None:
            return True
        energy = atoms.info.get("free_energy", atoms.info.get("energy", np.nan))
        failed = bool(step.fault) or "forces" not in atoms.arrays
        new = _Seen(atoms.numbers, atoms.cell.complete().array, atoms.positions, failed)
        if not all(np.isfinite(each).all() for each in (energy, new.cell, new.positions)):
            return True
        band, is_good = round(energy / _SAME_ENERGY), step.checked and not failed
        near = (old for k in (band - 1, band, band + 1) for old in self._seen.get((folder, k), ()))
        if any(_same(new, old) for old in near if not (is_good and old.failed)):
            return False
        self._seen[folder, band].append(new)
        return True


def _same(new: _Seen, old: _Seen) -> bool:
    if not np.array_equal(new.numbers, old.numbers):
        return False
    moves = new.positions - old.positions
    moves -= np.round(moves @ np.linalg.pinv(new.cell)) @ new.cell
    return bool(max(np.abs(moves).max(), np.abs(new.cell - old.cell).max()) < _SAME_LENGTH)
