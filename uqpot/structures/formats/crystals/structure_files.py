"""Files that hold a structure and no labels, read with all that they state of it."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms

from uqpot.structures.formats.crystals import code_inputs, space_groups
from uqpot.structures.formats.crystals.cif import read_cif
from uqpot.structures.formats.crystals.group_settings import Claims, settled
from uqpot.structures.formats.crystals.masses import HYDROGENS, keep_masses
from uqpot.structures.formats.crystals.occupancy import RECORD
from uqpot.structures.formats.crystals.shelx import read_shelx
from uqpot.structures.formats.crystals.sites import Site
from uqpot.structures.formats.findings import Finding, Malformed
from uqpot.structures.formats.kinds import head, text_of

_SIGNS = {
    "cif": rb"^\s*data_(?s:.*)^\s*_(cell[._]length_a|atom_site[._])",
    "pw": rb"^\s*&system\b",
}
_NAMES = {
    "cif": r".*\.m?cif",
    "shelx": r".*\.(res|ins|shelx)",
    "pdb": r".*\.pdb",
    "castep": r".*\.cell",
    "aims": r"geometry.*\.in(\.next_step)?",
    "poscar": r".*\.(vasp|poscar)|[^.]*(poscar|contcar)[^.]*(\.(\d+|txt))?",
}


def read_structure_file(path: Path, types: Sequence[str] | None) -> Iterator[Finding]:
    """Any other format is left to ASE."""
    kind = _kind_of(path)
    if kind == "poscar":
        return code_inputs.read_poscar(path, types)
    if kind in _READERS:
        return _READERS[kind](path)
    return ase.io.iread(path, ":", do_not_split_by_at_sign=True, parallel=False)


def _kind_of(path: Path) -> str | None:
    from ase.io.formats import filetype

    name, start = re.sub(r"\.(gz|bz2|xz)$", "", path.name.lower()), head(path)
    named = (kind for kind, pattern in _NAMES.items() if re.fullmatch(pattern, name))
    signed = (kind for kind, sign in _SIGNS.items() if re.search(sign, start, re.I | re.M))
    kind = next(named, None) or next(signed, None)
    # AIRSS lists every atom in full, under a title whose energy ASE reads.
    plain = re.search(
        rb"^LATT +-1\s+SFAC.*(\s+[A-Z][a-z]? +\d+( +\S+){3} +1\.0*\b.*)+", start, re.M
    )
    if kind == "shelx" and plain and not start[plain.end() :].replace(b"END", b"").strip():
        return None
    return kind or {"vasp": "poscar", "aims": "aims"}.get(filetype(str(path)))


def _read_pdb(path: Path) -> Iterator[Finding]:
    """ASE applies no space group, and knows no deuterium."""
    lines = text_of(path).splitlines()
    rows = [k for k, line in enumerate(lines) if line.startswith(("ATOM", "HETATM"))]
    isotopes = (HYDROGENS.get(lines[k][76:78].strip(), np.nan) for k in rows)
    masses = np.fromiter(isotopes, float)
    for k in np.array(rows, int)[np.isfinite(masses)]:
        lines[k] = lines[k][:76] + " H"
    group = next((line[55:66].strip() for line in lines if line.startswith("CRYST1")), "")
    text = io.StringIO("\n".join(lines) + "\n")
    for atoms in filter(len, ase.io.iread(text, ":", "proteindatabank", parallel=False)):
        own, masses = masses[: len(atoms)], masses[len(atoms) :]
        keep_masses(atoms, own)
        if np.allclose(atoms.cell.lengths(), 1):  # The format's way to say that there is no cell.
            atoms.cell, atoms.pbc = np.zeros((3, 3)), False
        if atoms.pbc.all() and group.replace(" ", "") not in ("", "P1"):
            yield from _expanded(atoms, group)
        else:
            yield atoms


def _expanded(atoms: Atoms, group: str) -> Iterator[Finding]:
    if not (settings := space_groups.named(group)):
        raise Malformed(f"'{group}' in CRYST1 is not a known space group")
    shares = atoms.arrays.get(RECORD, np.ones(len(atoms)))
    columns = atoms.symbols, atoms.get_masses(), atoms.get_scaled_positions(), shares
    sites = [
        Site(f"atom {k}", symbol, mass, fractions, float(share or 1))
        for k, (symbol, mass, fractions, share) in enumerate(zip(*columns, strict=True), 1)
    ]
    return settled(sites, atoms.cell, settings, Claims(), listed=False)


_READERS = {
    "cif": read_cif,
    "shelx": read_shelx,
    "pdb": _read_pdb,
    "pw": code_inputs.read_pw_input,
    "castep": code_inputs.read_castep_cell,
    "aims": code_inputs.read_aims_geometry,
}
