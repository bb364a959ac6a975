"""Chooses among a space group's settings by what else the file states."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from ase.cell import Cell
from ase.data import covalent_radii
from ase.neighborlist import neighbor_list

from uqpot.structures.formats.crystals.sites import Filled, Site, filled
from uqpot.structures.formats.crystals.space_groups import Setting
from uqpot.structures.formats.findings import Finding, Malformed, Remark

_ROUNDED = 0.02  # of a cell's atoms, by which a formula may differ from the refined occupancies
# Shortest distances, over the sum of two covalent radii.
_OVERLAPPING = 0.5  # No bond is so short.
# Diamond's sites, read with the other origin, are 0.82 as far apart.
_CROWDED, _CLEARLY_ROOMIER = 0.9, 1.15


@dataclass(frozen=True)
class Claims:
    """What a file says of its cell's content."""

    formula: Mapping[str, float] = field(default_factory=dict)
    units: float | None = None  # Z
    multiplicities: Sequence[int] = ()

    def against_formula(self, cell: Filled) -> str | None:
        if not self.formula:
            return None
        found, stated = sum(cell.content.values()), sum(self.formula.values())
        errors = (
            abs(cell.content.get(each, 0) / found - self.formula.get(each, 0) / stated)
            for each in {*cell.content, *self.formula}
        )
        if max(errors) <= _ROUNDED:
            return None
        return (
            f"the sites give {_written(cell.content)}, and the formula is {_written(self.formula)}"
        )

    def against_counts(self, cell: Filled) -> str | None:
        stated = list(self.multiplicities)
        # SHELX gives the order of a site's symmetry instead, so its products are all the same.
        if stated and stated != cell.multiplicities:
            orders = set(np.multiply(stated, cell.multiplicities))
            if max(stated) > 1 and (len(orders) > 1 or len(set(stated)) == 1):
                return (
                    f"the sites' multiplicities are {cell.multiplicities}, not the stated {stated}"
                )
        if self.formula and self.units:
            units = sum(cell.content.values()) / sum(self.formula.values())
            # pymatgen's formula is that of the whole cell, whatever Z is.
            if not np.isclose(units, [self.units, 1], rtol=0.1).any():
                return f"the cell holds {units:.3g} formula units, and Z is {self.units:g}"
        return None


class _Reading(NamedTuple):
    setting: Setting
    cell: Filled
    room: float


def settled(
    sites: Sequence[Site], cell: Cell, settings: Sequence[Setting], claims: Claims, listed: bool
) -> Iterator[Finding]:
    """The one structure that ``settings`` and ``claims`` leave. Operations that are ``listed``
    in the file outweigh its counts, which programs fill in by several conventions."""
    fitting = [each for each in settings if each.fits(cell)]
    if not fitting:
        lengths = " ".join(f"{each:.5g}" for each in cell.cellpar())
        raise Malformed(f"its cell, {lengths}, does not have the symmetry of {settings[0].name}")
    faults: dict[str, str] = {}
    for standard in (True, False):
        readings = []
        for setting in (each for each in fitting if each.standard == standard):
            try:
                readings.append(_reading(sites, cell, setting, claims, listed))
            except Malformed as fault:
                faults[setting.name] = str(fault)
        if readings:
            break
    else:
        reasons = [f"with {name}, {fault}" for name, fault in faults.items()]
        raise Malformed(f"it contradicts itself: {'; '.join(reasons[:2])}")
    best, *others = sorted(readings, key=lambda each: -each.room)
    if rivals := [each for each in others if not _same(each.cell, best.cell)]:
        yield _plausible(best, rivals)
    if doubt := claims.against_formula(best.cell) or claims.against_counts(best.cell):
        yield Remark(f"The atoms are taken as listed, although {doubt}.")
    yield best.cell.atoms


def _reading(
    sites: Sequence[Site], cell: Cell, setting: Setting, claims: Claims, listed: bool
) -> _Reading:
    found = filled(sites, setting.operations, cell)
    if len(setting.operations) == 1 and claims.formula.keys() <= found.content.keys():
        return _Reading(setting, found, np.inf)  # Every atom is listed, so none is in doubt.
    fault = claims.against_formula(found) or (None if listed else claims.against_counts(found))
    room, pair = _tightest(found)
    if fault or room < _OVERLAPPING:
        raise Malformed(fault or pair)
    return _Reading(setting, found, room)


def _tightest(cell: Filled) -> tuple[float, str]:
    """Among sites that are filled too often to be alternatives."""
    radii = covalent_radii[cell.atoms.numbers]
    first, second, lengths = neighbor_list("ijd", cell.atoms, 1.5 * radii)
    together = cell.shares[first] + cell.shares[second] > 1.1
    ratios = np.where(together, lengths / (radii[first] + radii[second]), np.inf)
    if not together.any():
        return np.inf, ""
    k, symbols = ratios.argmin(), cell.atoms.symbols
    return ratios[k], f"{symbols[first[k]]} and {symbols[second[k]]} are {lengths[k]:.2f} Å apart"


def _plausible(best: _Reading, rivals: Sequence[_Reading]) -> Remark:
    """A wrong origin takes sites off their special positions, which crowds in more atoms."""
    if all(
        each.room < min(_CROWDED, best.room / _CLEARLY_ROOMIER)
        and len(each.cell.atoms) > len(best.cell.atoms)
        for each in rivals
    ):
        return Remark(
            f"The space group's setting is not stated. It is taken as {best.setting.name}, since "
            f"with {rivals[0].setting.name} {_tightest(rivals[0].cell)[1]}."
        )
    options = " or ".join(
        f"'{each.setting.name}' ({_written(each.cell.content)})" for each in (best, *rivals[:2])
    )
    raise Malformed(
        f"it does not say which origin or setting of its space group is meant: {options}. Give one "
        "of these as the group's name, or list the symmetry operations"
    )


def _same(one: Filled, other: Filled) -> bool:
    """Two origins may give one structure, shifted. Its distances then agree."""
    if one.content != other.content:
        return False
    reach = 2.1 * (one.atoms.get_volume() / len(one.atoms)) ** (1 / 3)
    lengths = []
    for atoms in (one.atoms, other.atoms):
        first, second, found = neighbor_list("ijd", atoms, reach)
        lengths.append(np.sort(found + reach * atoms.numbers[first] * atoms.numbers[second]))
    return len(lengths[0]) == len(lengths[1]) and np.allclose(lengths[0], lengths[1], 0, 1e-3)


def _written(content: Mapping[str, float]) -> str:
    return " ".join(f"{symbol}{count:.4g}" for symbol, count in content.items())
