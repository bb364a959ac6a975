"""Puts the styles into a LAMMPS source tree, for a build that has no PLUGIN package."""

import re
import shlex
import shutil
from pathlib import Path

from uqpot.engines.hosts import OLDEST, source_release
from uqpot.engines.plugin import LIB, cuda_library_literal
from uqpot.errors import InputError
from uqpot.files import PathLike, write_whole

_PLUGIN_ONLY = ("plugin.cpp", "mpi.h", "json_fwd.h")
# LAMMPS's builds look in pair_*.h, compute_*.h and fix_*.h for these macros.
_STYLES = {
    "pair": {"uqpot": "PairUqpot"},
    "compute": {"uqpot/atom": "ComputeUqpotAtom", "uqpot/energy": "ComputeUqpotEnergy"},
    "fix": {"uqpot/guard": "FixUqpotGuard"},
}
_HEADERS = {"pair": "pair_uqpot.hpp", "compute": "compute_energy.hpp", "fix": "fix_guard.hpp"}


def add_styles(tree: PathLike) -> str:
    """Writes src/uqpot and four files beside it, and gives the options that CMake needs."""
    folders = (Path(tree).absolute() / "src", Path(tree).absolute())
    source = next((each for each in folders if (each / "pair.h").is_file()), None)
    if source is None or (release := source_release(source)) is None:
        raise InputError(f"{tree} is not LAMMPS's source: it has no src/pair.h and src/version.h.")
    if release < OLDEST:
        raise InputError(f"{tree} is LAMMPS {release}. uqpot needs {OLDEST} or later.")

    files = [path for path in sorted(LIB.rglob("*.[ch]*")) if path.name not in _PLUGIN_ONLY]
    for path in files:  # In one folder, they need no include path.
        text = re.sub(r'#include "core/(\w+/)?', '#include "', path.read_text("utf-8"))
        write_whole(source / "uqpot" / path.name, text)
    archive = shutil.copy(LIB / "libuqpot.a", source / "uqpot")
    for kind, styles in _STYLES.items():
        listed = "".join(f"{kind.title()}Style({name},{own});\n" for name, own in styles.items())
        text = f'#ifdef {kind.upper()}_CLASS\n{listed}#else\n#include "uqpot/{_HEADERS[kind]}"\n'
        write_whole(source / f"{kind}_uqpot.h", text + "#endif\n")
    unit = "".join(f'#include "uqpot/{path.name}"\n' for path in files if path.suffix == ".cpp")
    write_whole(
        source / "pair_uqpot.cpp", f"#define UQPOT_CUDA_LIBRARY {cuda_library_literal()}\n{unit}"
    )
    # Unlike the linker's flags, these come after the objects that need them.
    libraries = f"-DCMAKE_CXX_STANDARD_LIBRARIES={shlex.quote(str(archive))} -lgomp -ldl -lpthread"
    return shlex.join(
        [*(["-DCMAKE_CXX_STANDARD=17"] if release.date < 20250722 else []), libraries]
    )
