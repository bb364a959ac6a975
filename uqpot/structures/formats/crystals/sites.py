"""A crystallographer's list of sites, and the cell that symmetry operations make of it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.cell import Cell
from ase.data import atomic_masses, atomic_numbers
from ase.neighborlist import neighbor_list

from uqpot.structures.formats.crystals.masses import HYDROGENS, keep_masses
from uqpot.structures.formats.crystals.occupancy import KINDS, RECORD, filled_share
from uqpot.structures.formats.findings import Malformed

# In Å. Images this near are one site with rounded coordinates, such as 0.33 for a third. Only a
# partly empty site can be split more finely.
_SAME, _SAME_IF_PARTIAL = 0.3, 0.03
_OVERFULL = 1.1  # A refinement's shares add up to 1 only within their errors.


class Site(NamedTuple):
    """One row of a file."""

    label: str
    element: str
    mass: float
    fractions: np.ndarray
    share: float = 1.0


class Filled(NamedTuple):
    """``atoms`` shows each site's commonest element, and records the others as ASE does."""

    atoms: Atoms
    multiplicities: list[int]  # of each row
    content: dict[str, float]  # atoms of each element in the cell
    shares: np.ndarray  # (atoms,): how often each site is filled


@dataclass
class _Orbit:
    positions: np.ndarray
    rows: list[Site] = field(default_factory=list)

    def add(self, site: Site) -> None:
        """A file may list every atom of the cell as well as the operations that make them."""
        moved = [row for row in self.rows if not np.allclose(row.fractions, site.fractions)]
        repeats = moved if site.share < 1 else self.rows
        same = (site.element, site.mass, site.share)
        if not any((row.element, row.mass, row.share) == same for row in repeats):
            self.rows.append(site)

    def shares(self) -> dict[str, float]:
        found: dict[str, float] = {}
        for row in self.rows:
            found[row.element] = found.get(row.element, 0) + row.share
        if (total := sum(found.values())) > _OVERFULL:
            labels = " and ".join(row.label for row in self.rows)
            raise Malformed(f"the occupancies on the site of {labels} add up to {total:.3g}")
        return found

    def mass(self, element: str) -> float:
        """Isotopes that share a site count by their mean."""
        rows = [row for row in self.rows if row.element == element]
        return float(np.average([row.mass for row in rows], weights=[row.share for row in rows]))


def site_of(
    label: str, name: str, fractions: Sequence[float], share: float, known: Collection[str] = ()
) -> Site:
    """``name`` is such as Si, Fe3+, D or O12. ``known`` are the elements of a stated formula."""
    symbol = _symbol(name, known)
    element = "H" if symbol in HYDROGENS else symbol
    mass = HYDROGENS.get(symbol, atomic_masses[atomic_numbers[element]])
    if not (np.isfinite(fractions).all() and 0 <= share < np.inf):
        raise Malformed(f"the position or occupancy of site {label} is not a usable number")
    return Site(label, element, float(mass), np.array(fractions, float), share)


def filled(sites: Sequence[Site], operations: np.ndarray, cell: Cell) -> Filled:
    """``operations`` is (n, 3, 4): a rotation and then a translation, of fractional positions."""
    images = [_images(site, operations, cell) for site in sites]
    orbits: dict[int, _Orbit] = {}
    for site, first in zip(sites, _first_rows(sites, images, cell), strict=True):
        orbits.setdefault(first, _Orbit(images[first])).add(site)
    shares = [orbit.shares() for orbit in orbits.values()]
    sizes = [len(orbit.positions) for orbit in orbits.values()]
    kinds = np.repeat(np.arange(len(orbits)), sizes)
    shown = [max(each, key=each.__getitem__) for each in shares]
    positions = np.vstack([orbit.positions for orbit in orbits.values()])
    atoms = Atoms([shown[k] for k in kinds], scaled_positions=positions, cell=cell, pbc=True)
    keep_masses(atoms, np.repeat([*map(_Orbit.mass, orbits.values(), shown)], sizes))
    totals = np.array([filled_share(each) for each in shares])
    if totals.min() < 1 or max(map(len, shares)) > 1:
        atoms.info[RECORD] = {str(kind): each for kind, each in enumerate(shares)}
        atoms.arrays[KINDS] = kinds
    content: dict[str, float] = {}
    for size, each in zip(sizes, shares, strict=True):
        for element, share in each.items():
            content[element] = content.get(element, 0) + size * share
    return Filled(atoms, list(map(len, images)), content, totals[kinds])


def _images(site: Site, operations: np.ndarray, cell: Cell) -> np.ndarray:
    """The site is first moved exactly on to the special position that it rounds."""
    rotations, translations = operations[..., :3], operations[..., 3]
    reach = _SAME if site.share > 0.5 else _SAME_IF_PARTIAL
    moves = (rotations @ site.fractions + translations - site.fractions + 0.5) % 1 - 0.5
    near = np.linalg.norm(moves @ cell.array, axis=1) < reach
    found = rotations @ (site.fractions + moves[near].mean(axis=0)) + translations
    apart = ((found[:, None] - found + 0.5) % 1 - 0.5) @ cell.array
    repeated = np.tril(np.linalg.norm(apart, axis=2) < reach, -1).any(axis=1)
    return found[~repeated].round(12) % 1


def _first_rows(sites: Sequence[Site], images: list[np.ndarray], cell: Cell) -> list[int]:
    """For each row, the first that has the same site, or a symmetric image of it."""
    sizes = np.array([len(each) for each in images])
    rows = np.repeat(np.arange(len(sites)), sizes)
    points = Atoms(scaled_positions=np.vstack(images), cell=cell, pbc=True)
    one, other = (rows[each] for each in neighbor_list("ij", points, _SAME))
    firsts, alike = np.arange(len(sites)), sizes[one] == sizes[other]
    np.minimum.at(firsts, one[alike], other[alike])
    return firsts[firsts].tolist()


def _symbol(name: str, known: Collection[str]) -> str:
    letters = re.match("[A-Za-z]*", name)[0]  # type: ignore[index]
    readings = dict.fromkeys([letters[:2].capitalize(), letters[:1].upper()])
    found = [each for each in readings if atomic_numbers.get(each) or each in HYDROGENS]
    if stated := [each for each in found if each in known]:
        return stated[0]
    # A capital that follows one of these may be part of a label, as in CA1 for a carbon atom.
    if len(found) == 2 and found[1] in "HCNO" and letters[1].isupper():
        raise Malformed(
            f"'{name:.20}' may be {found[0]} or {found[1]}. Spell it as the element's symbol"
        )
    if not found or (letters[1:2].islower() and len(found[0]) == 1 and found[0] not in "HCNO"):
        raise Malformed(f"'{name:.20}' does not name an element")
    return found[0]
