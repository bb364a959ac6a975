"""Chooses the reader for a structure file, and puts its failures into words."""

import json
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from ase import Atoms
from ase.io.formats import UnknownFileTypeError

from uqpot.structures.formats.ase_files import read_database, unless_unchecked
from uqpot.structures.formats.crystals.lammps_data import read_lammps_data
from uqpot.structures.formats.crystals.lammps_dumps import read_dump
from uqpot.structures.formats.crystals.structure_files import read_structure_file
from uqpot.structures.formats.dft.abacus import read_abacus, read_md_dump
from uqpot.structures.formats.dft.aims import read_aims
from uqpot.structures.formats.dft.castep import read_castep
from uqpot.structures.formats.dft.castep_trajectory import read_castep_trajectory
from uqpot.structures.formats.dft.cp2k.runs import read_cp2k_log, read_cp2k_xyz
from uqpot.structures.formats.dft.espresso import read_espresso
from uqpot.structures.formats.dft.gaussian import read_gaussian
from uqpot.structures.formats.dft.orca import read_engrad, read_orca
from uqpot.structures.formats.dft.vasp_files.ml_ab import read_ml_ab
from uqpot.structures.formats.dft.vasp_files.outcar import read_outcar
from uqpot.structures.formats.dft.vasp_files.vasprun import read_vasprun
from uqpot.structures.formats.findings import Finding, Malformed
from uqpot.structures.formats.kinds import head, kind_of, open_text, text_of
from uqpot.structures.formats.sets.deepmd import read_deepmd, read_deepmd_hdf5
from uqpot.structures.formats.sets.fitsnap import read_fitsnap
from uqpot.structures.formats.sets.mlearn import read_mlearn
from uqpot.structures.formats.sets.mtp import read_mtp
from uqpot.structures.formats.sets.n2p2 import is_n2p2_data, read_n2p2_data, units_named
from uqpot.structures.formats.xyz import read_xyz

_KNOWN = (
    "uqpot reads extended XYZ, the output of VASP, Quantum ESPRESSO, CP2K, ABACUS, CASTEP, "
    "FHI-aims, Gaussian and ORCA, the sets of DeePMD (name the folder with type.raw), MLIP, "
    "FitSNAP and n2p2, ASE's own files, and the structures in whatever else ASE reads"
)


def read_file(path: Path, units: str | None, types: Sequence[str] | None) -> Iterator[Finding]:
    kind = kind_of(path) or ""
    if kind in _READERS:
        yield from _READERS[kind](path)
    elif kind in _NUMBERING:  # Unlike in LAMMPS, two types are never one element.
        yield from _NUMBERING[kind](path, types and list(dict.fromkeys(types)))
    elif kind == "lammps_data":
        yield from read_lammps_data(path, types)
    elif kind == "dump":
        with open_text(path) as lines:
            yield from read_dump(lines, types)
    elif is_n2p2_data(path):
        yield from read_n2p2_data(path, units_named(units))
    else:
        yield from _read_other(path, types)


def explained(error: Exception) -> str:
    """A clause for users, whichever library raised the error."""
    if isinstance(error, Malformed):
        return str(error)
    if isinstance(error, UnknownFileTypeError):
        return f"it is of no known format. {_KNOWN}"
    if isinstance(error, UnicodeError):
        return "it is not UTF-8 text. Save it as UTF-8"
    if isinstance(error, json.JSONDecodeError):
        return f"it is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}"
    if isinstance(error, EOFError):
        return "the file is cut short"
    if isinstance(error, OSError) and error.strerror and len(error.strerror) < 60:
        return error.strerror
    if word := re.search(r"(?:to float|with base 10): (.{1,60})", str(error)):
        return f"{word[1]} stands where a number belongs"
    if isinstance(error, KeyError):
        return f"its reader looked up {error!s:.60}, and found nothing of that name"
    said = " ".join(str(error).split())[:150].rstrip(".")
    return f"its reader stopped{f' with {said!r}' if said else ''}. {_KNOWN}"


def _read_other(path: Path, types: Sequence[str] | None) -> Iterator[Finding]:
    if not head(path).strip():
        raise Malformed("it is empty")
    for found in read_structure_file(path, types):
        yield unless_unchecked(found, path) if isinstance(found, Atoms) else found


def _read_json(path: Path) -> Iterator[Atoms]:
    content = json.loads(
        re.sub(r"\A(\s*#.*)+", "", text_of(path, "strict"))
    )  # FitSNAP's has a title.
    if isinstance(content, list):
        return read_mlearn(content)
    if "Dataset" in content:
        return read_fitsnap(content["Dataset"], path.resolve().parent.name)
    if not any(key.isdecimal() for key in content):
        raise Malformed("this JSON is not FitSNAP's, MLEARN's or ASE's. Convert it to extended XYZ")
    return read_database(path, "json")


def _refuse_pickle(path: Path) -> Iterator[Atoms]:
    compression = "'gzip'" if path.suffix == ".gzip" else "'infer'"
    script = f"import sys, ase.io, pandas; d = pandas.read_pickle(sys.argv[1], {compression}); "
    if ".pckl" in path.suffixes:  # pacemaker's table
        script += (
            "[(a.info.update(REF_energy=e), a.set_array('REF_forces', f, float)) "
            "for a, e, f in zip(d.ase_atoms, d.energy, d.forces)]; d = list(d.ase_atoms); "
        )
    raise Malformed(
        "it is a pickle, and loading one can run any code. If you trust it, convert its ASE atoms "
        f"""with\n  python -c "{script}ase.io.write('data.extxyz', d)" {shlex.quote(str(path))}"""
        "\nand give data.extxyz"
    )


_READERS: dict[str, Callable[[Path], Iterator[Finding]]] = {
    "xyz": read_xyz,
    "json": _read_json,
    "db": partial(read_database, kind="db"),
    "pickle": _refuse_pickle,
    "vasprun": read_vasprun,
    "outcar": read_outcar,
    "ml_ab": read_ml_ab,
    "espresso": read_espresso,
    "cp2k_log": read_cp2k_log,
    "cp2k_xyz": read_cp2k_xyz,
    "gaussian": read_gaussian,
    "orca": read_orca,
    "engrad": read_engrad,
    "aims": read_aims,
    "castep": read_castep,
    "castep_trajectory": read_castep_trajectory,
    "abacus": read_abacus,
    "md_dump": read_md_dump,
}
_NUMBERING = {"deepmd": read_deepmd, "hdf5": read_deepmd_hdf5, "mtp": read_mtp}
