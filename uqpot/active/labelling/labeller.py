"""Turns a campaign's `labeller` and `labeller_options` into a function of a structure."""

import contextlib
import pkgutil
import re
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ase import Atoms

from uqpot.active.labelling import identity
from uqpot.active.labelling.codes import calculators
from uqpot.active.labelling.electrons import usual_moments
from uqpot.active.shape import is_metal
from uqpot.errors import InputError, require
from uqpot.files import fingerprint
from uqpot.structures.labels import Frame

HAND_OFF = "folder"
_CODES = ("espresso", "vasp", "cp2k")
BUILT_IN = (*_CODES, "xtb", "sevennet")
# In Å⁻¹. At the usual 0.25, a force in aluminium is 3.5% off, which is most of a campaign's target.
_METALS_KSPACING = 0.15
_DEFAULTS_REVISION = 1  # Raise it with any default that alters labels.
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
            from uqpot.active.labelling.codes.espresso import by_espresso

            return partial(by_espresso, self._completed)
        if self.name == "vasp":
            from uqpot.active.labelling.codes.vasp import by_vasp

            return partial(by_vasp, self._completed, self.elements)
        if self.name == "cp2k":
            from uqpot.active.labelling.codes.cp2k import by_cp2k

            return partial(by_cp2k, self._completed)
        require(self.name, {"xtb": "tblite", "sevennet": "sevenn"}[self.name])
        by_name = {"xtb": calculators.by_xtb, "sevennet": calculators.by_sevennet}
        return partial(by_name[self.name], self._completed)

    def fingerprint(self) -> str:
        """Two labellers that have the same one make the same labels."""
        if self.name in BUILT_IN:
            own = identity.of_built_in(self.name, self._completed)
        else:
            module = getattr(self._factory(), "__module__", self.name.partition(":")[0])
            source = getattr(sys.modules.get(module), "__file__", None)
            own = identity.of_callable(self.name, self.options, source and Path(source), self.home)
        # VASP's cutoff follows the elements.
        digits = fingerprint(own, self.name == "vasp" and self.elements, _DEFAULTS_REVISION)
        return f"{self.name if self.name in BUILT_IN else 'calculator'}-{digits[:12]}"

    @property
    def has_new_defaults(self) -> bool:
        """Whether it may label otherwise than in a folder that records no fingerprints."""
        return self.name in _CODES or bool(usual_moments(set(self.elements)))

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
            from uqpot.active.labelling.codes.espresso import write_espresso

            write_espresso(self._completed, atoms, folder)
        else:
            from uqpot.active.labelling.codes.vasp import write_vasp

            write_vasp(self._completed, self.elements, atoms, folder)

    @property
    def _completed(self) -> dict[str, Any]:
        options = _with_numbers(self.options)
        if self.name in _CODES and is_metal(self.elements):
            options = {"kspacing": _METALS_KSPACING} | options
        if self.name == "espresso":
            from uqpot.active.labelling.codes.espresso import completed

            return completed(options, self.home, self.elements)
        if self.name == "sevennet" and (own := self.home / options.get("model", "")).is_file():
            options["model"] = str(own)
        return options

    def _factory(self) -> Callable[..., Any]:
        try:
            factory = imported(self.name, self.home)
        except InputError as error:
            raise InputError(
                f"Cannot load the labeller '{self.name}': {error}. Give {', '.join(BUILT_IN)}, "
                f"{HAND_OFF}, or a calculator such as ase.calculators.emt:EMT."
            ) from None
        if not callable(factory):
            raise InputError(
                f"The labeller '{self.name}' must be a class or function that makes a calculator."
            )
        return factory


def imported(name: str, home: Path) -> Any:
    """The name is "module:callable". The module may lie in ``home``."""
    if str(home) not in sys.path:
        sys.path.append(str(home))
    try:
        with contextlib.chdir(home):  # It may read its own files.
            return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError, OSError) as error:
        raise InputError(str(error)) from None


def _with_numbers(value: Any) -> Any:
    """YAML reads 1e-8 and 1.d-8 as text."""
    if isinstance(value, dict):
        return {name: _with_numbers(each) for name, each in value.items()}
    if isinstance(value, str) and _EXPONENT.fullmatch(value):
        return float(value.lower().replace("d", "e"))
    return value
