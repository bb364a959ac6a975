"""A round's model that learns from the corrected teacher, if that is better than learning alone."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

from ase import Atoms

from uqpot.active.config import Config
from uqpot.active.store import Store
from uqpot.active.teaching.correction import Correction
from uqpot.active.teaching.teacher import Teacher
from uqpot.active.walkers.walk import Walk
from uqpot.cluster import Runner
from uqpot.errors import UqpotWarning
from uqpot.files import fingerprint
from uqpot.optimisers.run import TrainingRun
from uqpot.potentials.data.dataset import Dataset, is_lone
from uqpot.potentials.model.potential import Model, load
from uqpot.potentials.terms.d3 import with_d3
from uqpot.potentials.train.plan import Request, make_plan
from uqpot.potentials.train.trainer import Trainer
from uqpot.potentials.train.validation import measure
from uqpot.potentials.trust.evaluation import trained_on
from uqpot.structures.checks.signatures import matches, signatures
from uqpot.structures.labels import Frame, fingerprint_of

_EARLY, _FIRST = "early", "first"  # the lessons that are explored for the teacher's own sake
_LONG_LESSON, _SHORT_LESSON = 12_000, 3000  # atoms
_DRAFT_LENGTH = 0.4  # of the usual steps, for a fit that only explores
_FEW = 0.25  # of the walkers
_HELPFUL = 0.85  # of the error without a teacher: a pupil adds some of its own


@dataclass(frozen=True)
class Pupil:
    config: Config
    store: Store
    teacher: Teacher
    structures: Sequence[Atoms]  # that the teacher labels before any is explored
    run: Runner
    explore: Callable[[Model, int], list[Walk]]
    say: Callable[[str], None]

    def model(self, plain: Model, frames: Sequence[Frame]) -> Model:
        """Of the latest round. ``plain`` was fitted to the real ``frames`` alone."""
        store, number = self.store, self.store.n_rounds
        given = fingerprint_of(Frame(each, "", None, None, None) for each in self.structures)
        inputs = fingerprint(store.training(number)["inputs"], self.teacher.maker, given)
        if store.teaching(number).get("inputs") != inputs:
            sound = trained_on(plain, frames) or frames
            taught, errors = self._taught(plain, with_d3(sound, plain.added_d3))
            record = {"inputs": inputs, "errors": errors, "helps": taught is not None}
            store.save_teaching(number, record, taught)
            shown = ", ".join(f"{name} {1e3 * error:.3g}" for name, error in errors.items())
            verdict = "" if taught else " The teacher does not help, and is dropped."
            self.say(f"Force errors in meV/Å: {shown}.{verdict}")
        return load(store.model_path(number))

    def note(self, model: Model, frames: Sequence[Atoms]) -> None:
        """Some of what the latest round has explored becomes a lesson for the next."""
        self.teacher.add_lesson(f"{self.store.n_rounds:03d}", model, frames, _SHORT_LESSON)

    def _taught(self, plain: Model, frames: list[Frame]) -> tuple[Model | None, dict[str, float]]:
        lone, real = [*filter(is_lone, frames)], [f for f in frames if not is_lone(f)]
        answers = zip(real, self._labels([frame.atoms for frame in real]), strict=True)
        pairs = [(frame, other) for frame, other in answers if other]
        errors = {"without the teacher": _error(plain)}
        if 2 * len(pairs) < len(real):
            return None, errors
        correction = Correction.fitted(pairs, self.config.settings)
        errors["the corrected teacher"] = correction.error
        if correction.error > _HELPFUL * _error(plain):
            return None, errors
        while not self.teacher.has_lesson(_FIRST):
            self._explore_with(self._fit(correction, real, lone, _DRAFT_LENGTH))
        model = self._fit(correction, real, lone, 1.0)
        errors["its pupil"] = _error(model)
        return model if _error(model) < _error(plain) else None, errors

    def _explore_with(self, draft: Model) -> None:
        """If its walkers stop, a short lesson lets a second draft go further."""
        is_second = self.teacher.has_lesson(_EARLY)
        walks = self.explore(draft, self.store.n_rounds + is_second)
        pool = [atoms for each in walks for atoms in (*each.regular, *each.uncertain)]
        if is_second or sum(each.stop is not None for each in walks) <= _FEW * len(walks):
            self.teacher.add_lesson(_FIRST, draft, pool, _LONG_LESSON)
        else:
            self.teacher.add_lesson(_EARLY, draft, pool, _SHORT_LESSON)

    def _labels(self, structures: Sequence[Atoms]) -> list[Frame | None]:
        functional = self.config.settings.add_d3
        labels = self.teacher.labels(structures, self.run)
        return [each and with_d3([each], functional)[0] for each in labels]

    def _fit(
        self, correction: Correction, real: list[Frame], lone: list[Frame], length: float
    ) -> Model:
        """The frames that test it are held out until a last, short stage, which is half theirs."""
        names = [_EARLY, _FIRST, *(f"{k:03d}" for k in range(self.store.n_rounds))]
        known = {*correction.model.elements}
        wanted = [*self.structures, *self.teacher.lessons(names)]
        wanted = [atoms for atoms in wanted if len(atoms) > 1 and {*atoms.symbols} <= known]
        self.say(f"Training on the teacher's labels of {len(wanted)} frames.")
        labels = [*filter(None, self._labels(wanted))]
        is_new = matches(signatures(labels), signatures(real)) < 0
        taught = correction.applied([*compress(labels, is_new)])

        # A frame unlike any lesson, such as a goal's O₂, would test only its own absence.
        kinds = {frozenset(frame.atoms.numbers) for frame in taught}
        fair = [
            f for f in correction.fair if frozenset(f.atoms.numbers) in kinds
        ] or correction.fair
        settings, tested = self.config.settings, {frame.origin for frame in fair}
        rest = [frame for frame in real if frame.origin not in tested]
        lone = [replace(frame, forces=None, stress=None) for frame in lone]
        dataset = Dataset(rest, fair, lone=lone, background=taught)
        plan = make_plan(Request(dataset, None, "hold out", ""), settings)
        trainer = Trainer(plan, TrainingRun(False))
        first = trainer.fit_to(dataset.fitted, None, settings, length=length)
        assert first is not None
        half_real = [*real * max(len(taught) // len(real), 1), *taught]
        last = trainer.fit_to(half_real, first, settings, finishing=True, length=length)
        source = "real labels, which the teacher's correction left out in turn"
        measured = measure(dataset, first, None, last)
        measured = measured._replace(frames=[*real, *taught], source=source, pessimistic=False)
        with warnings.catch_warnings(action="ignore", category=UqpotWarning):  # They were given.
            return trainer.frozen(measured, settings)


def _error(model: Model) -> float:
    return float(model.info["validation"]["all"]["forces"]["rmse"])
