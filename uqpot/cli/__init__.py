"""The ``uqpot`` command. Each command imports what it needs when it runs, so that help is quick."""

import sys
import warnings
from importlib import import_module
from typing import Annotated, Any

import typer

import uqpot
from uqpot.cli import data, spectra
from uqpot.errors import InputError, UqpotWarning

# Each is the function `run` in the module of its name. The help lists them in this order.
_COMMANDS = ["demo", "train", "evaluate", "predict", "properties", "info", "select", "learn"]
_COMMANDS += ["calibrate", "compare", "tune", "study", "import-n2p2", "plugin"]

app = typer.Typer(
    help="Neural-network interatomic potentials that know when they are wrong.\n\n"
    "Example: uqpot demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"uqpot {uqpot.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


for name in _COMMANDS:
    app.command(name)(import_module(f"uqpot.cli.{name.replace('-', '_')}").run)
app.add_typer(data.app, name="data")
app.add_typer(spectra.app, name="spectra")


def main() -> None:
    """A user's mistake exits with status 2 and a message, without a traceback."""
    show_others = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *rest: Any, **named: Any) -> None:
        if issubclass(category, UqpotWarning):
            print(f"warning: {message}", file=sys.stderr)
        else:
            show_others(message, category, *rest, **named)

    with warnings.catch_warnings():
        warnings.showwarning = show
        try:
            app(prog_name="uqpot")
        except (InputError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            sys.exit(2)
