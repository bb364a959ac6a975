"""Finds out which LAMMPS a plugin is for, and where its headers are.

The ``lammps`` wheel imports this module on every start, so it imports nothing heavy.
"""

import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from uqpot.errors import InputError
from uqpot.files import PathLike

INSTALL_HINT = 'Install it with `pip install ".[lammps]"` in uqpot\'s folder.'
_WHEEL_DATES = (20240829, 20250722)
# Error::universe_all as libstdc++'s pre-C++11 strings mangle it.
_OLD_STRING_ABI = b"_ZN9LAMMPS_NS5Error12universe_allERKSsiS2_"


class Release(NamedTuple):
    date: int  # as in 20250722
    update: str = ""  # as LAMMPS prints it: "Update 4", "Development" or "Maintenance"

    def __str__(self) -> str:
        return f"{self.day}, {self.update.lower()}" if self.update else self.day

    @property
    def day(self) -> str:
        return time.strftime("%d %b %Y", time.strptime(str(self.date), "%Y%m%d")).lstrip("0")

    def shares_headers(self, other: "Release") -> bool:
        """An update may change the layout of classes, so only those known to be alike count."""
        alike = {Release(20250722, "Update 4"), Release(20250722, "Update 5")}
        return self == other or {self, other} == alike


OLDEST = Release(20240829)


class Host(NamedTuple):
    """What a plugin must match in the LAMMPS that loads it."""

    headers: Path
    release: Release
    big_ids: bool = False
    old_strings: bool = False
    standard: int = 17  # of C++


def wheel_host() -> Host:
    try:
        wheel = metadata.distribution("lammps")
    except metadata.PackageNotFoundError:
        raise InputError(f"The lammps package is not installed. {INSTALL_HINT}") from None
    headers, release = _described(wheel)
    if release.date not in _WHEEL_DATES:
        known = " and ".join(Release(date).day for date in _WHEEL_DATES)
        raise InputError(
            f"The lammps package is {wheel.version}, and uqpot knows those of {known}. "
            f"{INSTALL_HINT}"
        )
    return Host(headers, release, old_strings=release.date < 20250000)


def inspect_host(lmp: PathLike, headers: PathLike | None = None) -> Host:
    """Ask a LAMMPS executable what it is, and find headers of the same release and update."""
    program, release, text = _asked(lmp)
    if release < OLDEST:
        raise InputError(f"{lmp} is LAMMPS {release}. uqpot needs {OLDEST} or later.")
    if not re.search(r"\bPLUGIN\b", text):
        raise InputError(
            f"{lmp} cannot load plugins. Build it with -D PKG_PLUGIN=yes, or put the styles into "
            "its source with `uqpot plugin --source FOLDER`."
        )
    folder = _checked(Path(headers), release) if headers else _find_headers(program, release)
    binaries = [program, *program.parents[1].glob("*/liblammps.so")]
    binaries += program.parents[1].glob("lib/python*/site-packages/lammps/liblammps.so")
    old_strings = any(_OLD_STRING_ABI in binary.read_bytes() for binary in binaries)
    standard = re.search(r"C\+\+ standard: .*?C\+\+(\d\d)", text)
    return Host(
        folder,
        release,
        "-DLAMMPS_BIGBIG" in text,
        old_strings,
        max(17, int(standard[1])) if standard else 17,
    )


def has_styles(lmp: PathLike) -> bool:
    """Whether they are compiled into this executable, which then needs no plugin."""
    return "uqpot/atom" in _asked(lmp)[2].split()


def source_release(folder: Path) -> Release | None:
    """From the version.h of a src folder. Binary distributions do not ship that file."""
    path = folder / "version.h"
    text = path.read_text(errors="replace") if path.is_file() else ""
    day = re.search(r'^#define +LAMMPS_VERSION +"(\d+ \w{3} \d{4})"', text, re.MULTILINE)
    update = re.search(r'^#define +LAMMPS_UPDATE +"(.*)"', text, re.MULTILINE)
    return Release(_date(day[1]), update[1] if update else "") if day else None


def _asked(lmp: PathLike) -> tuple[Path, Release, str]:
    """The executable, its release, and its help."""
    found = shutil.which(lmp)
    if found is None:
        raise InputError(f"{lmp} is not an executable.")
    answer = subprocess.run([found, "-h"], capture_output=True, text=True, errors="replace")
    stated = re.search(r"Large-scale Atomic.*? - (\d+ \w{3} \d{4})(?: - (.*\S))?", answer.stdout)
    if stated is None:
        raise InputError(f"`{lmp} -h` prints no LAMMPS version.\n{answer.stderr}".strip())
    return Path(found).resolve(), Release(_date(stated[1]), stated[2] or ""), answer.stdout


def _date(day: str) -> int:
    return int(time.strftime("%Y%m%d", time.strptime(day, "%d %b %Y")))


def _described(wheel: metadata.Distribution) -> tuple[Path, Release]:
    """A wheel's version is the year, month, day and update."""
    year, month, day, update = [*map(int, re.findall(r"\d+", wheel.version)), 0, 0, 0][:4]
    release = Release(year * 10000 + month * 100 + day, f"Update {update}" if update else "")
    return Path(str(wheel.locate_file("lammps/include/lammps"))), release


def _checked(folder: Path, release: Release) -> Path:
    if not (folder / "pair.h").is_file():
        raise InputError(f"{folder} holds no pair.h. Give LAMMPS's src folder with --headers.")
    if (found := source_release(folder)) and not found.shares_headers(release):
        raise InputError(
            f"The headers in {folder} are those of LAMMPS {found}, and the executable is "
            f"{release}. Give its own src folder with --headers."
        )
    return folder


def _find_headers(program: Path, release: Release) -> Path:
    for folder, own in _candidates(program):
        if (folder / "pair.h").is_file() and (own is None or own.shares_headers(release)):
            return folder
    raise InputError(
        f"No headers found for LAMMPS {release}. Those of another update would crash it. Give its "
        "src folder with --headers, or install the lammps wheel of that update."
    )


def _candidates(program: Path) -> Iterator[tuple[Path, Release | None]]:
    """Folders that may hold headers, nearest first, with their release where that is known."""
    for parent in program.parents[:2]:
        for folder in (parent / "src", parent / "include/lammps"):
            yield folder, source_release(folder)
    beside = [*map(str, program.parents[1].glob("lib/python*/site-packages"))]
    yield from map(_described, metadata.distributions(name="lammps", path=beside))
    yield from map(_described, metadata.distributions(name="lammps"))
