"""Turns the folders and patterns that users name into files of structures."""

import glob
import re
import warnings
from collections.abc import Iterable
from pathlib import Path

from uqpot.errors import InputError, UqpotWarning
from uqpot.files import PathLike

_STRUCTURES = re.compile(
    r"(.*\.(xyz|extxyz|traj|db|json|data|dump|lammpstrj|outcar|pwo|castep)|outcar.*|vasprun.*\.xml)"
    r"(\.(gz|bz2|xz))?",
    re.IGNORECASE,
)


def expand(sources: Iterable[PathLike]) -> list[Path]:
    """A name that exists is never a pattern. Matches come in natural order: 2 before 10."""
    files = []
    for source in (Path(each).expanduser() for each in sources):
        matches = [source] if source.exists() else glob.glob(str(source), recursive=True)  # noqa: PTH207
        if not matches:
            raise InputError(f"{source} is missing: no file has or matches that name.")
        for match in sorted(map(Path, matches), key=_natural):
            files += _in_folder(match) if match.is_dir() else [match]
    return files


def _in_folder(folder: Path) -> list[Path]:
    """At any depth. A VASP run gives its vasprun.xml, or else its OUTCAR."""
    files = [
        path
        for path in sorted(folder.rglob("*"), key=_natural)
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(folder).parts)
    ]
    known = [path for path in files if _STRUCTURES.fullmatch(path.name)]
    with_xml, with_outcar = (
        {path.parent for path in known if path.name.lower().startswith(name)}
        for name in ("vasprun", "outcar")
    )
    found = [
        path
        for path in known
        if not (path.name.lower().startswith("outcar") and path.parent in with_xml)
    ]
    if not found:
        raise InputError(f"{folder} holds no file of a known kind. Name the files themselves.")
    runs = with_xml | with_outcar
    if others := [p for p in files if not _STRUCTURES.fullmatch(p.name) and p.parent not in runs]:
        message = (
            f"Passing over {len(others)} file(s) of unknown kind, the first being {others[0]}."
        )
        warnings.warn(message, UqpotWarning, stacklevel=2)
    return found


def _natural(path: Path) -> list[str | int]:
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", str(path)))]
