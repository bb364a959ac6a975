from pathlib import Path
from typing import Annotated

from typer import Argument


def run(
    folder: Annotated[Path, Argument(metavar="DIR", help="For the results.")] = Path("uqpot-demo"),
) -> None:
    """Train on copper, run MD in ASE and LAMMPS, and stop on uncertainty. Needs no download.

    Example: uqpot demo
    """
    from uqpot.demo import run_demo

    run_demo(folder)
