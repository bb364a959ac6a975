"""Adds frames to an XYZ file, so that whatever cuts a write short spoils no other frame."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from uqpot.errors import InputError, warn
from uqpot.files import naming


def append_frame(path: Path, text: bytes) -> None:
    """A write that fails is undone. What a killed one left is first moved to ``NAME.cut``."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with naming(path), path.open("a+b", buffering=0) as file:
        with suppress(OSError):  # Some cluster file systems have no locks.
            fcntl.flock(file, fcntl.LOCK_EX)
        end = _drop_cut_frame(path, file)
        try:
            rest = memoryview(text)
            while rest:
                rest = rest[file.write(rest) :]
        except BaseException:
            with suppress(OSError):
                file.truncate(end)
            raise


def _drop_cut_frame(path: Path, file: BinaryIO) -> int:
    """Gives the file's size afterwards."""
    size = os.fstat(file.fileno()).st_size
    if size == 0:
        return 0
    end = _end_of_whole_frames(path, file, size)
    if (tail := os.pread(file.fileno(), size - end, end)).strip():
        kept = path.with_name(path.name + ".cut")
        with kept.open("ab") as aside:
            aside.write(tail + b"\n")
        warn(f"The last frame of {path} was cut short. It has been moved to {kept.name}.")
    if end < size:
        file.truncate(end)
    return end


def _end_of_whole_frames(path: Path, file: BinaryIO, size: int) -> int:
    """Reads back from the end to the last frame's first line, which holds its atom count."""
    window = 4096
    while True:
        first = max(size - (window := 8 * window), 0)
        *lines, unfinished = os.pread(file.fileno(), size - first, first).split(b"\n")
        # A comment line may be a number too. The window's first line may be part of one.
        counts = [k for k in range(2 * (first > 0), len(lines)) if lines[k].strip().isdigit()]
        if counts:
            start = counts[-1] - (counts[-1] > 0 and lines[counts[-1] - 1].strip().isdigit())
            break
        if first == 0:
            if any(map(bytes.strip, lines)) or not (unfinished.strip(b"\0 ") or b"0").isdigit():
                raise InputError(f"{path} is not an XYZ file, so no frame can be added to it.")
            return 0
    whole = start + 2 + int(lines[start])
    while len(lines) > whole and not lines[-1].strip():  # ASE stops reading at a blank line.
        lines.pop()
    return first + sum(len(line) + 1 for line in (lines if len(lines) >= whole else lines[:start]))
