"""``uqpot.train``, and the stages that lead from a plan to a model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import metadata
from typing import Any

import numpy as np

from uqpot.errors import TrainingInterrupted, warn
from uqpot.files import PathLike
from uqpot.optimisers.checkpoints import Checkpoint, begun_with
from uqpot.optimisers.run import TrainingRun
from uqpot.potentials.data.audit import audit
from uqpot.potentials.data.batched import sample_of
from uqpot.potentials.data.survey import widest_cell_within
from uqpot.potentials.fit.freezing import with_terms
from uqpot.potentials.model.limits import shortfall
from uqpot.potentials.model.model_file import Parameters
from uqpot.potentials.model.potential import Model, as_model
from uqpot.potentials.settings import Settings
from uqpot.potentials.train.distillation import TEACHER_LENGTH, TEACHERS, lessons_of
from uqpot.potentials.train.plan import Plan, make_plan, prepare
from uqpot.potentials.train.starting import SHAPING, decided_by
from uqpot.potentials.train.validation import MATCHING_ATOMS, held_out_errors, measure
from uqpot.potentials.trust.calibration import Measured, calibrate_measured, inheriting, matched
from uqpot.potentials.trust.compositions import with_open_zeros
from uqpot.potentials.trust.evaluation import Errors, collect_errors, join_errors, trained_on
from uqpot.potentials.trust.information import Information
from uqpot.potentials.trust.landmarks import CLUSTERED_ATOMS, landmark_arrays
from uqpot.potentials.trust.memory import memory_arrays
from uqpot.potentials.trust.ranges import range_arrays
from uqpot.structures.checks.signatures import signatures
from uqpot.structures.labels import Frame
from uqpot.structures.readers import Data

_AUDITS = 3  # The last only warns.
_FOLD_LENGTH = 0.5  # of the usual steps, where the spread comes from a twin of the usual length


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
    stored = begun_with(checkpoint if resume else None)
    settings = Settings.resolve(config, options, stored, earlier.parameters if earlier else None)
    if earlier is not None:
        settings = decided_by(earlier, settings)
    plan = prepare(data, valid, settings, earlier)
    # The fingerprint holds the starting model, and so whatever that decides.
    free = {k: v for k, v in settings.identity.items() if earlier is None or k not in SHAPING}
    identity = {"data": plan.request.fingerprint, **free}
    run = TrainingRun(progress, Checkpoint.open(checkpoint, identity, resume))
    run.say(plan.summary)
    with run.catching_interrupt():
        model = audited(plan, settings, run).model(settings)
    if run.interrupted:
        raise TrainingInterrupted(model.marked_unfinished())
    if message := shortfall(model.parameters):
        warn(message)
    return model


def audited(plan: Plan, settings: Settings, run: TrainingRun) -> "Trainer":
    """Fits, and plans anew without the labels that the fit shows to be wrong, until none are."""
    for number in range(1, _AUDITS + 1):
        trainer = Trainer(plan, run)
        fitted, keep = trainer.fit(settings), settings.keep_outliers or number == _AUDITS
        if run.interrupted:
            break
        if (sound := audit(Model.from_parameters(fitted), plan.request.screened, keep)) is None:
            break
        run.say("Training again, without the labels that were set aside.")
        plan.batched.batches.release()
        plan = make_plan(plan.request._replace(screened=sound), settings)
    return trainer


class Trainer:
    """Makes models of one plan. Methods that are trained in turn share their least-squares fits."""

    def __init__(self, plan: Plan, run: TrainingRun) -> None:
        self.plan, self._run = plan, run
        self._fitter = plan.kind.fitter(plan.batched, run, plan.start, plan.dataset.lone)
        self._lessons: list[Frame] = []  # of the last fit, if it was distilled
        self._fits: dict[str, Parameters] = {}

    def model(self, settings: Settings) -> Model:
        """A stage that Ctrl-C cuts short gives None, and the model does without it."""
        fitted = self.fit(settings)
        folds = self.cross_validate(settings)
        finished = self.finish(fitted, settings)
        return self.frozen(measure(self.plan.dataset, fitted, folds, finished), settings)

    def frozen(self, measured: Measured, settings: Settings) -> Model:
        calibrated = with_terms(calibrate_measured(measured), self.plan.terms)
        return freeze(calibrated, measured.frames, self.plan, settings)

    def gone_on(self, settings: Settings) -> Model:
        """For a start that has seen most of the frames, whose σ stays as it was on those."""
        plan, start = self.plan, self.plan.request.start
        assert start is not None
        frames = plan.dataset.fitted
        fitted = with_terms(inheriting(self.fit(settings), start.parameters, frames), plan.terms)
        model = freeze(fitted, frames, plan, settings)
        common = sample_of(trained_on(start, frames) or frames, MATCHING_ATOMS)
        before, after = (collect_errors(each, common) for each in (start, model))
        return Model.from_parameters(matched(model.parameters, before, after))

    def fit(self, settings: Settings) -> Parameters:
        if (key := settings.model_dump_json()) not in self._fits:
            self._lessons = []
            if self.plan.start is None and self.plan.kind.distils(self.plan.recipe, settings):
                self._fits = {key: self._distilled(settings)}
            else:
                self._fits = {key: self._with_planned(self._fitter.fit(settings))}
        return self._fits[key]

    def _distilled(self, settings: Settings) -> Parameters:
        """Only the final fits see the lessons. A fold would learn its own test frames from them."""
        plan, run = self.plan, self._run
        fitter = plan.kind.fitter(plan.batched, run, None, plan.dataset.lone, False, TEACHER_LENGTH)
        ensemble = {"method": "ensemble", "members": TEACHERS, "head": None, "posterior": None}
        teacher = self._with_planned(fitter.fit(settings.model_copy(update=ensemble)))
        if run.interrupted:
            return teacher
        run.say("Distilling their mean into one fit, on frames that it labels.")
        frames = plan.dataset.fitted
        self._lessons = lessons_of(Model.from_parameters(teacher), frames, settings.seed)
        return self.fit_to([*frames, *self._lessons], teacher, settings) or teacher

    def cross_validate(self, settings: Settings) -> Errors | None:
        """The errors of each fold's own fit, on the frames that it left out."""
        length = _FOLD_LENGTH if settings.combination.posterior == "twin" else 1.0
        parts = [held_out_errors(*each) for each in self.folds(settings, length)]
        return join_errors(parts) if parts else None

    def folds(
        self, settings: Settings, length: float
    ) -> Iterator[tuple[Parameters, list[Frame], list[Frame]]]:
        """A fit for each, with the frames that it kept and those that it left out."""
        run, folds = self._run, self.plan.dataset.folds
        for number, (kept, left_out) in enumerate(folds, 1):
            if run.interrupted:
                break
            run.say(f"Cross-validating σ: fold {number} of {len(folds)}")
            kept = [*kept, *self.plan.dataset.background]
            with run.quietly():
                fitted = self.fit_to(kept, self.plan.start, settings, length=length)
            if fitted is not None:
                yield fitted, kept, left_out

    def finish(self, fitted: Parameters, settings: Settings) -> Parameters | None:
        """Trained on for a short while, with the held-out frames too."""
        plan = self.plan
        wanted = plan.dataset.may_train_on_all and plan.kind.finishes_on_all_frames
        if self._run.interrupted or not wanted:
            return None
        plan.batched.batches.release()
        frames = [*plan.dataset.fitted, *plan.dataset.held_out, *self._lessons]
        return self.fit_to(frames, fitted, settings, finishing=True)

    def fit_to(
        self,
        frames: list[Frame],
        start: Parameters | None,
        settings: Settings,
        finishing: bool = False,
        length: float = 1.0,
    ) -> Parameters | None:
        plan, run = self.plan, self._run
        batched = plan.kind.batches(plan.recipe, frames, [], settings)
        fitter = plan.kind.fitter(batched, run, start, plan.dataset.lone, finishing, length)
        fitted = fitter.fit(settings)
        return None if run.interrupted else self._with_planned(fitted)

    def _with_planned(self, fitted: Parameters) -> Parameters:
        return replace(fitted, terms=(*self.plan.terms, *fitted.terms))


def freeze(
    parameters: Parameters, frames: Sequence[Frame], plan: Plan, settings: Settings
) -> Model:
    """With a record of how it was made, and what it must remember of its training ``frames``."""
    made_with: dict[str, Any] = {
        "settings": settings.identity,
        "uqpot_version": metadata.version("uqpot"),
    }
    sample = sample_of(frames, CLUSTERED_ATOMS)
    if width := widest_cell_within(frames, parameters.descriptor.cutoff):
        made_with["widest_cell"] = width
    descriptor, n_atoms = parameters.descriptor, sum(len(frame.atoms) for frame in frames)
    with_lone = [*frames, *plan.dataset.lone] if plan.dataset.lone else frames
    real = [frame for frame in frames if frame.twin is None]
    known = [signatures([*real, *plan.dataset.lone])]
    if plan.start is not None and plan.start.signatures is not None:
        known.append(plan.start.signatures)
    start = plan.request.start.parameters if plan.request.start else None
    model = Model.from_parameters(
        replace(
            with_open_zeros(parameters, real, start),
            record=parameters.record | made_with,
            landmarks=landmark_arrays(descriptor, sample, with_lone),
            trust=parameters.trust | range_arrays(descriptor, with_lone),
            information=Information.of(descriptor, [f.atoms for f in sample], n_atoms).arrays,
            signatures=np.unique(np.concatenate(known), axis=0),
        )
    )
    if settings.remember:
        memory = memory_arrays(model, with_lone)
        model = Model.from_parameters(replace(model.parameters, memory=memory))
    for term in parameters.terms:
        term.check(model)
    return model
