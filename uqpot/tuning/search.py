"""``uqpot tune``: a search that can be resumed, and what it leaves behind."""

import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import yaml

from uqpot.errors import InputError, unknown_name
from uqpot.files import locked, write_table, write_whole
from uqpot.optimisers.progress import Progress
from uqpot.report.tables import printable
from uqpot.tuning.importance import importance
from uqpot.tuning.problems import SCORES, Problem
from uqpot.tuning.record import Record, Trial
from uqpot.tuning.spaces import choose_space, settings_at
from uqpot.tuning.trials import run_trials
from uqpot.uq.settings import MethodSettings

OUTPUTS = ("best.uqpot", "best.yaml", "ensemble.uqpot", "trials.csv", "importance.csv")
_FEWEST_FOR_IMPORTANCE = 4
_GRACE_EPOCHS = 100  # Table 1 of Wimer et al.


@dataclass(frozen=True)
class Search:
    space: str = "uqpot"
    objective: str = "loss"
    trials: int = 32
    top: int = 10
    cpus_per_trial: int = 1

    def check(self, settings: MethodSettings) -> None:
        choose_space(self.space, settings)
        if self.objective not in SCORES:
            raise unknown_name("objective", self.objective, SCORES)

    def run(self, problem: Problem, folder: Path) -> Record:
        """Ray must be running. Trials that ended in an earlier run count, and guide the rest."""
        space, say = choose_space(self.space, problem.settings), Progress().say
        identity = {"data": problem.fingerprint, "space": space, "objective": self.objective}

        def ended(trial: Trial) -> None:
            result = trial.error or f"{self.objective} {trial.rungs[-1][self.objective]:.4g}"
            say(printable(f"Trial {trial.number}/{self.trials} {trial.status}: {result}"))

        with locked(folder):
            record = Record(folder, identity | problem.settings.identity)
            say(problem.summary)
            if (count := self.trials - len(record.trials)) > 0:
                share, cpus = self._first_share(problem.settings), self.cpus_per_trial
                run_trials(problem, space, self.objective, record, count, share, cpus, ended)
            if record.trials:
                self._write(problem, record)
        if len(record.trials) < self.trials:  # Ray Tune returns as usual after a Ctrl-C.
            say("Interrupted. Run the same command to go on.")
            raise KeyboardInterrupt
        return record

    def _first_share(self, settings: MethodSettings) -> float:
        if self.space == "wimer" and settings.epochs:
            return min(_GRACE_EPOCHS / settings.epochs, 1 / 4)
        return 1 / 8

    def _write(self, problem: Problem, record: Record) -> None:
        folder, ranked = record.folder, record.ranked(self.objective)
        rows = [
            {"trial": trial.number, "status": trial.status, "seconds": trial.seconds}
            | {k: json.loads(v) if isinstance(v, str) else v for k, v in trial.point.items()}
            | (trial.rungs[-1] if trial.rungs else {})
            for trial in ranked + [trial for trial in record.trials if trial not in ranked]
        ]
        write_table(folder / "trials.csv", pd.DataFrame(rows))
        if not ranked:
            raise InputError(f"Every trial failed. The first: {record.trials[0].error}")
        models = [record.model_path(trial).read_bytes() for trial in ranked[: self.top]]
        write_whole(folder / "best.uqpot", models[0])
        best = settings_at(problem.settings, ranked[0].point)
        write_whole(folder / "best.yaml", yaml.safe_dump(best.identity, sort_keys=False))
        if len(models) > 1:
            write_whole(folder / "ensemble.uqpot", problem.ensemble(models))
        if len(ranked) >= _FEWEST_FOR_IMPORTANCE:
            write_table(folder / "importance.csv", importance(ranked, SCORES).reset_index())
