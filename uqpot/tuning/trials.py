"""Runs trials on Ray Tune: Optuna's TPE proposes them, and ASHA stops the poor ones early."""

import logging
import math
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import optuna
import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from uqpot.errors import InputError, UqpotWarning
from uqpot.optimisers.checkpoints import Checkpoint
from uqpot.optimisers.run import TrainingRun
from uqpot.tuning.problems import SCORES, Problem
from uqpot.tuning.record import Record, Trial
from uqpot.tuning.spaces import Point, Space, distributions, settings_at

_REDUCTION, _BRACKETS = 4, 2
_QUIET = {"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "RAY_AIR_NEW_OUTPUT": "0"}


def run_trials(
    problem: Problem,
    space: Space,
    objective: str,
    record: Record,
    count: int,
    first_share: float,
    cpus: int,
    ended: Callable[[Trial], None],
) -> None:
    """Add ``count`` trials to the record. Results come back by Ray, not by a shared disk."""
    available = ray.cluster_resources()
    needed = {"CPU": cpus, "GPU": int(problem.settings.device != "cpu")}
    for name, amount in needed.items():
        if amount > available.get(name, 0):
            raise InputError(
                f"A trial needs {amount} {name}, and Ray has {available.get(name, 0)}."
            )
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # Failures are reported by `ended`.
    os.environ.update(_QUIET)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    seed = (problem.settings.seed + len(record.trials)) % 2**32
    searcher = OptunaSearch(distributions(space), metric=objective, mode="min", seed=seed)
    for trial in record.ranked(objective):
        searcher.add_evaluated_point(trial.point, trial.rungs[-1][objective])
    search = tune.TuneConfig(
        search_alg=searcher,
        scheduler=ASHAScheduler("share", objective, "min", 1, first_share, _REDUCTION, _BRACKETS),
        num_samples=count,
        max_concurrent_trials=int(min(available[k] // n for k, n in needed.items() if n)),
        reuse_actors=True,
    )
    trainable = tune.with_parameters(_trial, problem=problem, first_share=first_share)
    with tempfile.TemporaryDirectory() as scratch:
        place = tune.RunConfig(
            name=Path(scratch).name,
            storage_path=scratch,
            verbose=0,
            callbacks=[_Recorder(record, ended)],
        )
        resourced = tune.with_resources(trainable, dict(needed))
        tune.Tuner(resourced, tune_config=search, run_config=place).fit()


def _trial(point: Point, problem: Problem, first_share: float) -> None:
    """A failure is a last report with the worst of scores, which TPE then steers away from."""
    start, rungs = time.monotonic(), []
    try:
        for model, scores in _rungs(point, problem, first_share):
            rungs.append(scores)
            tune.report(scores | {"outcome": (list(rungs), time.monotonic() - start, model, None)})
    except Exception as error:
        outcome: tuple = [], time.monotonic() - start, None, str(error) or type(error).__name__
        tune.report(dict.fromkeys(SCORES, math.inf) | {"outcome": outcome})


def _rungs(
    point: Point, problem: Problem, first_share: float
) -> Iterator[tuple[bytes, dict[str, float]]]:
    warnings.simplefilter("ignore", UqpotWarning)
    settings, kept = settings_at(problem.settings, point), Checkpoint()
    if settings.combination.posterior == "ensemble":  # The best trials become its members.
        head = "noise" if settings.combination.head == "mean" else settings.combination.head
        settings = settings.changed(head=head, posterior="laplace" if head == "noise" else "point")
    for rung in range(math.ceil(-math.log(first_share, _REDUCTION) - 1e-9) + 1):
        share = min(first_share * _REDUCTION**rung, 1.0)
        model, scores = problem.attempt(settings, TrainingRun(False, kept, share))
        if not all(value is not None and math.isfinite(value) for value in scores.values()):
            raise InputError("Its validation scores are not finite.")
        yield model, scores | {"share": share}


class _Recorder(tune.Callback):
    def __init__(self, record: Record, ended: Callable[[Trial], None]) -> None:
        self._record, self._ended = record, ended

    def __reduce__(self) -> tuple[type, tuple]:
        return tune.Callback, ()  # Ray pickles its callbacks, for a resume that is not used.

    def on_trial_complete(self, iteration: int, trials: list, trial: Any, **_: Any) -> None:
        self._ended(self._record.add(trial.config, *trial.last_result.pop("outcome")))

    def on_trial_error(self, iteration: int, trials: list, trial: Any, **_: Any) -> None:
        reason = "Its worker died, or could not import uqpot."
        self._ended(self._record.add(trial.config, [], 0.0, None, reason))
