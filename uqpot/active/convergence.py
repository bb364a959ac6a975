"""What a round's labels say about the model that picked them, and had not seen them."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from ase.geometry import find_mic

from uqpot.active.store import CENTRE, REPEATS, Store
from uqpot.potentials.model.potential import Model, load
from uqpot.potentials.terms.d3 import with_d3
from uqpot.structures.labels import Frame
from uqpot.uq.metrics import rms

_TARGET_SHARE, _LEAST_TARGET = 0.05, 0.01  # of the sample's RMS force, and in eV/Å
SAME_ENERGY = 0.005  # eV/atom, by which sound meshes of k-points differ in a metal


class Trial(NamedTuple):
    """Errors are force RMSEs in eV/Å, and NaN where there are too few labels to tell."""

    walkers: int
    stopped: int
    error: float  # on the random sample of the exploration
    target: float
    picks_error: float  # on the frames that were chosen for being hard
    is_offset: bool  # whether the sample's energies may have another zero than the model's

    @property
    def passed(self) -> bool:
        return not self.stopped and self.error <= self.target


def trial_of(store: Store, number: int, target: float | None, wrong: Collection[str]) -> Trial:
    """``wrong`` names the labels that training has set aside or left out."""
    summary, model = store.exploration(number), load(store.model_path(number))
    labels = {k: frame for k, frame in store.labelled(number).items() if k not in wrong}
    labels = dict(zip(labels, with_d3(labels.values(), model.added_d3), strict=True))
    drawn = list(store.picks(number))[: summary.get("sampled", 0)]
    sample = [labels.pop(name) for name in drawn if name in labels]
    error, size = _compared(model, sample if 2 * len(sample) >= len(drawn) else [])
    walks = summary.get("walks", [])
    return Trial(
        len(walks),
        sum(each["stop"] is not None for each in walks),
        error,
        target or usual_target(size),
        _compared(model, [f for f in labels.values() if REPEATS not in f.atoms.info])[0],
        _is_offset(model, sample),
    )


def usual_target(rms_force: float) -> float:
    return max(_TARGET_SHARE * rms_force, _LEAST_TARGET)


def _is_offset(model: Model, frames: Sequence[Frame]) -> bool:
    errors = [
        (model.predict(frame.atoms, ["energy"])["energy"] - frame.energy) / len(frame.atoms)
        for frame in frames
        if frame.energy is not None and CENTRE not in frame.atoms.info
    ]
    return not errors or bool(abs(np.mean(errors)) > SAME_ENERGY)


def _compared(model: Model, frames: Sequence[Frame]) -> tuple[float, float]:
    """The RMS of the force errors, and of the forces."""
    rows = []
    for frame in (each for each in frames if each.forces is not None):
        atoms, true, counted = frame.atoms, np.asarray(frame.forces), frame.has_force
        if CENTRE in atoms.info:
            offsets = atoms.positions - atoms.info[CENTRE] @ atoms.cell.array
            counted = counted & (find_mic(offsets, atoms.cell)[1] < 0.6 * model.cutoff)
        rows.append(np.stack([model.predict(atoms, ["forces"])["forces"] - true, true])[:, counted])
    errors, forces = np.concatenate(rows, axis=1) if rows else ([math.nan], [math.nan])
    return rms(np.asarray(errors)), rms(np.asarray(forces))
