"""A model of the real labels less the teacher's, which is easier to learn than either."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uqpot.errors import UqpotWarning
from uqpot.optimisers.run import TrainingRun
from uqpot.potentials.data.dataset import Dataset
from uqpot.potentials.model.potential import Model
from uqpot.potentials.settings import Settings
from uqpot.potentials.train.plan import Request, make_plan
from uqpot.potentials.train.replay import labelled_by
from uqpot.potentials.train.trainer import audited
from uqpot.structures.labels import Frame
from uqpot.uq.metrics import rms

_LOCAL = {"zbl": False, "charges": False, "dispersion": False}
_SHORTFALL = 1e-3  # of the teacher is left to the model, so that it always has something to fit


class Correction(NamedTuple):
    gain: float  # on the teacher's labels. Foundation models are too soft.
    model: Model
    # Real frames, with the error that the correction makes without them in place of its small
    # one with them. On these a pupil shows its error against the real labeller.
    fair: list[Frame]
    error: float  # of the corrected teacher's forces, on frames that it has not seen

    @classmethod
    def fitted(cls, pairs: Sequence[tuple[Frame, Frame]], given: Settings) -> "Correction":
        """``pairs`` are real labels with the teacher's."""
        rows = [
            np.array([a.forces, b.forces])[:, a.has_force] for a, b in pairs if a.has_force.any()
        ]
        true, taught = np.concatenate(rows, axis=1)
        gain = (1 - _SHORTFALL) * np.sum(true * taught) / (np.sum(taught**2) + 1e-12)
        differences = [_sum(real, -gain, other) for real, other in pairs]
        kept = {name: getattr(given, name) for name in ("seed", "device", "epochs", "memory_gb")}
        settings = Settings.resolve(None, _LOCAL | kept)
        with warnings.catch_warnings(action="ignore", category=UqpotWarning):
            # Differences need not behave as forces do, so they are not screened.
            plan = make_plan(Request(Dataset(differences, []), None, "all folds", ""), settings)
            trainer = audited(plan, settings, TrainingRun(False))
            first, dataset = trainer.fit(settings), trainer.plan.dataset
            tests = [(fit, out) for fit, _, out in trainer.folds(settings, 1.0)]
            model = Model.from_parameters(trainer.finish(first, settings) or first)
        real, fair, errors = {frame.origin: frame for frame, _ in pairs}, [], []
        for fit, frames in tests or [(first, dataset.held_out)]:
            with_them, without = (_by(each, frames) for each in (model, Model.from_parameters(fit)))
            for frame, seen, unseen in zip(frames, with_them, without, strict=True):
                fair.append(_sum(real[frame.origin], 1, _sum(seen, -1, unseen)))
                errors.append(_sum(frame, -1, unseen).known_forces)
        return cls(float(gain), model, fair, rms(np.concatenate(errors)))

    def applied(self, taught: Sequence[Frame]) -> list[Frame]:
        """A pupil's twin learns from the correction's twin, so that σ holds its doubts too."""
        return [
            replace(_sum(own, self.gain, frame), twin=_sum(own.twin or own, self.gain, frame))
            for frame, own in zip(taught, _by(self.model, taught), strict=True)
        ]


def _by(model: Model, frames: Sequence[Frame]) -> list[Frame]:
    return [*labelled_by(model, (frame.atoms for frame in frames), "The teacher's frame")]


def _sum(first: Frame, factor: float, second: Frame) -> Frame:
    """The first, with a multiple of the second's labels added. Both must have a label."""
    pairs = {k: (getattr(first, k), getattr(second, k)) for k in ("energy", "forces", "stress")}
    sums = {k: None if a is None or b is None else a + factor * b for k, (a, b) in pairs.items()}
    return replace(first, **sums)  # type: ignore[arg-type]
