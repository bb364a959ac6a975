"""Pins the public names, signatures, options and flags. A released line may only be extended.

`PYTHONPATH=tests python tests/product/test_interface.py > tests/interface.txt` records additions.
"""

import inspect
import re

import pytest
import typer
from support import ROOT

import uqpot
from uqpot import descriptors, spectra
from uqpot.active.config import Config
from uqpot.cli import app
from uqpot.potentials.settings import Settings
from uqpot.spectra.settings import SpectralSettings

# The names that the manual leaves out.
INTERNAL = re.search(r'"!\^\((.*)\)\$"', (ROOT / "mkdocs.yml").read_text())[1]


def commands(command=None, words=("uqpot",)):
    command = command or typer.main.get_command(app)
    yield words, command
    for name, own in getattr(command, "commands", {}).items():
        yield from commands(own, (*words, name))


def signature(thing):
    found = inspect.signature(thing)
    bare = [each.replace(annotation=each.empty) for each in found.parameters.values()]
    return str(found.replace(parameters=bare, return_annotation=found.empty))


def interface():
    for module in uqpot, descriptors, spectra:
        for name in module.__all__:
            thing, title = getattr(module, name), f"{module.__name__}.{name}"
            made_by_users = inspect.isfunction(thing) or {"__init__", "_fields"} & {*vars(thing)}
            yield title + (signature(thing) if made_by_users else "")
            for key, member in vars(thing).items():
                if not re.fullmatch(f"_.*|set_.*|{INTERNAL}", key):  # scikit-learn adds set_*.
                    own = getattr(thing, key)
                    yield f"{title}.{key}" + (
                        signature(own) if inspect.isroutine(member) and callable(own) else ""
                    )
    for options in Settings, SpectralSettings, Config:
        yield f"{options.__name__}: {' '.join(sorted(options.model_fields))}"
    for words, command in commands():
        yield " ".join([*words, *("|".join(each.opts) for each in command.params)])


def test_the_public_interface_is_the_recorded_one():
    assert list(interface()) == (ROOT / "tests/interface.txt").read_text().splitlines()


@pytest.mark.parametrize("words", [words for words, _ in commands()], ids=" ".join)
def test_help_has_an_example_with_real_flags(words, cli):
    status, out, _ = cli(*words[1:], "--help")
    assert status == 0 and "Example: " in out
    example = " ".join(out.partition("Example: ")[2].partition("\n\n")[0].split())
    named = [own for names, own in commands() if " ".join(names) in example]
    flags = {flag for own in named for each in own.params for flag in each.opts}
    assert {word for word in example.split() if word.startswith("--")} <= flags


if __name__ == "__main__":
    print("\n".join(interface()))
