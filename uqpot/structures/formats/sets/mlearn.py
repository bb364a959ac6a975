"""The JSON files of the MLEARN and SNAP repositories: pymatgen structures with their labels."""

from collections.abc import Iterator

from ase import Atoms

from uqpot.structures.formats.findings import Malformed, with_labels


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
        energy = labels.get("energy")
        if energy is None and "energy_per_atom" in labels:
            energy = labels["energy_per_atom"] * len(atoms)
        yield with_labels(
            atoms, labels.get("forces"), config_type=entry.get("group"), energy=energy
        )
