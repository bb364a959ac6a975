"""Starts LAMMPS with the plugin, and sees that it ends when its caller does."""

import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from uqpot.engines.hosts import has_styles, inspect_host, wheel_host
from uqpot.engines.plugin import build_plugin
from uqpot.errors import InputError
from uqpot.files import PathLike

_POLL, _GRACE = 60.0, 3.0  # seconds: between signs of life, and for LAMMPS to end
# The wheel's own launcher would start LAMMPS as a child, which no signal of ours would reach.
_WHEEL = (
    "import os, sys, lammps; program = os.path.join(os.path.dirname(lammps.__file__), 'lmp'); "
    "os.execv(program, [program, *sys.argv[1:]])"
)


def execute(
    script: Path, original: Path, lmp: PathLike | None, launcher: Sequence[str]
) -> InputError | None:
    """Runs ``script``, which lies in a folder of its own beside ``original``. Gives any failure."""
    program, environment = _program(lmp)
    command = [*launcher, *program, "-in", f"{script.parent.name}/{script.name}"]
    screen = script.with_name("screen")
    with screen.open("wb") as out:
        process = subprocess.Popen(
            command, cwd=original.parent, env=environment, stdout=out, stderr=subprocess.STDOUT
        )
    try:
        while not _ends_within(process, _POLL):
            script.parent.touch()  # Other machines then know that the folder is in use.
    finally:
        process.terminate()
        if not _ends_within(process, _GRACE):
            process.kill()
            process.wait()
    if process.returncode == 0:
        return None
    output = screen.read_text(errors="replace")
    start = max(output.find("ERROR"), len(output) - 2000, 0)
    how = f", ended by signal {-process.returncode}" if process.returncode < 0 else ""
    return InputError(f"LAMMPS failed on {original}{how}:\n{output[start:]}")


def _program(lmp: PathLike | None) -> tuple[list[str], dict[str, str]]:
    environment = dict(os.environ)
    if not lmp:
        build_plugin(wheel_host())  # The wheel would build it too, but could not say what failed.
        return [sys.executable, "-c", _WHEEL], environment
    if not has_styles(lmp):
        plugin = build_plugin(inspect_host(lmp))
        folders = [str(plugin.parent), environment.get("LAMMPS_PLUGIN_PATH")]
        environment["LAMMPS_PLUGIN_PATH"] = os.pathsep.join(filter(None, folders))
    return [str(Path(lmp).absolute()) if os.sep in str(lmp) else str(lmp)], environment


def _ends_within(process: "subprocess.Popen[bytes]", seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None
