"""Finds a part of the data whose energies are all off by one amount, as from other DFT settings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

import numpy as np

from uqpot.errors import warn
from uqpot.structures.labels import Frame

_RATIO, _LEAST = 5.0, 0.02  # of a part's offset: over the scatter in it, and in eV/atom
_FEWEST = 3  # frames in a part
# The share and the count of frames on each side of a gap that no name explains. A smaller share is
# judged one by one, and a smaller count may lie together by chance.
_UNNAMED_SHARE, _UNNAMED_FEWEST = 0.2, 8


def other_zeros(frames: Sequence[Frame], residuals: np.ndarray) -> set[int]:
    """The positions of such frames. ``residuals`` are in eV/atom, and NaN where none tells."""
    usable = np.flatnonzero(np.isfinite(residuals))
    for kind, names in _partitions(frames, residuals):
        members = defaultdict(list)
        for k in usable.tolist():
            members[names[k]].append(k)
        parts = {name: residuals[own] for name, own in members.items() if len(own) >= _FEWEST}
        if len(parts) < 2:
            continue
        centres = {name: np.median(own) for name, own in parts.items()}
        scatter = {name: np.median(abs(own - centres[name])) for name, own in parts.items()}
        # The zero that most frames share is taken for the right one.
        most = max(parts, key=lambda name: np.sum(abs(residuals[usable] - centres[name]) < _LEAST))
        shifts = {name: centre - centres[most] for name, centre in centres.items()}
        off = [
            name
            for name, shift in shifts.items()
            if abs(shift) > max(_LEAST, _RATIO * (scatter[name] + scatter[most]))
        ]
        if off:
            listed = "; ".join(f"{name or '(none)'} by {shifts[name]:+.2g} eV/atom" for name in off)
            warn(
                f"The data has more than one zero of energy, as from other DFT settings. Beside "
                f"the {kind} {most or '(none)'}, these are off: {listed}. Only their forces "
                "and stress are used, unless --keep-outliers is given."
            )
            return {k for k, name in enumerate(names) if name in off}
    return set()


def _partitions(frames: Sequence[Frame], residuals: np.ndarray) -> Iterator[tuple[str, list[str]]]:
    """Each way to name a frame's part. The widest come first, as they take in small files too."""
    folders = [PurePath(frame.file).parent.parts for frame in frames]
    for depth in range(1, max(map(len, folders)) + 1):
        yield "folder", [str(PurePath(*parts[:depth])) for parts in folders]
    yield "file", [frame.file for frame in frames]
    yield "group", [frame.group() or "" for frame in frames]
    ordered = np.sort(residuals[np.isfinite(residuals)])
    fewest = max(round(_UNNAMED_SHARE * len(ordered)), _UNNAMED_FEWEST)
    inner = ordered[fewest - 1 : max(len(ordered) - fewest + 1, 0)]
    if len(inner) > 1:
        middle = inner[np.diff(inner).argmax() :][:2].mean()
        sides = np.nan_to_num(np.sign(residuals - middle))
        names = {
            side: f"{count} frames with {frames[first].origin}"
            for side, first, count in zip(*np.unique(sides, True, return_counts=True), strict=True)
        }
        yield "set of", [names[side] for side in sides]
