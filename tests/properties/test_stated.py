"""Vacuum, masses, constraints and occupancies, each against a calculation made by hand."""

import json
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms, units
from ase.build import bulk, fcc110, fcc111, graphene, make_supercell, molecule, mx2, nanotube
from ase.calculators.emt import EMT
from ase.calculators.lj import LennardJones
from ase.constraints import FixAtoms, FixBondLengths, FixCartesian
from ase.io import read, write
from ase.optimize import BFGS
from ase.spacegroup import crystal as from_group

import uqpot
from uqpot.properties import crystal as crystals
from uqpot.properties.crystal import Crystal
from uqpot.properties.geometry.vacuum import dimensions
from uqpot.properties.survey import GROUPS

SILICON = uqpot.pretrained("Si")
N_PER_M = units.J / units.m**2


def values(crystal, *groups, calculator=None):
    return {
        quantity.name: value
        for group in groups
        for task in GROUPS[group](crystal)
        for quantity, value in zip(
            task.quantities, task.function(calculator or EMT()), strict=False
        )
    }


def curvature(atoms, strain, calculator=None, step=0.003):
    """In eV, of the energy with the atoms relaxed."""
    energies = []
    for sign in (1, 0, -1):
        strained = atoms.copy()
        strained.set_cell(atoms.cell @ (np.eye(3) + sign * step * np.array(strain)), True)
        strained.calc = calculator or EMT()
        BFGS(strained, logfile=None).run(1e-5)
        energies.append(strained.get_potential_energy())
    return np.diff(energies, 2)[0] / step**2


def periodic(atoms):
    atoms.pbc = True
    return atoms


def silicene(vacuum=8):
    atoms = graphene("Si2", 3.86, vacuum=vacuum)
    atoms.positions[0, 2] += 0.44
    return periodic(atoms)


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """The rows by name, or None if it is refused, and what was said beside them."""
    monkeypatch.chdir(tmp_path)
    SILICON.save("si.uqpot")

    def properties(atoms, *words, name="given.extxyz", model="si.uqpot"):
        write(name, atoms)
        status, out, err = cli("properties", model, name, "--json", *words)
        assert status in (0, 2)
        rows = None if status else {each["name"]: each for each in json.loads(out)}
        return rows, " ".join(err.split())

    return properties


def test_vacuum_is_told_from_the_gaps_of_layered_and_molecular_crystals():
    graphite = from_group(
        "C2",
        [(0, 0, 0.25), (1 / 3, 2 / 3, 0.25)],
        spacegroup=194,
        cellpar=[2.46, 2.46, 8, 90, 90, 120],
    )
    caesium, argon = bulk("Cs"), bulk("Ar")
    for atoms in graphite, periodic(mx2(vacuum=1.6)), caesium, argon:
        assert dimensions(atoms) == 3
    assert dimensions(graphite, cutoff=3.5) == 2
    shapes = mx2(vacuum=3), nanotube(4, 4, vacuum=5), molecule("C6H6", vacuum=5)
    assert [dimensions(periodic(each)) for each in shapes] == [2, 1, 0]


def test_a_slabs_stiffness_is_the_curvature_of_its_energy_per_area():
    crystal = Crystal.relaxed_from(fcc110("Cu", (1, 1, 8), vacuum=5), EMT())
    found, atoms = values(crystal, "lattice", "elastic"), crystal.relaxed(EMT())
    area = found["a"] * found["b"]
    assert found["a"] < 0.8 * found["b"] and found["area"] == pytest.approx(area / 8)
    for expected, strain in (
        (found["C11"], np.diag([1, 0, 0])),
        (found["C22"], np.diag([0, 1, 0])),
        (found["C11"] + found["C22"] + 2 * found["C12"], np.diag([1, 1, 0])),
        (found["C66"], [[0, 0.5, 0], [0.5, 0, 0], [0, 0, 0]]),
        (found["youngs_modulus_x"], np.diag([1, -found["poisson_ratio_x"], 0])),
    ):
        assert curvature(atoms, strain) / area / N_PER_M == pytest.approx(expected, rel=0.01)


def test_any_cell_of_a_sheet_gives_the_same_properties():
    plain = fcc111("Cu", (1, 1, 2), vacuum=10)
    narrow = periodic(fcc111("Cu", (2, 1, 2), vacuum=3.5))
    narrow.cell[2] += (1.3, 0.4, 0)
    narrow.translate((0, 0, 4.5))
    awkward = make_supercell(narrow, [[0, 1, 1], [1, 0, 0], [1, 1, 0]])
    awkward.rotate(70, (1, 2, 3), rotate_cell=True)
    no_height = fcc111("Cu", (1, 1, 2))
    first, *others = (
        values(Crystal.relaxed_from(each, EMT()), "lattice", "elastic", "phonons")
        for each in (plain, awkward, no_height)
    )
    assert all(each == pytest.approx(first, rel=1e-3) for each in others)
    assert first["gamma"] == pytest.approx(120) and "phonon_A_lowest" not in first
    assert first["layer_modulus"] == pytest.approx((first["C11"] + first["C12"]) / 2, rel=1e-3)


def test_the_command_gives_a_sheet_nothing_that_depends_on_its_vacuum(run):
    rows, said = run(silicene(), "--report", "sheet.html", name="POSCAR")
    assert "Not computed: eos, interstitials, surfaces" in said
    assert "Not computed" in Path("sheet.html").read_text()
    assert not {"c", "volume", "bulk_modulus", "C33", "C44"} & rows.keys()
    assert {"vacancy_Si", "phonon_K_highest"} <= rows.keys() and rows["C11"]["unit"] == "N/m"
    atoms = silicene(20)
    atoms.set_cell(atoms.cell * ([rows["a"]["value"] / 3.86] * 2 + [1]), scale_atoms=True)
    stiffness = curvature(atoms, np.diag([1, 0, 0]), uqpot.Calculator(SILICON, "double"))
    assert rows["C11"]["value"] == pytest.approx(
        stiffness / np.linalg.det(atoms.cell[:2, :2]) / N_PER_M, rel=0.01
    )
    rows, said = run(silicene(), "--only", "eos")
    assert rows is None and "vacuum" in said


@pytest.mark.parametrize(
    ("atoms", "cause"),
    [
        (Atoms("Si", cell=[2.3, 12, 12], pbc=True), "a wire"),
        (Atoms("Si2", [(0, 0, 0), (0, 0, 2.3)], cell=[12, 12, 12], pbc=True), "a molecule"),
        (silicene().repeat((1, 1, 2)), "2 parts"),
        (Atoms(bulk("Si"), constraint=FixBondLengths([(0, 1)])), "FixBondLengths"),
    ],
)
def test_a_structure_without_such_properties_is_refused(run, atoms, cause):
    rows, said = run(atoms, name="given.traj")
    assert rows is None and cause in said


def test_phonons_have_the_stated_masses(run):
    def highest(masses):
        rows, _ = run(Atoms(bulk("Si"), masses=masses), "--only", "phonons,elastic")
        assert [name for name in rows if name.startswith("C")] == ["C11", "C12", "C44"]
        return rows["phonon_G_highest"]["value"]

    # The optical mode at Γ is the two atoms' stretch, which has their reduced mass.
    assert highest([28.085, 56.17]) == pytest.approx(highest(None) * np.sqrt(0.75), rel=1e-4)


def test_phonons_need_no_mass_from_phonopy_and_keep_ordered_isotopes():
    calculator = LennardJones(sigma=3.0, epsilon=0.2, rc=5.0, smooth=True)
    isotopes = bulk("Pu", "fcc", a=4.7, cubic=True)
    isotopes.set_masses([238, 244, 244, 244])
    gold, plutonium, mixed = (
        Crystal.of(each) for each in (bulk("Au", a=4.7), bulk("Pu", "fcc", a=4.7), isotopes)
    )
    light, heavy = (values(each, "phonons", calculator=calculator) for each in (gold, plutonium))
    ratio = np.sqrt(gold.atoms.get_masses()[0] / plutonium.atoms.get_masses()[0])
    assert heavy["phonon_highest"] == pytest.approx(ratio * light["phonon_highest"], rel=1e-4)
    assert next(GROUPS["phonons"](mixed)).axes.lines == 12


def test_fixed_atoms_follow_the_cell_and_do_not_relax(run):
    atoms = bulk("Si", a=5.468)
    atoms.set_constraint(FixAtoms([0, 1]))
    rows, said = run(atoms, name="POSCAR")
    assert "2 of 2 atoms are fixed" in said and "Not computed: vacancies" in said
    atoms.set_cell(atoms.cell * rows["a"]["value"] / 5.468, scale_atoms=True)
    shear = [[0, 0, 0], [0, 0, 0.5], [0, 0.5, 0]]
    clamped = curvature(atoms, shear, uqpot.Calculator(SILICON, "double")) / atoms.get_volume()
    assert rows["C44"]["value"] == pytest.approx(clamped / units.GPa, rel=0.01)
    atoms.set_constraint(FixAtoms([0]))
    free, said = run(atoms, "--only", "elastic", name="POSCAR")
    assert "One atom is fixed" in said and free["C44"]["value"] < 0.9 * rows["C44"]["value"]


def test_a_fixed_direction_turns_with_the_structure():
    slab = fcc111("Cu", (1, 1, 3), a=3.8, vacuum=6)
    thickness = np.ptp(slab.positions[:, 2])
    slab.rotate("z", "x", rotate_cell=True)
    slab.set_constraint([FixCartesian(k, (True, False, False)) for k in range(3)])
    found = values(Crystal.relaxed_from(slab, EMT()), "lattice")
    assert found["thickness"] == pytest.approx(thickness) and found["a"] < 2.55


def alloy(first, second, share):
    sites, options = [(0, 0, 0)] * 2, {"occupancies": [1 - share, share], "onduplicates": "keep"}
    return from_group(
        [first, second], sites, spacegroup=225, cellpar=[3.7] * 3 + [90] * 3, **options
    )


def test_a_random_supercell_has_the_average_crystals_symmetry(monkeypatch):
    monkeypatch.setattr(crystals, "_RANDOM_SITES", 16)
    crystal = Crystal.relaxed_from(alloy("Cu", "Au", 0.25), EMT())
    found, atoms = values(crystal, "lattice", "elastic"), crystal.relaxed(EMT())
    assert atoms.symbols.formula == "Cu12Au4" and len(found) == 8
    assert [found[k] for k in "abc"] == pytest.approx([(4 * found["volume"]) ** (1 / 3)] * 3, 1e-3)
    along = [curvature(atoms, np.diag(axis)) / atoms.get_volume() for axis in np.eye(3)]
    assert found["C11"] == pytest.approx(np.mean(along) / units.GPa, rel=0.005)


def test_an_alloy_is_never_its_commonest_element(run, learned, monkeypatch):
    rows, said = run(alloy("Si", "Ge", 0.4), name="alloy.cif")
    assert rows is None and "Ge, an element that the model does not know" in said
    with pytest.raises(uqpot.InputError, match="partial occupancies"):
        uqpot.propagate(SILICON, lambda each: each.get_potential_energy(read("alloy.cif")))

    monkeypatch.setattr(crystals, "_RANDOM_SITES", 32)
    learned().save("alloy.uqpot")
    words = "--only", "lattice,phonons"
    rows, said = run(alloy("Cu", "Au", 0.375), *words, name="alloy.cif", model="alloy.uqpot")
    assert "Au12Cu20" in said and "Not computed: phonons" in said
    truth = values(Crystal.relaxed_from(read("alloy.cif"), EMT()), "lattice")["a"]
    assert rows["a"]["value"] == pytest.approx(truth, abs=0.04) and truth > 3.59 + 0.15
    assert "random supercell" in rows["a"]["note"]


def test_a_saddle_point_is_said_to_be_one(run):
    fcc, bcc, simple = (
        Crystal.relaxed_from(bulk("Cu", name, a=a), EMT())
        for name, a in (("fcc", 3.6), ("bcc", 2.86), ("sc", 2.4))
    )
    assert fcc.instability(EMT()) < 1e-5 and simple.instability(EMT()) > 0.1
    notes = [next(GROUPS["elastic"](each)).caveat(EMT()) for each in (fcc, bcc)]
    assert notes == ["", "unstable to strain"]  # EMT gives bcc a C12 above its C11.
    rows, said = run(bulk("Si", "hcp", a=2.74), "--only", "lattice")
    assert "saddle point" in said and "unstable" in rows["a"]["note"]
