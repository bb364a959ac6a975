"""Whether energies, forces and stress are in the same units, with the same sign.

A linear potential fitted to the forces alone predicts the other two well enough to tell.
"""

import math
import warnings
from collections.abc import Sequence

import numpy as np

from uqpot.descriptors.acsf import ACSF
from uqpot.errors import InputError, UqpotWarning
from uqpot.potentials.data.functions import choose_descriptor
from uqpot.potentials.data.survey import elements_of
from uqpot.potentials.settings import Architecture
from uqpot.structures.labels import STRESS_UNITS, Frame
from uqpot.structures.peers import Peers
from uqpot.structures.readers import blaming

_ATOMS, _FRAMES, _LARGEST_FRAME = 3000, 80, 400  # the most that the fit uses
_MOST_ELEMENTS = (
    4  # The fit treats more than these as alike, or it would grow with their fourth power.
)
_CONVINCING = 0.85  # correlation between predictions and labels
_LARGEST_STRESS = 5.0  # eV/Å³, or 800 GPa


def check_consistency(frames: Sequence[Frame], use_stress: bool) -> None:
    acsf = choose_descriptor(
        frames,
        Architecture(descriptor="fast", element_blind=len(elements_of(frames)) > _MOST_ELEMENTS),
    )
    stresses = [np.abs(f.stress).max() for f in frames if f.stress is not None and use_stress]
    sample = _sample(frames)
    if sample:
        energies, predicted = _from_forces(acsf, sample)
        _check_energies(acsf, sample, energies)
        if stresses:
            _check_stress(sample, predicted)
    if stresses and np.median(stresses) > _LARGEST_STRESS:
        raise InputError(
            f"The typical stress is {np.median(stresses):.3g}, too large to be in eV/Å³. Name its "
            f"unit with --stress-unit ({', '.join(STRESS_UNITS)}), or set stress_weight to 0."
        )


def _sample(frames: Sequence[Frame]) -> list[Frame]:
    usable = [f for f in frames if f.forces is not None and len(f.atoms) <= _LARGEST_FRAME]
    order = np.random.default_rng(0).permutation(len(usable))[:_FRAMES]
    ends = np.cumsum([len(usable[k].atoms) for k in order])
    sample = [usable[k] for k in order[ends <= _ATOMS]]
    # One extreme frame would decide a correlation. Frames that all differ have no extreme.
    ordinary = list(filter(Peers(sample).include, sample))
    return ordinary if len(ordinary) > 0.7 * len(sample) else sample


def _from_forces(acsf: ACSF, frames: Sequence[Frame]) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's energy, up to a constant per atom, and its stress."""
    energy, forces, stress = [], [], []
    n_kinds = 1 if acsf.element_blind else len(acsf.elements)
    for frame in frames:
        with blaming(frame.origin):
            pairs = acsf.jacobian(frame.atoms)
        element = acsf._element_indices(frame.atoms.numbers) % n_kinds
        rows = np.zeros((len(element), n_kinds, 3, acsf.width))
        np.add.at(rows, (pairs.centres, element[pairs.centres]), pairs.derivatives)
        np.subtract.at(rows, (pairs.neighbours, element[pairs.centres]), pairs.derivatives)
        forces.append(rows.transpose(0, 2, 1, 3).reshape(3 * len(element), -1))
        is_of = np.eye(n_kinds)[element].T
        energy.append((is_of @ pairs.values).ravel())
        by_strain = np.tensordot(is_of, pairs.by_strain(), 1).reshape(-1, 6)
        stress.append(by_strain.T / (frame.atoms.cell.volume or 1.0))
    design = np.concatenate(forces)
    gram, labels = (
        design.T @ design,
        np.concatenate([np.ravel(np.asarray(f.forces)) for f in frames]),
    )
    ridge = np.diag(1e-3 * gram.diagonal() + 1e-9 * gram.diagonal().max() + 1e-30)
    weights = np.linalg.solve(gram + ridge, design.T @ labels)
    return np.array(energy) @ weights, np.array(stress) @ weights


def _check_energies(acsf: ACSF, frames: Sequence[Frame], predicted: np.ndarray) -> None:
    """Forces say little about volume, so that and the composition are regressed out."""
    rows = []
    for frame, energy in zip(frames, predicted, strict=True):
        if frame.energy is not None:
            size, indices = len(frame.atoms), acsf._element_indices(frame.atoms.numbers)
            counts = np.bincount(indices, minlength=len(acsf.elements))
            rows.append(np.array([energy, frame.energy, frame.atoms.cell.volume, *counts]) / size)
    if len(rows) < len(acsf.elements) + 10:
        return
    both, known = np.split(np.array(rows), [2], axis=1)
    ratio = _ratio(*(both - known @ np.linalg.lstsq(known, both, rcond=1e-8)[0]).T)
    if ratio is None or 0.2 < ratio < 5:
        return
    if ratio < 0:
        cause = "the forces may be gradients, with the opposite sign"
    elif ratio < 1:
        cause = "energies may be in Hartree or Rydberg or per atom, or forces in kcal/mol/Å"
    else:
        cause = "energies may be in kcal/mol or kJ/mol, or forces in Hartree/Bohr"
    warnings.warn(
        f"Energies change {ratio:.2g} times as much as the forces imply, in {frames[0].origin} "
        f"and the other frames tried: {cause}.",
        UqpotWarning,
        stacklevel=4,
    )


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


def _ratio(predicted: np.ndarray, labels: np.ndarray) -> float | None:
    """Of the labels to the predictions, if they go together."""
    lengths = np.linalg.norm(predicted), np.linalg.norm(labels)
    if min(lengths) < 1e-6 or abs(predicted @ labels) < _CONVINCING * lengths[0] * lengths[1]:
        return None
    return math.copysign(lengths[1] / lengths[0], predicted @ labels)
