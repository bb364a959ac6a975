"""Converts a frame that states its own units, as in energy_unit=Hartree."""

import re
from collections.abc import Iterator

import numpy as np
from ase import Atoms, units

from uqpot.structures.findings import Remark
from uqpot.structures.labels import CONVERTED_STRESS, stored_fields

_ENERGIES = {
    "ev|electronvolt": 1.0,
    "mev": 1e-3,
    "ha|eh|hartree|au|atomic": units.Hartree,
    "ry|ryd|rydberg": units.Rydberg,
    "kcal/mole?": units.kcal / units.mol,
    "kj/mole?": units.kJ / units.mol,
}
_LENGTHS = {"a|aa|å|ang|angstrom|ångström": 1.0, "bohr|a0|au|atomic": units.Bohr, "nm": 10.0}
_PAIRS = [(e, x, size, step) for e, size in _ENERGIES.items() for x, step in _LENGTHS.items()]
_UNITS = {
    "energy": _ENERGIES,
    "length": _LENGTHS,
    "forces": {f"({e})/({x})": size / step for e, x, size, step in _PAIRS}
    | {"au|atomic": units.Hartree / units.Bohr},
    "stress": {f"({e})/({x})3": size / step**3 for e, x, size, step in _PAIRS}
    | {"gpa": units.GPa, "kbar|kb|kilobar": 1000 * units.bar, "bar": units.bar},
    "virial": _ENERGIES,
}
_FIELDS = {
    "energy": "energ(y|ies)",
    "length": "length|distance|pos|positions?|coord(inate)?s?",
    "forces": "forces?|for",
    "stress": "stress",
    "virial": "virials?",
}
_OWN = re.compile(r"(metal|ase|ev|angstrom|ang|aa?|å|fs|ps|3|[\W_])*", re.IGNORECASE)
_ADVICE = "Only energy_unit, forces_unit, stress_unit and length_unit convert from eV and Å."


def factor(quantity: str, name: object) -> float | None:
    """What turns that unit into ASE's. None if it is unknown."""
    plain = re.sub(r"[\s.^*()]|s$|, converted", "", str(name).lower().replace("³", "3")).replace(
        "per", "/"
    )
    known = _UNITS[quantity].items()
    return next((size for pattern, size in known if re.fullmatch(pattern, plain)), None)


def in_own_units(atoms: Atoms) -> Iterator[Atoms | Remark]:
    """The frame in eV and Å, after any remarks. The original is left as it is."""
    factors, used = {}, []
    for key, value in atoms.info.items():
        if not (found := re.fullmatch(r"(.*?)_?units?|units?_(.*)", str(key).lower())):
            continue
        subject = re.sub("^(ref|dft)_", "", found[1] or found[2] or "")
        quantity = next((q for q, names in _FIELDS.items() if re.fullmatch(names, subject)), None)
        if quantity and (size := factor(quantity, value)):
            factors[quantity] = size
            used.append(key)
        elif quantity or (not subject and not _OWN.fullmatch(str(value))):
            yield Remark(f"{key}={value!s:.40} is not used. {_ADVICE}")
    if all(size == 1 for size in factors.values()):
        yield atoms
        return
    stated = ", ".join(f"{key}={atoms.info[key]}" for key in used)
    if factors.keys() >= {"energy", "length"}:
        factors.setdefault("forces", factors["energy"] / factors["length"])
    factors.setdefault("virial", factors.get("energy", 1.0))
    converted, changed = _converted(atoms, factors, used)
    yield Remark(
        f"Following {stated}, these are converted: {', '.join(changed) or 'nothing'}. "
        "All else is taken to be in eV and Å."
    )
    yield converted


def _converted(atoms: Atoms, factors: dict[str, float], keys: list[str]) -> tuple[Atoms, list[str]]:
    frame, length = atoms.copy(), factors.get("length", 1.0)
    frame.positions *= length
    frame.cell = atoms.cell.array * length
    changed = ["positions and cell"] if length != 1 else []
    for name, value in stored_fields(atoms):
        words = set(name.lower().split("_"))
        quantity = next(
            (
                q
                for q in factors
                if q != "length" and any(re.fullmatch(_FIELDS[q], w) for w in words)
            ),
            None,
        )
        is_label = quantity and not words & {"unit", "units", "weight"}
        if (
            is_label
            and quantity
            and np.asarray(value).dtype.kind in "if"
            and factors[quantity] != 1
        ):
            value = value * np.float64(factors[quantity])
            changed.append(name)
        per_atom = name in atoms.arrays or (
            name not in atoms.info and name != "stress" and np.shape(value)[:1] == (len(atoms),)
        )
        (frame.arrays if per_atom else frame.info)[name] = value
    for key in keys:
        del frame.info[key]
    if "stress" in factors:
        frame.info["stress_unit"] = CONVERTED_STRESS
    return frame, changed
