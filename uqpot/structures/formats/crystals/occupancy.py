"""Sites that are shared or partly empty, of which an ``Atoms`` shows only the commonest element.

The record is ASE's. From a CIF, ``info["occupancy"]`` maps each kind of site to its elements'
shares, and ``arrays["spacegroup_kinds"]`` gives each atom's kind. From a PDB file,
``arrays["occupancy"]`` holds each atom's own share.
"""

from collections.abc import Mapping
from numbers import Real
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.data import atomic_numbers, covalent_radii
from ase.neighborlist import neighbor_list

from uqpot.errors import InputError

RECORD, KINDS = "occupancy", "spacegroup_kinds"
_FULL, _FULL_IF_SHARED = 0.9985, 0.985  # Files round: 0.999 for one, and 0.33 thrice.
_TOO_CLOSE = 0.7  # of two covalent radii; a triple bond has 0.78
_BONDED = 1.25  # of two covalent radii
_MOST_SITES = 200  # to which a cell grows for the sake of a dilute element; DFT must label it
_HOLE = 0.2  # A missing atom moves some neighbour's rank by a shell, which rattling does not.
_ATTEMPTS = 100


class Sublattice(NamedTuple):
    """Sites that share one statement of what sits on them."""

    sites: np.ndarray  # indices of atoms; empty if the record does not say which they are
    shares: dict[str, float]

    @property
    def filled(self) -> float:
        return filled_share(self.shares)

    def __str__(self) -> str:
        parts = [f"{symbol} {share:.4g}" for symbol, share in self.shares.items()]
        return " + ".join(parts + [f"vacant {1 - self.filled:.4g}"] * (self.filled < 1))


def filled_share(shares: Mapping[str, float]) -> float:
    total = sum(shares.values())
    return 1.0 if total > (_FULL_IF_SHARED if len(shares) > 1 else _FULL) else total


def is_disordered(atoms: Atoms) -> bool:
    """Whether any site is shared or partly empty."""
    return bool(sublattices(atoms))


def refuse_disorder(atoms: Atoms) -> None:
    if found := sublattices(atoms):
        stated = "; ".join([*dict.fromkeys(map(str, found))][:4])
        raise InputError(
            f"This structure is disordered: its sites have partial occupancies ({stated}), so it "
            "stands for many arrangements of atoms. Give one ordered supercell, such as a special "
            "quasirandom structure, without occupancies. `uqpot learn` and `uqpot properties` "
            "take the file as it is, and build a random supercell."
        )


def sublattices(atoms: Atoms) -> list[Sublattice]:
    """The disordered ones. ASE keeps the record when a user fills the sites, so it counts only
    while the atoms are still the average structure that it was made for."""
    if not (len(atoms) and (RECORD in atoms.info or RECORD in atoms.arrays)) or _labelled(atoms):
        return []
    stated = [*_by_kind(atoms), *_by_atom(atoms)]
    found = [each for each in stated if len(each.shares) > 1 or each.filled < 1]
    if found and all(len(each.shares) == 1 for each in found) and _has_holes(atoms):
        return []
    return found


def random_supercell(atoms: Atoms, rng: np.random.Generator, min_atoms: int) -> Atoms:
    """A compact ordered supercell of at least ``min_atoms`` sites, less the vacant ones.

    Each sublattice has the composition nearest to the stated one that loses no element.
    """
    refuse_lost_sites(atoms)
    parts = _pooled(sublattices(atoms))
    cell = atoms.repeat(_repeats(atoms, parts, min_atoms))
    copies = len(cell) // max(len(atoms), 1)
    offsets = len(atoms) * np.arange(copies)[:, None]
    parts = [Sublattice((each.sites + offsets).ravel(), each.shares) for each in parts]
    counts = _counts(parts)
    excluded = _exclusions(cell, parts)
    chosen = _occupied(parts, [sum(each.values()) for each in counts], excluded, rng)
    before = cell.numbers.copy()
    for sites, count in zip(chosen, counts, strict=True):
        rarest_first = sorted(count, key=count.__getitem__)
        numbers = [atomic_numbers[symbol] for symbol in rarest_first for _ in range(count[symbol])]
        cell.numbers[sites] = numbers[: len(sites)]  # The sites come in random order.
    if cell.has("masses"):
        usual = Atoms(cell.numbers).get_masses()
        cell.set_masses(np.where(cell.numbers == before, cell.get_masses(), usual))
    taken = {site for sites in chosen for site in sites}
    if vacant := [site for each in parts for site in each.sites if site not in taken]:
        del cell[vacant]
    for name in (RECORD, KINDS):
        cell.arrays.pop(name, None)
    cell.info = {k: v for k, v in cell.info.items() if k not in (RECORD, "spacegroup", "unit_cell")}
    return cell


def _labelled(atoms: Atoms) -> bool:
    """Labels were computed for the atoms as they stand."""
    stored = isinstance(atoms.calc, SinglePointCalculator) and bool(atoms.calc.results)
    return stored or any(name.lower() in ("forces", "ref_forces") for name in atoms.arrays)


def _stated_kinds(atoms: Atoms) -> dict[str, dict[str, float]]:
    """A number or a word under the same key is some other quantity."""
    record = atoms.info.get(RECORD)
    found = {}
    for kind, shares in record.items() if isinstance(record, Mapping) else ():
        if isinstance(shares, Mapping) and shares.keys() <= atomic_numbers.keys():
            # A CIF may give "?" or "." for an occupancy, and the default is 1.
            known = {k: float(v) if isinstance(v, Real) else 1.0 for k, v in shares.items()}
            found[str(kind)] = {k: v for k, v in known.items() if v > 0}
    return {kind: shares for kind, shares in found.items() if shares}


def _by_kind(atoms: Atoms) -> list[Sublattice]:
    """A trajectory keeps the record and drops the kinds, which leaves the elements to go by."""
    stated, symbols, found = _stated_kinds(atoms), np.array(atoms.symbols), []
    commonest = {
        kind: {symbol for symbol, share in shares.items() if share == max(shares.values())}
        for kind, shares in stated.items()
    }
    for kind, shares in stated.items():
        if atoms.has(KINDS):
            sites = np.flatnonzero(atoms.arrays[KINDS].astype(str) == kind)
            if len(shown := set(symbols[sites])) == 1 and shown <= commonest[kind]:
                found.append(Sublattice(sites, shares))
            continue
        shown = set(symbols) & (shares.keys() - set().union(*commonest.values()) | commonest[kind])
        rivals = [other for k, other in stated.items() if commonest[k] & shown and other != shares]
        if len(shown) == 1 and shown <= commonest[kind] and shares not in (s.shares for s in found):
            sites = np.flatnonzero(np.isin(symbols, [] if rivals else [*shown]))
            found.append(Sublattice(sites, shares))
    return found


def _by_atom(atoms: Atoms) -> list[Sublattice]:
    """Programs that have no use for a PDB file's column fill it with zeros."""
    shares = atoms.arrays.get(RECORD)
    if shares is None or shares.ndim != 1 or shares.dtype.kind != "f":
        return []
    partial = (shares > 0) & (shares < _FULL)
    symbols = np.array(atoms.symbols)
    return [
        Sublattice(np.flatnonzero((symbols == symbol) & (shares == share)), {str(symbol): share})
        for symbol, share in dict.fromkeys(zip(symbols[partial], shares[partial], strict=True))
    ]


def _has_holes(atoms: Atoms) -> bool:
    """Whether atoms of one kind differ in their surroundings, as after some were deleted."""
    if not (atoms.has(KINDS) and atoms.pbc.all() and atoms.cell.rank == 3):
        return False
    first, lengths = neighbor_list("id", atoms, 2.2 * (atoms.get_volume() / len(atoms)) ** (1 / 3))
    rows = np.split(lengths, np.bincount(first, minlength=len(atoms)).cumsum()[:-1])
    ranks = min(map(len, rows))
    nearest = np.array([np.sort(row)[:ranks] for row in rows])
    alike = (nearest[atoms.arrays[KINDS] == kind] for kind in np.unique(atoms.arrays[KINDS]))
    return any((np.ptp(each, axis=0) > _HOLE * each.max(axis=0).clip(2)).any() for each in alike)


def refuse_lost_sites(atoms: Atoms) -> None:
    """ASE drops a row that lies on a symmetric image of another's site, and keeps its record."""
    parts = sublattices(atoms)
    placed = {symbol for each in parts if len(each.sites) for symbol in each.shares}
    stated = {symbol for shares in _stated_kinds(atoms).values() for symbol in shares}
    if any(len(each.sites) == 0 for each in parts) or (
        parts and stated - placed - {*atoms.symbols}
    ):
        raise InputError(
            "This structure records partial occupancies, but not which sites have which. Give "
            "the CIF that it was made from."
        )


def _pooled(parts: list[Sublattice]) -> list[Sublattice]:
    """A file without symmetry makes each site a kind of its own."""
    single: dict[str, list[Sublattice]] = {}
    for each in (each for each in parts if len(each.sites) == 1):
        single.setdefault(str(sorted(each.shares.items())), []).append(each)
    return [each for each in parts if len(each.sites) > 1] + [
        Sublattice(np.concatenate([each.sites for each in alike]), alike[0].shares)
        for alike in single.values()
    ]


def _repeats(atoms: Atoms, parts: list[Sublattice], min_atoms: int) -> list[int]:
    """The thinnest direction grows, until the rarest occupant rounds to one."""
    per_cell = len(atoms) - sum(len(each.sites) * (1 - each.filled) for each in parts)
    expected = [
        share * len(each.sites)
        for each in parts
        for share in (*each.shares.values(), 1 - each.filled)
        if share > 0
    ]
    least = max(min_atoms, min(_MOST_SITES, per_cell / 2 / min(expected, default=1)))
    periodic, repeats = atoms.pbc & atoms.cell.array.any(axis=1), np.ones(3, int)
    heights = 1 / np.linalg.norm(atoms.cell.complete().reciprocal(), axis=1)
    while periodic.any() and 0 < per_cell * repeats.prod() < least - 1e-6:
        repeats[np.where(periodic, heights * repeats, np.inf).round(6).argmin()] += 1
    return repeats.tolist()


def _counts(parts: list[Sublattice]) -> list[dict[str, int]]:
    """What one sublattice rounds off is carried to the next, so split sites stay complementary."""
    found: list[dict[str, int]] = []
    owed: dict[str, float] = {}
    for part in parts:
        size, total = len(part.sites), sum(part.shares.values())
        exact = {
            symbol: size * part.filled * share / total + owed.get(symbol, 0)
            for symbol, share in part.shares.items()
        }
        present = {symbol for counts in found for symbol in counts if counts[symbol]}
        counts = {symbol: int(symbol not in present) for symbol in exact}
        occupied = size if part.filled == 1 else min(size, int(sum(exact.values()) + 0.5))
        if sum(counts.values()) > size:
            raise InputError(f"{size} site(s) are too few to hold {part}. Give a larger cell.")
        for _ in range(occupied - sum(counts.values())):
            counts[max(exact, key=lambda symbol: exact[symbol] - counts[symbol])] += 1
        owed |= {symbol: exact[symbol] - counts[symbol] for symbol in exact}
        found.append(counts)
    return found


def _exclusions(cell: Atoms, parts: list[Sublattice]) -> dict[int, set[int]]:
    """For each partly empty site, those too close to be filled along with it."""
    sites = np.array([site for each in parts if each.filled < 1 for site in each.sites], int)
    found: dict[int, set[int]] = {site: set() for site in sites.tolist()}
    if not len(sites):
        return found
    partial = Atoms(cell.numbers[sites], cell.positions[sites], cell=cell.cell, pbc=cell.pbc)
    radii = covalent_radii[partial.numbers]
    first, second, lengths = neighbor_list("ijd", partial, _BONDED * radii)
    close = lengths < _TOO_CLOSE * (radii[first] + radii[second])
    pairs = np.sort(partial.numbers[np.c_[first, second]][~close])
    if (np.isin(pairs[:, 0], (1, 6, 7)) & np.isin(pairs[:, 1], (1, 6, 7, 8))).any():
        raise InputError(
            "This structure's partial occupancies stand for molecules in several orientations, "
            "which filling the sites at random would break up. Give an ordered cell."
        )
    for one, other in zip(sites[first[close]].tolist(), sites[second[close]].tolist(), strict=True):
        found[one].add(other)
    return found


def _occupied(
    parts: list[Sublattice],
    counts: list[int],
    excluded: dict[int, set[int]],
    rng: np.random.Generator,
) -> list[list[int]]:
    """For each sublattice, ``counts`` of its sites, no two of which exclude each other."""
    for attempt in range(2 * _ATTEMPTS):
        chosen: list[list[int]] = [[] for _ in parts]
        blocked: set[int] = set()
        for k in rng.permutation(len(parts)):
            for site in rng.permutation(parts[k].sites).tolist():
                if len(chosen[k]) < counts[k] and site not in blocked:
                    chosen[k].append(site)
                    blocked |= excluded.get(site, set())
        # Rival sublattices may both have been rounded up, and then one must do with an atom less.
        spare = attempt >= _ATTEMPTS
        if all(
            len(sites) >= count - (spare and count > len(part.shares))
            for part, sites, count in zip(parts, chosen, counts, strict=True)
        ):
            return chosen
    stated = "; ".join(str(each) for each in parts if each.filled < 1)
    raise InputError(
        f"No random filling of this structure's split sites ({stated}) keeps the atoms apart at "
        "those occupancies. Give an ordered cell."
    )
