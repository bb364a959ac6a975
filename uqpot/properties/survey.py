"""A crystal's properties, each with σ and a verdict."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator

from uqpot.errors import InputError, unknown_name, warn
from uqpot.potentials.model.potential import Model
from uqpot.properties import elastic, equation_of_state, lattice, phonons
from uqpot.properties.crystal import Crystal
from uqpot.properties.dynamics.results.findings import Conditions
from uqpot.properties.dynamics.survey import (
    DYNAMIC_GROUPS,
    USUAL_GROUPS,
    Placement,
    check,
    dynamic_properties,
)
from uqpot.properties.imperfections import defects, surfaces
from uqpot.properties.propagation.frames import frames_around, worth_labelling
from uqpot.properties.propagation.propagate import UNCONVERGED, Propagated, Propagator
from uqpot.properties.relaxation import NotRelaxed
from uqpot.properties.results import Curves, Property
from uqpot.properties.scope import Remark, checked, left_out, remarks_on
from uqpot.properties.task import Task

GROUPS: dict[str, Callable[[Crystal], Iterator[Task]]] = {
    "lattice": lattice.tasks,
    "eos": equation_of_state.tasks,
    "elastic": elastic.tasks,
    "vacancies": defects.vacancies,
    "interstitials": defects.interstitials,
    "antisites": defects.antisites,
    "surfaces": surfaces.tasks,
    "phonons": phonons.tasks,
}
_WIDEST = 3  # trusted results whose structures are also offered for labelling


@dataclass(frozen=True)
class Survey:
    title: str
    crystal: Crystal | None  # if there are properties at 0 K
    properties: list[Property]
    remarks: Sequence[str] = ()  # on what the results stand for, and what is left out

    def values_by(self, calculator: Calculator) -> dict[str, float]:
        """Those at 0 K by a reference, which relaxes every start for itself."""
        if self.crystal is None:
            return {}
        crystal = self.crystal.afresh()
        return {
            quantity.name: float(value)
            for group in dict.fromkeys(
                each.group for each in self.properties if not each.is_dynamic
            )
            for task in GROUPS[group](crystal)
            for quantity, value in zip(task.quantities, task.function(calculator), strict=False)
        }

    def to_label(self) -> list[Atoms]:
        """The frames of untrusted results, and of those whose σ is the largest share of their
        value. Each names its property, and none comes twice."""
        widest = sorted(
            (each for each in self.properties if each.trusted and each.value),
            key=lambda each: -each.sigma / abs(each.value),
        )
        chosen = [each for each in self.properties if not each.trusted]
        by_task: dict[int, Property] = {}
        for each in widest:
            if each.frames:
                by_task.setdefault(id(each.frames[0]), each)
        chosen += [*by_task.values()][:_WIDEST]
        frames: dict[bytes, Atoms] = {}
        for each in chosen:
            for atoms in each.frames:
                key = np.r_[atoms.numbers, atoms.positions.ravel(), atoms.cell.array.ravel()]
                named = frames.setdefault(key.tobytes(), atoms.copy())
                named.info = {"config_type": each.group, "property": each.name} | named.info
        return list(frames.values())


def survey(
    model: Model,
    structure: Atoms,
    only: Sequence[str] | None = None,
    conditions: Conditions | None = None,
    place: Placement | None = None,
) -> Survey:
    """``only`` names some of ``GROUPS`` and ``DYNAMIC_GROUPS``. By default they are the first, or
    the usual ones of the second if ``conditions`` has temperatures."""
    conditions, place, known = (
        conditions or Conditions(),
        place or Placement(),
        [*GROUPS, *DYNAMIC_GROUPS],
    )
    for name in set(only or ()).difference(known):
        raise unknown_name("group of properties", name, known)
    names = only or (USUAL_GROUPS if conditions.temperatures else [*GROUPS])
    static, dynamic = ([each for each in own if each in names] for own in (GROUPS, DYNAMIC_GROUPS))
    if dynamic:
        check(model, dynamic, conditions, place)
    elif conditions != Conditions():
        raise InputError(
            f"{static[0]} is at 0 K and zero stress, so the options of dynamics do nothing. "
            f"Drop them, or ask for some of: {', '.join(DYNAMIC_GROUPS)}."
        )
    structure, remarks = checked(structure, model)
    found = Survey(structure.get_chemical_formula("metal", empirical=True), None, [])
    if static:
        found = _at_rest(model, structure, static, remarks)
    if dynamic:
        found.properties.extend(dynamic_properties(model, structure, dynamic, conditions, place))
    return found


def relaxed_crystal(model: Model, structure: Atoms, calculator: Calculator) -> Crystal:
    crystal = Crystal.relaxed_from(structure, calculator, model.cutoff)
    if "born_charges" in model.results and not (crystal.is_sheet or crystal.average):
        return replace(crystal, is_polar=len({*structure.numbers}) > 1)
    return crystal


def _at_rest(model: Model, structure: Atoms, groups: list[str], remarks: list[Remark]) -> Survey:
    propagator = Propagator(model)
    try:
        crystal = relaxed_crystal(model, structure, propagator.calculator)
        remarks += remarks_on(crystal, structure, propagator.calculator, model.cutoff)
    except NotRelaxed:
        raise InputError(
            "The model finds no relaxed cell near this structure. Check its lengths, which are in "
            "Å, or train on frames like it."
        ) from None
    for names, cause in left_out(crystal):
        if lost := [name for name in groups if name in names]:
            groups = [name for name in groups if name not in lost]
            remarks.append(Remark(f"Not computed: {', '.join(lost)}. {cause}"))
            if not groups:
                raise InputError(remarks[-1].text)
    for remark in remarks:
        warn(remark.text)
    tags = [each.tag for each in remarks]
    tasks = ((name, task) for name in groups for task in GROUPS[name](crystal))
    found = [each for name, task in tasks for each in _properties(propagator, name, task, tags)]
    if not found:
        raise InputError(f"{crystal.title} has one element, so it has no antisites.")
    return Survey(crystal.title, crystal, found, [each.text for each in remarks])


def _properties(
    propagator: Propagator, group: str, task: Task, tags: list[str]
) -> Iterable[Property]:
    count, curves = len(task.quantities), None
    try:
        found = propagator(task.function)
        if task.caveat is not None:
            with suppress(NotRelaxed):
                tags = [*tags, task.caveat(propagator.calculator)]
    except NotRelaxed as failure:
        unknown = np.full(count, np.nan)
        # A compound's defect also needs the vacancies, and the failure may be one of theirs.
        doubtful = [seen for seen in propagator.calculator.account().seen if seen.doubt > 1]
        frames = [*worth_labelling(propagator.calculator.model, doubtful)] if doubtful else []
        frames += frames_around(failure.start)
        found = Propagated(unknown, unknown, False, frames, UNCONVERGED)
    if task.axes is not None and np.isfinite(found.sigma).all():
        shape = len(task.axes.x), task.axes.lines
        curves = Curves(task.axes, *(v[count:].reshape(shape) for v in (found.value, found.sigma)))
    for k, (name, unit, note) in enumerate(task.quantities):
        numbers, own = (float(found.value[k]), float(found.sigma[k])), None if k else curves
        notes = ", ".join(filter(None, [note, *tags, found.reason]))
        yield Property(name, unit, *numbers, found.trusted, group, notes, found.frames, own)
