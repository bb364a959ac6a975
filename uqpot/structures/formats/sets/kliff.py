"""KLIFF's configurations as ASE atoms. KLIFF itself is not imported."""

from contextlib import suppress
from typing import Any

from ase import Atoms


def is_kliff(source: object, name: str) -> bool:
    classes = type(source).__mro__
    return any(each.__name__ == name and each.__module__.startswith("kliff.") for each in classes)


def atoms_of_configuration(configuration: Any) -> Atoms:
    atoms = Atoms(
        configuration.species, configuration.coords, cell=configuration.cell, pbc=configuration.PBC
    )
    for name, store in (("energy", atoms.info), ("forces", atoms.arrays), ("stress", atoms.info)):
        with suppress(Exception):  # KLIFF raises its own error type for a label that is absent.
            if (value := getattr(configuration, name)) is not None:
                store[name] = value
    return atoms
