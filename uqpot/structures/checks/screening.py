"""Warns of frames that look out of place among the others."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from ase.data import covalent_radii

from uqpot.errors import warn
from uqpot.files import fingerprint
from uqpot.structures.checks.distances import neighbour_distances
from uqpot.structures.checks.packing import Packings
from uqpot.structures.labels import Frame

_NAMED = 5  # frames in one warning
_FAR_ENERGY, _LARGE_FORCE = 3.0, 12.0  # eV/atom and eV/Å: nothing below these is remarked on
_WIDE_SPACING = 1.45  # Lengths in Bohr give about 1.8.
_COLLIDING = 0.7  # of the shortest usual bond. Forces are then huge in any unit.
_NOBLE_GASES = (2, 10, 18, 36, 54, 86)


def screen(frames: Sequence[Frame]) -> list[Frame]:
    """Gives those whose energy is absurd. Lone atoms, clusters and squeezed crystals are extreme
    on purpose, and pass."""
    frames = [frame for frame in frames if len(frame.atoms) > 2 or frame.atoms.pbc.all()]
    packings = Packings(frames)
    _lengths(frames)
    _forces([frame for frame in frames if frame.forces is not None], packings)
    return _energies([frame for frame in frames if frame.energy is not None], packings)


def element_energies(frames: Sequence[Frame], per_atom: np.ndarray) -> np.ndarray:
    """By atomic number: the energies whose mean over each frame's atoms best gives ``per_atom``,
    by least absolute deviations, which a few wrong frames cannot drag along."""
    present = np.unique(np.concatenate([frame.atoms.numbers for frame in frames]))
    shares = np.array([(f.atoms.numbers[:, None] == present).mean(0) for f in frames])
    misses, found = np.ones(len(frames)), np.zeros(len(covalent_radii))
    for _ in range(30):
        roots = np.maximum(misses, 1e-4) ** -0.5
        found[present] = np.linalg.lstsq(shares * roots[:, None], per_atom * roots, rcond=1e-8)[0]
        misses = np.abs(shares @ found[present] - per_atom)
    return found


def structure_key(frame: Frame) -> str:
    """Equal for copies of a structure, whatever the order of its atoms."""
    atoms = frame.atoms
    rows = np.column_stack([atoms.numbers, atoms.positions]).round(3) + 0.0
    return fingerprint(rows[np.lexsort(rows.T)], atoms.cell.array.round(3) + 0.0)


def _energies(frames: Sequence[Frame], packings: Packings) -> list[Frame]:
    if len(frames) < _NAMED:
        return []
    energies = np.array([(frame.energy or 0.0) / len(frame.atoms) for frame in frames])
    zeros = element_energies(frames, energies)
    misses = abs(energies - [zeros[frame.atoms.numbers].mean() for frame in frames])
    limit = max(_FAR_ENERGY, 15 * float(np.median(misses)))
    far = [k for k in np.argsort(-misses) if misses[k] > limit and packings.has_like(frames[k])]
    _report(
        [f"{frames[k].origin} ({misses[k]:.3g} eV/atom)" for k in far],
        "frame(s) have energies far off the rest, as from other units or settings, or a failed "
        "run. Unless --keep-outliers is given, only their forces and stress are used",
    )
    return [frames[k] for k in far]


def _forces(frames: Sequence[Frame], packings: Packings) -> None:
    sizes = np.array([np.sqrt(np.mean(np.square(np.asarray(f.forces)))) for f in frames])
    large = [
        k for k in np.argsort(-sizes) if sizes[k] > _LARGE_FORCE and packings.has_like(frames[k])
    ]
    large = [k for k in large if not _has_collision(frames[k])]
    _report(
        [f"{frames[k].origin} ({sizes[k]:.3g} RMS)" for k in large],
        "frame(s) have forces so large that they may be in other units than eV/Å",
    )


def _has_collision(frame: Frame) -> bool:
    nearest = neighbour_distances(frame, [1], 8.0)[:, 0]
    return bool(nearest.min() < _COLLIDING * 2 * covalent_radii[frame.atoms.numbers].min())


def _lengths(frames: Sequence[Frame]) -> None:
    by_file = defaultdict(list)
    for frame in frames:
        if not np.isin(frame.atoms.numbers, _NOBLE_GASES).all():
            by_file[frame.origin.rpartition(" ")[0]].append(frame)
    odd = []
    for own in by_file.values():
        if min(map(spacing, own[:: -(-len(own) // 10)])) > _WIDE_SPACING:
            odd.append(f"{own[0].origin} and on")
    _report(odd, "file(s) have atoms so far apart that lengths may be in Bohr, not Å")


def spacing(frame: Frame) -> float:
    """The median distance to a nearest neighbour, over the longest usual bond of such an atom."""
    radii = covalent_radii[frame.atoms.numbers]
    return float(np.median(neighbour_distances(frame, [1], 8.0)[:, 0] / (radii + radii.max())))


def _report(names: Sequence[str], finding: str) -> None:
    if names:
        listed = "; ".join(names[:_NAMED]) + ("; and more" if len(names) > _NAMED else "")
        warn(f"{len(names)} {finding}: {listed}.")
