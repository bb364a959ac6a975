"""From the names under a campaign's `goals` to ways of finding where each stands."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ase import Atoms

from uqpot.active.config import Aim, Config
from uqpot.active.goals.at_rest import standing_of
from uqpot.active.goals.standing import Standing
from uqpot.active.walkers.functions import Function, Named
from uqpot.errors import InputError, unknown_name
from uqpot.potentials.model.potential import Model
from uqpot.properties.crystal import Crystal
from uqpot.properties.dynamics.results.findings import Conditions
from uqpot.properties.dynamics.survey import Placement
from uqpot.properties.geometry.vacuum import dimensions
from uqpot.properties.scope import left_out
from uqpot.properties.survey import GROUPS, relaxed_crystal, survey
from uqpot.properties.task import Task
from uqpot.structures.labels import Frame

# From the model, the real labels, and a folder for long runs.
Goal = Callable[[Model, Sequence[Frame], Path], Standing]
_OF_DYNAMICS = {
    "density": "density|enthalpy|thermal_expansion|heat_capacity",
    "rdf": "rdf_{0}_{0}",
    "diffusion": "(diffusion|activation_energy)_{0}",
    "melting": "melting_point",
    "conductivity": "thermal_conductivity",
}
_SLOPES = "thermal_expansion", "heat_capacity", "activation_energy"


def goal_named(name: str, aim: Aim, structure: Atoms | None, config: Config) -> Goal:
    """A property is that of ``structure``. A wrong name is refused before any label is made."""
    if ":" in name:
        aim.refuse_conditions(name)
        (function := Named(name, config.home)).load()
        return lambda model, labels, _: standing_of(
            name, aim.sigma, lambda _: function, model, labels, config
        )
    if structure is None or dimensions(structure) < 2:
        raise InputError(f"The goal {name} is a property, so `structures` must begin with a solid.")
    element = f"({'|'.join(set(structure.symbols))})"
    for group, pattern in _OF_DYNAMICS.items():
        if re.fullmatch(pattern.format(element), name):
            return partial(
                _of_dynamics, name, aim, group, _conditions(name, aim, config), structure
            )
    aim.refuse_conditions(name)
    crystal, known = replace(Crystal.of(structure), is_polar=len({*structure.numbers}) > 1), []
    for group, task in _tasks(crystal):
        known += [each.name for each in task.quantities]
        if name in known:
            return partial(_of_crystal, name, aim.sigma, group, structure, config)
    raise unknown_name(f"property of {crystal.title}", name, known)


def _tasks(crystal: Crystal) -> Iterator[tuple[str, Task]]:
    undefined = {group for groups, _ in left_out(crystal) for group in groups}
    return (
        (k, task) for k, tasks in GROUPS.items() if k not in undefined for task in tasks(crystal)
    )


def _of_crystal(
    name: str,
    aim: float,
    group: str,
    structure: Atoms,
    config: Config,
    model: Model,
    labels: Sequence[Frame],
    _: Path,
) -> Standing:
    units: list[str] = []

    def result(crystal: Crystal, calculator: Any) -> float:
        for task in GROUPS[group](crystal.afresh()):
            for index, quantity in enumerate(task.quantities):
                if quantity.name == name:
                    units.append(quantity.unit)
                    return float(task.function(calculator)[index])
        raise InputError(f"Once relaxed, the structure is {crystal.title}, which has no {name}.")

    def make(calculator: Any) -> Function:
        return partial(result, relaxed_crystal(model, structure, calculator))

    standing = standing_of(name, aim, make, model, labels, config)
    return replace(standing, unit="".join(units[:1]))


def _conditions(name: str, aim: Aim, config: Config) -> Conditions:
    is_slope = name.startswith(_SLOPES)
    kelvins = aim.temperature or (config.temperatures if is_slope else [max(config.temperatures)])
    if (len(set(kelvins)) > 1) != is_slope:
        count = "two temperatures or more" if is_slope else "one temperature"
        raise InputError(f"The goal {name} needs {count}.")
    given = aim.model_dump(exclude={"sigma", "temperature"}, exclude_none=True)
    return Conditions(() if name == "melting_point" else kelvins, seed=config.seed, **given)


def _of_dynamics(
    name: str,
    aim: Aim,
    group: str,
    conditions: Conditions,
    structure: Atoms,
    model: Model,
    _: Sequence[Frame],
    folder: Path,
) -> Standing:
    """Labels narrow only the model's part of σ. Where the other is too large, the runs go on."""

    def found_with(tolerance: float) -> Any:
        own, place = conditions._replace(tolerance=tolerance), Placement(folder=folder)
        rows = survey(model, structure, [group], own, place).properties
        names = name, "_".join([group, *name.split("_")[:0:-1]])  # A pair may be turned round.
        frames = [atoms for each in rows for atoms in each.frames if not each.trusted]
        row = next(each for each in rows if each.name in names)
        return row._replace(frames=row.frames or frames or rows[0].frames)

    found = found_with(1.0)
    if found.trusted and found.sigma_model < aim.sigma < found.sigma:
        found = found_with((aim.sigma**2 - found.sigma_model**2) ** 0.5 / found.sigma_sampling / 2)
    standing = Standing(aim.sigma, found.value, found.sigma, found.trusted, unit=found.unit)
    if found.trusted and found.sigma_sampling > aim.sigma > found.sigma_model:
        return replace(standing, reason="its runs are too short. Raise the goal's `minutes`")
    return replace(standing, reason=found.note * (not found.trusted), nearby=found.frames)
