"""Holds frames out for validation without separating near copies."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from uqpot.structures.checks.screening import structure_key
from uqpot.structures.labels import Frame

_NEAR = 0.05  # Å of RMS displacement, below which two frames are near copies
_CORRELATED = 0.5  # cosine between two frames' forces, above which they are too


def folds(frames: Sequence[Frame], n_folds: int, seed: int) -> np.ndarray:
    """A fold number for each frame.

    Each ``config_type`` is spread evenly over the folds, in file order. A run of consecutive
    frames that resemble each other stays in one fold; a run longer than a fold is cut into
    contiguous stretches. Copies of a structure go with the first.
    """
    by_group: dict[str | None, list[list[int]]] = defaultdict(list)
    for run in _runs(frames, longest=-(-len(frames) // n_folds)):
        by_group[frames[run[0]].group()].append(run)
    rng = np.random.default_rng(seed)
    sizes, assigned = np.zeros(n_folds), np.empty(len(frames), dtype=int)
    for runs in by_group.values():
        for start in range(0, len(runs), n_folds):
            dealt = runs[start : start + n_folds]
            dealt = sorted((dealt[k] for k in rng.permutation(len(dealt))), key=len, reverse=True)
            for run, fold in zip(dealt, np.argsort(sizes + rng.random(n_folds)), strict=False):
                assigned[run] = fold
                sizes[fold] += len(run)
    first: dict[str, int] = {}
    return assigned[[first.setdefault(structure_key(frame), k) for k, frame in enumerate(frames)]]


def sparing(frames: Sequence[Frame], held_out: np.ndarray) -> np.ndarray:
    """``held_out``, less the frames of each group or set of elements that it takes most of.

    Those are small, or one run of near copies. Where that would leave none, or most frames are
    alone in their group or their set of elements, those say nothing of what belongs together.
    """
    compositions = [str(np.unique(frame.atoms.numbers)) for frame in frames]
    for names in ([str(frame.group()) for frame in frames], compositions):
        kinds, spared = np.unique(names, return_inverse=True)[1], held_out.copy()
        spared &= (np.bincount(kinds, held_out) < 0.5 * np.bincount(kinds))[kinds]
        if spared.any() and np.median(np.bincount(kinds)[kinds]) > 1:
            held_out = spared
    return held_out


def _runs(frames: Sequence[Frame], longest: int) -> list[list[int]]:
    runs = [[0]]
    for index in range(1, len(frames)):
        if len(runs[-1]) < longest and _resemble(frames[index - 1], frames[index]):
            runs[-1].append(index)
        else:
            runs.append([index])
    return runs


def _resemble(first: Frame, second: Frame) -> bool:
    a, b = first.atoms, second.atoms
    if not np.array_equal(a.numbers, b.numbers):
        return False
    if np.abs(a.cell.array - b.cell.array).max() > _NEAR:
        return False
    steps = a.cell.scaled_positions(b.positions - a.positions)
    moved = a.cell.cartesian_positions(steps - np.round(steps) * a.pbc)
    if np.mean(np.sum(moved**2, axis=1)) < _NEAR**2:
        return True
    if first.forces is None or second.forces is None:
        return False
    lengths = np.linalg.norm(first.forces) * np.linalg.norm(second.forces)
    return bool(np.vdot(first.forces, second.forces) > _CORRELATED * lengths)
