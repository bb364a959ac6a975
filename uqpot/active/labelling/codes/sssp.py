"""Pseudopotentials and cutoffs from a folder of the SSSP library.

Prandini, Marrazzo, Castelli, Mounet and Marzari, npj Comput. Mater. 4, 72 (2018).
"""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from uqpot.errors import InputError

# Of the efficiency set, for a folder without its table: in Ry, of wave functions and of density.
_EFFICIENCY = {
    (30, 120): "Rb Tc",
    (30, 240): "Al Ba Br Ca Cs Mg P Re Se Si Sr Te W Zr",
    (35, 140): "Mo Rh Ru",
    (35, 280): "As B I Pt S Ti V Y",
    (40, 160): "Sc",
    (40, 320): "Be Cl Cr Dy Er Eu Gd Ge Ho La Li Na Nb Nd Os Pb Pm Pr Sb Sm Tb Tm Yb Zn",
    (45, 180): "Au Kr Pd",
    (45, 360): "Bi C Co F Lu Ni Ta",
    (50, 200): "Ag He Hf Hg Ne",
    (50, 400): "Ce In O Tl",
    (55, 440): "Ir",
    (60, 240): "Ar Xe",
    (60, 480): "Cd H K N Sn",
    (65, 780): "Mn",
    (70, 560): "Ga",
    (75, 600): "Po",
    (90, 720): "Cu",
    (90, 1080): "Fe",
    (120, 960): "Rn",
}


def pseudopotential(folder: Path, element: str) -> str:
    named = re.compile(rf"{element}([._-].*)?\.upf", re.IGNORECASE)
    found = sorted(path.name for path in folder.iterdir() if named.fullmatch(path.name))
    if len(found) != 1:
        raise InputError(
            f"{folder} must hold one UPF file for {element}, and has {len(found)}. Name a folder "
            "of one SSSP set as `pseudo_dir`, or the files as `pseudopotentials`."
        )
    return found[0]


def valence(path: Path) -> float:
    """The count of valence electrons, as either version of UPF states it."""
    pattern = rb"z_valence\s*=\s*[\"']\s*([\d.e+-]+)|([\d.e+-]+) +z valence"
    if not (path.is_file() and (found := re.search(pattern, path.read_bytes(), re.IGNORECASE))):
        raise InputError(f"{path} is not a UPF file that states its valence.")
    return float(found[1] or found[2])


def cutoffs(folder: Path, elements: Iterable[str]) -> dict[str, float]:
    """The largest that any of the elements needs, so that all frames share one zero of energy."""
    known: dict[str, tuple[float, float]] = {}
    if "efficiency" in folder.name.lower():
        known = {each: pair for pair, listed in _EFFICIENCY.items() for each in listed.split()}
    for path in [*folder.parent.glob(f"{folder.name}.json"), *folder.glob("*.json")]:
        try:
            for element, row in json.loads(path.read_bytes()).items():
                waves = row.get("cutoff_wfc") or row["cutoff"]
                known[element] = waves, row.get("cutoff_rho") or waves * row["dual"]
        except (ValueError, KeyError, AttributeError):
            raise InputError(f"{path} is not SSSP's table of cutoffs.") from None
    if missing := [element for element in elements if element not in known]:
        raise InputError(
            f"No cutoffs are known for {', '.join(missing)} in {folder}. Put the set's JSON table "
            "there, or give `ecutwfc` and `ecutrho`."
        )
    waves, density = map(max, zip(*(known[element] for element in elements), strict=True))
    return {"ecutwfc": float(waves), "ecutrho": float(density)}
