"""CIF files, with their occupancies, isotopes, and their space group's origin and setting."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.cell import Cell
from ase.data import atomic_numbers

from uqpot.structures.formats.crystals import space_groups
from uqpot.structures.formats.crystals.group_settings import Claims, settled
from uqpot.structures.formats.crystals.masses import HYDROGENS, keep_masses
from uqpot.structures.formats.crystals.occupancy import RECORD
from uqpot.structures.formats.crystals.sites import Site, site_of
from uqpot.structures.formats.crystals.space_groups import Setting
from uqpot.structures.formats.findings import Finding, Malformed
from uqpot.structures.formats.kinds import text_of

_CELL = [f"cell_length_{each}" for each in "abc"]
_CELL += [f"cell_angle_{each}" for each in ("alpha", "beta", "gamma")]
_HALL = "space_group_name_hall", "symmetry_space_group_name_hall"
_NUMBER = "space_group_it_number", "symmetry_int_tables_number"
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2212\u2013\u00a0", "''\"\"-- ")
_UNREAD = {"space_group_symop_magn": "magnetic", "space_group_symop_ssg": "superspace"}


class _Block:
    """A data block's values by tag, spelled either _cell_length_a or _cell.length_a."""

    def __init__(self, block: Any) -> None:
        from gemmi import cif

        self.columns: dict[str, list[str]] = {}
        for item in block:
            for tag in item.loop.tags if item.loop else item.pair[:1] if item.pair else ():
                values = [cif.as_string(each).strip() for each in block.find_values(tag)]
                if any(each not in ("", "?", ".") for each in values):
                    self.columns[tag[1:].lower().replace(".", "_")] = values

    def column(self, *tags: str) -> list[str]:
        return next((self.columns[tag] for tag in tags if tag in self.columns), [])

    def text(self, *tags: str) -> str:
        return "".join(self.column(*tags)[:1])

    def numbers(self, tag: str, default: float = np.nan) -> list[float]:
        return [_number(each, tag) if each else default for each in self.column(tag)]


def read_cif(path: Path) -> Iterator[Finding]:
    """A structure for each data block that has sites."""
    from gemmi import cif

    text = _regular(text_of(path))
    try:
        # Level 0 allows the blocks without a name, and the repeated tags, that programs write.
        document = cif.read_string(text, check_level=0)
    except (RuntimeError, ValueError) as error:
        line, cause = re.match(r"(?s)(?:string:(\d+)\S*)? ?(.*)", str(error)).groups()  # type: ignore[union-attr]
        raise Malformed(f"its CIF syntax fails{f' at line {line}' * bool(line)}: {cause}") from None
    for block in map(_Block, document):
        if block.column("atom_site_fract_x", "atom_site_cartn_x"):
            yield from _structure(block)


def _regular(text: str) -> str:
    """With the liberties that people and programs take put right, each on its own line."""
    text = text.translate(_TYPOGRAPHY)
    title = re.match(r"(?is)(.*?)^\s*(data_|_|loop_)|", text, re.M)
    if title and title[2]:
        block = "data_ " * (title[2].lower() != "data_")
        text = "\n" * text[: title.start(2)].count("\n") + block + text[title.start(2) :]
    # A value of several words without quotes, and GULP's loop without values.
    text = re.sub(r"(?m)^( *_\S+[ \t]+)([^\s'\"#_]\S*(?:[ \t]+[^\s#_]\S*)+)", r'\1"\2"', text)
    empty = r"(?m)^ *loop_\s*\n(?: *_symmetry_equiv\S+\s*\n)+(?= *_(?!symmetry_equiv))"
    return re.sub(empty, lambda found: "\n" * found[0].count("\n"), text)


def _structure(block: _Block) -> Iterator[Finding]:
    formula = _formula(block.text("chemical_formula_sum"))
    if not block.column("atom_site_fract_x", *_CELL):
        yield _molecule(_sites(block, Cell(np.eye(3)), formula)[0])
        return
    cell = _cell(block)
    sites, multiplicities = _sites(block, cell, formula)
    for isotope in formula.keys() & HYDROGENS.keys():
        formula["H"] = formula.get("H", 0) + formula.pop(isotope)
    units = block.numbers("cell_formula_units_z")
    claims = Claims(formula, units[0] if units else None, multiplicities)
    named = _named_settings(block)
    triplets = block.column("space_group_symop_operation_xyz", "symmetry_equiv_pos_as_xyz")
    if not triplets:
        yield from settled(sites, cell, _required(block, named), claims, listed=False)
        return
    listed = space_groups.listed(triplets)
    # Some programs list only x,y,z, or leave out the centring, and rely on the group's name.
    if fuller := [
        each
        for each in named
        if len(each.operations) > len(triplets) and each.holds(listed.operations)
    ]:
        try:
            yield from [*settled(sites, cell, fuller, claims, listed=False)]
            return
        except Malformed:
            if not _is_complete(sites, cell, listed, fuller):
                raise
    if not listed.is_group:
        raise Malformed("its symmetry operations are not a group, so some are missing or mistyped")
    yield from settled(sites, cell, [listed], claims, listed=True)


def _is_complete(sites: list[Site], cell: Cell, listed: Setting, fuller: list[Setting]) -> bool:
    """Whether the listed operations alone give the named symmetry, in some other cell or origin."""
    import spglib

    atoms = [*settled(sites, cell, [listed], Claims(), listed=True)][-1]
    assert isinstance(atoms, Atoms)
    found = spglib.get_symmetry((cell.array, atoms.get_scaled_positions(), atoms.numbers), 0.1)
    turns = len(np.unique(fuller[0].operations[..., :3], axis=0))
    return found is not None and len(np.unique(found["rotations"], axis=0)) >= turns > 2


def _named_settings(block: _Block) -> list[Setting]:
    """By the most exact statement that can be understood."""
    code = block.text("space_group_it_coordinate_system_code", "symmetry_space_group_setting")
    hall = block.text(*_HALL)
    if found := space_groups.of_hall_symbol(hall) if hall else []:
        return found
    number = block.text(*_NUMBER)
    if name := _name(block):
        return space_groups.named(name, code[:1]) or space_groups.numbered(1) * (number == "1")
    return space_groups.numbered(int(number), code[:1]) if number.isdecimal() else []


def _name(block: _Block) -> str:
    return block.text(
        "space_group_name_h-m_alt",
        "symmetry_space_group_name_h-m",
        "space_group_name_h-m_full",
        "space_group_name_h-m_ref",
    )


def _required(block: _Block, named: list[Setting]) -> list[Setting]:
    """A file that says nothing of symmetry lists every atom."""
    for start, kind in _UNREAD.items():
        if any(tag.startswith(start) for tag in block.columns):
            raise Malformed(f"its symmetry is a {kind} group. Export the structure in P 1")
    stated = _name(block) or block.text(*_HALL, *_NUMBER)
    if stated and not named:
        raise Malformed(
            f"'{stated:.40}' is not a known space group, and no symmetry operations are listed"
        )
    return named or space_groups.numbered(1)


def _cell(block: _Block) -> Cell:
    """The dictionary's default for an angle is 90°."""
    for tag in (tag for tag in _CELL[:3] if not block.column(tag)):
        raise Malformed(f"it has no _{tag}")
    values = np.array([(block.numbers(tag) or [90.0])[0] for tag in _CELL])
    cosines = np.cos(np.radians(values[3:]))
    if not (values.min() > 0 and 1 - (cosines**2).sum() + 2 * cosines.prod() > 1e-9):
        raise Malformed(f"no cell has the lengths and angles {values.tolist()}")
    return Cell.fromcellpar(values)


def _sites(block: _Block, cell: Cell, formula: dict[str, float]) -> tuple[list[Site], list[int]]:
    """With their stated multiplicities, if all have one."""
    kind = "fract" if block.column("atom_site_fract_x") else "cartn"
    axes = [block.numbers(f"atom_site_{kind}_{axis}") for axis in "xyz"]
    labels = block.column("atom_site_label", "atom_site_type_symbol")
    if {*map(len, axes)} != {len(labels)}:
        raise Malformed("its sites need a label or a type symbol, and three coordinates, each")
    positions = np.transpose(axes) if kind == "fract" else cell.scaled_positions(np.transpose(axes))
    blank = [""] * len(labels)
    types, flags = (
        block.column(f"atom_site_{tag}") or blank for tag in ("type_symbol", "calc_flag")
    )
    shares = block.numbers("atom_site_occupancy", 1.0) or [1.0] * len(labels)
    masses = dict(
        zip(block.column("atom_type_symbol"), block.numbers("atom_type_atomic_mass"), strict=False)
    )
    counts = block.column(
        "atom_site_symmetry_multiplicity",
        "atom_site_site_symmetry_multiplicity",
        "atom_site_wyckoff_symbol",
        "atom_site_wyckoff_label",
    )
    sites, stated = [], []
    for k, label in enumerate(labels):
        if shares[k] != 0 and flags[k] != "dum":
            # Unlike a label, a type symbol holds no letters but the element's.
            name = types[k].capitalize() or label
            site = site_of(label, name, positions[k], shares[k], formula)
            sites.append(site._replace(mass=masses[name]) if masses.get(name, 0) > 0 else site)
            stated += re.findall(r"^\d+", (counts or blank)[k])
    if not sites:
        raise Malformed("none of its sites is occupied")
    return sites, [*map(int, stated)] if len(stated) == len(sites) else []


def _molecule(sites: list[Site]) -> Atoms:
    atoms = Atoms([site.element for site in sites], [site.fractions for site in sites])
    keep_masses(atoms, np.array([site.mass for site in sites]))
    if min(shares := [site.share for site in sites]) < 1:
        atoms.arrays[RECORD] = np.array(shares)
    return atoms


def _formula(text: str) -> dict[str, float]:
    """Empty unless it is a plain sum, such as ``Al2 Mg O4``."""
    term, found = r"([A-Z][a-z]?)(\d+\.?\d*|\.\d+)?", dict[str, float]()
    if re.fullmatch(rf"(?:{term} *)+", text):
        for symbol, count in re.findall(term, text):
            found[symbol] = found.get(symbol, 0) + float(count or 1)
    known = found.keys() <= atomic_numbers.keys() | HYDROGENS.keys()
    return {symbol: count for symbol, count in found.items() if count and known}


def _number(text: str, tag: str) -> float:
    """Less its standard uncertainty, in parentheses. People also type thirds as fractions."""
    top, _, bottom = re.sub(r"\(\d*\)?$", "", text).partition("/")
    try:
        return float(top) / float(bottom or 1)
    except (ValueError, ZeroDivisionError):
        raise Malformed(f"'{text:.30}' stands where _{tag} needs a number") from None
