"""Campaigns with goals, beside campaigns of dynamics alone. Usage: goals.py CASE[:SEED][-]...

The cases are platinum and graphite, and a dash at the end leaves out the goals. The functions that
are goals here also show how to write one.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from ase import Atoms
from ase.build import add_adsorbate, fcc111
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from ase.mep import NEB
from ase.optimize import BFGS, FIRE
from campaigns import campaign
from common import table
from far import airebo, graphite_of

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


def hop(calculator: Any) -> float:
    start, end = (_relaxed(_slab(site), calculator) for site in ("fcc", "hcp"))
    images = [start, *(start.copy() for _ in range(3)), end]
    band = NEB(images, climb=True, allow_shared_calculator=True, method="improvedtangent")
    band.interpolate()
    for atoms in images:
        atoms.calc = calculator
    FIRE(band, logfile=None).run(0.01, 400)
    energies = [atoms.get_potential_energy() for atoms in images]
    return max(energies) - energies[0]


def c33(calculator: Any) -> float:
    tasks = elastic.tasks(Crystal.relaxed_from(graphite_of(2.46, 3.35), calculator))
    return next(each for each in tasks if each.quantities[0].name == "C33").function(calculator)[0]


CASES = {
    "platinum": (
        _slab(),
        EMT,
        {"labeller": "ase.calculators.emt:EMT", "adsorbates": "O"},
        {"goals:adsorption": (adsorption, 0.05), "goals:hop": (hop, 0.02)},
    ),
    "graphite": (graphite_of(2.46, 3.35), airebo, {"labeller": "far:airebo"}, {"C33": (c33, 4.0)}),
}


def with_goals(name: str, seed: int) -> Iterator[list]:
    structure, truth, options, goals = CASES[name]
    aims = {goal: aim for goal, (_, aim) in goals.items()}
    given = options | _EXPLORING | {"goals": aims, "seed": seed, "budget": _BUDGET}
    outcome, minutes = campaign(f"{name}-{seed}", structure, **given)
    for goal, found in outcome.goals.items():
        numbers = found.value, found.sigma, goals[goal][0](truth())
        yield [goal, seed, outcome.status, outcome.n_labels, minutes, *numbers]


def without_goals(name: str, seed: int) -> Iterator[list]:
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
        yield [goal, seed, status, labels, minutes, found.value, found.sigma, function(truth())]


def _propagated(model: uqpot.Model, function: Callable) -> Propagated:
    try:
        return uqpot.propagate(model, function)
    except (ArithmeticError, uqpot.InputError) as error:
        return Propagated(np.nan, np.nan, False, [], str(error))


def rows(word: str) -> Iterator[list]:
    name, _, seeds = word.removesuffix("-").partition(":")
    for seed in map(int, seeds or "012"):
        yield from (without_goals if word.endswith("-") else with_goals)(name, seed)


if __name__ == "__main__":
    words = sys.argv[1:] or [name + end for name in CASES for end in ("", "-")]
    header = ["Goal", "Seed", "Outcome", "Labels", "Core-minutes", "Value", "σ", "Labeller"]
    table("Goals", header, (row for word in words for row in rows(word)))
