from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

app = Typer(
    help="Public data sets.\n\nExample: uqpot data fetch mlearn",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command()
def fetch(
    name: Annotated[
        str,
        Argument(
            help="tutorial, mlearn, nbmotaw, pbte, water, acac, si-potentials, gap20 or chemcam."
        ),
    ],
    output: Annotated[Path | None, Option("--output", "-o", help="In place of the cache.")] = None,
    source: Annotated[str | None, Option(help="The address of a mirror.")] = None,
) -> None:
    """Download a public data set into your cache, and print its folder.

    Example: uqpot train "$(uqpot data fetch mlearn)/Si/training.json" -o si.uqpot
    """
    from uqpot import datasets

    print(datasets.fetch(name, output, source))
