"""Turns a campaign's `labeller` and `labeller_options` into a function of a structure."""

import pkgutil
import re
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ase import Atoms

from uqpot.active.labelling import calculators, codes
from uqpot.errors import InputError, require
from uqpot.structures.labels import Frame

HAND_OFF = "folder"
BUILT_IN = ("espresso", "vasp", "cp2k", "xtb", "sevennet")
_EXPONENT = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)[eEdD][+-]?\d+")


class Labeller(NamedTuple):
    """Plain data, so that a process on any machine can be sent it."""

    name: str
    options: dict[str, Any]
    home: Path  # of the YAML file
    elements: tuple[str, ...]

    def function(self) -> Callable[[Atoms], Frame]:
        """It works in the current folder. Whatever is missing is named now."""
        if self.name not in BUILT_IN:
            return partial(calculators.by_factory, self._factory(), self.options)
        if self.name == "espresso":
            from uqpot.active.labelling.espresso import by_espresso

            return partial(by_espresso, self._completed)
        if module := {"xtb": "tblite", "sevennet": "sevenn"}.get(self.name):
            require(self.name, module)
        by_name = {"vasp": codes.by_vasp, "cp2k": codes.by_cp2k, "xtb": calculators.by_xtb}
        return partial(by_name.get(self.name, calculators.by_sevennet), self._completed)

    def check(self, runs_here: bool) -> None:
        self.function()
        usual = self.name == "espresso" and "command" not in self.options
        if usual and runs_here and shutil.which("pw.x") is None:
            raise InputError(
                "pw.x is not on PATH. Install Quantum ESPRESSO (conda-forge's qe and sssp), or "
                "give `command` in labeller_options."
            )

    def write_inputs(self, atoms: Atoms, folder: Path) -> None:
        if self.name == "espresso":
            from uqpot.active.labelling.espresso import write_espresso

            write_espresso(self._completed, atoms, folder)
        else:
            codes.write_vasp(self._completed, atoms, folder)

    @property
    def _completed(self) -> dict[str, Any]:
        options = _with_numbers(self.options)
        if self.name == "espresso":
            from uqpot.active.labelling.espresso import completed

            return completed(options, self.home, self.elements)
        if self.name == "sevennet" and (own := self.home / options.get("model", "")).is_file():
            options["model"] = str(own)
        return options

    def _factory(self) -> Callable[..., Any]:
        """The name is "module:callable". The module may lie beside the YAML file."""
        if str(self.home) not in sys.path:
            sys.path.append(str(self.home))
        try:
            factory = pkgutil.resolve_name(self.name)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(
                f"Cannot load the labeller '{self.name}': {error}. Give {', '.join(BUILT_IN)}, "
                f"{HAND_OFF}, or a calculator such as ase.calculators.emt:EMT."
            ) from None
        if not callable(factory):
            raise InputError(
                f"The labeller '{self.name}' must be a class or function that makes a calculator."
            )
        return factory


def _with_numbers(value: Any) -> Any:
    """YAML reads 1e-8 and 1.d-8 as text."""
    if isinstance(value, dict):
        return {name: _with_numbers(each) for name, each in value.items()}
    if isinstance(value, str) and _EXPONENT.fullmatch(value):
        return float(value.lower().replace("d", "e"))
    return value
