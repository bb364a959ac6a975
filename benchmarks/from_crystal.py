"""Campaigns from a bare crystal with no options, beside their labellers.

Usage: from_crystal.py [MATERIAL]...
"""

import sys
from collections.abc import Iterator

import numpy as np
import stand_ins
from ase import units
from ase.build import bulk
from ase.calculators.calculator import Calculator
from campaigns import campaign, heated
from leaving import labelled
from scipy.optimize import minimize_scalar
from stand_ins import graphite_of
from tables import Row, Table

import uqpot
from uqpot.properties.survey import survey

# The crystal, its labeller, and the repeats that give a test cell of about 200 atoms.
_CASES = {
    "W": (bulk("W"), stand_ins.tungsten, 6),
    "GaN": (bulk("GaN", "wurtzite", 3.19, c=5.19), stand_ins.tersoff, (4, 4, 3)),
    "MgO": (bulk("MgO", "rocksalt", 4.2), stand_ins.rigid_ions, 5),
    "Graphite": (graphite_of(2.46, 3.35), stand_ins.airebo, (5, 5, 2)),
}


def _optical(calculator: Calculator, a: float, axis: int) -> float:
    """In THz, of a wave along z that is 24 cubes long, with the ions swinging along ``axis``."""
    atoms = bulk("MgO", "rocksalt", a, cubic=True).repeat((1, 1, 24))
    masses, wave = atoms.get_masses(), np.cos(2 * np.pi * atoms.get_scaled_positions()[:, 2])
    moves = 0.05 * wave * np.where(atoms.numbers == 12, 1, -1) / masses
    atoms.positions[:, axis] += moves
    square = -calculator.get_forces(atoms)[:, axis] @ moves / (masses @ moves**2)
    return float(square**0.5 * 1e3 * units.fs / (2 * np.pi))


def _stacking(calculator: Calculator, a: float = 2.42) -> list[float]:
    """The spacing in Å, the binding energy in meV/atom, and C33 in GPa over strains of 1%."""

    def energy(spacing: float) -> float:
        atoms = graphite_of(a, spacing).repeat((3, 3, 1))
        return calculator.get_potential_energy(atoms) / len(atoms)

    best = minimize_scalar(energy, bounds=(3.1, 3.8)).x
    curvature = (energy(1.01 * best) + energy(0.99 * best) - 2 * energy(best)) / 1e-4
    volume = graphite_of(a, best).get_volume() / 4
    return [best, 1e3 * (energy(30) - energy(best)), curvature / volume / units.GPa]


def _results(name: str, model: uqpot.Model) -> Iterator[Row]:
    """Each with uqpot's value and the labeller's."""
    crystal, make, _ = _CASES[name]
    if name == "Graphite":
        titles = "Spacing, Å", "Binding, meV/atom", "C33, GPa"
        found = zip(titles, _stacking(uqpot.Calculator(model)), _stacking(make()), strict=True)
        yield from map(list, found)
        return
    surveyed = survey(model, crystal, ["lattice", "phonons" if name == "MgO" else "elastic"])
    if name == "MgO":
        a = minimize_scalar(
            lambda a: make().get_potential_energy(bulk("MgO", "rocksalt", a)), (4.1, 4.3)
        ).x
        truth = {"phonon_LO": _optical(make(), a, 2), "phonon_TO": _optical(make(), a, 0)}
    else:
        truth = {k: v for k, v in surveyed.values_by(make()).items() if k in ("C11", "C44")}
    for each in (p for p in surveyed.properties if p.name in truth):
        verdict = ", not trusted" * (not each.trusted)
        found = f"{each.value:#.3g} ± {each.sigma:#.2g}".replace(". ", " ").rstrip(".")
        yield [f"`{each.name}`, {each.unit}", found + verdict, float(truth[each.name])]


def rows(name: str) -> Iterator[Row]:
    """The test frames are of the model's own dynamics, in a larger cell than any that it saw."""
    crystal, make, repeats = _CASES[name]
    outcome, minutes = campaign(name, crystal, labeller=f"stand_ins:{make.__name__}")
    warm = heated(
        crystal.repeat(repeats), uqpot.Calculator(outcome.model), [300, 600, 1000], 400, 1
    )
    tested = uqpot.evaluate(outcome.model, [labelled(a, make()) for a in warm])["all"]["forces"]
    errors = 1e3 * outcome.error, 1e3 * tested["rmse"], 100 * tested["coverage"]
    for result in _results(name, outcome.model):
        yield [name, outcome.status, outcome.n_labels, minutes, *errors, *result]


_OF_FORCES = ["Crystal", "Outcome", "Labels", "Core-minutes", "Reported, meV/Å", "In 200 atoms"]
FORCES = Table(
    [*_OF_FORCES, "Covered, %"],
    rows,
    [*_CASES],
    ("MgO", "Graphite"),
    lambda found: {row[0]: row[:7] for row in found}.values(),
)
RESULTS = FORCES._replace(
    header=["Crystal", "Result", "uqpot", "The labeller"],
    summary=lambda found: ([row[0], *row[7:]] for row in found),
)

if __name__ == "__main__":
    FORCES._replace(header=[*FORCES.header, *RESULTS.header[1:]], summary=list).show(sys.argv[1:])
