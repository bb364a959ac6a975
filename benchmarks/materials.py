"""Crystals with a cheap labeller as their truth, and training sets like a practitioner's."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ase import Atoms, units
from ase.build import bulk
from ase.calculators.calculator import Calculator
from ase.calculators.emt import EMT
from ase.calculators.lammpslib import LAMMPSlib
from ase.calculators.singlepoint import SinglePointCalculator
from ase.md.verlet import VelocityVerlet

from uqpot.properties.crystal import Crystal, distinct_directions
from uqpot.properties.imperfections.surfaces import cleaved, weakest_cut


class Material(NamedTuple):
    atoms: Atoms
    hottest: float  # K, of the crystal's frames
    potential: str = ""  # a file of LAMMPS, or none for EMT

    def labeller(self) -> Calculator:
        if not self.potential:
            return EMT()
        import lammps

        path = Path(lammps.__file__).parent / "share/lammps/potentials" / self.potential
        types = {symbol: k for k, symbol in enumerate(dict.fromkeys(self.atoms.symbols), 1)}
        lines = [f"pair_style {path.suffix[1:]}", f"pair_coeff * * {path} {' '.join(types)}"]
        return LAMMPSlib(lmpcmds=lines, atom_types=types, keep_alive=True)


def _ordered(host: str, corner: str, a: float) -> Atoms:
    atoms = bulk(host, a=a, cubic=True)
    atoms.symbols[0] = corner
    return atoms


MATERIALS = {
    "Cu": Material(bulk("Cu"), 900),
    "Ni3Al": Material(_ordered("Ni", "Al", 3.6), 1000),
    "Si": Material(bulk("Si"), 1400, "Si.sw"),
    "Al": Material(bulk("Al"), 600),
    "Pt": Material(bulk("Pt"), 1000),
    "Cu3Au": Material(_ordered("Cu", "Au", 3.7), 800),
    "Ge": Material(bulk("Ge"), 1200, "Ge.tersoff"),
    "SiC": Material(bulk("SiC", "zincblende", 4.36), 2200, "SiC_Erhart-Albe.tersoff"),
}


def labelled(atoms: Atoms, labeller: Calculator) -> Atoms:
    frame = Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=True)
    results = {name: labeller.get_property(name, frame) for name in ("energy", "forces", "stress")}
    frame.calc = SinglePointCalculator(frame, **results)
    return frame


def training_frames(material: Material, kind: str) -> Iterator[Atoms]:
    """Of the kind "rattled": displaced at random, without stress. "crystal": strained, cold or
    heated. "broad" adds the melt, vacancies, antisites and surfaces, but no interstitials."""
    labeller, rng = material.labeller(), np.random.default_rng(0)
    crystal = Crystal.relaxed_from(material.atoms, labeller)
    supercell = crystal.atoms.repeat(2)

    def strained(atoms: Atoms, size: float) -> Atoms:
        atoms, shear = atoms.copy(), rng.uniform(-size, size, (3, 3)) / 2
        strain = np.eye(3) * (1 + rng.uniform(-size, size)) + (shear + shear.T) / 2
        atoms.set_cell(atoms.cell @ strain, scale_atoms=True)
        return atoms

    def run(atoms: Atoms, heat: float, count: int, steps: int = 12) -> Iterator[Atoms]:
        masses, atoms.calc = atoms.get_masses()[:, None], labeller
        spread = np.sqrt(2 * units.kB * heat * material.hottest * masses)
        atoms.set_momenta(spread * rng.normal(size=(len(atoms), 3)))
        dynamics = VelocityVerlet(atoms, (masses.min() * 500 / material.hottest) ** 0.5 * units.fs)
        for _ in range(count):
            dynamics.run(steps)
            yield labelled(atoms, labeller)

    if kind == "rattled":
        for _ in range(104):
            atoms = strained(supercell if len(supercell) < 64 else crystal.atoms * (2, 2, 1), 0.03)
            atoms.positions += rng.normal(0, rng.uniform(0.02, 0.12), (len(atoms), 3))
            frame = labelled(atoms, labeller)
            del frame.calc.results["stress"]
            yield frame
        return
    for _ in range(40):
        atoms = strained(crystal.atoms, 0.03)
        atoms.positions += rng.normal(0, 0.01, (len(atoms), 3))
        yield labelled(atoms, labeller)
    for heat in np.linspace(0.1, 1, 16):
        yield from run(strained(supercell, 0.015), heat, 4)
    if kind != "broad":
        return
    for _ in range(2):
        yield from run(strained(supercell, 0.015), 4, 6, 25)
    for heat in (0.15, 0.4, 0.8):
        for index in crystal.sites.values():
            vacant = crystal.atoms.repeat((2, 2, 3 if len(supercell) < 64 else 2))
            swapped = vacant.copy()
            del vacant[index]
            yield from run(vacant, heat, 3)
            for element in sorted(set(crystal.elements) - {swapped.symbols[index]}):
                swapped.symbols[index] = element
                yield from run(swapped.copy(), heat, 2)
        for plane in distinct_directions(crystal.rotations):
            layers = round(12 * np.linalg.norm(plane @ crystal.atoms.cell.reciprocal()))
            yield from run(
                cleaved(crystal.atoms, plane, weakest_cut(crystal, plane), layers), heat, 3
            )
