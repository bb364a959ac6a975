"""Structures that the tests share."""

import copy
import functools

import numpy as np
from ase import Atoms, units
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator
from ase.md.verlet import VelocityVerlet
from ase.spacegroup import crystal

from uqpot import Calculator


def alloy(seed=0, repeat=(2, 1, 1), rattle=0.08, strain=0.02):
    """A rattled Cu-Au crystal in a triclinic cell."""
    rng = np.random.default_rng(seed)
    atoms = bulk("Cu", a=3.8, cubic=True).repeat(repeat)
    atoms.numbers[rng.permutation(len(atoms))[: len(atoms) * rng.integers(3, 6) // 8]] = 79
    deformation = np.eye(3) + np.tril(rng.normal(0, strain, (3, 3)))
    atoms.set_cell(atoms.cell.array @ deformation, scale_atoms=True)
    atoms.positions += rng.normal(0, rattle, (len(atoms), 3))
    return atoms


def labelled(atoms):
    emt = EMT()
    results = {name: emt.get_property(name, atoms) for name in ("energy", "forces", "stress")}
    atoms.calc = SinglePointCalculator(atoms, **results)
    return atoms


@functools.cache
def _alloy_frame(seed):
    atoms = labelled(alloy(seed, rattle=(0.04, 0.1)[seed % 2]))
    atoms.info["config_type"] = ("cool", "warm")[seed % 2]
    return atoms


def alloy_frames(count, first_seed=0):
    """Copies, which a test may spoil."""
    return [copy.deepcopy(_alloy_frame(seed)) for seed in range(first_seed, first_seed + count)]


def awkward_cells():
    def changed(pbc=True, move=0.0, cell=None):
        atoms = alloy(1, (1, 1, 1))
        atoms.pbc = pbc
        atoms.positions += move
        if cell is not None:
            atoms.set_cell(np.array(cell) @ atoms.cell.array)
        return atoms

    at_edge = changed()
    at_edge.positions[0] = -1e-52
    return {
        "triclinic": alloy(2),
        "one atom, smaller than the cutoff": bulk("Cu", a=3.5),
        "sheared": changed(cell=[[1, 0, 0], [3, 1, 0], [-2, 2, 1]]),
        "left-handed": changed(cell=[[0, 1, 0], [1, 0, 0], [0, 0, 1]]),
        "far outside the cell": changed(move=[-310.0, 77.0, 1000.0]),
        "just below zero": at_edge,
        "slab": changed(pbc=[True, False, True]),
        "slab without a third vector": changed(pbc=[True, True, False], cell=np.diag([1, 1, 0])),
        "wire": changed(pbc=[False, False, True], cell=np.diag([0, 0, 1])),
        "molecule": changed(pbc=False, cell=np.zeros((3, 3))),
        "collinear": Atoms("CuAuCu", [[0, 0, 0], [0, 0, 1.9], [0, 0, 3.9]]),
        "lone atom": Atoms("Au"),
    }


CELLS = awkward_cells()


def at(atoms, positions):
    moved = atoms.copy()
    moved.positions = positions
    return moved


def moving(model, temperature, **options):
    atoms = alloy(20, (2, 2, 2), rattle=0.03, strain=0.005)
    atoms.calc = Calculator(model, **options)
    spread = np.sqrt(units.kB * temperature * atoms.get_masses())[:, None]
    atoms.set_momenta(spread * np.random.default_rng(0).normal(size=(len(atoms), 3)))
    return atoms, VelocityVerlet(atoms, 2 * units.fs)


def of_composition(n_gold, count, first_seed=0, zeros=(0.0, 0.0)):
    """Random alloys of 8 atoms, labelled by a code that has these ``zeros`` for Cu and Au."""
    frames = []
    for seed in range(first_seed, first_seed + count):
        atoms = alloy(seed)
        atoms.numbers = np.random.default_rng(seed).permutation([79] * n_gold + [29] * (8 - n_gold))
        frames.append(labelled(atoms))
        frames[-1].calc.results["energy"] += zeros[0] * (8 - n_gold) + zeros[1] * n_gold
    return frames


def graphite(spacing=3.35, a=2.46):
    sites = [[0, 0, 0.25], [1 / 3, 2 / 3, 0.25], [0, 0, 0.75], [2 / 3, 1 / 3, 0.75]]
    return Atoms("C4", scaled_positions=sites, cell=[a, a, 2 * spacing, 90, 90, 120], pbc=True)


def dry_ice():
    return crystal("CO", [(0, 0, 0), (0.1185,) * 3], spacegroup=205, cellpar=5.624)
