"""Tells a model's own predictions from labels, in frames that may hold both.

Whatever uqpot writes carries a second copy of its energy, forces and stress, under names that
begin with ``uqpot_``. A value that equals its copy is a prediction, under any name. A label that
replaces it later differs from the copy, and so needs no step from the user.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from ase.stress import full_3x3_to_voigt_6_stress

Fields: TypeAlias = list[tuple[str, Any]]
MARK = "uqpot_"
# In ASE's units: more than a file's rounding, and far less than any model's error.
TOLERANCES = {"energy": 1e-5, "forces": 1e-4, "stress": 1e-6}
_PER_ATOM_SHARES = ("energies", "stresses")


def marks(results: Mapping[str, Any]) -> dict[str, Any]:
    """The copies to write beside these results."""
    return {MARK + name: results[name] for name in TOLERANCES if name in results}


def predictions_in(fields: Fields) -> dict[str, Any]:
    """A model's energy, forces and stress, as far as a frame's fields show them to be that."""
    named = dict(reversed(fields))
    found = {name: named[MARK + name] for name in TOLERANCES if MARK + name in named}
    if found.keys() >= {"energy", "forces"}:
        return found
    # ASE's traj files drop the copy of the forces. Those go with the energy beside them.
    is_own = "energy" in found and _equal(named.get("energy"), "energy", found["energy"])
    if is_own or _is_centre_of_members(named, "energy"):
        return {name: named[name] for name in TOLERANCES if name in named}
    if not found and _is_centre_of_members(named, "free_energy"):  # A code replaced the others.
        return {"energy": named["free_energy"]}
    return found


def without(predicted: Mapping[str, Any], fields: Fields) -> Fields:
    """The fields that equal none of the ``predicted`` values. The copies themselves stay, so that
    a user can name them as labels on purpose."""
    own = [
        not name.startswith(MARK) and any(_equal(value, *each) for each in predicted.items())
        for name, value in fields
    ]
    return [
        field
        for field, is_own in zip(fields, own, strict=True)
        if not is_own and not (any(own) and field[0] in _PER_ATOM_SHARES)
    ]


def _equal(value: Any, quantity: str, prediction: Any) -> bool:
    """Forces that symmetry holds at zero are right, whoever computed them."""
    given, copy = np.asarray(value), np.asarray(prediction)
    if given.dtype.kind != "f" or copy.dtype.kind != "f":
        return False
    if quantity == "stress":
        given, copy = (
            full_3x3_to_voigt_6_stress(each.reshape(3, 3)) if each.size == 9 else each
            for each in (given, copy)
        )
    tolerance = TOLERANCES[quantity]
    if given.shape != copy.shape or (quantity == "forces" and np.all(abs(copy) <= tolerance)):
        return False
    return bool(np.all(abs(given - copy) <= tolerance))


def _is_centre_of_members(named: Mapping[str, Any], key: str) -> bool:
    """A file with σ and no copies, as ASE's own writers make. The epistemic σ is the members' RMS
    distance from the predicted energy, which no other energy reproduces."""
    try:
        departures = np.asarray(named["member_energies"], float) - float(named[key])
        sigma = float(named["energy_sigma_epistemic"])
    except (KeyError, TypeError, ValueError):
        return False
    return bool(np.isclose(np.sqrt(np.mean(departures**2)), sigma, rtol=1e-6, atol=1e-9))
