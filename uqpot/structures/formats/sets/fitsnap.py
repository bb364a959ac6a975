"""FitSNAP's JSON files."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from ase import Atoms

from uqpot.structures.formats.findings import Malformed, with_labels
from uqpot.structures.formats.units.unit_names import factor

_STYLES = {"Positions": "length", "Lattice": "length", "Energy": "energy", "Forces": "forces"}


def read_fitsnap(dataset: dict[str, Any], group: str) -> Iterator[Atoms]:
    """FitSNAP groups files by their folder."""
    for entry in dataset["Data"]:
        given = dataset | entry
        for name in ("AtomTypes", "Positions"):
            if name not in given:
                raise Malformed(f"FitSNAP's entry lacks {name}")
        if not all(isinstance(name, str) for name in given["AtomTypes"]):
            raise Malformed("FitSNAP's AtomTypes must be the elements' symbols")
        found = {name: _converted(given, name, quantity) for name, quantity in _STYLES.items()}
        cell, pressures = found["Lattice"], _converted(given, "Stress", "stress", "bar")
        atoms = Atoms(given["AtomTypes"], found["Positions"], cell=cell, pbc=cell is not None)
        atoms.info = {name: value for name, value in entry.items() if "weight" in name.lower()}
        # The format needs a stress, so converters write zeros where there is none.
        stress = -pressures if pressures is not None and pressures.any() else None
        energy = None if found["Energy"] is None else float(found["Energy"])
        yield with_labels(atoms, found["Forces"], energy=energy, stress=stress, config_type=group)


def _converted(
    given: dict[str, Any], name: str, quantity: str, usual: str | None = None
) -> np.ndarray | None:
    if given.get(name) is None:
        return None
    style = given.get(f"{name}Style", usual)
    if (unit := factor(quantity, style) if style else 1.0) is None:
        raise Malformed(f"{name}Style is '{style}', which is no known unit of {quantity}")
    return np.array(given[name], float) * unit
