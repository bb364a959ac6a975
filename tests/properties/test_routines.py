"""Each routine on EMT, against ASE's own tools, closed forms and crystallography."""

import numpy as np
import pytest
from ase import Atoms, units
from ase.build import bulk, fcc100, fcc111, hcp0001
from ase.calculators.emt import EMT
from ase.eos import EquationOfState
from ase.optimize import BFGS
from ase.phonons import Phonons
from ase.spacegroup import crystal as from_group
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import uqpot
from uqpot.properties.crystal import Crystal
from uqpot.properties.imperfections import defects, surfaces
from uqpot.properties.imperfections.voids import voids
from uqpot.properties.survey import GROUPS

COPPER = Crystal.relaxed_from(bulk("Cu"), EMT())
A = COPPER.atoms.cell[0, 0]
RUTILE = from_group(
    "TiO", [(0, 0, 0), (0.305, 0.305, 0)], spacegroup=136, cellpar=[4.6, 4.6, 3, 90, 90, 90]
)


def values(crystal, group, *wanted, calculator=None):
    return {
        quantity.name: value
        for task in GROUPS[group](crystal)
        if not wanted or task.quantities[0].name in wanted
        for quantity, value in zip(
            task.quantities, task.function(calculator or EMT()), strict=False
        )
    }


def names(atoms, group):
    crystal = Crystal.of(atoms)
    return [each.name for task in GROUPS[group](crystal) for each in task.quantities]


def energy(atoms, relax=False):
    atoms.calc = EMT()
    if relax:
        BFGS(atoms, logfile=None).run(1e-3)
    return atoms.get_potential_energy()


PER_ATOM = energy(bulk("Cu", a=A))


def test_lattice_and_equation_of_state_are_those_of_ases_fit():
    cells = [bulk("Cu", a=a) for a in np.linspace(3.53, 3.65, 9)]
    fit = EquationOfState([c.get_volume() for c in cells], [*map(energy, cells)], "birchmurnaghan")
    volume, lowest, modulus = fit.fit()
    found = values(COPPER, "lattice") | values(COPPER, "eos")
    assert found["a"] == pytest.approx((4 * volume) ** (1 / 3), abs=1e-4)
    assert found["energy"] == pytest.approx(lowest, abs=1e-5)
    assert found["bulk_modulus"] == pytest.approx(modulus / units.GPa, rel=2e-3)
    assert found["bulk_modulus_slope"] == pytest.approx(fit.eos_parameters[2], rel=0.02)


def test_any_setting_of_a_hexagonal_cell_gives_the_minimum_of_the_energy():
    best = minimize(lambda x: energy(bulk("Cu", "hcp", a=x[0], c=x[1])), [2.54, 4.14], tol=1e-7).x
    given = bulk("Cu", "hcp", a=2.6, c=4.0).repeat((2, 1, 1))
    given.rotate(37, (1, 2, 3), rotate_cell=True)
    given.rattle(5e-4)
    found = values(Crystal.relaxed_from(given, EMT()), "lattice")
    assert_allclose([found[name] for name in "abc"], best[[0, 0, 1]], atol=2e-4)


def curvature(atoms, strain, relax, step=0.004):
    total = -2 * energy(atoms.copy())
    for sign in (1, -1):
        strained = atoms.copy()
        strained.set_cell(atoms.cell @ (np.eye(3) + sign * step * np.array(strain)), True)
        total += energy(strained, relax)
    return total / step**2 / atoms.get_volume() / units.GPa


def test_elastic_constants_are_curvatures_of_the_relaxed_energy():
    crystal = Crystal.relaxed_from(bulk("Cu", "hcp", a=2.54), EMT())
    found, atoms = values(crystal, "elastic"), crystal.atoms
    for expected, strain in (
        (found["C11"], np.diag([1, 0, 0])),
        (found["C33"], np.diag([0, 0, 1])),
        (found["C11"] + found["C33"] + 2 * found["C13"], np.diag([1, 0, 1])),
        (found["C44"], [[0, 0, 0], [0, 0, 0.5], [0, 0.5, 0]]),
    ):
        assert curvature(atoms, strain, relax=True) == pytest.approx(expected, rel=0.01)
    shear, c66 = np.diag([0.5, -0.5, 0]), (found["C11"] - found["C12"]) / 2
    assert curvature(atoms, shear, relax=True) == pytest.approx(c66, rel=0.01)
    assert curvature(atoms, shear, relax=False) > 1.05 * c66


@pytest.mark.parametrize(
    ("group", "cell", "count"),
    [
        (2, [4, 5, 6, 80, 95, 105], 21),
        (10, [4, 5, 6, 90, 100, 90], 13),
        (47, [4, 5, 6, 90, 90, 90], 9),
        (83, [6, 6, 4, 90, 90, 90], 7),
        (123, [7, 7, 5, 90, 90, 90], 6),
        (147, [6, 6, 4, 90, 90, 120], 7),
        (164, [7, 7, 5, 90, 90, 120], 6),
        (191, [9, 9, 5, 90, 90, 120], 5),
        (200, [7, 7, 7, 90, 90, 90], 3),
    ],
)
def test_each_laue_class_has_its_number_of_constants(group, cell, count):
    points = [(0.11, 0.37, 0.19), (0.42, 0.09, 0.35)]
    assert (
        len(names(from_group("CuAu", points, spacegroup=group, cellpar=cell), "elastic")) == count
    )


def test_a_vacancy_and_a_dumbbell_are_those_built_by_hand():
    perfect = bulk("Cu", a=A, cubic=True).repeat(3)
    split = perfect + Atoms("Cu", [(1.1, 0, 0)])
    split.positions[0, 0] = -1.1
    found = values(COPPER, "vacancies") | values(
        COPPER, "interstitials", "interstitial_Cu_split_100"
    )
    expected = [energy(atoms, True) - len(atoms) * PER_ATOM for atoms in (perfect[1:], split)]
    assert_allclose(list(found.values()), expected, atol=1e-3)


def test_a_compounds_defects_ignore_each_elements_zero_of_energy(monkeypatch):
    class Shifted(EMT):
        def calculate(self, *args):
            super().calculate(*args)
            self.results["energy"] += 7 * self.atoms.symbols.count("Au")
            self.results["free_energy"] = self.results["energy"]

    monkeypatch.setattr(defects, "_WIDTH", 7.0)
    atoms = bulk("Cu", a=3.7, cubic=True)
    atoms.symbols[0] = "Au"
    crystal = Crystal.relaxed_from(atoms, EMT())
    plain, shifted = (
        values(crystal, "vacancies", calculator=each)
        | values(crystal, "antisites", calculator=each)
        for each in (EMT(), Shifted())
    )
    assert shifted == pytest.approx(plain | {"mu_Au": plain["mu_Au"] + 7}, abs=1e-4)
    assert plain["mu_Au"] + 3 * plain["mu_Cu"] == pytest.approx(energy(crystal.relaxed(EMT())))
    perfect = crystal.atoms.repeat(2)
    swapped = perfect.copy()
    swapped.symbols[crystal.sites["Cu"]] = "Au"
    expected = energy(swapped, True) - energy(perfect) - plain["mu_Au"] + plain["mu_Cu"]
    assert plain["antisite_Au_on_Cu"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("atoms", "clearances"),
    [
        (bulk("Cu", a=4), {"octahedral": 2, "tetrahedral": 3**0.5}),
        (bulk("Fe", a=4), {"octahedral": 2, "tetrahedral": 5**0.5}),
        (bulk("Si", a=8), {"tetrahedral": 12**0.5, "hexagonal": 11**0.5}),
        (bulk("Mg", a=8**0.5, covera=(8 / 3) ** 0.5), {"octahedral": 2, "tetrahedral": 3**0.5}),
    ],
    ids=["fcc", "bcc", "diamond", "hcp"],
)
def test_the_voids_are_the_textbooks(atoms, clearances):
    crystal, found = Crystal.of(atoms), {}
    for name, point in voids(crystal).items():
        filled = crystal.atoms + Atoms("H", [point @ crystal.atoms.cell])
        found[name] = filled.get_distances(-1, range(len(filled) - 1), mic=True).min()
    assert found == pytest.approx(clearances)


def test_symmetry_decides_which_defects_and_surfaces_there_are():
    assert names(RUTILE, "antisites") == ["antisite_O_on_Ti", "antisite_Ti_on_O"]
    planes = {name.removeprefix("surface_") for name in names(RUTILE, "surfaces")}
    assert planes == {"100", "001", "110", "101", "111"}
    disordered = bulk("Cu", cubic=True).repeat(2)
    disordered.rattle(0.1)
    with pytest.warns(uqpot.UqpotWarning, match="32 distinct defects like vacancy_Cu1"):
        assert len(names(disordered, "vacancies")) == 24


def test_surfaces_are_those_of_ases_slabs():
    found = values(COPPER, "surfaces", "surface_100", "surface_111")
    hexagonal = Crystal.relaxed_from(bulk("Cu", "hcp", a=2.54), EMT())
    found |= values(hexagonal, "surfaces", "surface_001")
    a, _, c = hexagonal.atoms.cell.lengths()
    for name, slab, per_atom in (
        ("surface_100", fcc100("Cu", (1, 1, 11), A, 8), PER_ATOM),
        ("surface_111", fcc111("Cu", (1, 1, 11), A, 8), PER_ATOM),
        ("surface_001", hcp0001("Cu", (1, 1, 11), a, c, 8), energy(hexagonal.atoms.copy()) / 2),
    ):
        expected = (energy(slab, True) - 11 * per_atom) / (2 * slab.cell.area(2))
        assert found[name] == pytest.approx(expected * 16.0218, abs=2e-3)


@pytest.mark.parametrize(
    ("atoms", "plane", "least"), [(bulk("Si"), (1, 1, 1), 3), (RUTILE, (1, 1, 0), 2)]
)
def test_a_cut_breaks_the_fewest_bonds(atoms, plane, least):
    """Silicon's shuffle plane leaves 3 bonds to an atom, and rutile's bridging oxygen keeps 2."""
    crystal = Crystal.of(atoms)
    slab = surfaces.cleaved(crystal.atoms, plane, surfaces.weakest_cut(crystal, plane), 3)
    distances = slab.repeat((2, 2, 1)).get_all_distances(mic=True)
    assert (distances < 1.15 * crystal.bond).sum(axis=1).min() - 1 == least


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_phonons_are_ases(tmp_path):
    atoms = bulk("Cu", a=A)
    phonons = Phonons(atoms, EMT(), supercell=(4, 4, 4), name=tmp_path / "phonons")
    phonons.run()
    phonons.read()
    found, points = values(COPPER, "phonons"), atoms.cell.bandpath().special_points
    for label in "XLW":
        expected = phonons.band_structure(points[label][None])[0] * 241.799  # THz
        ends = [found[f"phonon_{label}_{end}"] for end in ("lowest", "highest")]
        assert_allclose(ends, expected[[0, -1]], rtol=3e-3)
