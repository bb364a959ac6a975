from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def run(
    folder: Annotated[Path, Argument(metavar="DIR", help="For the results.")] = Path("uqpot-demo"),
    seed: Annotated[int, Option(min=0, max=10**6, help="Of the data, the fit and the runs.")] = 0,
) -> None:
    """Train on an alloy, heat it until σ stops the run, and list its properties. No download.

    Example: uqpot demo
    """
    from uqpot.demo import run_demo

    run_demo(folder, seed)
