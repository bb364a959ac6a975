"""``uqpot.train``: split the frames, fit, and calibrate on frames that the fit did not see."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib import metadata
from typing import Any

import numpy as np

from uqpot.descriptors.acsf import ACSF
from uqpot.descriptors.learned import Learned
from uqpot.errors import InputError, UqpotWarning
from uqpot.files import PathLike, fingerprint
from uqpot.optimisers.checkpoints import version_of
from uqpot.optimisers.course import Course, run_course
from uqpot.optimisers.placement import placed_on
from uqpot.potentials.calibration import calibrated, carried_over, with_tails
from uqpot.potentials.data import survey as preparation
from uqpot.potentials.data.batched import FixedSet, sample_of
from uqpot.potentials.data.consistency import check_consistency
from uqpot.potentials.evaluation import NO_GROUP, Errors, collect_errors, join_errors
from uqpot.potentials.fit import core as repulsion
from uqpot.potentials.fit.fitter import Fitter
from uqpot.potentials.fit.fixed.fitter import FixedFitter
from uqpot.potentials.fit.learned.batches import PairSet
from uqpot.potentials.fit.learned.fitter import LearnedFitter
from uqpot.potentials.fit.learned.recipe import Recipe, choose_recipe
from uqpot.potentials.model import Model, as_model
from uqpot.potentials.model_file import Parameters
from uqpot.potentials.settings import Settings
from uqpot.structures.labels import Frame, fingerprint_of
from uqpot.structures.readers import Data, blaming, read_frames
from uqpot.structures.screening import screen, warn_of_shared
from uqpot.structures.splits import folds, sparing

_FEWEST_TO_HOLD_OUT = 100  # frames; a tenth of fewer is too few to calibrate on
_CROSS_FOLDS = 4
_HEALTHY_ATOMS = 120_000  # on which the tails of σ and novelty are measured
_MATCHING_ATOMS = 8000  # on which the σ of two stages is compared


def train(
    data: Data,
    *,
    valid: Data | None = None,
    start: Model | PathLike | None = None,
    config: PathLike | None = None,
    checkpoint: PathLike | None = None,
    resume: bool = False,
    progress: bool = True,
    **options: Any,
) -> Model:
    """Train a potential with calibrated uncertainty on paths or ``ase.Atoms``.

    ``valid`` frames calibrate σ. Without them a tenth of the frames is held out for that until the
    last stage or, with under 100 frames, σ is cross-validated. ``options`` such as
    ``method``, ``cutoff`` and ``seed`` are listed in docs/training.md; ``config`` is a YAML file
    of them. Training goes on from the descriptor and weights of the model ``start``, if given.
    The same data, seed and thread count give the same model.

    Progress is kept in the file ``checkpoint``, if given, and ``resume`` goes on from it. Ctrl-C
    raises ``uqpot.TrainingInterrupted``, which holds the best model so far.
    """
    earlier = None if start is None else as_model(start)
    learned = None if earlier is None else isinstance(earlier.descriptor, Learned)
    version = version_of(checkpoint if resume else None)
    settings = Settings.resolve(config, options, learned, version)
    trainer = Trainer(data, valid, settings, earlier)
    return run_course(trainer, settings, checkpoint, resume, progress)


class Trainer:
    """Checks, splits and prepares the data once. With ``hold_out``, it never cross-validates."""

    def __init__(
        self,
        data: Data | list[Frame],
        valid: Data | list[Frame] | None,
        settings: Settings,
        start: Model | None = None,
        hold_out: bool = False,
    ) -> None:
        placed_on(settings.device)  # A missing GPU is named before the files are read.
        frames = read_frames(data, settings.label_keys, settings.units)
        held_out = [] if valid is None else read_frames(valid, settings.label_keys, settings.units)
        preparation.check_labels(frames, settings)
        self._start = start._parameters if start else None
        self._plan = _plan(frames, settings, start)
        self._seen = seen = self._plan.shape if isinstance(self._plan, Recipe) else self._plan
        self._closest = repulsion.closest_contacts(
            seen, [*frames, *held_out], settings, self._start
        )
        self.check_usable(held_out)
        screen([*frames, *held_out])
        warn_of_shared(frames, held_out, "validation")
        simple = preparation.choose_descriptor(frames, Settings(descriptor="fast"))
        check_consistency(simple, frames, settings.stress_weight > 0)
        self.fingerprint = fingerprint(
            fingerprint_of(frames), fingerprint_of(held_out), start and start._content
        )
        # Frames that the user set aside, or that a search is judged on, are never trained on.
        self._takes_back = settings.is_learned and not held_out and not hold_out
        split = partial(splits, seen.elements, seed=settings.seed)
        if not held_out and (len(frames) >= _FEWEST_TO_HOLD_OUT or hold_out):
            few = len(frames) < _FEWEST_TO_HOLD_OUT
            found = split(frames, 5 if few else 10, required=few, by_group=settings._version > 1)
            frames, held_out = next(found, (frames, []))
        self.frames, self.held_out = frames, held_out
        self._folds = [] if held_out else list(split(frames, _CROSS_FOLDS, required=True))
        self.summary = (
            f"{', '.join(seen.elements)}: {len(frames)} training frames "
            f"({sum(len(frame.atoms) for frame in frames)} atoms), {len(held_out)} held out. "
            f"Cutoff {seen.cutoff:g} Å, {seen.width} {'learned ' * settings.is_learned}functions "
            "per atom."
        )
        self.prepared = self._prepare(frames, held_out, settings)
        self._fitter: Fitter | None = None

    def check_usable(self, frames: Sequence[Frame]) -> None:
        """A fault in frames that are needed later should not wait until the fit is done."""
        for frame in frames:
            with blaming(frame.origin):
                self._seen._neighbours(frame.atoms).pairs()

    def model(self, settings: Settings, course: Course) -> Model:
        """Methods trained in turn on one ``course`` share their mean fits."""
        if self._fitter is None or self._fitter.course is not course:
            self._fitter = self._new_fitter(self.prepared, course)
        parameters = repulsion.with_core(self._fitter.fit(settings), self._closest, settings)
        if self._takes_back and self.held_out and not course.interrupted:
            return self._finished(parameters, settings, course)
        return self.calibrated(parameters, settings, self._cross_validate(settings, course))

    def _finished(self, first: Parameters, settings: Settings, course: Course) -> Model:
        """Trained on from ``first`` with the held-out frames too, once they have measured it."""
        errors = collect_errors(Model._of(first), self.held_out)
        self.prepared.batches.release()
        assert isinstance(self._plan, Recipe)
        frames = [*self.frames, *self.held_out]
        fitter = LearnedFitter(PairSet(self._plan, frames, [], settings), course, first, True)
        last = fitter.fit(settings)
        if course.interrupted:
            return self.calibrated(first, settings)
        last = repulsion.with_core(last, self._closest, settings)
        own = collect_errors(Model._of(last), sample_of(frames, _HEALTHY_ATOMS))
        common = sample_of(self.frames, _MATCHING_ATOMS)
        errors = carried_over(
            errors, *(collect_errors(Model._of(p), common) for p in (first, last))
        )
        source = "frames held out until the last stage"
        return self._model_of(last, settings, frames, errors, source, join_errors([errors, own]))

    def calibrated(
        self, parameters: Parameters, settings: Settings, folds: Sequence[Errors] = ()
    ) -> Model:
        raw = Model._of(parameters)
        if folds:
            source = "cross-validation"
            errors = healthy = join_errors(folds)
        elif self.held_out:
            source, errors = "held-out frames", collect_errors(raw, self.held_out)
            own = collect_errors(raw, sample_of(self.frames, _HEALTHY_ATOMS))
            healthy = join_errors([errors, own])
        else:
            source = "training frames (so σ is too small)"
            errors = healthy = collect_errors(raw, self.frames)
        return self._model_of(parameters, settings, self.frames, errors, source, healthy)

    def _model_of(
        self,
        parameters: Parameters,
        settings: Settings,
        frames: Sequence[Frame],
        errors: Errors,
        source: str,
        healthy: Errors,
    ) -> Model:
        record = parameters.record | {
            "settings": settings.identity,
            "uqpot_version": metadata.version("uqpot"),
            "training_frames": group_counts(frames),
        }
        parameters = calibrated(replace(parameters, record=record), errors, source)
        model = Model._of(with_tails(parameters, healthy["forces"]))
        repulsion.check_dimers(model, self._closest)
        return model

    def _prepare(
        self, frames: Sequence[Frame], watched: Sequence[Frame], settings: Settings
    ) -> PairSet | FixedSet:
        if isinstance(self._plan, Recipe):
            return PairSet(self._plan, frames, watched, settings)
        return FixedSet(self._plan, frames, watched, settings)

    def _new_fitter(self, data: PairSet | FixedSet, course: Course) -> Fitter:
        if isinstance(data, PairSet):
            return LearnedFitter(data, course, self._start)
        return FixedFitter(data, course, self._start)

    def _cross_validate(self, settings: Settings, course: Course) -> list[Errors]:
        """The errors of each fold that was fitted to the end."""
        parts = []
        for number, (kept, left_out) in enumerate(self._folds, 1):
            if course.interrupted:
                break
            course.say(f"Cross-validating σ: fold {number} of {len(self._folds)}")
            with course.quietly():
                fitted = self._new_fitter(self._prepare(kept, [], settings), course).fit(settings)
            if not course.interrupted:
                parts.append(
                    collect_errors(
                        Model._of(repulsion.with_core(fitted, self._closest, settings)), left_out
                    )
                )
        return parts


def _plan(frames: Sequence[Frame], settings: Settings, start: Model | None) -> ACSF | Recipe:
    """The fixed functions, or the recipe of a learned descriptor."""
    if start is None:
        choose = choose_recipe if settings.is_learned else preparation.choose_descriptor
        return choose(frames, settings)
    descriptor, elements = start.descriptor, preparation.elements_of(frames)
    if isinstance(descriptor, Learned):
        if lost := [element for element in start.elements if element not in elements]:
            message = f"The frames hold no {', '.join(lost)}, so the new model will not either."
            warnings.warn(message, UqpotWarning, stacklevel=4)
        recipe = choose_recipe(frames, settings, descriptor.cutoff)
        return recipe._replace(shape=replace(descriptor.shape, elements=elements))
    if unknown := set(elements) ^ set(start.elements):
        raise InputError(
            f"The frames must hold the starting model's elements and no others: "
            f"{', '.join(start.elements)}. They differ in {', '.join(sorted(unknown))}. "
            "Only a learned model can take new elements."
        )
    assert isinstance(descriptor, ACSF)
    return descriptor


def splits(
    elements: Sequence[str],
    frames: Sequence[Frame],
    n_folds: int,
    seed: int,
    required: bool = False,
    by_group: bool = False,
) -> Iterator[tuple[list[Frame], list[Frame]]]:
    """Each fold that can be left out without losing an element or a kind of label. With
    ``by_group``, no fold takes most of a group or of a set of elements."""
    assigned = folds(frames, n_folds, seed)
    for fold in np.unique(assigned):
        out = sparing(frames, assigned == fold) if by_group else assigned == fold
        kept = [frame for frame, is_out in zip(frames, out, strict=True) if not is_out]
        with_forces = [frame for frame in kept if frame.forces is not None]
        complete = with_forces and set(preparation.elements_of(with_forces)) == set(elements)
        if complete and out.any() and any(frame.energy is not None for frame in kept):
            required = False
            yield kept, [frame for frame, is_out in zip(frames, out, strict=True) if is_out]
    if required:
        raise InputError(
            "No frame can be held out to calibrate σ while the rest keep every element, energies "
            "and forces. Add frames, or give some with --valid."
        )


def group_counts(frames: Sequence[Frame]) -> dict[str, int]:
    return dict(Counter(frame.group() or NO_GROUP for frame in frames))
