"""Fixed atoms, masses, vacuum and occupancies hold in everything that a campaign makes."""

from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, fcc111, graphene, molecule
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms, FixBondLength, FixCartesian, FixedLine, FixedPlane, FixScaled
from ase.geometry import find_mic
from ase.io import read, write
from numpy.testing import assert_allclose
from support.campaigns import Campaign
from support.structures import alloy
from support.training import LEARNED

import uqpot
from uqpot.active.choosing.cutting import cut_cell
from uqpot.active.config import Config
from uqpot.active.fixed_atoms import fixed_in
from uqpot.active.sources import read_sources
from uqpot.active.store import Store
from uqpot.active.walkers import exploration
from uqpot.active.walkers.first_frames import first_frames
from uqpot.active.walkers.starts import starts_from

FREE = {"save": 0.001, "stop": 1e9, "temperatures": [300, 400], "steps": 30}
BY_HAND = {"data": None, "labeller": "folder", "labeller_options": {}, "budget": 24}
SLAB = fcc111("Cu", (1, 1, 2), vacuum=6)
SIGE = """data_SiGe
_cell_length_a 5.54
_cell_length_b 5.54
_cell_length_c 5.54
_cell_angle_alpha 90
_cell_angle_beta 90
_cell_angle_gamma 90
_symmetry_space_group_name_H-M 'F d -3 m'
loop_
_atom_site_label
_atom_site_type_symbol
_atom_site_fract_x
_atom_site_fract_y
_atom_site_fract_z
_atom_site_occupancy
Si1 Si 0 0 0 0.75
Ge1 Ge 0 0 0 0.25
"""


@pytest.fixture
def plain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Campaign()


def held_alloy():
    """Its cell is turned, so that LAMMPS's axes are not x, y and z."""
    atoms = alloy(70, (2, 2, 1), rattle=0.02, strain=0.01)
    atoms.rotate(40, (1, 2, 3), rotate_cell=True)
    atoms.set_constraint([FixAtoms([0, 5]), *(FixCartesian(k, (0, 0, 1)) for k in (2, 3))])
    fixed = np.zeros((len(atoms), 3), dtype=bool)
    fixed[[0, 5]] = fixed[[2, 3], 2] = True
    return atoms, fixed


@pytest.mark.parametrize(
    ("constraint", "axes"),
    [
        (FixAtoms([1]), [1, 1, 1]),
        (FixCartesian(1, (True, False, False)), [1, 0, 0]),
        (FixScaled(a=1, mask=(False, False, True), cell=SLAB.cell), [0, 0, 1]),  # T T F in a POSCAR
        (FixScaled(a=1, mask=(True, True, False), cell=SLAB.cell), [1, 1, 0]),
        (FixedPlane(1, (0, 2, 0)), [0, 1, 0]),
        (FixedLine(1, (0, 0, 1)), [1, 1, 0]),
    ],
)
def test_each_way_of_fixing_coordinates_is_understood(constraint, axes):
    slab = SLAB.copy()
    slab.set_constraint(constraint)
    assert fixed_in(slab).tolist() == [[0, 0, 0], axes]


@pytest.mark.parametrize(
    ("constraint", "cause"),
    [
        (FixBondLength(0, 1), "cannot keep its FixBondLengths"),
        (FixedLine(3, (1, 1, 0)), "atom 3 is held along a direction other than"),
        (FixAtoms(range(8)), "all its atoms are fixed"),
    ],
)
def test_a_constraint_that_cannot_be_kept_is_refused(plain, constraint, cause):
    atoms = alloy()
    atoms.set_constraint(constraint)
    write("start.traj", atoms)
    with pytest.raises(uqpot.InputError, match=f"start.traj, frame 0: .*{cause}"):
        plain.learn(structures="start.traj")


def test_fixed_atoms_stay_and_their_labels_hold_the_true_forces(campaign):
    start, fixed = held_alloy()
    write("start.extxyz", start)
    options = {"pressures": [5.0], "swaps": True, "walkers": 2, "budget": 6, "batch": 6}
    campaign.learn(train=LEARNED | {"epochs": 3}, **FREE | options)
    picks = Store(Path("run")).picks(0)
    assert len(picks) == 6
    for name, atoms in picks.items():
        assert np.array_equal(fixed_in(atoms), fixed)
        assert_allclose(atoms.cell, start.cell, atol=1e-7)
        assert_allclose(atoms.positions[fixed], start.positions[fixed], atol=1e-6)
        label = read(f"run/labels/{name}.extxyz")
        true = EMT().get_forces(Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=True))
        assert_allclose(label.get_forces(), true, atol=1e-6)
        assert np.abs(true[fixed]).min() > 1e-5
    late = max(picks.values(), key=lambda atoms: atoms.info["step"])
    assert np.abs(late.positions - start.positions)[~fixed].min() > 0


def test_a_slabs_first_frames_keep_its_fixed_layer_and_its_one_vacuum(plain):
    slab = fcc111("Cu", (1, 1, 3), vacuum=6, periodic=True)
    slab.symbols[2] = "Au"
    slab.set_constraint(FixAtoms([0]))
    write("POSCAR", slab)
    plain.learn(structures="POSCAR", vacancies=True, **BY_HAND)
    picks = Store(Path("run")).picks(0)
    assert {len(atoms) for atoms in picks.values()} == {26, 27}
    for name, atoms in picks.items():
        held = fixed_in(atoms).all(axis=1)
        assert held.sum() == 9 and set(atoms.symbols[held]) == {"Cu"}
        assert find_mic(atoms.positions[held] - slab.positions[0], slab.cell)[1].max() < 1e-6
        assert atoms.cell[2, 2] == pytest.approx(slab.cell[2, 2])
        assert not read(f"run/to-label/{name}.extxyz").constraints


def test_a_cut_cell_keeps_fixed_atoms_masses_and_the_total_charge():
    atoms = bulk("NaCl", "rocksalt", 5.6, cubic=True) * 5
    atoms.set_masses(np.arange(len(atoms)) + 1.0)
    atoms.set_initial_charges(np.where(atoms.symbols == "Na", 1, -1))
    atoms.set_constraint(FixAtoms(range(0, len(atoms), 3)))
    cell, source = cut_cell(atoms, 7, 4.0)
    assert np.array_equal(fixed_in(cell).all(axis=1), source % 3 == 0)
    assert np.array_equal(cell.get_masses(), source + 1) and cell.info["charge"] == 0
    vacancy = starts_from([atoms[:8]], None, True, False)[1].atoms
    assert (vacancy.get_initial_charges().sum(), vacancy.info["charge"]) == (-1, 0)


def test_walkers_move_with_the_stated_masses(campaign, learned):
    """In a short time an atom moves as far as its thermal speed takes it."""
    start = alloy(70, (3, 3, 3), rattle=0, strain=0)
    heavy = np.arange(len(start)) % 2 == 0
    start.set_masses(np.where(heavy, 6400, 64))
    config = Config.read(campaign.configure(**FREE | {"temperatures": 3000, "steps": 2}))
    last = exploration.walk(learned(), start, None, 1, config).regular[-1]
    moves = find_mic(last.positions - start.positions, start.cell)[1] ** 2
    assert (moves[~heavy].mean() / moves[heavy].mean()) ** 0.5 == pytest.approx(10, rel=0.3)
    assert_allclose(last.get_masses(), start.get_masses())


@pytest.mark.parametrize(("mass", "timestep"), [(1.008, 0.5), (12.0, 1.0)])
def test_the_timestep_follows_the_lightest_atom(plain, monkeypatch, mass, timestep):
    Path("c.yaml").write_text("{folder: run, structures: start.extxyz, labeller: folder}")
    monkeypatch.setattr(exploration, "_in_ase", lambda *given: ([], [], given[4].timestep, None))
    start = Atoms("CuH", [[0, 0, 0], [0, 0, 1.5]], masses=[63.5, mass])
    assert exploration.walk(None, start, None, 0, Config.read("c.yaml")).steps == timestep


def test_vacuum_is_neither_repeated_nor_put_under_pressure():
    sheet, water = graphene(vacuum=3.3), molecule("H2O", vacuum=3.2, pbc=True)
    sheet.pbc = True
    solids = [bulk("Cs", "bcc", 6.1), bulk("C", "hcp", a=2.46, c=6.7)]
    starts = starts_from([sheet, water, *solids], 9.0, False, False)
    assert [each.keeps_cell for each in starts] == [True, True, False, False]
    assert [len(each.atoms) for each in starts[:2]] == [32, 3]
    assert_allclose(starts[0].atoms.cell[2], sheet.cell[2])
    for atoms in first_frames(starts[:1], 6, None, 0):
        assert atoms.cell[2, 2] > 6.3


@pytest.mark.parametrize(
    ("crystal", "data", "least", "most"),
    [
        (bulk("Cu"), None, 7, 8),
        (bulk("MgO", "rocksalt", 4.2), None, 10, 12),
        (bulk("Cu"), (2, 2, 2), 6.4, 8),
        (bulk("Cu"), (1, 1, 1), 3, 5.2),
    ],
)
def test_cells_are_as_wide_as_the_bonding_needs_and_the_data_has(plain, crystal, data, least, most):
    write("start.extxyz", crystal)
    if data:
        atoms = alloy(0, data)
        atoms.info["energy"], atoms.arrays["forces"] = -1.0, EMT().get_forces(atoms)
        write("first.extxyz", atoms)
    config = Config.read(plain.configure(data=data and "first.extxyz"))
    (start,) = read_sources(config, Store(config.folder)).starts
    assert least <= start.atoms.cell.minkowski_reduce()[0].lengths().min() <= most


def test_partial_occupancies_give_another_random_supercell_each_time(plain):
    Path("SiGe.cif").write_text(SIGE)
    plain.learn(structures="SiGe.cif", **BY_HAND)
    frames = [read(path) for path in Path("run/to-label").iterdir()]
    assert {atoms.get_chemical_formula() for atoms in frames} == {"Ge8Si24"}
    assert len({tuple(atoms.numbers) for atoms in frames}) == len(frames) == 12


def test_walkers_and_slabs_of_a_disordered_crystal_differ_and_keep_its_shares(plain):
    text = SIGE.replace("Si", "Cu").replace("Ge", "Au").replace("F d", "F m").replace("5.54", "3.8")
    Path("CuAu.cif").write_text(text)
    options = {"structures": "CuAu.cif", "cell_width": 7, "walkers": 3, "budget": 6, "batch": 6}
    plain.learn(**FREE | options | {"steps": 1, "labeller": "folder"})
    picks = Store(Path("run")).picks(0).values()
    assert {atoms.get_chemical_formula(empirical=True) for atoms in picks} == {"AuCu3"}
    assert len({tuple(atoms.numbers) for atoms in picks}) == 3
    config = Config.read(plain.configure(surfaces=True, **options))
    slabs = [each for each in read_sources(config, Store(config.folder)).starts if each.keeps_cell]
    assert [np.mean(s.atoms.symbols == "Au") for s in slabs] == pytest.approx([0.25] * 3, abs=0.02)
