"""Converts a frame that states its own units, as in energy_unit=Hartree."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from ase import Atoms

from uqpot.errors import InputError
from uqpot.structures.formats.findings import Remark
from uqpot.structures.formats.units.unit_names import factor, quantity_named, quantity_of_unit
from uqpot.structures.labels import CONVERTED_STRESS, stored_fields
from uqpot.structures.withheld import reason_withheld, withhold

_OWN = re.compile(r"(metal|ase|ev|angstroms?|ang|aa?|å|fs|ps|3|[\W_])*", re.IGNORECASE)
_OTHER_WORDS = re.compile(r"and|in|fs|ps|k|e|amu|debye|deg(rees?)?|", re.IGNORECASE)
_SYSTEMS = {
    r"a\.?u\.?|(hartree[ _-])?atomic([ _-]units?)?": dict.fromkeys(
        ("energy", "length", "stress"), "au"
    ),
    "real": {"energy": "kcal/mol", "length": "A"},  # of LAMMPS
}
_SIZES = {"energy": (1,), "stress": (6, 9), "virial": (6, 9)}
_ADVICE = "State each of energy_unit, forces_unit, stress_unit and length_unit."


@dataclass
class _Stated:
    """A family is what else a key says: "pbe" in pbe_energy. The empty one is for every label."""

    keys: list[str] = field(default_factory=list)
    families: dict[str, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    others: dict[str, float] = field(default_factory=dict)  # by key, for such as U0
    unknown: str | None = None

    def sizes(self, family: str) -> dict[str, float]:
        sizes = self.families[""] | self.families[family]
        if sizes.keys() >= {"energy", "length"}:
            sizes.setdefault("forces", sizes["energy"] / sizes["length"])
        if "energy" in sizes:
            sizes.setdefault("virial", sizes["energy"])
        return sizes


def unit_keys(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """What a database says of its units, as the keys by which a frame would say it."""
    found: dict[str, Any] = {}
    for key, value in metadata.items():
        if key == "key_descriptions":  # ASE's own: a short name, a long one and the unit
            found |= {f"{name}_unit": own[2] for name, own in value.items() if any(own[2:])}
        elif isinstance(value, Mapping) and "unit" in key.lower():
            found |= {f"{name}_unit": unit for name, unit in value.items() if unit}
        elif isinstance(value, Mapping):
            inner = unit_keys(value)
            own = [inner.pop(name) for name in ("unit", "units") if name in inner]
            found |= inner | {f"{key}_unit" if quantity_named(key) else "units": u for u in own}
        elif "unit" in key.lower() and value:
            found[key.strip("_")] = value
    return found


def in_own_units(atoms: Atoms) -> Iterator[Atoms | Remark]:
    """The frame in eV and Å, after any remarks. The original is left as it is."""
    stated = _stated(atoms)
    sizes = [size for own in (*stated.families.values(), stated.others) for size in own.values()]
    if all(size == 1 for size in sizes) and not stated.unknown:
        yield atoms
        return
    words = ", ".join(f"{key}={atoms.info[key]!s:.60}" for key in stated.keys)
    frame, changed, lacking = _converted(atoms, stated)
    if stated.unknown:
        withhold(frame, f"{stated.unknown} is no unit that uqpot knows. {_ADVICE}")
    elif lacking:
        withhold(frame, f"it states {words}, which leaves open the unit of '{lacking}'. {_ADVICE}")
    elif reason := reason_withheld(atoms):
        withhold(frame, reason)
    if changed:
        yield Remark(
            f"Following {words}, these are converted: {', '.join(dict.fromkeys(changed))}."
        )
    yield frame


def _stated(atoms: Atoms) -> _Stated:
    stated = _Stated()
    for key, value in atoms.info.items():
        if not (found := re.fullmatch(r"(.*?)_?units?|units?_(.*)", str(key).lower())):
            continue
        subject = found[1] or found[2] or ""
        pairs = [(subject, value)] if subject else list(_listed(value))
        if [each for each in pairs if _take(*each, atoms, stated)]:
            stated.keys.append(key)
        if stated.unknown == "":
            stated.unknown = f"{key}={value!s:.60}"
    return stated


def _listed(value: Any) -> Iterator[tuple[str, Any]]:
    """Subjects and their units, from the value of a plain ``units``. No subject: unknown."""
    if isinstance(value, Mapping):
        yield from ((str(name).lower(), unit) for name, unit in value.items())
        return
    if np.asarray(value).dtype.kind in "biuf":  # a count, as of formula units
        return
    text = " ".join(map(str, np.ravel(value))).strip()
    if _OWN.fullmatch(text):
        return
    for names, system in _SYSTEMS.items():
        if re.fullmatch(names, text, re.IGNORECASE):
            yield from system.items()
            return
    for word in re.split(r"[\s,;_-]+", re.sub(r"\s*([:=/])\s*", r"\1", text)):
        subject, _, unit = word.replace("=", ":").rpartition(":")
        if subject or not _OTHER_WORDS.fullmatch(unit):
            yield subject.lower() or quantity_of_unit(unit) or "", unit


def _take(subject: str, unit: Any, atoms: Atoms, stated: _Stated) -> bool:
    """Whether it is a statement about labels or lengths."""
    quantity, family = _meaning(subject)
    is_stored = any(name.lower() == subject for name, _ in stored_fields(atoms))
    if subject and (quantity is None or (family and not is_stored)):
        measured = quantity_of_unit(unit)
        if is_stored and measured and measured != "length":
            stated.others[subject] = factor(measured, unit) or 1.0
        return subject in stated.others
    # SchNetPack's first databases give a unit as its size in ASE's.
    size = unit if isinstance(unit, float) and unit > 0 else quantity and factor(quantity, unit)
    if quantity and size:
        stated.families[family][quantity] = size
    elif quantity == "length" and not family:
        raise InputError(f"'{unit!s:.40}' is no unit of length that uqpot knows. Use Angstrom.")
    elif stated.unknown is None:
        stated.unknown = ""
    return True


def _meaning(key: str) -> tuple[str | None, str]:
    """The quantity that a key names, and its family."""
    words = [w for w in key.lower().split("_") if w not in ("", "ref", "dft", "total", "free")]
    for k, word in enumerate(words):
        if quantity := quantity_named(word):
            return quantity, "_".join(words[:k] + words[k + 1 :])
    return None, ""


def _converted(atoms: Atoms, stated: _Stated) -> tuple[Atoms, list[str], str | None]:
    """Also what was converted, and a label whose unit is open. Once an energy, a length or a
    force is in another unit, eV and Å can no longer be taken for granted."""
    frame, length = atoms.copy(), stated.families[""].get("length", 1.0)
    frame.positions *= length
    frame.cell = atoms.cell.array * length
    changed, lacking = ["positions and cell"] if length != 1 else [], None
    for name, value in stored_fields(atoms):
        quantity, family = _meaning(name)
        sizes, size = stated.sizes(family), stated.others.get(name.lower(), 1.0)
        is_number = np.asarray(value).dtype.kind in "if" and not re.search(
            "unit|weight", name, re.I
        )
        if quantity not in (None, "length") and is_number:
            size = sizes.get(quantity, 1.0)
            is_foreign = any(own != 1 for q, own in sizes.items() if q not in ("stress", "virial"))
            is_label = np.size(value) in _SIZES.get(quantity, (3 * len(atoms),))
            if is_foreign and is_label and quantity not in sizes and np.any(value):
                lacking = lacking or name
            if quantity == "stress" and quantity in sizes:
                frame.info["stress_unit"] = CONVERTED_STRESS
        per_atom = value is atoms.arrays.get(name) or (
            name not in atoms.info and name != "stress" and np.shape(value)[:1] == (len(atoms),)
        )
        if is_number and size != 1:
            value = np.multiply(value, np.float64(size))
            changed.append(name)
        if name not in stated.keys:
            (frame.arrays if per_atom else frame.info)[name] = value
    for key in stated.keys:
        if str(frame.info[key]) != CONVERTED_STRESS:
            del frame.info[key]
    return frame, changed, lacking
