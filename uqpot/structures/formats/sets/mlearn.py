"""The JSON files of the MLEARN and SNAP repositories: pymatgen structures with their labels."""

from collections.abc import Iterator

import numpy as np
from ase import Atoms

from uqpot.structures.formats.findings import Malformed


def read_mlearn(entries: list[dict]) -> Iterator[Atoms]:
    """Stress is left out: the order of its components differs between the published files."""
    for entry in entries:
        structure, labels = entry["structure"], entry.get("outputs") or entry["data"]
        sites = structure["sites"]
        if any(len(site["species"]) != 1 for site in sites):
            raise Malformed("a site is shared between species")
        atoms = Atoms(
            [site["species"][0]["element"] for site in sites],
            [site["xyz"] for site in sites],
            cell=structure["lattice"]["matrix"],
            pbc=True,
        )
        if "group" in entry:
            atoms.info["config_type"] = entry["group"]
        if "energy" in labels:
            atoms.info["energy"] = labels["energy"]
        elif "energy_per_atom" in labels:
            atoms.info["energy"] = labels["energy_per_atom"] * len(atoms)
        if "forces" in labels:
            atoms.arrays["forces"] = np.array(labels["forces"], dtype=float)
        yield atoms
