"""What all stored files share: whole writes, versions and fingerprints; and files of options."""

import errno
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from uqpot.errors import InputError
from uqpot.temporaries import temporary_in

PathLike = str | os.PathLike[str]
Parsed = TypeVar("Parsed")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# A sign before a number, however that is grouped, starts no formula.
_FORMULA = re.compile(r"\s*(?![+-][\d.,'\u2019\s]*([\d.][eEdD][+-]?\d+)?%?$)[=+@-]")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path of the same name, which becomes ``path`` on success."""
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with temporary_in(target.parent) as folder, naming(path, temporary := folder / target.name):
        yield temporary
        with temporary.open("rb") as written:
            os.fsync(written.fileno())
        temporary.replace(target)


@contextmanager
def naming(path: PathLike, temporary: Path | None = None) -> Iterator[None]:
    """The error of a full disk names no file, and that of a temporary file one that is gone."""
    try:
        yield
    except OSError as error:
        unnamed = error.filename is None and error.errno in _NO_ROOM
        if not (unnamed or (temporary and str(error.filename) == str(temporary))):
            raise
        raise OSError(error.errno, os.strerror(error.errno or 0), os.fspath(path)) from None


def write_whole(path: PathLike, content: str | bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(
            content.encode(errors="replace") if isinstance(content, str) else content
        )


def write_table(path: PathLike, table: Any) -> None:
    """A DataFrame as CSV. Text that a spreadsheet would run as a formula gets an apostrophe."""

    def as_text(cell: object) -> object:
        runs = isinstance(cell, str) and _FORMULA.match(cell)
        return f"'{cell}" if runs else cell

    write_whole(path, table.map(as_text).rename(columns=as_text).to_csv(index=False))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other runs out of it."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another campaign or search is running in {folder}.") from None
    with lock:
        yield


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Fail before the work starts if its result could not, or should not, go to ``path``."""
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError(f"The output {path} is a folder. Name a file.")
    if target.exists() and any(Path(each).exists() and target.samefile(each) for each in inputs):
        raise InputError(f"The output {path} is also an input. Name another file.")
    folder = next(parent for parent in target.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a writable folder.")


def check_format(what: str, metadata: Mapping[str, Any], name: str, newest: int) -> int:
    """Gives the version."""
    version = str(metadata.get("format_version"))
    if metadata.get("format") != name or not (version.isdecimal() and len(version) < 9):
        raise InputError(f"{what} is not in the {name} format.")
    if int(version) > newest:
        raise InputError(
            f"{what} has format version {version}, and this uqpot reads up to {newest}. "
            "Upgrade uqpot."
        )
    return int(version)


def read_model(path: PathLike, parse: Callable[[bytes], Parsed]) -> Parsed:
    try:
        return parse(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"Cannot load the model {path}: {str(error).rstrip('.')}.") from None


def fingerprint(*parts: object) -> str:
    """Of arrays, and of anything else by its repr."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(repr((part.dtype.str, part.shape)).encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(repr(part).encode() + b"\0")
    return digest.hexdigest()[:32]


def read_options(path: PathLike) -> dict[str, Any]:
    """A YAML file of options, whose names may have hyphens for underscores."""
    import yaml

    try:
        text = Path(path).read_bytes()
        content = yaml.safe_load(text) or {}
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the config file {path}: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"The config file {path} must hold lines of 'option: value'.")
    _refuse_repeats(yaml.compose(text, yaml.SafeLoader), path, set(), top=True)
    return {str(name).replace("-", "_"): value for name, value in content.items()}


def _refuse_repeats(node: Any, path: PathLike, seen: set[int], top: bool = False) -> None:
    """YAML's loader would keep the last of two values for one key."""
    if node is None or node.id == "scalar" or id(node) in seen:
        return
    seen.add(id(node))
    lines: dict[str, int] = {}
    for child in node.value:
        if node.id == "mapping":
            key, child = child
            name, line = str(key.value), key.start_mark.line + 1
            name = name.replace("-", "_") if top else name
            if name in lines:
                raise InputError(
                    f"The config file {path} gives '{name}' twice, on lines {lines[name]} and "
                    f"{line}. Keep one."
                )
            lines[name] = line
        _refuse_repeats(child, path, seen)
