"""Whether energies, forces and stress are in the same units, with the same sign.

A linear potential fitted to the forces alone predicts the other two well enough to tell.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from uqpot.descriptors.acsf import ACSF
from uqpot.errors import InputError, warn
from uqpot.potentials.data.functions import choose_functions
from uqpot.potentials.data.survey import elements_of
from uqpot.structures.checks.distances import neighbour_distances
from uqpot.structures.checks.packing import Packings
from uqpot.structures.checks.screening import spacing
from uqpot.structures.labels import STRESS_UNITS, Frame
from uqpot.structures.readers import blaming
from uqpot.uq.metrics import rms

_ATOMS, _FRAMES, _FEWEST_FRAMES = 3000, 80, 3  # that the fit uses
_SMALL_FRAME, _LARGEST_FRAME = 400, 5000  # atoms
_MOST_ELEMENTS = 4  # The fit treats more as alike, or it would grow with their fourth power.
_CONVINCING = 0.85  # correlation between predictions and labels
_ALIKE = 0.6  # the same for one frame's forces, of which only the sign is in question
_BEYOND_CHANCE = 3  # standard errors of that correlation, which matter for a small molecule
_STEP, _SWEEPS = 0.03, 5  # Å along the forces; passes that settle the frames' signs
_BONDED = 1.2  # times the usual bond length. Further apart, atoms do sit on hilltops.
_REVERSED_SHARE = 0.15  # of the frames. The audit sets fewer aside one by one.
_MOST_FACTOR = 5  # The nearest other unit is 13.6 times as large.
_FEWEST_STEPS = 9  # between frames, beside one for each element
_LEAST_FORCE = 0.01  # eV/Å: less is a perfect crystal's noise
# Displaced atoms have this RMS force in eV/Å, and so many different shortest bonds.
_DISPLACING, _FEWEST_LENGTHS = 0.1, 4
_REACH = 6.0  # Å
_LARGEST_STRESS = 5.0  # eV/Å³, or 800 GPa


class _Linear(NamedTuple):
    """One frame's labels as linear functions of the potential's weights."""

    energy: np.ndarray  # (weights,), up to a constant per atom
    forces: np.ndarray  # (known components, weights)
    stress: np.ndarray  # (6, weights)
    curvature: np.ndarray  # (weights,), of the energy along the frame's forces


def check_consistency(frames: Sequence[Frame], use_stress: bool, lenient: bool = False) -> None:
    """With ``lenient``, forces and energies that contradict each other only draw a warning."""
    acsf = choose_functions(frames, "fast", element_blind=len(elements_of(frames)) > _MOST_ELEMENTS)
    stresses = [np.abs(f.stress).max() for f in frames if f.stress is not None and use_stress]
    if sample := _sample(frames):
        rows = [_linear(acsf, frame) for frame in sample]
        design = np.concatenate([each.forces for each in rows])
        gram = design.T @ design
        ridge = np.diag(1e-3 * gram.diagonal() + 1e-9 * gram.diagonal().max() + 1e-30)
        pulls = np.array(
            [r.forces.T @ f.known_forces.ravel() for r, f in zip(rows, sample, strict=True)]
        )
        shares = np.linalg.solve(gram + ridge, pulls.T).T  # of the weights, from each frame
        weights = shares.sum(axis=0)
        fault = _reversed_forces(sample, rows, shares @ pulls.T, shares)
        fault = fault or _unlike_energies(sample, np.array([r.energy for r in rows]) @ weights)
        if fault and not lenient:
            raise InputError(f"{fault} If the labels are right, give --keep-outliers.")
        if fault:
            warn(fault)
        if stresses:
            _check_stress(sample, np.array([each.stress for each in rows]) @ weights)
    if stresses and np.median(stresses) > _LARGEST_STRESS:
        raise InputError(
            f"The typical stress is {np.median(stresses):.3g}, too large to be in eV/Å³. Name its "
            f"unit with --stress-unit ({', '.join(STRESS_UNITS)}), or set stress_weight to 0."
        )


def _sample(frames: Sequence[Frame]) -> list[Frame]:
    """In their order. Small frames give more of them, and so serve first."""
    usable = [f for f in frames if f.forces is not None and len(f.atoms) <= _LARGEST_FRAME]
    usable = [f for f in usable if len(f.atoms) <= _SMALL_FRAME] or usable
    order = np.random.default_rng(0).permutation(len(usable))[:_FRAMES]
    count = int(np.sum(np.cumsum([len(usable[k].atoms) for k in order]) <= _ATOMS))
    sample = [usable[k] for k in np.sort(order[: max(count, _FEWEST_FRAMES)])]
    # One extreme frame would decide a correlation. Frames that all differ have no extreme.
    ordinary = list(filter(Packings(sample).has_like, sample))
    return ordinary if len(ordinary) > 0.7 * len(sample) else sample


def _linear(acsf: ACSF, frame: Frame) -> _Linear:
    n_kinds = 1 if acsf.element_blind else len(acsf.elements)
    step, moved = np.zeros((len(frame.atoms), 3)), frame.atoms.copy()
    step[frame.has_force] = _STEP * frame.known_forces / (abs(frame.known_forces).max() or 1.0)
    with blaming(frame.origin):
        pairs = acsf.jacobian(frame.atoms)
        bend = -2 * pairs.values
        for sign in 1, -1:
            moved.positions = frame.atoms.positions + sign * step
            bend += acsf.values(moved)
    element = acsf.element_indices(frame.atoms.numbers) % n_kinds
    rows = np.zeros((len(element), n_kinds, 3, acsf.width))
    np.add.at(rows, (pairs.centres, element[pairs.centres]), pairs.derivatives)
    np.subtract.at(rows, (pairs.neighbours, element[pairs.centres]), pairs.derivatives)
    is_of = np.eye(n_kinds)[element].T
    by_strain = np.tensordot(is_of, pairs.by_strain(), 1).reshape(-1, 6)
    return _Linear(
        (is_of @ pairs.values).ravel(),
        rows[frame.has_force].transpose(0, 2, 1, 3).reshape(-1, n_kinds * acsf.width),
        by_strain.T / (frame.atoms.cell.volume or 1.0),
        (is_of @ bend).ravel(),
    )


def _reversed_forces(
    frames: Sequence[Frame], rows: Sequence[_Linear], agreement: np.ndarray, shares: np.ndarray
) -> str | None:
    """Bonded atoms sit in wells. Gradients put them on hilltops, whatever the energies say.

    Each frame first takes the sign at which it agrees with the others, so that a mixture of forces
    and gradients still gives one potential. The others' potential and the frame's own share
    of the fit must then both show a hilltop."""
    signs = np.ones(len(frames))
    for k in [*range(len(frames))] * _SWEEPS:
        signs[k] = -1 if agreement[k] @ signs < agreement[k, k] * signs[k] else 1
    judged = list(map(_shows_wells, frames))
    reversed_, others = [], signs @ shares - signs[:, None] * shares
    for k in compress(range(len(frames)), judged):
        own, labels = rows[k], frames[k].known_forces.ravel()
        ratio = _ratio(
            own.forces @ others[k], labels, max(_ALIKE, _BEYOND_CHANCE / labels.size**0.5)
        )
        if ratio and max(ratio * (own.curvature @ others[k]), own.curvature @ shares[k]) < 0:
            reversed_.append(frames[k])
    if len(reversed_) < max(2, _REVERSED_SHARE * sum(judged)):
        return None
    return (
        f"The forces push bonded atoms away from their resting places in {len(reversed_)} of the "
        f"{sum(judged)} frames tried, from {reversed_[0].origin} on. They have the sign of "
        "gradients, and a force is minus the energy's gradient. Change their sign."
    )


def _shows_wells(frame: Frame) -> bool:
    """Atoms at rest, or on a lattice's sites, show no curvature."""
    lengths = np.unique(neighbour_distances(frame, [1], _REACH).round(3))
    is_displaced = len(lengths) >= _FEWEST_LENGTHS and rms(frame.known_forces) > _DISPLACING
    return is_displaced and spacing(frame) < _BONDED


def _unlike_energies(frames: Sequence[Frame], predicted: np.ndarray) -> str | None:
    """In one cell, the forces fix every difference of energy. Between cells they say little of
    the strain's part, so a mismatch there is only remarked on."""
    ratio = _energy_ratio(frames, predicted, same_cell=True)
    is_sure = ratio is not None
    ratio = ratio or _energy_ratio(frames, predicted, same_cell=False)
    if ratio is None or 1 / _MOST_FACTOR < ratio < _MOST_FACTOR:
        return None
    rule = (
        "A force is minus the energy's gradient, so one of the two has the wrong sign."
        if ratio < 0
        else "Give a whole cell's energy in eV and forces in eV/Å, or state energy_unit and "
        "forces_unit in the file. A Hartree is 27.2 eV, a Rydberg 13.6 and a kcal/mol 0.043."
    )
    fault = (
        f"Energies change {ratio:.2g} times as much as the forces imply, in {frames[0].origin} "
        f"and the other frames tried. {rule}"
    )
    if is_sure:
        return fault
    warn(fault)
    return None


def _energy_ratio(frames: Sequence[Frame], predicted: np.ndarray, same_cell: bool) -> float | None:
    """From each frame to the next of its kind: forces cannot tell a cluster's energy from a
    crystal's. Volume and composition are regressed out."""
    present = np.unique(np.concatenate([frame.atoms.numbers for frame in frames]))
    kinds = defaultdict(list)
    for frame, energy in zip(frames, predicted, strict=True):
        if frame.energy is not None and abs(frame.known_forces).max() > _LEAST_FORCE:
            atoms = frame.atoms
            cell = (atoms.cell.array * atoms.pbc[:, None]).round(3) + 0.0
            counts = (atoms.numbers[:, None] == present).sum(axis=0)
            row = [energy, frame.energy, abs(np.linalg.det(cell)), *counts]
            kind = len(atoms), atoms.pbc.tobytes(), same_cell and cell.tobytes()
            kinds[kind].append(np.array(row) / len(atoms))
    steps = [step for own in kinds.values() for step in np.diff(own, axis=0)]
    if len(steps) < len(present) + _FEWEST_STEPS:
        return None
    both, known = np.split(np.array(steps), [2], axis=1)
    both = both - known @ np.linalg.lstsq(known, both, rcond=1e-8)[0]
    if same_cell:  # The largest steps are where a wrong label or another zero would lie.
        both = both[abs(both[:, 1]) <= np.quantile(abs(both[:, 1]), 0.8)]
    return _ratio(*both.T)


def _check_stress(frames: Sequence[Frame], predicted: np.ndarray) -> None:
    """Forces fix the shear stresses far better than the pressure, so only those are compared."""
    pairs = [(p, f.stress) for p, f in zip(predicted, frames, strict=True) if f.stress is not None]
    if len(pairs) < 2:
        return
    shears = np.array(pairs)
    shears[..., :3] -= shears[..., :3].mean(axis=2, keepdims=True)
    ratio = _ratio(shears[:, 0].ravel(), shears[:, 1].ravel())
    if ratio is None or 0.1 < ratio < 10:
        return
    fitting = [name for name, unit in STRESS_UNITS.items() if ratio * unit > 0]
    name = min(fitting, key=lambda each: abs(math.log(ratio * STRESS_UNITS[each])))
    close = abs(math.log(ratio * STRESS_UNITS[name])) < 1.15
    remedy = f"If no --stress-unit was given, give --stress-unit {name}" if close else "Convert it"
    origin = next(frame.origin for frame in frames if frame.stress is not None)
    raise InputError(
        f"The stress in {origin} and other frames is {ratio:.3g} times what their forces imply, so "
        f"it is not in eV/Å³ with tension positive. {remedy}, or set stress_weight to 0."
    )


def _ratio(predicted: np.ndarray, labels: np.ndarray, least: float = _CONVINCING) -> float | None:
    """Of the labels to the predictions, if they go together."""
    lengths = np.linalg.norm(predicted), np.linalg.norm(labels)
    if min(lengths) < 1e-6 or abs(predicted @ labels) < least * lengths[0] * lengths[1]:
        return None
    return math.copysign(lengths[1] / lengths[0], predicted @ labels)
