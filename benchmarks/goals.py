"""Campaigns with goals, beside campaigns of dynamics alone. Usage: goals.py CASE[:SEED][-]...

The cases are copper, platinum and graphite, and a dash at the end leaves out the goals. The
functions that are goals here also show how to write one.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from ase import Atoms
from ase.build import add_adsorbate, fcc100, fcc111
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from ase.mep import NEB
from ase.optimize import BFGS, FIRE
from campaigns import campaign
from stand_ins import airebo, graphite_of
from tables import Row, Table

import uqpot
from uqpot.properties import elastic
from uqpot.properties.crystal import Crystal
from uqpot.properties.propagation.propagate import Propagated

_BUDGET = 60
_EXPLORING = {"steps": 1000, "timestep": 2}


def _slab(site: str | None = None) -> Atoms:
    slab = fcc111("Pt", (3, 3, 3), a=3.92, vacuum=7, periodic=True)
    slab.set_constraint(FixAtoms(mask=slab.get_tags() == 3))
    if site:
        add_adsorbate(slab, "O", 1.2, site)
    del slab.info["adsorbate_info"]
    return slab


def _relaxed(atoms: Atoms, calculator: Any) -> Atoms:
    atoms.calc = calculator
    BFGS(atoms, logfile=None).run(0.005, 200)
    return atoms


def adsorption(calculator: Any) -> float:
    energies = [_relaxed(_slab(site), calculator).get_potential_energy() for site in ("fcc", None)]
    return energies[0] - energies[1] - calculator.get_potential_energy(Atoms("O"))


def _barrier(ends: Iterable[Atoms], calculator: Any) -> float:
    start, end = (_relaxed(atoms, calculator) for atoms in ends)
    images = [start, *(start.copy() for _ in range(3)), end]
    band = NEB(images, climb=True, allow_shared_calculator=True, method="improvedtangent")
    band.interpolate()
    for atoms in images:
        atoms.calc = calculator
    FIRE(band, logfile=None).run(0.01, 400)
    energies = [atoms.get_potential_energy() for atoms in images]
    return max(energies) - energies[0]


def hop(calculator: Any) -> float:
    return _barrier(map(_slab, ("fcc", "hcp")), calculator)


def _copper(site: int | None = None) -> Atoms:
    slab = fcc100("Cu", (3, 3, 3), a=3.59, vacuum=7, periodic=True)
    slab.set_constraint(FixAtoms(mask=slab.get_tags() == 3))
    if site is not None:
        add_adsorbate(slab, "Ag", 2.0, "hollow", offset=(site, 0))
    del slab.info["adsorbate_info"]
    return slab


def adatom(calculator: Any) -> float:
    return _barrier(map(_copper, (0, 1)), calculator)


def c33(calculator: Any) -> float:
    tasks = elastic.tasks(Crystal.relaxed_from(graphite_of(2.46, 3.35), calculator))
    return next(each for each in tasks if each.quantities[0].name == "C33").function(calculator)[0]


_TITLES = {
    "goals:adatom": "Hop of Ag on Cu(100), 0.02 eV",
    "goals:adsorption": "Adsorption of O on Pt(111), 0.05 eV",
    "goals:hop": "Hop of that O, 0.02 eV",
    "C33": "C33 of graphite, 4 GPa",
}
CASES = {
    "copper": (
        _copper(),
        EMT,
        {"labeller": "ase.calculators.emt:EMT", "adsorbates": "Ag"},
        {"goals:adatom": (adatom, 0.02)},
    ),
    "platinum": (
        _slab(),
        EMT,
        {"labeller": "ase.calculators.emt:EMT", "adsorbates": "O"},
        {"goals:adsorption": (adsorption, 0.05), "goals:hop": (hop, 0.02)},
    ),
    "graphite": (
        graphite_of(2.46, 3.35),
        airebo,
        {"labeller": "stand_ins:airebo"},
        {"C33": (c33, 4.0)},
    ),
}


def with_goals(name: str, seed: int) -> Iterator[Row]:
    structure, truth, options, goals = CASES[name]
    aims = {goal: aim for goal, (_, aim) in goals.items()}
    given = options | _EXPLORING | {"goals": aims, "seed": seed, "budget": _BUDGET}
    outcome, minutes = campaign(f"{name}-{seed}", structure, **given)
    for goal, found in outcome.goals.items():
        numbers = found.value, found.sigma, goals[goal][0](truth())
        yield [_TITLES[goal], seed, outcome.status, outcome.n_labels, minutes, *numbers]


def without_goals(name: str, seed: int) -> Iterator[Row]:
    """Each result with the first round's model that meets its goal, or else with the last."""
    structure, truth, options, goals = CASES[name]
    given = options | _EXPLORING | {"target": 1e-6, "seed": seed, "budget": _BUDGET}
    outcome, minutes = campaign(f"{name}-{seed}-alone", structure, **given)
    for goal, (function, aim) in goals.items():
        for path in sorted(outcome.folder.glob("rounds/*/model.uqpot")):
            found = _propagated(uqpot.load(path), function)
            if is_met := found.trusted and found.sigma <= aim:
                break
        labels = len([*outcome.folder.glob(f"labels/00[0-{int(path.parent.name) - 1}]-*.extxyz")])
        status = "dynamics alone, " + ("met" if is_met else found.reason or "too wide")
        yield [
            _TITLES[goal],
            seed,
            status,
            labels,
            minutes,
            found.value,
            found.sigma,
            function(truth()),
        ]


def _propagated(model: uqpot.Model, function: Callable) -> Propagated:
    try:
        return uqpot.propagate(model, function)
    except (ArithmeticError, uqpot.InputError) as error:
        return Propagated(np.nan, np.nan, False, [], str(error))


def rows(word: str) -> Iterator[Row]:
    name, _, seeds = word.removesuffix("-").partition(":")
    for seed in map(int, seeds or "012"):
        yield from (without_goals if word.endswith("-") else with_goals)(name, seed)


def _rounded(found: list[Row]) -> Iterator[Row]:
    """Goal by goal, and to the second digit of σ."""

    def place(row: Row) -> int:
        return [*_TITLES.values()].index(row[0].removesuffix(" †"))

    for *head, value, sigma, true in sorted(found, key=place):
        digits = int(np.clip(1 - np.floor(np.log10(np.nan_to_num(sigma, nan=1.0))), 0, 4))
        texts = f"{value:.{digits}f} ± {sigma:.{digits}f}", f"{true:.{digits}f}"
        yield [*head, *(each.replace("-", "−") for each in texts)]


_SEEDED = [f"{name}:{seed}" for name in CASES for seed in range(3)]
_HEADER = ["Goal", "Seed", "Outcome", "Labels", "Core-minutes", "uqpot", "The labeller"]
GOALS = Table(_HEADER, rows, _SEEDED, _SEEDED[3:], _rounded)

if __name__ == "__main__":
    GOALS.show(sys.argv[1:] or [each + end for each in _SEEDED for end in ("", "-")])
