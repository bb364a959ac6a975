"""What CP2K's input, or the restart file that repeats it, says of a run."""

import re
from pathlib import Path

import numpy as np
from ase.geometry import cellpar_to_cell

from uqpot.structures.formats.kinds import open_text
from uqpot.structures.formats.numerals import numbers
from uqpot.structures.formats.units.unit_names import factor

Input = dict[str, str]  # values in capitals, under keys such as MOTION/MD/ENSEMBLE
_REPEATS = "MULTIPLE_UNIT_CELL"


def input_of(project: str, folder: Path) -> Input:
    for path in sorted(folder.glob("*.in*")) + sorted(folder.glob("*.restart")):
        if path.suffix in (".in", ".inp", ".restart") and path.is_file():
            given = _parse(path)
            names = (stated(given, key) for key in ("PROJECT", "PROJECT_NAME"))
            if project.upper() in (name.strip("\"'") for name in names if name):
                return given
    return {}


def _parse(path: Path) -> Input:
    given: Input = {}
    sections: list[str] = []
    with open_text(path) as file:
        for line in file:
            name, *rest = re.sub("[#!].*", "", line).upper().split(None, 1) or [""]
            if name.startswith("&END"):
                del sections[-1:]
            elif name.startswith("&"):
                sections.append(name[1:])
            elif name:
                given["/".join([*sections, name])] = "".join(rest).strip()
    return given


def stated(given: Input, end: str) -> str | None:
    """The value of the first key that ends so."""
    return next((value for key, value in given.items() if f"/{key}".endswith(f"/{end}")), None)


def cell_of(given: Input) -> np.ndarray | None:
    """None where it takes CP2K's own preprocessor or another file to tell."""
    section = {key.partition("SUBSYS/CELL/")[2]: value for key, value in given.items()}
    if any(key.startswith(("@", "CELL_FILE")) for key in section):
        return None
    found = {}
    for name in section.keys() & {"A", "B", "C", "ABC", "ALPHA_BETA_GAMMA", "ANGLES", _REPEATS}:
        values = re.fullmatch(r"(?:\[(\w+)\])?([\d\s.ED+-]+)", section[name])
        unit = values and (1.0 if values[1] in (None, "DEG") else factor("length", values[1]))
        if not values or not unit:
            return None
        found[name] = numbers(values[2]) * unit
    if found.keys() >= set("ABC"):
        cell = np.array([found[name] for name in "ABC"])
    elif "ABC" in found:
        angles = found.get("ALPHA_BETA_GAMMA", found.get("ANGLES", [90] * 3))
        cell = cellpar_to_cell([*found["ABC"], *angles])
    else:
        return None
    return cell * found.get(_REPEATS, np.ones(3))[:, None]
