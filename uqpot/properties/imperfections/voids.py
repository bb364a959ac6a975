"""The distinct gaps between a crystal's atoms, where an interstitial can sit."""

from collections import Counter

import numpy as np

from uqpot.properties.crystal import Crystal

_LEAST_CLEARANCE = 0.55  # of a bond; the octahedral site of bcc has 0.58
_SAME_VOID = 0.25  # of a bond
_SHELL = 1.12  # of the nearest atom's distance


def voids(crystal: Crystal) -> dict[str, np.ndarray]:
    """Fractional positions by name: corners and face centres of the atoms' Voronoi cells.

    The most symmetric come first, and then the roomiest."""
    from scipy.spatial import KDTree, Voronoi

    cell = crystal.atoms.cell
    heights = 1 / np.linalg.norm(cell.reciprocal(), axis=1)
    margins = np.ceil(3 * crystal.bond / heights).astype(int)
    around = crystal.atoms.repeat(2 * margins + 1).positions - margins @ cell.array
    beyond = (np.abs(cell.scaled_positions(around) - 0.5) - 0.5) * heights
    around = around[beyond.max(axis=1) < 3 * crystal.bond]
    diagram, tree = Voronoi(around), KDTree(around)
    ends = around[diagram.ridge_points]
    middles, halves = ends.mean(axis=1), np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) / 2
    points = np.vstack([diagram.vertices, middles[tree.query(middles)[0] > halves - 1e-6]])
    fractions = cell.scaled_positions(points)
    inside = (np.abs(fractions - 0.5 + 1e-6) < 0.5).all(axis=1)
    fractions = np.array([_centred(crystal, each) for each in fractions[inside]])
    points = fractions @ cell.array
    clearances = tree.query(points)[0]
    order = sorted(
        np.flatnonzero(clearances > _LEAST_CLEARANCE * crystal.bond),
        key=lambda k: (
            -len(crystal.site_rotations(fractions[k])),
            -round(clearances[k], 4),
            *fractions[k].round(4),
        ),
    )
    found, taken, shapes = {}, np.zeros((0, 3)), Counter[str]()
    for k in order:
        if (crystal.separations(taken, fractions[k]) > _SAME_VOID * crystal.bond).all():
            taken = np.vstack([taken, crystal.images(fractions[k])])
            shape = _shape(around[tree.query(points[k], 16)[1]] - points[k])
            shapes[shape] += 1
            found[shape + str(shapes[shape]) * (shapes[shape] > 1)] = fractions[k]
    return found


def _centred(crystal: Crystal, point: np.ndarray) -> np.ndarray:
    """A distorted cage has a cluster of corners, whose middle is the symmetric site."""
    images = crystal.images(point)
    close = images[crystal.separations(images, point) < _SAME_VOID * crystal.bond]
    return point + ((close - point + 0.5) % 1 - 0.5).mean(axis=0)


def _shape(vectors: np.ndarray) -> str:
    """``vectors`` lead to the atoms around a void, the nearest first."""
    lengths = np.linalg.norm(vectors, axis=1)
    count = int((lengths < _SHELL * lengths[0]).sum())
    if count == 2 and lengths[6] > _SHELL * lengths[5]:  # a squashed cage, as in bcc
        count = 6
    directions = (vectors / lengths[:, None])[:count]
    flat = np.linalg.eigvalsh(directions.T @ directions / count)[0] < 0.1
    opposed = ((directions @ directions.T).min(axis=1) < -0.9).all()
    if count == 4 and not flat:
        return "tetrahedral"
    if count == 6 and opposed:
        return "hexagonal" if flat else "octahedral"
    return f"{count}-fold"
