"""Builds the LAMMPS plugin on first use, and keeps it in the user's cache.

The ``lammps`` wheel imports this module on every start, so it imports nothing heavy.
"""

import ctypes
import hashlib
import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import time
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from uqpot.devices import CUDA_LIBRARY
from uqpot.errors import InputError
from uqpot.files import PathLike, replacing

INSTALL_HINT = 'Install it with `pip install ".[lammps]"` in uqpot\'s folder.'
_LIB = Path(__file__).parents[1] / "lib"
# Error::universe_all as libstdc++'s pre-C++11 strings mangle it.
_OLD_STRING_ABI = b"_ZN9LAMMPS_NS5Error12universe_allERKSsiS2_"


class Host(NamedTuple):
    """What a plugin must match in the LAMMPS that loads it."""

    headers: Path
    date: int  # as in 20250722
    big_ids: bool = False
    old_strings: bool = False


def plugin_folder() -> str:
    """The ``lammps.plugins`` entry point. An exception here would stop LAMMPS from starting."""
    try:
        _preload_mpi()
        return str(build_plugin(wheel_host()).parent)
    except Exception as error:
        reason = str(error).partition("\n")[0]
        print(f"uqpot: no LAMMPS plugin. {reason} Run `uqpot plugin` for details.", file=sys.stderr)
        return str(_LIB / "no-plugin")


def wheel_host() -> Host:
    try:
        wheel = metadata.distribution("lammps")
    except metadata.PackageNotFoundError:
        raise InputError(f"The lammps package is not installed. {INSTALL_HINT}") from None
    year, month, day = map(int, wheel.version.split(".")[:3])
    headers = Path(str(wheel.locate_file("lammps/include/lammps")))
    return Host(headers, year * 10000 + month * 100 + day, old_strings=year < 2025)


def inspect_host(lmp: PathLike, headers: PathLike | None = None) -> Host:
    """Ask a LAMMPS executable what it is, and find headers of the same version."""
    found = shutil.which(lmp)
    if found is None:
        raise InputError(f"{lmp} is not an executable.")
    program = Path(found).resolve()
    answer = subprocess.run([found, "-h"], capture_output=True, text=True, errors="replace")
    text = answer.stdout
    stated = re.search(r"Large-scale Atomic.* - (\d+ \w{3} \d{4})", text)
    if stated is None:
        raise InputError(f"`{lmp} -h` prints no LAMMPS version.\n{answer.stderr}".strip())
    if not re.search(r"\bPLUGIN\b", text):
        raise InputError(f"{lmp} cannot load plugins. Build it with -D PKG_PLUGIN=yes.")
    date = int(time.strftime("%Y%m%d", time.strptime(stated[1], "%d %b %Y")))
    binaries = [program, *program.parents[1].glob("*/liblammps.so")]
    old_strings = any(_OLD_STRING_ABI in binary.read_bytes() for binary in binaries)

    nearby = [folder / sub for folder in program.parents[:2] for sub in ("src", "include/lammps")]
    for folder in [Path(headers)] if headers else nearby:
        if (folder / "pair.h").is_file():
            return Host(folder, date, "-DLAMMPS_BIGBIG" in text, old_strings)
    if not headers and any(metadata.distributions(name="lammps")) and wheel_host().date == date:
        return Host(wheel_host().headers, date, "-DLAMMPS_BIGBIG" in text, old_strings)
    raise InputError(
        f"No headers found for LAMMPS {stated[1]}. Give its src folder with --headers."
    )


def build_plugin(host: Host) -> Path:
    """The plugin for ``host``, compiled now unless the cache already holds it."""
    flags = [
        *("-std=c++17", "-O2", "-fPIC", "-shared", "-fvisibility=hidden", "-fopenmp"),
        f"-DLAMMPS_{'BIGBIG' if host.big_ids else 'SMALLBIG'}",
        f"-D_GLIBCXX_USE_CXX11_ABI={int(not host.old_strings)}",
        f"-DUQPOT_CUDA_LIBRARY={json.dumps(str(CUDA_LIBRARY), ensure_ascii=False)}",
        f"-DUQPOT_LAMMPS_DATE={host.date}",
        f'-DUQPOT_LAMMPS_VERSION="{_spelled(host.date)}"',
    ]
    digest = hashlib.sha256(repr([flags, platform.machine(), platform.libc_ver()]).encode())
    for path in [*sorted(_LIB.rglob("*.[ach]*")), host.headers / "pair.h"]:
        digest.update(path.read_bytes())
    cache = Path(os.environ.get("UQPOT_CACHE") or user_cache_path("uqpot")).absolute()
    plugin = cache / f"lammps-{host.date}-{digest.hexdigest()[:16]}" / "uqpotplugin.so"
    if not plugin.exists():
        from filelock import FileLock

        plugin.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(plugin.with_name("lock")):  # MPI ranks start together.
            if not plugin.exists():
                _compile(flags, host.headers, plugin)
    return plugin


def _compile(flags: list[str], headers: Path, plugin: Path) -> None:
    compiler = shlex.split(os.environ.get("CXX") or "g++")
    if shutil.which(compiler[0]) is None:
        raise InputError(f"The C++ compiler {compiler[0]} is missing. Install it, or set CXX.")
    print("uqpot: building the LAMMPS plugin, once.", file=sys.stderr)
    unit = "".join(f'#include "{source.name}"\n' for source in sorted(_LIB.glob("lammps/*.cpp")))
    includes = [f"-I{folder}" for folder in (_LIB / "lammps", _LIB, headers)]
    linked = ["-x", "none", str(_LIB / "libuqpot.a"), "-ldl"]
    # LAMMPS loads every file whose name ends in plugin.so, so the unfinished one must not.
    with replacing(plugin.with_suffix(".built")) as output:
        command = [*compiler, *flags, *includes, "-x", "c++", "-", *linked, "-o", str(output)]
        done = subprocess.run(command, input=unit, capture_output=True, text=True, errors="replace")
        if done.returncode != 0:
            raise InputError(f"Compiling it failed.\n{shlex.join(command)}\n{done.stderr[-4000:]}")
    plugin.with_suffix(".built").replace(plugin)


def _spelled(date: int) -> str:
    return time.strftime("%d %b %Y", time.strptime(str(date), "%Y%m%d")).lstrip("0")


def _preload_mpi() -> None:
    """The wheel sets LD_LIBRARY_PATH too late for its own process to find libmpi."""
    for distribution in metadata.distributions(name="mpich"):
        for file in distribution.files or ():
            if file.name == "libmpi.so.12":
                ctypes.CDLL(str(file.locate()), ctypes.RTLD_GLOBAL)
