"""Builds the LAMMPS plugin on first use, and keeps it in the user's cache.

The ``lammps`` wheel imports this module on every start, so it imports nothing heavy.
"""

import ctypes
import hashlib
import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from platformdirs import user_cache_path

from uqpot.devices import CUDA_LIBRARY
from uqpot.engines.hosts import Host, wheel_host
from uqpot.errors import InputError
from uqpot.files import replacing

LIB = Path(__file__).parents[1] / "lib"


def plugin_folder() -> str:
    """The ``lammps.plugins`` entry point. An exception here would stop LAMMPS from starting."""
    try:
        _preload_mpi()
        return str(build_plugin(wheel_host()).parent)
    except Exception as error:
        reason = str(error).partition("\n")[0]
        print(f"uqpot: no LAMMPS plugin. {reason} Run `uqpot plugin` for details.", file=sys.stderr)
        return str(LIB / "no-plugin")


def cache_folder() -> Path:
    return Path(os.environ.get("UQPOT_CACHE") or user_cache_path("uqpot")).absolute()


def build_plugin(host: Host) -> Path:
    """The plugin for ``host``, compiled now unless the cache already holds it."""
    flags = [
        f"-std=c++{host.standard}",
        *("-O2", "-fPIC", "-shared", "-fvisibility=hidden", "-fopenmp"),
        f"-DLAMMPS_{'BIGBIG' if host.big_ids else 'SMALLBIG'}",
        f"-D_GLIBCXX_USE_CXX11_ABI={int(not host.old_strings)}",
        f"-DUQPOT_CUDA_LIBRARY={cuda_library_literal()}",
        f"-DUQPOT_LAMMPS_DATE={host.release.date}",
        f'-DUQPOT_LAMMPS_VERSION="{host.release.day}"',
    ]
    digest = hashlib.sha256(
        repr([flags, host.release, platform.machine(), platform.libc_ver()]).encode()
    )
    for path in [*sorted(LIB.rglob("*.[ach]*")), host.headers / "pair.h"]:
        digest.update(path.read_bytes())
    cache = cache_folder()
    plugin = cache / f"lammps-{host.release.date}-{digest.hexdigest()[:16]}" / "uqpotplugin.so"
    if not plugin.exists():
        from filelock import FileLock

        plugin.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(plugin.with_name("lock")):  # MPI ranks start together.
            if not plugin.exists():
                _compile(flags, host.headers, plugin)
    return plugin


def cuda_library_literal() -> str:
    return json.dumps(str(CUDA_LIBRARY), ensure_ascii=False)


def _compile(flags: list[str], headers: Path, plugin: Path) -> None:
    compiler = shlex.split(os.environ.get("CXX") or "g++")
    if shutil.which(compiler[0]) is None:
        raise InputError(f"The C++ compiler {compiler[0]} is missing. Install it, or set CXX.")
    print("uqpot: building the LAMMPS plugin, once.", file=sys.stderr)
    unit = "".join(f'#include "{source.name}"\n' for source in sorted(LIB.glob("lammps/*.cpp")))
    includes = [f"-I{folder}" for folder in (LIB / "lammps", LIB, headers)]
    linked = ["-x", "none", str(LIB / "libuqpot.a"), "-ldl"]
    # LAMMPS loads every file whose name ends in plugin.so, so the unfinished one must not.
    with replacing(plugin.with_suffix(".built")) as output:
        command = [*compiler, *flags, *includes, "-x", "c++", "-", *linked, "-o", str(output)]
        done = subprocess.run(command, input=unit, capture_output=True, text=True, errors="replace")
        if done.returncode != 0:
            raise InputError(f"Compiling it failed.\n{shlex.join(command)}\n{done.stderr[-4000:]}")
    plugin.with_suffix(".built").replace(plugin)


def _preload_mpi() -> None:
    """The wheel sets LD_LIBRARY_PATH too late for its own process to find libmpi."""
    for distribution in metadata.distributions(name="mpich"):
        for file in distribution.files or ():
            if file.name == "libmpi.so.12":
                ctypes.CDLL(str(file.locate()), ctypes.RTLD_GLOBAL)
