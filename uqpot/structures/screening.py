"""Warns of frames that look out of place among the others."""

import warnings
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from ase.data import covalent_radii
from scipy.spatial import KDTree

from uqpot import _native
from uqpot.errors import UqpotWarning
from uqpot.files import fingerprint
from uqpot.structures.labels import Frame
from uqpot.structures.readers import blaming

_NAMED = 5  # frames in one warning
_FAR_ENERGY, _LARGE_FORCE = 3.0, 12.0  # eV/atom and eV/Å: nothing below these is remarked on
_WIDE_SPACING = 1.45  # Lengths in Bohr give about 1.8.
_NOBLE_GASES = (2, 10, 18, 36, 54, 86)


def screen(frames: Sequence[Frame]) -> None:
    """Lone atoms and dimers are extreme on purpose, and pass."""
    frames = [frame for frame in frames if len(frame.atoms) > 2 or frame.atoms.pbc.all()]
    _energies([frame for frame in frames if frame.energy is not None])
    _forces([frame for frame in frames if frame.forces is not None])
    _lengths(frames)


def warn_of_shared(frames: Sequence[Frame], others: Sequence[Frame], what: str) -> None:
    known = {structure_key(frame): frame for frame in frames}
    shared = [
        f"{frame.origin} is {known[key].origin}"
        for frame in others
        if (key := structure_key(frame)) in known
    ]
    _warn(shared, f"of the {what} frames are also training frames, which flatters errors and σ")


def structure_key(frame: Frame) -> str:
    """Equal for copies of a structure, whatever the order of its atoms."""
    atoms = frame.atoms
    rows = np.column_stack([atoms.numbers, atoms.positions]).round(3) + 0.0
    return fingerprint(rows[np.lexsort(rows.T)], atoms.cell.array.round(3) + 0.0)


def neighbour_distances(frame: Frame, ranks: Sequence[int], reach: float) -> np.ndarray:
    """(atoms, ranks): the distance to each atom's nth neighbour, at most ``reach``."""
    atoms, found = frame.atoms, _native.Neighbours(reach, skin=0.0)
    with blaming(frame.origin):
        found.update(atoms.positions, atoms.numbers, atoms.cell.array, atoms.pbc.tolist())
    sites = atoms.positions[found.owners] + found.shifts @ atoms.cell.array
    distances, _ = KDTree(sites).query(sites[: len(atoms)], k=[rank + 1 for rank in ranks])
    return np.minimum(distances, reach)


def _energies(frames: Sequence[Frame]) -> None:
    if len(frames) < _NAMED:
        return
    present = np.unique(np.concatenate([frame.atoms.numbers for frame in frames]))
    shares = np.array([(f.atoms.numbers[:, None] == present).mean(0) for f in frames])
    energies = np.array([(frame.energy or 0.0) / len(frame.atoms) for frame in frames])
    misses = np.ones(len(frames))
    for _ in range(30):  # Least absolute deviations, which the frames sought cannot drag along.
        roots = np.maximum(misses, 1e-3) ** -0.5
        fitted = np.linalg.lstsq(shares * roots[:, None], energies * roots, rcond=1e-8)[0]
        misses = np.abs(shares @ fitted - energies)
    far = np.flatnonzero(misses > max(_FAR_ENERGY, 15 * np.median(misses)))
    _warn(
        [f"{frames[k].origin} ({misses[k]:.3g} eV/atom)" for k in far[np.argsort(-misses[far])]],
        "frame(s) have energies far off the rest, as from other units or settings, or a failed run",
    )


def _forces(frames: Sequence[Frame]) -> None:
    sizes = np.array([np.sqrt(np.mean(np.square(np.asarray(f.forces)))) for f in frames])
    large = np.flatnonzero(sizes > _LARGE_FORCE)
    _warn(
        [f"{frames[k].origin} ({sizes[k]:.3g} RMS)" for k in large[np.argsort(-sizes[large])]],
        "frame(s) have forces so large that they may be in other units than eV/Å",
    )


def _lengths(frames: Sequence[Frame]) -> None:
    by_file = defaultdict(list)
    for frame in frames:
        if not np.isin(frame.atoms.numbers, _NOBLE_GASES).all():
            by_file[frame.origin.rpartition(" ")[0]].append(frame)
    odd = []
    for own in by_file.values():
        if min(map(_spacing, own[:: -(-len(own) // 10)])) > _WIDE_SPACING:
            odd.append(f"{own[0].origin} and on")
    _warn(odd, "file(s) have atoms so far apart that lengths may be in Bohr, not Å")


def _spacing(frame: Frame) -> float:
    """The median distance to a nearest neighbour, over the longest usual bond of such an atom."""
    radii = covalent_radii[frame.atoms.numbers]
    return float(np.median(neighbour_distances(frame, [1], 8.0)[:, 0] / (radii + radii.max())))


def _warn(names: Sequence[str], finding: str) -> None:
    if names:
        listed = "; ".join(names[:_NAMED]) + ("; and more" if len(names) > _NAMED else "")
        warnings.warn(f"{len(names)} {finding}: {listed}.", UqpotWarning, stacklevel=4)
