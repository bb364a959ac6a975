"""The structures in DFT codes' input files. ASE parses them, and here is what it leaves out."""

import io
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import ase.io
import numpy as np
from ase import Atoms
from ase.data import atomic_numbers

from uqpot.structures.formats.crystals.masses import HYDROGENS, keep_masses
from uqpot.structures.formats.crystals.occupancy import RECORD
from uqpot.structures.formats.findings import Finding, Malformed, Remark, with_fixed
from uqpot.structures.formats.kinds import text_of

_COUNTS = 5  # the line of a POSCAR on which VASP 4 has its counts, and VASP 5 its elements


def read_poscar(path: Path, types: Sequence[str] | None) -> Iterator[Finding]:
    title, *lines = text_of(path).split("\n")
    lines = [title, *(re.sub(r"[!#].*", "", line) for line in lines)]
    if len(lines) < _COUNTS + 3:
        raise Malformed("the file ends before its atoms begin")
    if (names := lines[_COUNTS].split()) and names[0].isdecimal():
        count = len(re.match(r"[\d\s]*", lines[_COUNTS])[0].split())  # type: ignore[index]
        names = _unnamed_elements(path, title, count, types)
        lines.insert(_COUNTS, "")
    names = [re.split(r"[_/.\d]", name)[0].capitalize() for name in names]
    lines[_COUNTS] = " ".join("H" if name in HYDROGENS else name for name in names)
    if (scale := float(lines[1].split()[0])) < 0:  # the volume, which ASE 3.22 takes for a factor
        vectors = np.array([line.split()[:3] for line in lines[2:_COUNTS]], float)
        lines[1] = str(np.cbrt(-scale / abs(np.linalg.det(vectors))))
    # Fortran reads a flag by its first letter, in either case, after any full stop.
    flag = re.compile(r"(?<=\s)\.?([TF])[A-Z]*\.?(?=\s|$)", re.I)
    start = _COUNTS + 3
    lines[start:] = [flag.sub(lambda found: found[1].upper(), line) for line in lines[start:]]
    atoms = _parsed("\n".join(lines).rstrip() + "\n", "vasp")
    stated = [HYDROGENS.get(name, np.nan) for name in names]
    masses = np.repeat(stated, [*map(int, lines[_COUNTS + 1].split()[: len(names)])])
    keep_masses(atoms, masses)
    yield atoms


def read_pw_input(path: Path) -> Iterator[Finding]:
    from ase.io.espresso import read_fortran_namelist

    text = re.sub(r"[!#].*", "", text_of(path))
    namelists, cards = read_fortran_namelist(io.StringIO(text))
    system = {key.lower(): value for key, value in namelists["system"].items()}
    if system.get("space_group"):
        raise Malformed("it gives sites by space_group. Give pw.x's output, which lists every atom")
    if system.get("ibrav"):
        vectors = "".join(f"{x:.15f} {y:.15f} {z:.15f}\n" for x, y, z in _bravais_vectors(system))
        text = re.sub(r"(?i)\bibrav\s*=\s*-?\d+", "ibrav = 0", text)
        text += f"\nCELL_PARAMETERS alat\n{vectors}"
    atoms = _parsed(text, "espresso-in")
    species = _card(cards, "ATOMIC_SPECIES", system["ntyp"])
    stated = {row[0]: float(row[1].lower().replace("d", "e")) for row in species}
    rows = _card(cards, "ATOMIC_POSITIONS", len(atoms))
    keep_masses(atoms, np.array([stated[row[0]] for row in rows]))
    held = np.array([(row[4:7] or ["1"] * 3) for row in rows], int) == 0  # ASE 3.22 drops if_pos.
    yield with_fixed(atoms, held)


def read_castep_cell(path: Path) -> Iterator[Finding]:
    text = re.sub(r"[!#;].*", "", text_of(path))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*(castep_keywords|CASTEP|Generating)")
        atoms = _parsed(text, "castep-cell")
    atoms.calc = None
    block = re.search(r"(?is)%block\s+positions_\w+(.*?)%endblock", text)
    rows = [row for row in block[1].splitlines() if len(row.split()) > 3] if block else []
    mixtures = [re.search(r"(?i)mixture\W*\d+[\s,]+([\d.]+)", row) for row in rows]
    if any(mixtures):
        atoms.arrays[RECORD] = np.array([float(each[1]) if each else 1.0 for each in mixtures])
    yield atoms


def read_aims_geometry(path: Path) -> Iterator[Finding]:
    """ASE would give a lattice vector's constraint to the atom before it."""
    from ase.io.aims import parse_geometry_lines

    text = re.sub(r"#.*", "", text_of(path))
    text, held = re.subn(r"(?m)^(\s*lattice_vector.*)(\s+constrain_relaxation.*)+", r"\1", text)
    if held:
        yield Remark("constrain_relaxation on lattice vectors is not used, only that on atoms.")
    yield parse_geometry_lines(text.splitlines())


def _parsed(text: str, kind: str) -> Atoms:
    return ase.io.read(io.StringIO(text), format=kind, parallel=False)


def _unnamed_elements(path: Path, title: str, count: int, types: Sequence[str] | None) -> list[str]:
    """VASP goes by the POTCAR. A title counts only if it is nothing but elements or a formula."""
    for beside in (path.with_name("POTCAR"), path.with_name("OUTCAR")):
        if beside.is_file() and (names := re.findall(r"TITEL *= *\S+ +(\S+)", text_of(beside))):
            if len(names) != count:
                raise Malformed(f"it has {count} kind(s) of atom, and {beside.name} {len(names)}")
            return names
    names = re.findall(r"[A-Z][a-z]?", title) if re.fullmatch(r"[\w\s]*", title) else []
    plain = "".join(names) == re.sub(r"[\d\s]", "", title) and {*names} <= atomic_numbers.keys()
    # A formula need not list its elements in the file's order, unless they stand apart.
    if plain and len(names) == count == len(title.split()):
        return names
    if types and len(given := [*dict.fromkeys(types)]) == count:
        return given
    raise Malformed(
        "it does not name its elements. Add them on a line above the counts of atoms, or put the "
        "POTCAR beside it"
    )


def _card(lines: list[str], name: str, count: int) -> list[list[str]]:
    rows = [line.split() for line in lines if line.strip()]
    start = next(k for k, row in enumerate(rows) if row[0].upper().startswith(name))
    return rows[start + 1 :][:count]


def _bravais_vectors(system: Mapping[str, Any]) -> np.ndarray:
    """In units of the lattice parameter, as pw.x's description of its input has them."""
    a = system.get("a")
    b, c = (
        system.get(name, 0) / a if a else system.get(f"celldm({k})", 0)
        for k, name in ((2, "b"), (3, "c"))
    )
    cosine = system.get("cosab" if a else "celldm(4)", 0)
    x, y, z = np.sqrt(np.abs([(1 - cosine) / 2, (1 - cosine) / 6, (1 + 2 * cosine) / 3]))
    vectors = {
        1: np.eye(3),
        2: np.array([[-1, 0, 1], [0, 1, 1], [-1, 1, 0]]) / 2,
        3: np.array([[1, 1, 1], [-1, 1, 1], [-1, -1, 1]]) / 2,
        -3: np.array([[-1, 1, 1], [1, -1, 1], [1, 1, -1]]) / 2,
        4: np.array([[1, 0, 0], [-0.5, np.sqrt(0.75), 0], [0, 0, c]]),
        5: np.array([[x, -y, z], [0, 2 * y, z], [-x, -y, z]]),
        6: np.diag([1, 1, c]),
        7: np.array([[1, -1, c], [1, 1, c], [-1, -1, c]]) / 2,
        8: np.diag([1, b, c]),
    }
    if system["ibrav"] not in vectors:
        raise Malformed(
            f"ibrav = {system['ibrav']} is not read. Give pw.x's output, or CELL_PARAMETERS"
        )
    if abs(np.linalg.det(vectors[system["ibrav"]])) < 1e-9:
        raise Malformed(f"ibrav = {system['ibrav']} needs lengths that &SYSTEM does not give")
    return vectors[system["ibrav"]]
