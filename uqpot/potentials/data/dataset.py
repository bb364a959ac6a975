"""The first stages of training: read the frames, screen them, and split them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np
from ase.data import chemical_symbols

from uqpot.descriptors.searched import Allowance, Searched
from uqpot.errors import InputError, unknown_name, warn
from uqpot.potentials.data.consistency import check_consistency
from uqpot.potentials.data.survey import elements_of
from uqpot.potentials.options import Hardware, Labels, Optimisation, TrainingOptions
from uqpot.structures.checks import screening
from uqpot.structures.checks.charge_states import check_one_state
from uqpot.structures.checks.distances import neighbour_distances
from uqpot.structures.checks.signatures import matches, signatures
from uqpot.structures.checks.splits import folds, sparing
from uqpot.structures.labels import Frame
from uqpot.structures.readers import Data

_FEWEST_TO_HOLD_OUT = 100  # frames; a tenth of fewer is too few to calibrate on
_CROSS_FOLDS, _FEWEST_FOLDS, _ENOUGH_LEFT_OUT = 4, 2, 10
_LONE = 6.0  # Å from any image
_LISTS_SHARE = 0.03  # of memory_gb, for neighbour lists
Fold = tuple[list[Frame], list[Frame]]  # the frames kept, and those left out
# How errors are measured on few frames: on as many folds as σ needs; on all; on frames that are
# held out for good, as in a search; or not at all, where an earlier fit's calibration serves.
Validation = Literal["folds", "all folds", "hold out", "none"]


class Dataset(NamedTuple):
    """σ is calibrated on ``held_out``, or with none by cross-validation over ``folds``."""

    frames: list[Frame]
    held_out: list[Frame]
    folds: Sequence[Fold] = ()
    may_train_on_all: bool = False  # once the held-out frames have measured the errors
    lone: Sequence[Frame] = ()  # isolated atoms, whose energies a fit is pinned to afterwards
    background: Sequence[Frame] = ()  # model-labelled frames, which every fit is trained on too

    @property
    def all(self) -> list[Frame]:
        return [*self.frames, *self.held_out]

    @property
    def fitted(self) -> list[Frame]:
        return [*self.frames, *self.background]


def read(data: Data | list[Frame], valid: Data | list[Frame] | None, labels: Labels) -> Dataset:
    dataset = Dataset(labels.read(data), [] if valid is None else labels.read(valid, whole=True))
    check_one_state(dataset.all)
    return dataset


def keeping_neighbours(dataset: Dataset, hardware: Hardware) -> Dataset:
    """From here on a frame's neighbours are found once, for as many frames as memory allows."""
    allowance = Allowance(_LISTS_SHARE * hardware.memory_gb * 1e9)
    frames, held_out = (
        [replace(frame, atoms=Searched.of(frame.atoms, allowance)) for frame in part]
        for part in dataset[:2]
    )
    return dataset._replace(frames=frames, held_out=held_out)


def screen(dataset: Dataset, settings: TrainingOptions) -> Dataset:
    """Refuses labels that cannot be fitted, warns of those that look wrong, and drops absurd
    energies."""
    dataset = _apart_from_lone_atoms(dataset)
    dataset = unshared(dataset)
    check_labels(dataset.frames, settings)
    absurd = set(map(id, screening.screen(dataset.all)))
    if not settings.keep_outliers:
        frames, held_out = (
            [replace(frame, energy=None) if id(frame) in absurd else frame for frame in part]
            for part in dataset[:2]
        )
        dataset = dataset._replace(frames=frames, held_out=held_out)
    check_consistency(dataset.frames, settings.stress_weight > 0, settings.keep_outliers)
    return dataset


def unshared(dataset: Dataset) -> Dataset:
    """A frame on both sides would make σ too small. It stays a validation frame, unless training
    would then lose most of its frames."""
    frames, held_out = dataset[:2]
    if not held_out:
        return dataset
    own, others = signatures(frames), signatures(held_out)
    copies = matches(own, others)
    if not len(shared := np.flatnonzero(copies >= 0)):
        return dataset
    if 2 * len(shared) <= len(frames):
        role, dataset = "validation", dataset._replace(frames=[*compress(frames, copies < 0)])
    else:
        fresh = [*compress(held_out, matches(others, own) < 0)]
        role, dataset = "training", dataset._replace(held_out=fresh)
    warn(
        f"{len(shared)} training frame(s) are also validation frames, and serve only for {role}. "
        f"The first is {frames[shared[0]].origin}, which is {held_out[copies[shared[0]]].origin}."
    )
    return dataset


def split(dataset: Dataset, seed: int, validation: Validation) -> Dataset:
    frames, few = dataset.frames, len(dataset.frames) < _FEWEST_TO_HOLD_OUT
    if dataset.held_out or validation == "none":
        return dataset
    for_good = validation == "hold out"
    if for_good or not few:
        for kept, left_out in splits(frames, 5 if few else 10, seed, required=few, by_group=True):
            return dataset._replace(frames=kept, held_out=left_out, may_train_on_all=not for_good)
    found: list[Fold] = []
    for fold in splits(frames, _CROSS_FOLDS, seed, required=True):
        is_short = (
            len(found) < _FEWEST_FOLDS or sum(len(out) for _, out in found) < _ENOUGH_LEFT_OUT
        )
        if is_short or validation == "all folds":
            found.append(fold)
    return dataset._replace(folds=found)


def splits(
    frames: Sequence[Frame],
    n_folds: int,
    seed: int,
    required: bool = False,
    by_group: bool = False,
) -> Iterator[Fold]:
    """Each fold that can be left out without losing an element or a kind of label. With
    ``by_group``, no fold takes most of a group or of a set of elements."""
    assigned, elements = folds(frames, n_folds, seed), elements_of(frames)
    for fold in np.unique(assigned):
        out = sparing(frames, assigned == fold) if by_group else assigned == fold
        kept = [frame for frame, is_out in zip(frames, out, strict=True) if not is_out]
        complete = kept and _with_forces(kept) == set(elements)
        if complete and out.any() and any(frame.energy is not None for frame in kept):
            required = False
            yield kept, [frame for frame, is_out in zip(frames, out, strict=True) if is_out]
    if required:
        raise InputError(
            "No frame can be held out to calibrate σ while the rest keep every element, energies "
            "and forces. Add frames, or give some with --valid."
        )


def is_lone(frame: Frame) -> bool:
    return len(frame.atoms) == 1 and neighbour_distances(frame, [1], _LONE).item() == _LONE


def _apart_from_lone_atoms(dataset: Dataset) -> Dataset:
    """They lie so far from the rest that a fit to both would be the worse for it. Training sets
    often list them for more elements than they use."""
    frames, held_out = ([frame for frame in part if not is_lone(frame)] for part in dataset[:2])
    if not frames:
        return dataset
    elements = elements_of(frames)
    lone = [
        replace(frame, forces=None, stress=None)
        for frame in dataset.all
        if is_lone(frame) and frame.energy is not None and frame.atoms.symbols[0] in elements
    ]
    return Dataset(frames, held_out, lone=lone)


def _with_forces(frames: Sequence[Frame]) -> set[str]:
    """The elements on which some force is a label."""
    numbers = np.unique(np.concatenate([f.atoms.numbers[f.has_force] for f in frames]))
    return {chemical_symbols[number] for number in numbers}


def check_labels(frames: Sequence[Frame], options: Optimisation) -> None:
    forces = [frame.forces for frame in frames if frame.forces is not None]
    if not forces or not np.abs(np.concatenate(forces)).max() > 1e-8:
        raise InputError("Every force is zero. Add frames with displaced atoms.")
    if lacking := set(elements_of(frames)) - _with_forces(frames):
        raise InputError(
            f"No frame has forces on {', '.join(sorted(lacking))}. Add some, as they were "
            "computed, with no constraint applied."
        )
    groups = {frame.group() or "" for frame in frames} - {""}
    for name in options.group_weights.keys() - groups:
        raise unknown_name("config_type in group_weights", name, sorted(groups))
