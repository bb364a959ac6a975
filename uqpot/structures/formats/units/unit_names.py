"""The names of units, and of the quantities that have them."""

import re

from ase import units

_ENERGIES = {
    "ev|electronvolt": 1.0,
    "mev": 1e-3,
    "ha|eh|hartrees?|au|atomic": units.Hartree,
    "ry|ryd|rydbergs?": units.Rydberg,
    "kcal/mole?": units.kcal / units.mol,
    "kj/mole?": units.kJ / units.mol,
}
_LENGTHS = {
    "a|aa|å|ang|angs|angstroe?m|ångström": 1.0,
    "bohr|a0|au|atomic": units.Bohr,
    "nm": 10.0,
    "pm": 0.01,
}
_PAIRS = [(e, x, size, step) for e, size in _ENERGIES.items() for x, step in _LENGTHS.items()]
_PRESSURES = {"gpa": units.GPa, "mpa": units.GPa / 1e3, "pa": units.Pascal, "bar": units.bar}
_PRESSURES |= {"kbar|kb|kilobar": 1000 * units.bar, "atm": 1.01325 * units.bar}
_UNITS = {
    "energy": _ENERGIES,
    "length": _LENGTHS,
    # "kcal/(mol Å)" has lost its brackets by now.
    "forces": {f"({e})(/|(?<=mol))({x})": size / step for e, x, size, step in _PAIRS}
    | {"au|atomic": units.Hartree / units.Bohr},
    "stress": {f"({e})/({x})(3|(/\\2){{2}})": size / step**3 for e, x, size, step in _PAIRS}
    | {"au|atomic": units.Hartree / units.Bohr**3}
    | _PRESSURES,
    "virial": _ENERGIES,
}
QUANTITIES = {
    "energy": "energ(?:y|ies)",
    "length": "lengths?|distances?|pos|positions?|coord(?:inate)?s?|geometry",
    "forces": "forces?|for",
    "stress": "stress(?:es)?",
    "virial": "virials?",
}


def factor(quantity: str, name: object) -> float | None:
    """What turns that unit into ASE's. None if it is unknown."""
    plain = re.sub("[ _]units?", "", str(name).lower()).replace("³", "3").replace("⁻¹", "-1")
    plain = re.sub(r"[\s*·]+([^\s*·^-]+)[*^]*-1", r"/\1", plain)  # kcal mol^-1
    plain = re.sub(r"[\s.^*()]|s$|, converted", "", plain).replace("per", "/")
    known = _UNITS[quantity].items()
    return next((size for pattern, size in known if re.fullmatch(pattern, plain)), None)


def quantity_named(word: str) -> str | None:
    return next((q for q, names in QUANTITIES.items() if re.fullmatch(names, word.lower())), None)


def quantity_of_unit(name: object) -> str | None:
    """None also for "a.u.", which every quantity has."""
    fits = [q for q in ("energy", "length", "forces", "stress") if factor(q, name)]
    return fits[0] if len(fits) == 1 else None
