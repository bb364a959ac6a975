"""Writes commands.md and options.md beside this file, from uqpot's code. `make docs` runs it."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import griffe
import typer
from pydantic import BaseModel

from uqpot.active.config import Aim, Config, Slurm
from uqpot.cli import app
from uqpot.potentials.settings import Settings
from uqpot.spectra.settings import SpectralSettings

HERE = Path(__file__).parent
NOTICE = "<!-- generate.py writes this page from the code. -->"
SOURCE = griffe.load("uqpot", search_paths=[HERE.parents[1]], allow_inspection=False)


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    names = list(header)
    lines = (" | ".join(" ".join(cell.split()) for cell in row) for row in (names, *rows))
    first, *others = (f"| {line} |" for line in lines)
    return "\n".join([first, "|---" * len(names) + "|", *others])


def command_sections(command: Any, name: str) -> Iterator[str]:
    if children := getattr(command, "commands", None):
        for word, child in children.items():
            yield from command_sections(child, f"{name} {word}")
        return
    summary, _, example = command.help.partition("Example: ")
    yield f"## {name}\n\n{summary.strip()}\n\n```sh\n{' '.join(example.split())}\n```"
    yield table(["Argument or option", "Default", "Meaning"], map(parameter_row, command.params))


def parameter_row(parameter: Any) -> list[str]:
    if not parameter.help:
        raise SystemExit(f"{parameter.name} has no help.")
    names = [*parameter.opts, *parameter.secondary_opts]
    if parameter.param_type_name == "argument":
        names = [(parameter.metavar or parameter.name).upper() + "..." * (parameter.nargs < 0)]
    unset = parameter.default is None or parameter.default is False
    default = "" if unset else f"`{parameter.default}`"
    shown = ", ".join(f"`{name}`" for name in names)
    return [shown, "required" if parameter.required else default, parameter.help]


def choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    if get_origin(annotation) is dict:
        return []
    return [choice for each in get_args(annotation) for choice in choices(each)]


def meaning(options: type[BaseModel], name: str) -> str:
    owner = next(each for each in options.__mro__ if name in vars(each).get("__annotations__", {}))
    written = SOURCE[f"{owner.__module__}.{owner.__name__}.{name}".removeprefix("uqpot.")].docstring
    if written is None:
        raise SystemExit(f"The option {name} has no docstring.")
    known = ", ".join(f"`{each}`" for each in choices(options.model_fields[name].annotation))
    return written.value + f" It is one of {known}." * bool(known)


def shown(value: Any) -> str:
    return "" if value in (None, {}, []) else f"`{json.dumps(value).strip(chr(34))}`"


def option_table(options: type[BaseModel], *cases: BaseModel) -> str:
    """With ``cases``, the defaults are theirs, and one that differs follows in brackets."""

    def default(name: str) -> str:
        if not cases:
            field = options.model_fields[name]
            return "required" if field.is_required() else shown(field.default)
        first, *others = dict.fromkeys(shown(getattr(case, name)) for case in cases)
        return " ".join([first, *(f"({each})" for each in others)])

    rows = ([f"`{k}`", default(k), meaning(options, k)] for k in sorted(options.model_fields))
    return table(["Option", "Default", "Meaning"], rows)


COMMANDS = [
    "# Commands",
    "A mistake in the input exits with status 2 and a message. Each command takes `--help`.",
    *command_sections(typer.main.get_command(app), "uqpot"),
]
OPTIONS = [
    "# Options",
    "Where no default stands, uqpot chooses from the data or the method, or does without.",
    "## Training",
    "Give these in a YAML file with `--config`, or as keywords of `uqpot.train`. A default in "
    "brackets is that for [fixed functions](../training.md#fixed-functions).",
    option_table(Settings, *(Settings.resolve(None, {"descriptor": d}) for d in (None, "fixed"))),
    "## Campaigns",
    "These are the keys of the YAML file that `uqpot learn` takes.",
    option_table(Config),
    "## Goals",
    "Under a campaign's key `goals`, each name has a σ, or these keys.",
    option_table(Aim),
    "## Slurm",
    "These stand under a campaign's key `slurm`.",
    option_table(Slurm),
    "## Spectra",
    "Give these in a YAML file with `--config`, or as keywords of `uqpot.spectra.train`.",
    option_table(SpectralSettings),
]
for page, parts in ("commands.md", COMMANDS), ("options.md", OPTIONS):
    (HERE / page).write_text("\n\n".join([NOTICE, *parts]) + "\n", "utf-8")
