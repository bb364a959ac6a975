"""The cfg files of MLIP, which hold the training sets of moment tensor potentials."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from ase import Atoms

from uqpot.structures.formats.findings import Finding, Malformed, Remark, with_labels
from uqpot.structures.formats.kinds import open_text
from uqpot.structures.formats.numerals import table
from uqpot.structures.formats.type_names import names_beside, names_for, symbols_of

_VOIGT = ("xx", "yy", "zz", "yz", "xz", "xy")
_KEYWORD = re.compile(r"(?!nan|inf)([a-z_]+):?(.*)", re.IGNORECASE)
_USED = {"size", "supercell", "atomdata", "energy", "plusstress"}


def read_mtp(path: Path, elements: Sequence[str] | None) -> Iterator[Finding]:
    names = names_for(names_beside(path), elements)
    block: list[str] | None = None
    with open_text(path) as file:
        for line in filter(None, map(str.strip, file)):
            if line == "BEGIN_CFG" and block is None:
                block = []
            elif line == "END_CFG" and block is not None:
                yield from _structure(block, names)
                block = None
            elif line in ("BEGIN_CFG", "END_CFG") or (block is None and not line.startswith("#")):
                raise Malformed("each configuration must run from BEGIN_CFG to END_CFG")
            elif block is not None:
                block.append(line)
    if block is not None:
        raise Malformed("the file ends before this configuration's END_CFG")


def _structure(lines: list[str], names: Sequence[str] | None) -> Iterator[Finding]:
    sections: dict[str, list[str]] = {}  # the rest of the keyword's line, then the lines below it
    features, body = {}, []
    for line in lines:
        if not (keyword := _KEYWORD.match(line)):
            body.append(line)
        elif keyword[1].lower() == "feature":
            name, *value = keyword[2].split(None, 1)
            features[name] = "".join(value)
        else:
            body = sections[keyword[1].lower()] = [keyword[2]]
    if unused := sorted(sections.keys() - _USED):
        yield Remark(f"These sections of MLIP's are not used: {', '.join(unused)}.")
    if not sections.keys() >= {"size", "atomdata"}:
        raise Malformed("this configuration lacks Size or AtomData")
    size = int(_single(sections["size"], "Size"))
    vectors = sections.get("supercell", [""])[1:4]
    cell = np.zeros((3, 3))
    cell[: len(vectors)] = table(vectors, len(vectors), 3, "Supercell")
    columns = _columns(sections["atomdata"], size, "AtomData")

    def triple(prefix: str) -> np.ndarray | None:
        keys = [prefix + axis for axis in "xyz"]
        return np.column_stack([columns[key] for key in keys]) if keys[0] in columns else None

    scaled = triple("direct_")
    if (positions := triple("cartes_") if scaled is None else scaled @ cell) is None:
        raise Malformed("AtomData has no cartes_x or direct_x")
    symbols = symbols_of(columns.get("type", np.zeros(size)).astype(int), names, "MLIP's cfg")
    atoms = Atoms(symbols, positions, cell=cell, pbc=np.arange(3) < len(vectors), info=features)
    energy = _single(sections["energy"], "Energy") if "energy" in sections else None
    virial = None
    if "plusstress" in sections:  # In eV, and positive under compression.
        given = _columns(sections["plusstress"], 1, "PlusStress")
        virial = np.concatenate([given[name] for name in _VOIGT])[[0, 5, 4, 5, 1, 3, 4, 3, 2]]
    yield with_labels(atoms, triple("f"), energy=energy, virial=virial)


def _single(section: list[str], what: str) -> float:
    return float(table(filter(str.strip, section), 1, 1, what)[0, 0])


def _columns(section: list[str], rows: int, what: str) -> dict[str, np.ndarray]:
    names = section[0].lower().split()
    return dict(zip(names, table(section[1:], rows, len(names), what).T, strict=True))
