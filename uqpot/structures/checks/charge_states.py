"""Refuses frames that differ in what a model of positions cannot see."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from ase import Atoms

from uqpot.errors import InputError
from uqpot.structures.labels import Frame

_CHARGE = re.compile(r"((ref|dft)_)?((total|tot|net|system|molecular)_?)?charge|q_?tot(al)?")
_SPIN = re.compile(r"((ref|dft)_)?((total_?)?spin|(spin_?)?multiplicity|mult)")


def check_one_state(frames: Sequence[Frame]) -> None:
    """A frame that states no charge is neutral. A spin may follow from the formula, as a
    radical's does, so only frames of one formula must agree in it."""
    frames = [frame for frame in frames if len(frame.atoms) > 1 or frame.atoms.pbc.any()]
    _check_same("total charge", [(f, stated_charge(f.atoms) or 0.0) for f in frames])
    by_formula = defaultdict(list)
    for frame in frames:
        if (spin := _stated(frame.atoms, _SPIN)) is not None and spin.is_integer():
            by_formula[frame.atoms.get_chemical_formula()].append((frame, spin))
    for stated in by_formula.values():
        _check_same("spin state", stated)


def stated_charge(atoms: Atoms) -> float | None:
    """The total. ASE's molecular codes take it from the atoms' initial charges. In a crystal those
    are usually formal ones, which no code has used."""
    stated = _stated(atoms, _CHARGE)
    if stated is not None or atoms.pbc.any() or not atoms.has("initial_charges"):
        return stated
    return float(round(atoms.get_initial_charges().sum()))


def _stated(atoms: Atoms, pattern: re.Pattern[str]) -> float | None:
    """To one decimal, since a charge is often a sum of rounded atomic ones."""
    for name, value in atoms.info.items():
        if pattern.fullmatch(str(name).lower()):
            try:
                return round(float(np.asarray(value).item()), 1) + 0.0
            except (TypeError, ValueError):
                continue
    return None


def _check_same(what: str, stated: Sequence[tuple[Frame, float]]) -> None:
    origins = defaultdict(list)
    for frame, value in stated:
        origins[value].append(frame.origin)
    if len(origins) > 1:
        listed = "; ".join(
            f"{value:g} in {len(own)} frame(s), from {own[0]} on"
            for value, own in list(origins.items())[:4]
        )
        raise InputError(
            f"The frames differ in their {what}: {listed}. A model sees only elements and "
            f"positions, so it cannot tell them apart. Give frames of one {what}."
        )
