"""Tells the kind of a structure file, by its first lines where they are distinctive."""

import io
import re
from pathlib import Path
from typing import TextIO

_HEAD = 2**15  # bytes; a job's script may print much before the program does
_SIGNS = {
    "pickle": rb"\A(\x80[\x02-\x05]|PickleTrajectory)",
    "dump": rb"\A.{0,10}ITEM: ",
    "vasprun": rb"\A\W*(<\?xml.*\s*)?<modeling>",
    "outcar": rb"^ ?vasp\.\d(?s:.*)^ ?POTCAR: |^ ?INCAR:\s+POTCAR: ",
    "ml_ab": rb"^\*{9,}\s+The number of configurations",
    "espresso": rb"^\s*Program PWSCF",
    "cp2k_log": rb"^ ?(CP2K\| version string|GLOBAL\| Run type)",
    "cp2k_xyz": rb"\A\W*\d+\s*\n *i = *\d+,(?!.*Lattice).* E = ",
    "gaussian": rb"^ ?(Entering Gaussian System|Entering Link 1 =|Gaussian \d\d: .*Rev)",
    "orca": rb"\* O   R   C   A \*",
    "engrad": rb"^# The current total energy in Eh",
    "aims": rb"^ *(Invoking FHI-aims|Reading geometry description|Begin self-consistency)",
    "castep": rb"^ *\|( +CCC +AA +SSS|.*(Welcome to|Materials Studio).*CASTEP)",
    "castep_trajectory": rb"\A\W*(BEGIN header|\d)(?s:.*)<-- E *$",
    "abacus": rb"^ *READING (GENERAL|UNITCELL) INFORMATION",
    "md_dump": rb"\A\W*MDSTEP: *\d",
    "lammps_data": rb"^\s*\d+\s+atoms\s*(#.*)?$(?s:.{0,999})^\s*\d+\s+atom types",
    "mtp": rb"^\W{0,9}BEGIN_CFG",
}
_NAMES = {
    "pickle": r".*\.(pkl|pickle|pckl)(\.gzip)?",
    "deepmd": r"type\.raw",
    "hdf5": r".*\.(hdf5|h5)",
    "xyz": r".*\.(xyz|extxyz)",
    "json": r".*\.json",
    "db": r".*\.db",
    "vasprun": r"vasprun.*\.xml",
    "outcar": r"outcar([-_.]?\d+)?|.*\.outcar",
    "espresso": r".*\.pwo",
    "engrad": r".*\.engrad",
    "castep": r".*\.castep",
    "abacus": r"running_(n?scf|relax|cell-relax|md)\.log",
}
# In the order in which they are read from a folder: of two copies of a step, the first is kept.
DFT_KINDS = (
    *("vasprun", "outcar", "ml_ab", "espresso", "cp2k_xyz", "cp2k_log", "gaussian", "orca"),
    *("engrad", "aims", "castep_trajectory", "castep", "abacus", "md_dump"),
)


def kind_of(path: Path) -> str | None:
    """None leaves it to ASE."""
    start = re.sub(rb"\r\n?", b"\n", head(path))
    name = re.sub(r"\.(gz|bz2|xz)$", "", path.name.lower())
    named = next((kind for kind, pattern in _NAMES.items() if re.fullmatch(pattern, name)), None)
    # The comment line of an xyz file may quote any program.
    possible = ("pickle", "dump", "cp2k_xyz") if named == "xyz" else _SIGNS
    return next((kind for kind in possible if re.search(_SIGNS[kind], start, re.MULTILINE)), named)


def head(path: Path) -> bytes:
    from ase.io.formats import open_with_compression

    with open_with_compression(str(path), "rb") as file:
        return file.read(_HEAD)


def open_text(path: Path, errors: str = "replace") -> TextIO:
    """Programs echo titles and paths in any encoding, and those are never needed."""
    from ase.io.formats import open_with_compression

    return io.TextIOWrapper(open_with_compression(str(path), "rb"), "utf-8-sig", errors)


def text_of(path: Path, errors: str = "replace") -> str:
    with open_text(path, errors) as file:
        return file.read()


def readable(path: Path) -> bool:
    """Whether it can be looked into. A run's folder may hold broken links and damaged archives."""
    try:
        head(path)
    except Exception:  # Each kind of compression has its own errors.
        return False
    return True
