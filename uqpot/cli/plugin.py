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
) -> None:
    """Build the LAMMPS plugin if needed, and print its path.

    Example: uqpot plugin --lmp ~/lammps/build/lmp
    """
    from uqpot.engines.plugin import build_plugin, inspect_host, wheel_host

    if headers and not lmp:
        raise InputError("--headers goes with --lmp.")
    print(build_plugin(inspect_host(lmp, headers) if lmp else wheel_host()))
