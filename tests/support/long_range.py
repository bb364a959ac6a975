"""Models with random long-range terms, the terms' plain formulas, and a salt to train on."""

from dataclasses import replace

import numpy as np
from ase.build import bulk
from ase.calculators.calculator import Calculator
from ase.calculators.singlepoint import SinglePointCalculator
from ase.neighborlist import neighbor_list
from ase.stress import full_3x3_to_voigt_6_stress
from scipy.interpolate import BSpline

from support.fields import reference_energy, reference_field
from uqpot.potentials.terms.long_range import Charges, Dispersion


def with_far_terms(model, names=("charges", "dispersion")):
    """Each fit gets its own, and they are about as strong as the networks."""
    rng, n_fits, n = np.random.default_rng(0), len(model.parameters.factors), len(model.elements)
    squares = np.linspace(0, 1, 21)[:, None]
    basis = np.pad((1 - squares) ** 2 * np.cos(squares * [0, 3, 7]), ((0, 2), (0, 0)))
    weights = rng.normal(0, [0.03, 0.05, 0.1], (n_fits, n, n, 3, 3))
    fixed = np.linspace(-0.6, 0.6, n) + rng.normal(0, 0.2, (n_fits, n))
    terms = (
        Charges(np.array([2.0]), np.zeros(1), fixed, basis, weights),
        Dispersion(np.array([1.6]), rng.uniform(5, 12, (n_fits, n))),
    )
    kept = (*model.parameters.terms, *(term for term in terms if term.name in names))
    return model.from_parameters(replace(model.parameters, terms=kept))


def plain_charges(model, atoms, fit=0):
    """The charges, and the dipole moment that their transfers between neighbours make."""
    term = next(term for term in model.parameters.terms if term.name == "charges")
    kinds, count = model.descriptor.element_indices(atoms.numbers), len(atoms)
    i, j, d = neighbor_list("ijD", atoms, model.cutoff)
    knots = (np.arange(len(term.basis) + 4) - 3) / (len(term.basis) - 3) * model.cutoff**2
    functions = BSpline(knots, term.basis, 3)((d**2).sum(1))
    f, u, v = np.einsum("pn,pnk->kp", functions, term.weights[fit, kinds[i], kinds[j]])
    dipoles = np.zeros((count, 3))
    np.add.at(dipoles, i, v[:, None] * d)
    taken, fixed = f + u * (d * dipoles[i]).sum(1), term.fixed[fit, kinds]
    fixed = fixed + (atoms.info.get("charge", term.total[0]) - fixed.sum()) / count
    gains = np.bincount(i, taken, count) - np.bincount(j, taken, count)
    return fixed + gains, fixed @ atoms.positions - taken @ d


def plain_energy(model, atoms, fit=0):
    """Of one fit's long-range terms."""
    energy, kinds = 0.0, model.descriptor.element_indices(atoms.numbers)
    geometry = atoms.positions, atoms.cell.array, atoms.pbc
    for term in model.parameters.terms:
        if term.name == "charges":
            sources = plain_charges(model, atoms, fit)[0]
            energy += reference_energy(*geometry, "coulomb", term.width[0], sources)
        elif term.name == "dispersion":
            energy += reference_energy(
                *geometry, "dispersion", term.width[0], term.roots[fit, kinds]
            )
    return energy


class Salt(Calculator):
    """NaCl as clouds of charge ±1 that repel at short range."""

    implemented_properties = ("energy", "forces", "stress")

    def calculate(self, atoms=None, *_):
        super().calculate(atoms)
        charges = np.where(atoms.numbers == 11, 1.0, -1.0)
        field = reference_field(atoms.positions, atoms.cell, atoms.pbc, "coulomb", 1.2, charges)
        i, r, d = neighbor_list("idD", atoms, 3.9)
        overlap, forces = 3.9 - r, field.forces
        np.add.at(forces, i, -(0.3 * overlap**3 / r)[:, None] * d)
        energy = charges @ field.potentials / 2 + 0.075 * (overlap**4).sum() / 2
        virial = field.virial + np.einsum("p,pa,pb->ab", 0.15 * overlap**3 / r, d, d)
        stress = full_3x3_to_voigt_6_stress(virial) / -atoms.get_volume()
        self.results = {"energy": energy, "forces": forces, "stress": stress}


def salt(seed, repeat=(1, 1, 1)):
    atoms = bulk("NaCl", "rocksalt", 5.77 + 0.06 * np.sin(seed), cubic=True).repeat(repeat)
    atoms.rattle(0.1, seed=seed)
    found = {name: Salt().get_property(name, atoms) for name in Salt.implemented_properties}
    atoms.calc = SinglePointCalculator(atoms, **found)
    return atoms
