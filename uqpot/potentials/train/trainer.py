"""``uqpot.train``, as stages: read, screen, plan, split, fit, audit, calibrate and freeze."""

import warnings
from dataclasses import dataclass, field, replace
from importlib import metadata
from typing import Any

import numpy as np

from uqpot.descriptors.learned import Learned
from uqpot.errors import UqpotWarning
from uqpot.files import PathLike, fingerprint
from uqpot.optimisers.checkpoints import version_of
from uqpot.optimisers.course import Course, run_course
from uqpot.optimisers.placement import placed_on
from uqpot.potentials.data.audit import audit
from uqpot.potentials.data.batched import sample_of
from uqpot.potentials.data.dataset import Dataset, keeping_neighbours, read, screen, split
from uqpot.potentials.data.survey import widest_cell_within
from uqpot.potentials.fit.fitter import Fitter
from uqpot.potentials.fit.freezing import with_terms
from uqpot.potentials.model.limits import shortfall
from uqpot.potentials.model.model_file import Parameters
from uqpot.potentials.model.potential import Model, as_model
from uqpot.potentials.settings import Settings
from uqpot.potentials.train.plan import Batched, Plan, choose_plan
from uqpot.potentials.train.starting import decided_by
from uqpot.potentials.train.validation import cross_validated, finished, on_held_out
from uqpot.potentials.trust.calibration import Measured, calibrate_measured
from uqpot.potentials.trust.information import Information
from uqpot.potentials.trust.landmarks import landmark_arrays
from uqpot.structures.checks.signatures import signatures
from uqpot.structures.labels import Frame, fingerprint_of
from uqpot.structures.readers import Data

_AUDITS = 3  # The last only warns.
_CLUSTERED_ATOMS = 20_000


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
    if earlier is not None and not settings.in_first_format:
        settings = decided_by(earlier, settings)
    trainer = prepare(data, valid, settings, earlier)
    model = run_course(trainer, settings, checkpoint, resume, progress)
    if message := shortfall(model.parameters):
        warnings.warn(message, UqpotWarning, stacklevel=2)
    return model


def prepare(
    data: Data | list[Frame],
    valid: Data | list[Frame] | None,
    settings: Settings,
    start: Model | None = None,
    hold_out: bool = False,
    briefly: bool = False,
) -> "Trainer":
    """The stages that every method and trial shares. With ``hold_out``, none cross-validates, and
    with ``briefly`` it takes no more folds than σ needs."""
    placed_on(settings.device)  # A missing GPU is named before the files are read.
    given = keeping_neighbours(read(data, valid, settings), settings)
    sources = fingerprint_of(given.frames), fingerprint_of(given.held_out), start and start.content
    audits = 0 if settings.in_first_format else _AUDITS
    screened = screen(given, settings)
    return _planned(screened, settings, start, fingerprint(*sources), audits, briefly, hold_out)


def _planned(
    given: Dataset,
    settings: Settings,
    start: Model | None,
    fingerprint: str,
    audits: int,
    briefly: bool,
    hold_out: bool,
) -> "Trainer":
    plan = choose_plan(given, settings, start)
    dataset = split(given, settings, hold_out, briefly)
    batched = plan.batched(dataset.frames, dataset.held_out, settings)
    return Trainer(given, start, plan, dataset, batched, fingerprint, audits, briefly, hold_out)


@dataclass
class Trainer:
    """The stages that make one model. Methods trained in turn on one course share their fits."""

    given: Dataset  # before the split
    start: Model | None
    plan: Plan
    dataset: Dataset
    batched: Batched
    fingerprint: str  # of the frames and the starting model
    audits: int  # how many more fits may still find wrong labels
    briefly: bool
    hold_out: bool
    _fitter: Fitter | None = field(default=None, init=False)
    _successor: "Trainer | None" = field(default=None, init=False)

    def model(self, settings: Settings, course: Course) -> Model:
        if self._successor is None:
            fitted = self.fit(settings, course)
            self._successor = self.audit(fitted, settings, course)
        if self._successor is not None:
            return self._successor.model(settings, course)
        measured = self.measure(fitted, settings, course)
        return self.freeze(self.calibrate(measured, settings), settings)

    def audited(self, settings: Settings, course: Course) -> "Trainer":
        """A trainer whose labels a fit has checked, and that has made no fit yet."""
        trainer = self
        while trainer.audits:
            trainer = trainer.audit(trainer.fit(settings, course), settings, course) or trainer
        return replace(trainer)

    def fit(self, settings: Settings, course: Course) -> Parameters:
        if self._fitter is None or self._fitter.course is not course:
            self._fitter = self.plan.fitter(self.batched, course)
        return with_terms(self._fitter.fit(settings), self.plan.terms)

    def audit(self, fitted: Parameters, settings: Settings, course: Course) -> "Trainer | None":
        """If the first fit finds wrong labels, a trainer that starts again without them."""
        left, self.audits = self.audits, 0
        if not left or course.interrupted:
            return None
        sound = audit(
            Model.from_parameters(fitted), self.given, settings.keep_outliers or left == 1
        )
        if sound is None:
            return None
        course.say("Training again, without the labels that were set aside.")
        self.batched.batches.release()
        return _planned(
            sound, settings, self.start, self.fingerprint, left - 1, self.briefly, self.hold_out
        )

    def measure(self, fitted: Parameters, settings: Settings, course: Course) -> Measured:
        """A stage that Ctrl-C cuts short gives None, and leaves the fit as it was."""
        found = None
        if self.dataset.folds:
            found = cross_validated(fitted, self.plan, self.dataset, settings, course)
        elif self.dataset.lent and not course.interrupted:
            self.batched.batches.release()
            found = finished(fitted, self.plan, self.dataset, settings, course)
        return found or on_held_out(fitted, self.dataset)

    def calibrate(self, measured: Measured, settings: Settings) -> Parameters:
        return calibrate_measured(measured, with_tolerances=not settings.in_first_format)

    def freeze(self, parameters: Parameters, settings: Settings) -> Model:
        made_with: dict[str, Any] = {
            "settings": settings.identity,
            "uqpot_version": metadata.version("uqpot"),
        }
        frames = self.dataset.all if self.dataset.lent else self.dataset.frames
        sample = sample_of(frames, _CLUSTERED_ATOMS)
        if width := widest_cell_within(frames, parameters.descriptor.cutoff):
            made_with["widest_cell"] = width
        descriptor, n_atoms = parameters.descriptor, sum(len(frame.atoms) for frame in frames)
        known = [signatures([*frames, *self.dataset.lone])]
        if self.plan.start is not None and self.plan.start.signatures is not None:
            known.append(self.plan.start.signatures)
        model = Model.from_parameters(
            replace(
                parameters,
                record=parameters.record | made_with,
                landmarks=landmark_arrays(descriptor, sample, frames),
                information=Information.of(descriptor, [f.atoms for f in sample], n_atoms).arrays,
                signatures=np.unique(np.concatenate(known), axis=0),
            )
        )
        for term in parameters.terms:
            term.check(model)
        return model

    @property
    def kept(self) -> list[Frame]:
        """The frames that no audit has set aside."""
        return self.given.all if self._successor is None else self._successor.kept

    @property
    def summary(self) -> str:
        seen, (frames, held_out, *_) = self.plan.descriptor, self.dataset
        tested = f"{len(held_out)} held out" if held_out else "cross-validated"
        kind = "learned " * (seen is not self.plan.recipe)
        return (
            f"{', '.join(seen.elements)}: {len(frames)} training frames "
            f"({sum(len(frame.atoms) for frame in frames)} atoms), {tested}. "
            f"Cutoff {seen.cutoff:g} Å, {seen.width} {kind}functions per atom."
        )
