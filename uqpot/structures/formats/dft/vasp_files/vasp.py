"""What VASP's files have in common."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from ase.data import atomic_numbers
from ase.units import GPa

from uqpot.structures.formats.dft import steps

Tags = Mapping[str, str]  # INCAR's tags with their values, in capitals
ALONG_LINES = "whose k-points lie along lines, as for a band structure"
_WITHOUT_SCF = re.compile(
    r"NO(NE|THING)|EIGENVAL|SUBROT|.*G[W0].*|BSE|CHI|TDHF|TIMEEV|ACFDT.*|C?RPA.*"
)
_ROUNDING = 1e-8  # eV, of the printed energies


class Limits(NamedTuple):
    """Of the SCF loop, with VASP's defaults."""

    nelm: int = 60
    ediff: float = 1e-4

    def missed(self, iterations: int, last_change: float) -> bool:
        """VASP 5 says "EDIFF is reached" even when it has used up NELM, so the numbers decide.
        EDIFF = 0 asks for exactly NELM iterations."""
        return iterations >= self.nelm and not last_change <= (self.ediff or 1e-6) + _ROUNDING


def element_of(title: str) -> str | None:
    """From a potential's title, such as "PAW_PBE Zr_sv 04Jan2005" or "PAW H.75 07Sep2000"."""
    names = re.findall(r"(?<!\S)[A-Z][a-z]?(?![A-Za-z])", title)
    return next((name for name in names if atomic_numbers.get(name)), None)


def fault_of(tags: Tags) -> str | None:
    """Why no step of this run is a ground state of its atoms alone."""
    for name, is_fixed in (
        ("ICHARG", _number(tags, "ICHARG") >= 10),
        ("ALGO", _WITHOUT_SCF.fullmatch(tags.get("ALGO", ""))),
        ("IALGO", _number(tags, "IALGO") in (2, 3, 4)),
        ("NELM", _number(tags, "NELM") == 1),
    ):
        if is_fixed:
            return steps.not_self_consistent(f"{name} = {tags[name]}")
    if _number(tags, "ICORELEVEL") == 2:
        return "that have a core hole (ICORELEVEL = 2)"
    if _number(tags, "LDAUTYPE") == 3 and "F" not in tags.get("LDAU", ""):
        return "in a shifted potential (LDAUTYPE = 3)"
    # With LCALCEPS, EFIELD_PEAD is applied only after the ground state.
    fields = ["EFIELD"] if _is_on(tags, "LCALCEPS") else ["EFIELD", "EFIELD_PEAD"]
    if any(re.search("[1-9]", tags.get(name, "").partition("E")[0]) for name in fields):
        return steps.IN_A_FIELD
    return None


def is_response(tags: Tags) -> bool:
    """Whether loops that perturb the ground state follow it, with the atoms in their places."""
    switches = ("LEPSILON", "LCALCEPS", "LCHIMAG")
    return _number(tags, "IBRION") in (7, 8) or any(_is_on(tags, name) for name in switches)


def _number(tags: Tags, name: str) -> int:
    found = re.match(r"-?\d+", tags.get(name, ""))
    return int(found[0]) if found else 0


def _is_on(tags: Tags, name: str) -> bool:
    return tags.get(name, "").lstrip(".").startswith("T")


def stress_from_kilobar(pressures: np.ndarray) -> np.ndarray:
    """From xx, yy, zz, xy, yz, zx with compression positive, to ASE's Voigt form."""
    return -pressures[[0, 1, 2, 4, 5, 3]] * 0.1 * GPa
