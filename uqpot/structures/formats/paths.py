"""Turns the folders and patterns that users name into files of structures."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

from uqpot.errors import InputError, warn
from uqpot.files import PathLike
from uqpot.structures.formats.kinds import DFT_KINDS, head, kind_of, readable

_LIKE_DATA = re.compile(
    r"(.*\.(xyz|extxyz|json|dump|lammpstrj|pwo|cfg)|outcar.*|vasprun.*)(\.(gz|bz2|xz))?",
    re.IGNORECASE,
)
_FOR_ASE = re.compile(r".*\.(traj|data)(\.(gz|bz2|xz))?", re.IGNORECASE)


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
    """At any depth. A DeePMD system is its type.raw, and a CP2K trajectory its positions."""
    kinds = {
        path: kind_of(path) if readable(path) else None
        for path in sorted(folder.rglob("*"), key=_natural)
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(folder).parts)
    }
    runs = {path.parent for path, kind in kinds.items() if kind in DFT_KINDS}
    # ABACUS writes its log into OUT.suffix, a level below its input, and may add OUT.suffix/STRU.
    logs = [path.parent for path, kind in kinds.items() if kind == "abacus"]
    runs |= {each for out in logs if out.name[:4] == "OUT." for each in (out.parent, out / "STRU")}
    systems = {path.parent for path, kind in kinds.items() if kind == "deepmd"}
    found, others = [], []
    for path, kind in kinds.items():
        if _is_data(path, kind, path.parent in runs):
            found.append(path)
        elif kind in DFT_KINDS or (kind in ("xyz", "json") and path.parent in runs):
            continue
        elif kind == "pickle" or _LIKE_DATA.fullmatch(path.name):
            others.append(path)
        elif path.parent not in runs and systems.isdisjoint(path.parents[:2]):
            others += [path] * (path.name != "type_map.raw")
    if not found:
        if pickles := [path for path, kind in kinds.items() if kind == "pickle"]:
            return pickles  # whose refusal says how to convert them
        raise InputError(f"{folder} holds no file of a known kind. Name the files themselves.")
    if others:
        warn(
            f"Passing over {len(others)} file(s) of unknown kind or with no labels, the first "
            f"being {others[0]}."
        )
    # Within a run, the files that tell most of a step come first.
    outputs = [path for path in found if kinds[path] in DFT_KINDS]
    ranked = iter(sorted(outputs, key=lambda p: (_natural(p.parent), DFT_KINDS.index(kinds[p]))))
    return [next(ranked) if kinds[path] in DFT_KINDS else path for path in found]


def _is_data(path: Path, kind: str | None, in_run: bool) -> bool:
    """Not if another file's reader takes it in, or if it is a run's input."""
    if kind is None and not readable(path):
        return bool(_LIKE_DATA.fullmatch(path.name))  # Reading it names the damage.
    if kind == "cp2k_xyz":
        positions = path.with_name(re.sub(r"-(frc|vel)-(?=\d)", "-pos-", path.name))
        return positions == path or not positions.exists()
    if kind == "cp2k_log":
        is_single = re.search(rb"Run type +ENERGY", head(path))
        return bool(is_single) or not any(path.parent.glob("*-pos-*.xyz*"))
    if kind == "xyz" and in_run:
        return bool(re.search(rb"(?i)energy\w*\s*=|:\w*for(ce\w*)?:R", head(path)))
    if kind == "json" and in_run:
        return bool(re.search(rb'"(Dataset|unique_id|outputs)"', head(path)))
    if kind == "md_dump":
        return not path.with_name("running_md.log").exists()
    if kind == "orca":  # It computes lone atoms for its first guess, with other settings.
        return not re.search(r"_atom\d+\.out$", path.name)
    if kind == "hdf5":
        return b"type.raw" in head(path)
    return kind != "pickle" and bool(kind or _FOR_ASE.fullmatch(path.name))


def _natural(path: Path) -> list[str | int]:
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", str(path)))]
