"""SHELX's .res and .ins files, with their symmetry and occupancies."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from ase.cell import Cell

from uqpot.structures.formats.crystals import space_groups
from uqpot.structures.formats.crystals.group_settings import Claims, settled
from uqpot.structures.formats.crystals.sites import Site, filled, site_of
from uqpot.structures.formats.findings import Finding, Malformed
from uqpot.structures.formats.kinds import text_of

_CENTRINGS = "PIRFABC"  # by LATT, which is positive if there is an inversion centre
_ATOM = r"[A-Za-z]\S* +\d+( +[-+]?\d*\.\d+(e[-+]?\d+)?){3}( .*)?"
_NUMERIC_CARDS = {"ZERR", "UNIT", "FVAR", "WGHT", "HKLF", "TWIN", "AFIX", "SUMP", "BASF", "FRAG"}


def read_shelx(path: Path) -> Iterator[Finding]:
    text = re.sub(r"=\s*\n|!.*", " ", text_of(path))
    cards: dict[str, list[list[str]]] = {}
    rows = []
    for words in filter(None, map(str.split, io.StringIO(text))):
        if (card := words[0].upper()) in ("END", "HKLF"):
            break
        if "SFAC" in cards and card not in _NUMERIC_CARDS and re.fullmatch(_ATOM, " ".join(words)):
            rows.append(words)
        else:
            cards.setdefault(card, []).append(words[1:])
    if not (rows and "CELL" in cards):
        raise Malformed("a SHELX file needs CELL, SFAC and atoms")
    cell = Cell.fromcellpar([float(each) for each in cards["CELL"][0][1:7]])
    setting = _setting(int(cards.get("LATT", [["1"]])[0][0]), cards.get("SYMM", []))
    elements = [word for card in cards["SFAC"] for word in card if word.isalpha()]
    variables = [float(word) for card in cards.get("FVAR", []) for word in card]
    sites = [_site(row, elements, variables) for row in rows]
    # On a special position, SHELX divides the occupancy by the order of the site's symmetry.
    sizes = [filled([site], setting.operations, cell).multiplicities[0] for site in sites]
    orders = len(setting.operations) / np.array(sizes)
    sites = [s._replace(share=round(s.share * n, 3)) for s, n in zip(sites, orders, strict=True)]
    yield from settled([s for s in sites if s.share], cell, [setting], Claims(), listed=True)


def _setting(lattice: int, cards: list[list[str]]) -> space_groups.Setting:
    if not 0 < abs(lattice) <= len(_CENTRINGS):
        raise Malformed(f"LATT {lattice} is no kind of lattice")
    own = space_groups.listed(["x,y,z", *("".join(card) for card in cards)]).operations
    (base,) = space_groups.of_hall_symbol(f"{'-' * (lattice > 0)}{_CENTRINGS[abs(lattice) - 1]} 1")
    products = base.operations[:, None, :, :3] @ own
    products[..., 3] += base.operations[:, None, :, 3]
    return space_groups.Setting("LATT and SYMM", products.reshape(-1, 3, 4))


def _site(row: list[str], elements: list[str], variables: list[float]) -> Site:
    if not 0 < int(row[1]) <= len(elements):
        raise Malformed(f"atom {row[0]:.20} is of type {row[1]}, and SFAC names {len(elements)}")
    *fractions, share = (_value(float(word), variables) for word in [*row[2:], "11"][:4])
    return site_of(row[0], elements[int(row[1]) - 1].capitalize(), fractions, share)


def _value(code: float, variables: list[float]) -> float:
    """10 m + p is p for m of 0 or 1, p times free variable m above that, and for m below −1
    p times that variable less one."""
    m = round(code / 10)
    if abs(m) > max(len(variables), 1):
        raise Malformed(f"{code:g} uses free variable {abs(m)}, which FVAR does not give")
    return (code - 10 * m) * (1 if abs(m) < 2 else variables[abs(m) - 1] - (m < 0))
