"""The results of dynamics for one structure, run here, on Ray or on Slurm."""

import math
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms

from uqpot.cluster import Runner, Task, runner
from uqpot.engines.plugin import cache_folder
from uqpot.errors import InputError
from uqpot.files import fingerprint
from uqpot.optimisers.progress import Progress
from uqpot.potentials.model.potential import Model
from uqpot.properties.crystal import Crystal
from uqpot.properties.dynamics.probe import telling_members
from uqpot.properties.dynamics.results import density, diffusion
from uqpot.properties.dynamics.results.conductivity import conductivity
from uqpot.properties.dynamics.results.findings import Conditions, Finding
from uqpot.properties.dynamics.results.isotherm import at_temperature
from uqpot.properties.dynamics.results.melting import melting_point
from uqpot.properties.dynamics.runs.cells import CRYSTALLINE, Material, order_of, supercell
from uqpot.properties.dynamics.runs.workbench import Workbench, has_lammps
from uqpot.properties.geometry.vacuum import dimensions
from uqpot.properties.results import Property
from uqpot.slurm import Slurm, check_slurm, slurm_runner
from uqpot.structures.formats.crystals.occupancy import is_disordered

USUAL_GROUPS = "density", "rdf", "diffusion"
DYNAMIC_GROUPS = (*USUAL_GROUPS, "melting", "conductivity")
_CUBIC = 195  # the first such space group
_HOTTEST, _MOST_PRESSURE, _MOST_ATOMS = 1e5, 1e4, 50_000
_SIDE_BY_SIDE = 3  # runs at one temperature

Study = Callable[[Workbench], list[Finding]]


class Placement(NamedTuple):
    """Where the runs take place."""

    cores: int | None = None  # here, or for each temperature on a cluster
    folder: Path | None = None  # which keeps the runs. By default they go once the results are in.
    ray: str | None = None
    slurm: Slurm | None = None
    progress: bool = False


def check(model: Model, groups: Sequence[str], conditions: Conditions, place: Placement) -> None:
    """Names whatever is wrong before any work is done."""
    telling_members(model)
    if not conditions.temperatures and (needy := [each for each in groups if each != "melting"]):
        raise InputError(f"{needy[0]} needs a temperature. Give --temperature, in K.")
    for kelvin in (each for each in conditions.temperatures if not 0 < each < _HOTTEST):
        raise InputError(
            f"A temperature must lie between 0 and {_HOTTEST:,.0f} K, and is {kelvin:g}."
        )
    if not abs(conditions.pressure) < _MOST_PRESSURE:
        raise InputError(f"The pressure is in GPa, and {conditions.pressure:g} is beyond any data.")
    if not (0 < conditions.minutes < math.inf and 0 < conditions.tolerance < math.inf):
        raise InputError("--minutes and --tolerance must be above 0.")
    if not (2 <= conditions.atoms <= _MOST_ATOMS and conditions.seed >= 0):
        raise InputError(f"--atoms must be from 2 to {_MOST_ATOMS:,}, and --seed 0 or more.")
    if place.ray and place.slurm:
        raise InputError("Give --ray or --slurm, and not both.")
    if place.slurm:
        check_slurm()
    if "conductivity" in groups and not has_lammps():
        raise InputError("conductivity needs LAMMPS. Install it with: pip install 'uqpot[lammps]'")


def dynamic_properties(
    model: Model, structure: Atoms, groups: Sequence[str], conditions: Conditions, place: Placement
) -> list[Property]:
    material, kelvins = _material(structure, model, conditions), sorted({*conditions.temperatures})
    studies: list[Study] = []
    given: dict[str, Any] = {"material": material, "conditions": conditions}
    if "melting" in groups:
        if not material.is_crystal:
            raise InputError("melting needs a crystal, and this structure is a liquid or a glass.")
        studies.append(partial(melting_point, **given))
    if "conductivity" in groups:
        studies += (partial(conductivity, **given, temperature=each) for each in kelvins)
    if usual := [each for each in groups if each in USUAL_GROUPS]:
        studies += (partial(at_temperature, **given, temperature=t, groups=usual) for t in kelvins)

    folder = place.folder or _own_folder(model, material, groups, conditions)
    found = [each for part in _run(studies, model, folder.absolute(), place) for each in part]
    if place.folder is None:
        shutil.rmtree(folder, ignore_errors=True)
    if len(kelvins) > 1:
        found += [
            *(density.slopes(found) if "density" in groups else ()),
            *diffusion.activation_energies(found),
        ]
    names = [*dict.fromkeys(each.name for each in found)]
    found.sort(key=lambda each: (DYNAMIC_GROUPS.index(each.group), names.index(each.name)))
    return [each.as_property() for each in found]


def _material(structure: Atoms, model: Model, conditions: Conditions) -> Material:
    if dimensions(structure, model.cutoff) < 3 or not structure.pbc.all():
        raise InputError(
            "Results of dynamics need a crystal or a liquid without vacuum. For a sheet or a slab, "
            "run your own dynamics and give it to uqpot.average."
        )
    if len(structure) > _MOST_ATOMS:
        raise InputError(
            f"The structure has over {_MOST_ATOMS:,} atoms. Give a smaller cell of it."
        )
    if structure.constraints:
        raise InputError("Results of dynamics need free atoms. Remove the structure's constraints.")
    unit, group = structure, 1
    if len(structure) < conditions.atoms or is_disordered(structure):
        crystal = Crystal.of(structure, model.cutoff)
        group = crystal.space_group
        unit = (crystal.with_masses or crystal).atoms if group > 1 or crystal.average else structure
    is_crystal = group > 1 or order_of(supercell(unit, conditions.atoms)) > CRYSTALLINE
    return Material(unit, is_crystal, group >= _CUBIC)


def _own_folder(model: Model, material: Material, *request: object) -> Path:
    """The same command finds it again after a kill."""
    unit = material.unit
    key = fingerprint(
        np.frombuffer(model.content, np.uint8), unit.numbers, unit.positions, *request
    )
    return cache_folder() / "dynamics" / key


def _run(
    studies: Sequence[Study], model: Model, folder: Path, place: Placement
) -> list[list[Finding]]:
    here, progress = len(os.sched_getaffinity(0)), Progress(place.progress)
    if not (place.ray or place.slurm):
        bench = Workbench(model, folder, place.cores or here, progress)
        return bench.side_by_side(partial(each, bench) for each in studies)
    cores = place.cores or (min(here, _SIDE_BY_SIDE) if place.ray == "local" else _SIDE_BY_SIDE)
    if place.slurm:
        cores = place.cores or place.slurm.cpus_per_task or cores
    tasks: list[Task] = [partial(_apart, each, model, folder, cores) for each in studies]
    found = {}
    with _cluster(place, folder, cores) as run:
        for index, result in run(tasks):
            if isinstance(result, Exception):
                raise InputError(f"A run was lost. The same command goes on from there. {result}")
            found[index] = result
            progress.say(f"{len(found)} of {len(tasks)} sets of runs have ended.")
    return [found[index] for index in range(len(tasks))]


@contextmanager
def _cluster(place: Placement, folder: Path, cores: int) -> Iterator[Runner]:
    if place.slurm:
        options = place.slurm.model_copy(update={"cpus_per_task": cores})
        yield partial(slurm_runner, options, folder / "slurm")
    else:
        with runner(place.ray, cores) as run:
            yield run


def _apart(study: Study, model: Model, folder: Path, cores: int) -> list[Finding]:
    return study(Workbench(model, folder, cores, Progress(True)))
