"""``uqpot.learn``: label, train, explore and pick in rounds, from wherever the folder stands."""

import itertools
import math
import warnings
from functools import partial
from typing import Any

import numpy as np
from ase import Atoms

from uqpot import cluster
from uqpot.active.config import Config
from uqpot.active.convergence import Trial, trial_of
from uqpot.active.exploration import Walk, walk
from uqpot.active.first_frames import first_frames, swapped
from uqpot.active.fitting import Fit, fit_round
from uqpot.active.labelling.dispatch import Dispatcher
from uqpot.active.outcome import Outcome, Status
from uqpot.active.picking import pick_batch
from uqpot.active.record import write_record
from uqpot.active.sources import Sources, read_sources
from uqpot.active.store import Store
from uqpot.errors import InputError, UqpotWarning
from uqpot.files import PathLike
from uqpot.optimisers.progress import Progress
from uqpot.potentials.model import Model, load

_FIRST_FRAMES, _FEWEST_FIRST, _FIRST_PER_START = 12, 6, 3


def learn(config: PathLike, *, progress: bool = True) -> Outcome:
    """Run or resume the campaign that the YAML file ``config`` describes."""
    options, say = Config.read(config), Progress(progress)
    store = Store(options.folder)
    sources = read_sources(options, store)
    dispatcher = Dispatcher.checked(options, store, sources.elements, say)
    with store.opened(), cluster.runner(options.ray, options.cpus_per_task) as run:
        outcome = _Campaign(options, store, sources, dispatcher, run, say).run()
        write_record(store, outcome.status, options.target)
    return outcome


class _Campaign:
    def __init__(
        self,
        config: Config,
        store: Store,
        sources: Sources,
        dispatcher: Dispatcher,
        run: cluster.Runner,
        progress: Progress,
    ) -> None:
        self._config, self._store, self._sources = config, store, sources
        self._dispatcher, self._run, self._say = dispatcher, run, progress.say

    def run(self) -> Outcome:
        config, store, ending = self._config, self._store, False
        self._heed_changes()
        if not self._sources.frames and not store.n_rounds:
            self._begin()
        while self._dispatcher.label(self._run, with_stragglers=ending):
            complete = not store.waiting()  # A straggler may come in while the model trains.
            fit = fit_round(store, store.n_rounds, self._sources.frames, config)
            fit.model.save(store.folder / "model.uqpot")
            trial = self._tested(fit)
            write_record(store, "running", config.target)
            status: Status | None = None
            if trial and trial.passed and not self._changes():
                status = "converged"
            elif store.spent >= config.budget:
                status = "budget spent"
            elif not self._explore(fit.model):
                status = "stuck"
            if status and complete:
                return self._outcome(status, fit)
            ending = status is not None
        return self._outcome("waiting for labels", None)

    def _begin(self) -> None:
        config, starts = self._config, [each.atoms for each in self._sources.starts]
        if config.budget < _FEWEST_FIRST:
            raise InputError(f"With no `data`, the budget must be at least {_FEWEST_FIRST}.")
        count = max(_FIRST_FRAMES, config.batch, _FIRST_PER_START * len(starts))
        count = min(count, max(config.budget // 2, _FEWEST_FIRST))
        frames = first_frames(starts, count, self._sources.swaps, config.seed)
        if missing := set(self._sources.elements).difference(*(f.symbols for f in frames)):
            raise InputError(f"The first frames hold no {', '.join(missing)}. Raise the budget.")
        self._say(f"With no data, labelling {count} first frames of {len(frames[0])} atoms.")
        self._save(0, [], [], frames)

    def _tested(self, fit: Fit) -> Trial | None:
        """Of the last round's model, by the labels that it asked for."""
        number, config = self._store.n_rounds - 1, self._config
        if not self._store.model_path(number).exists():
            return None
        trial = trial_of(self._store, number, config.target, fit.wrong)
        error = f"Error {1e3 * trial.error:.3g} meV/Å (target {1e3 * trial.target:.3g})"
        if math.isnan(trial.error):
            error = "No sample to measure the error on"
        self._say(
            f"Round {number}: {self._store.spent} of {config.budget} labels spent. {error}. "
            f"{trial.stopped} of {trial.walkers} walkers stopped."
        )
        return trial

    def _explore(self, model: Model) -> bool:
        """Whether that gave any frame to label."""
        config, number, starts = self._config, self._store.n_rounds, self._sources.starts
        walkers, tasks = self._sources.walkers, list[cluster.Task]()
        for walker, pressure in itertools.product(range(walkers), config.pressures):
            turn, index = divmod(number * walkers + walker, len(starts))
            start = starts[index]
            seed = (config.seed * 1_000_003 + number * 10_007 + len(tasks) * 101) % 800_000_000
            atoms, held = start.atoms, None if start.is_slab else pressure
            if turn % 2:
                atoms = swapped(atoms, self._sources.swaps, np.random.default_rng(seed))
            tasks.append(partial(walk, model, atoms, held, seed, config))
        walks: list[Walk] = []
        for _, result in sorted(self._run(tasks), key=lambda each: each[0]):
            if isinstance(result, cluster.WorkerLost):
                raise InputError(f"A walker's process died. Run the campaign again. {result}")
            walks.append(result)
        left, seed = config.budget - self._store.spent, config.seed + number
        sample, chosen = pick_batch(
            model, walks, min(config.batch, left), left <= config.batch, config.max_atoms, seed
        )
        self._save(number, walks, sample, chosen)
        return bool(sample or chosen)

    def _save(self, number: int, walks: list[Walk], sample: list[Atoms], rest: list[Atoms]) -> None:
        summary = {
            "settings": self._settings,
            "walks": [{"steps": each.steps, "stop": each.stop} for each in walks],
            "sampled": len(sample),
        }
        self._store.save_exploration(number, summary, [*sample, *rest])

    @property
    def _settings(self) -> dict[str, Any]:
        return self._config.recorded | self._sources.fingerprints

    def _changes(self) -> list[str]:
        """The settings that differ from the last round's. A first-format round recorded none."""
        then = (self._store.exploration(self._store.n_rounds - 1) or {}).get("settings", {})
        differing = [
            name for name, value in self._settings.items() if then.get(name, value) != value
        ]
        return [name for name in differing if not name.startswith("labeller")]

    def _heed_changes(self) -> None:
        store, number = self._store, self._store.n_rounds - 1
        if changes := self._changes():
            self._say(f"Changed since round {number}: {', '.join(changes)}.")
        if store.change_labeller({k: self._settings[k] for k in ("labeller", "labeller_options")}):
            if store.picks(number).keys() <= store.failures().keys():
                store.retry(store.picks(number))
            if any(store.labelled(each) for each in range(store.n_rounds)):
                message = (
                    "The labeller or its options have changed, and earlier labels are still used. "
                    "If the new ones are of another level of theory, start a new folder."
                )
                warnings.warn(message, UqpotWarning, stacklevel=4)

    def _outcome(self, status: Status, fit: Fit | None) -> Outcome:
        store, path = self._store, self._store.folder / "model.uqpot"
        model = fit.model if fit else load(path) if path.exists() else None
        tested = (k for k in reversed(range(store.n_rounds)) if store.model_path(k).exists())
        trials = (trial_of(store, k, self._config.target, store.set_aside) for k in tested)
        trial = next((each for each in trials if not math.isnan(each.error)), None)
        return Outcome(status, model, store.spent, store.folder).measured(trial)
