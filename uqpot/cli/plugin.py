from pathlib import Path
from typing import Annotated

from typer import Option

from uqpot.errors import InputError


def run(
    lmp: Annotated[
        str | None, Option(help="A LAMMPS executable; the lammps wheel by default.")
    ] = None,
    headers: Annotated[
        Path | None, Option(help="That LAMMPS's src folder, if not beside it.")
    ] = None,
    source: Annotated[
        Path | None, Option(help="Add the styles to this LAMMPS source tree instead.")
    ] = None,
) -> None:
    """Build the LAMMPS plugin if needed, and print its path.

    With --source it prints the options with which CMake compiles the styles in.

    Example: uqpot plugin --lmp ~/lammps/build/lmp
    """
    from uqpot.engines.hosts import inspect_host, wheel_host
    from uqpot.engines.plugin import build_plugin
    from uqpot.engines.source_build import add_styles

    if headers and not lmp:
        raise InputError("--headers goes with --lmp.")
    if source and lmp:
        raise InputError("Give --lmp for a plugin, or --source to compile the styles in.")
    if source:
        print(add_styles(source))
    else:
        print(build_plugin(inspect_host(lmp, headers) if lmp else wheel_host()))
