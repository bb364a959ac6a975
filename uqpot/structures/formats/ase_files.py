"""What ASE reads: its own files whole, and other programs' files for their structures."""

import shlex
from collections.abc import Iterator
from pathlib import Path

import ase.db
from ase import Atoms
from ase.io.formats import filetype

from uqpot.structures.formats.units.stated_units import unit_keys
from uqpot.structures.withheld import withhold

# ASE wrote these itself, so they hold what the user's own script computed.
_OWN_FORMATS = ("traj", "bundletrajectory", "extxyz", "json", "db", "aselmdb")
_LABELS = ("energy", "free_energy", "forces", "stress")


def read_database(path: Path, kind: str) -> Iterator[Atoms]:
    """``ase.io`` drops a row's own keys and data, where groups and labels are often kept."""
    database = ase.db.connect(path, kind, serial=True)
    for row in database.select():
        atoms = row.toatoms()
        atoms.info.update(unit_keys(database.metadata) | row.key_value_pairs | row.data)
        yield atoms


def unless_unchecked(atoms: Atoms, path: Path) -> Atoms:
    """ASE's readers of other programs' output do not tell whether an SCF converged, and some
    give an energy of which the forces are not the gradient."""
    if not getattr(atoms.calc, "results", {}).keys() & _LABELS:
        return atoms
    if (kind := filetype(str(path))) in _OWN_FORMATS:
        return atoms
    return withhold(
        atoms,
        f"uqpot does not take labels from the format '{kind}', as it cannot check that the SCF "
        "converged, nor that the forces belong to the energy. If you have checked both, run\n"
        f"  ase convert {shlex.quote(str(path))} data.extxyz\nand give data.extxyz.",
    )
