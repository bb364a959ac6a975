"""Names the frames whose labels disagree with a first fit, and sets aside the plainly wrong."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from ase import Atoms
from ase.data import chemical_symbols

from uqpot.errors import warn
from uqpot.potentials.data.dataset import Dataset
from uqpot.potentials.data.energy_zeros import other_zeros
from uqpot.potentials.data.residuals import Residuals, misfit, residuals
from uqpot.potentials.model.potential import Model
from uqpot.structures.checks.packing import Packings
from uqpot.structures.labels import Frame

_FEWEST_FRAMES, _MOST_SHARE, _LISTED = 12, 0.2, 60
# A residual must pass both a multiple of the usual one and a size that matters.
_FORCE_RATIO, _LEAST_FORCE = 4.0, 0.15  # of the RMS force
_ENERGY_RATIO, _LEAST_ENERGY = 15.0, 0.04  # eV/atom
_TAIL_RATIO = 15.0  # times the energy residual that a fifth of the frames exceed
_PLAIN = 1.25  # times those limits, and a frame is set aside
_SURE_FRAMES = 50  # A fit to fewer often misses one good frame that is unlike the rest.
_WILD = 3.0  # of the RMS force
# A fit whose median residual passes this share of the RMS force misses many a right label by
# several times that force. It can tell only labels that are off by as much as a wrong unit.
_ROUGH_FIT, _WRONG_UNIT = 0.3, 10.0
# A fit is no judge of a frame whose median or largest novelty passes these.
_ODD_FRAME, _ODD_ATOM = 1.0, 3.0
_SUSPECT_ATOM, _MOST_SUSPECTS, _MOST_TRIALS = 1.8, 8, 100
# Less than a real impurity changes: its own force, over the RMS, and the energy in eV.
_SAME_FORCE, _SAME_ENERGY = 0.25, (0.1, 0.7)
_RARE = 0.05  # of the frames hold a rare element, at most


class Finding(NamedTuple):
    position: int
    reason: str
    wrong: Literal["frame", "energy"] | None  # what to set aside


def audit(model: Model, dataset: Dataset, keep: bool) -> Dataset | None:
    """The dataset without what is plainly wrong, or None if it stays as it is."""
    frames = dataset.all
    if len(frames) < _FEWEST_FRAMES:
        return None
    found = residuals(model, frames)
    # Another zero bends the fit, which can then judge no more.
    if offset := other_zeros(frames, np.where(_familiar(found), found.energies, np.nan)):
        wrong = {} if keep else {k: Finding(k, "", "energy") for k in offset}
    else:
        wrong = _judged(model, frames, found, keep)
    if not wrong:
        return None

    def sound(first: int, part: Sequence[Frame]) -> list[Frame]:
        return [
            replace(frame, energy=None) if k in wrong else frame
            for k, frame in enumerate(part, first)
            if k not in wrong or (wrong[k].wrong == "energy" and frame.forces is not None)
        ]

    return dataset._replace(
        frames=sound(0, dataset.frames), held_out=sound(len(dataset.frames), dataset.held_out)
    )


def _judged(
    model: Model, frames: Sequence[Frame], found: Residuals, keep: bool
) -> dict[int, Finding]:
    """Warns of every finding, and gives those to act on."""
    packings = Packings(frames)
    holders = Counter(number for frame in frames for number in set(frame.atoms.numbers.tolist()))
    findings = {f.position: f for f in _disagreeing(found) if packings.has_like(frames[f.position])}
    for k, each in findings.items():  # An element's only frame has no others to disagree with.
        is_only = min(holders[number] for number in frames[k].atoms.numbers) == 1
        if is_only and not found.forces[k] > _WILD * found.force_rms:
            findings[k] = each._replace(wrong=None)
    findings |= {each.position: each for each in _wrong_elements(model, frames, found, holders)}
    wrong = {k: each for k, each in findings.items() if each.wrong}
    if np.nanmedian(found.forces) > _ROUGH_FIT * found.force_rms:
        wrong = {k: v for k, v in wrong.items() if found.forces[k] > _WRONG_UNIT * found.force_rms}
    if keep or not wrong or len(findings) > _MOST_SHARE * len(frames):
        _report(frames, findings, "and are kept. Check their labels")
        return {}
    # The next fit will judge the doubtful ones better, and all that a wild label has bent.
    wrong = {k: v for k, v in wrong.items() if found.forces[k] > _WILD * found.force_rms} or wrong
    _report(frames, wrong, "and are set aside. --keep-outliers keeps them")
    return wrong


def _familiar(found: Residuals) -> np.ndarray:
    return np.array(
        [np.median(own) < _ODD_FRAME and own.max() < _ODD_ATOM for own in found.novelty]
    )


def _disagreeing(found: Residuals) -> Iterator[Finding]:
    leeway = max(_SURE_FRAMES / len(found.forces), 1) ** 0.5
    forces = found.forces / np.maximum(
        _FORCE_RATIO * found.usual_forces, leeway * _LEAST_FORCE * found.force_rms
    )
    least = max(_LEAST_ENERGY, _TAIL_RATIO * np.nanquantile(abs(found.energies), 0.8))
    energies = abs(found.energies) / np.maximum(_ENERGY_RATIO * found.usual_energies, least)
    for k in np.flatnonzero(_familiar(found)).tolist():
        if forces[k] > 1:
            sizes = f"{found.forces[k]:.2g} eV/Å RMS, where {found.usual_forces[k]:.2g} is usual"
            yield Finding(k, f"forces off by {sizes}", "frame" if forces[k] > _PLAIN else None)
        elif energies[k] > 1:
            sizes = (
                f"{found.energies[k]:+.2g} eV/atom, where {found.usual_energies[k]:.2g} is usual"
            )
            yield Finding(k, f"energy off by {sizes}", "energy" if energies[k] > _PLAIN else None)


def _wrong_elements(
    model: Model, frames: Sequence[Frame], found: Residuals, holders: Counter[int]
) -> Iterator[Finding]:
    """A fit learns a few mislabelled atoms by heart. But they look new to it, and with their true
    element it predicts the frame's labels, which it could not for a real impurity."""
    common = [number for number, count in holders.items() if count > _RARE * len(frames)]
    too_rough = np.median(found.usual_forces) > _SAME_FORCE / 2 * found.force_rms
    if len(holders) == 1 or not common or too_rough:
        return
    oddness = [
        np.where(np.isin(frame.atoms.numbers, common), own, np.inf)
        for frame, own in zip(frames, found.novelty, strict=True)
    ]
    predictor = model.predictor("double")

    def novelty(k: int, atoms: Atoms, atom: int, number: int) -> float:
        atoms.numbers[atom] = number
        if np.array_equal(atoms.numbers, frames[k].atoms.numbers):
            return found.novelty[k][atom]
        return predictor.predict(atoms, ["novelty"])["novelty"][atom]

    for k in np.argsort([-own.max() for own in oddness])[:_MOST_TRIALS].tolist():
        frame, atoms, odd = frames[k], frames[k].atoms.copy(), oddness[k]
        if frame.forces is None or frame.energy is None:
            continue
        for atom in np.argsort(-odd)[: min(np.sum(odd > _SUSPECT_ATOM), _MOST_SUSPECTS)]:
            atoms.numbers[atom] = min(common, key=lambda number: novelty(k, atoms, atom, number))
        changed = np.flatnonzero(atoms.numbers != frame.atoms.numbers)
        if not (len(changed) and frame.has_force[changed].all()):
            continue
        out = predictor.predict(atoms, ["forces"])
        forces, energy = misfit(frame, out)
        local = np.sqrt(np.mean((out["forces"] - frame.forces)[changed] ** 2))
        energy -= found.zeros[atoms.numbers].mean()
        usual = max(found.usual_forces[k], found.forces[k])
        same_forces = forces < 1.5 * usual and local < min(4 * usual, _SAME_FORCE * found.force_rms)
        allowed = np.clip(4 * found.usual_energies[k] * len(atoms), *_SAME_ENERGY)
        if same_forces and abs(energy) * len(atoms) < allowed:
            old, new = (chemical_symbols[each.numbers[changed[0]]] for each in (frame.atoms, atoms))
            yield Finding(
                k, f"its labels are those of atom {changed[0]} as {new}, not {old}", "frame"
            )


def _report(frames: Sequence[Frame], findings: dict[int, Finding], verdict: str) -> None:
    lines = [f"\n  {frames[k].origin}: {findings[k].reason}" for k in sorted(findings)]
    if lines:
        more = "\n  and more" * (len(lines) > _LISTED)
        message = f"{len(lines)} frame(s) disagree with the rest, {verdict}:"
        warn(message + "".join(lines[:_LISTED]) + more)
