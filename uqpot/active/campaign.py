"""``uqpot.learn``: label, train, explore and pick in rounds, from wherever the folder stands."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ase import Atoms

from uqpot import cluster
from uqpot.active.agreement import Agreement
from uqpot.active.choosing.picking import pick_batch
from uqpot.active.config import Config
from uqpot.active.convergence import Trial, trial_of
from uqpot.active.fitting import Fit, fit_round
from uqpot.active.goals.standing import Standing
from uqpot.active.goals.tracking import Goals, anchors_of
from uqpot.active.labelling.dispatch import Dispatcher
from uqpot.active.outcome import Outcome, Status
from uqpot.active.record import write_record
from uqpot.active.sources import Sources, read_sources
from uqpot.active.store import MAKER, Store
from uqpot.active.teaching.pupil import Pupil
from uqpot.active.teaching.teacher import Teacher
from uqpot.active.walkers.walk import Walk
from uqpot.errors import InputError, warn
from uqpot.files import PathLike
from uqpot.optimisers.progress import Progress
from uqpot.potentials.model.potential import Model, load
from uqpot.potentials.trust.evaluation import trained_on

_OF_THE_LABELLER = "labeller", "labeller_options", MAKER


def learn(config: PathLike, *, progress: bool = True) -> Outcome:
    """Run or resume the campaign that the YAML file ``config`` describes."""
    options, shown = Config.read(config), Progress(progress)
    store = Store(options.folder)
    sources = read_sources(options, store)
    dispatcher = Dispatcher.checked(options, store, sources.elements, shown)
    goals = Goals(options, store, next(iter(sources.structures), None), shown.say)
    teacher = Teacher(options, store, sources.elements) if options.teacher else None
    with store.opened(), cluster.runner(options.ray, options.cpus_per_task) as run:
        explore, pupil = partial(_walks, sources, run), None
        if teacher:
            teacher.check_elements(run)
            pupil = Pupil(options, store, teacher, sources.taught(options), run, explore, shown.say)
        outcome = _Campaign(options, store, sources, dispatcher, goals, pupil, run, shown.say).run()
        write_record(store, outcome.status, options.target)
    return outcome


def _walks(sources: Sources, run: cluster.Runner, model: Model, number: int) -> list[Walk]:
    tasks: list[cluster.Task] = [partial(each, model) for each in sources.roster.of_round(number)]
    walks = [result for _, result in sorted(run(tasks), key=lambda each: each[0])]
    for lost in (each for each in walks if isinstance(each, cluster.WorkerLost)):
        raise InputError(f"A walker's process died. Run the campaign again. {lost}")
    return walks


@dataclass(frozen=True)
class _Campaign:
    _config: Config
    _store: Store
    _sources: Sources
    _dispatcher: Dispatcher
    _goals: Goals
    _pupil: Pupil | None
    _run: cluster.Runner
    _say: Callable[[str], None]

    def run(self) -> Outcome:
        config, store, ending = self._config, self._store, False
        self._heed_changes()
        self._agreement().check()
        if not store.n_rounds and (frames := self._sources.first_frames(config)):
            self._say(f"Labelling {len(frames)} first frames of {len(frames[0])} atoms.")
            self._save(0, [], [], frames)
        while self._dispatcher.label(self._run, with_stragglers=ending):
            complete = not store.waiting()  # A straggler may come in while the model trains.
            (agreement := self._agreement()).check()
            fit = self._fit(agreement)
            trial = self._tested([*fit.wrong, *agreement.unused])
            goals = self._goals.standings(fit.model, trained_on(fit.model, fit.frames) or [])
            status = self._go_on(fit.model, trial, goals, agreement)
            if status and complete:
                return replace(self._outcome(status, fit), goals=goals)
            write_record(store, "running", config.target)
            ending = status is not None
        return self._outcome("waiting for labels", None)

    def _fit(self, agreement: Agreement) -> Fit:
        store, number = self._store, self._store.n_rounds
        fit = fit_round(store, number, self._sources.frames, self._config, agreement.unused)
        if self._pupil:
            fit = fit._replace(model=self._pupil.model(fit.model, fit.frames))
        else:
            store.save_teaching(number, {}, None)
        fit.model.save(store.folder / "model.uqpot")
        return fit

    def _agreement(self) -> Agreement:
        sources, maker = self._sources, self._dispatcher.maker
        return Agreement(self._store, sources.frames, maker, self._config.target)

    def _go_on(
        self, model: Model, trial: Trial | None, goals: dict[str, Standing], agreement: Agreement
    ) -> Status | None:
        """Picks the next frames to label, or says why there are none."""
        config, store, last = self._config, self._store, self._last_walked
        passed = trial and trial.passed and agreement.labeller_made(last) and not self._changes()
        unmet = {name: each for name, each in goals.items() if not each.met}
        passed = not unmet and (passed or bool(goals and config.target is None))
        # Forces that are right tell nothing of the data's zero of energy.
        doubts_data = bool(trial and trial.is_offset and not agreement.tested_files)
        # New data is first tested for nothing, by whether its model meets the target.
        tried = store.settings(last).get("data") == self._settings["data"]
        repeats = agreement.repeats(model, doubts_data if passed else tried)
        if passed and agreement.trusts_labeller and not (doubts_data and repeats):
            return "converged"
        if passed and agreement.trusts_labeller:
            self._say("The target is met. One more label must show that `data` agrees in energy.")
        if not (count := max(min(config.batch, config.budget - store.spent), 0)):
            return "budget spent"
        if repeats and (passed or not agreement.trusts_labeller or len(repeats) >= count):
            self._save(store.n_rounds, [], [], repeats[:count])
            return None
        return None if self._explore(model, count, repeats, unmet) else "stuck"

    @property
    def _last_walked(self) -> int:
        """The last round that had walkers."""
        rounds = reversed(range(self._store.n_rounds))
        return next((k for k in rounds if self._store.exploration(k).get("walks")), 0)

    def _tested(self, unused: list[str]) -> Trial | None:
        """Of the last round's model, by the labels that it asked for."""
        number, config = self._last_walked, self._config
        if not (self._store.n_rounds and self._store.model_path(number).exists()):
            return None
        trial = trial_of(self._store, number, config.target, unused)
        error = f"Error {1e3 * trial.error:.3g} meV/Å"
        if config.target or not config.goals:
            error += f" (target {1e3 * trial.target:.3g})"
        if math.isnan(trial.error):
            error = "No sample to measure the error on"
        self._say(
            f"Round {number}: {self._store.spent} of {config.budget} labels spent. {error}. "
            f"{trial.stopped} of {trial.walkers} walkers stopped."
        )
        return trial

    def _explore(
        self, model: Model, count: int, repeats: list[Atoms], unmet: dict[str, Standing]
    ) -> bool:
        """Whether that gave any frame to label. Goals that lack only their check get only that."""
        config, number = self._config, self._store.n_rounds
        firsts = [*repeats, *anchors_of(unmet)][:count]
        aimed = [atoms for each in unmet.values() if not each.is_narrow for atoms in each.nearby]
        if unmet and not aimed:
            if firsts:
                self._save(number, [], [], firsts)
            return bool(firsts)
        walks = _walks(self._sources, self._run, model, number)
        if self._pupil and self._store.teaching(number).get("helps"):
            self._pupil.note(
                model, [*aimed, *(f for w in walks for f in (*w.regular, *w.uncertain))]
            )
        last, seed = config.budget - self._store.spent <= config.batch, config.seed + number
        sample, chosen = pick_batch(
            model, walks, count - len(firsts), last, config.max_atoms, seed, aimed
        )
        self._save(number, walks, sample, [*chosen, *firsts])
        return bool(sample or chosen or firsts)

    def _save(self, number: int, walks: list[Walk], sample: list[Atoms], rest: list[Atoms]) -> None:
        summary: dict[str, Any] = {
            "settings": self._settings,
            "walks": [{"steps": each.steps, "stop": each.stop} for each in walks],
            "sampled": len(sample),
        }
        if not number and self._sources.frames:
            summary["with_data"] = True
        self._store.save_exploration(number, summary, [*sample, *rest])

    @property
    def _settings(self) -> dict[str, Any]:
        return self._config.recorded | self._sources.fingerprints | {MAKER: self._dispatcher.maker}

    def _changes(self) -> list[str]:
        """The settings that differ from the last round's, but for the labeller's."""
        then = self._store.settings(self._last_walked)
        differing = [
            name for name, value in self._settings.items() if then.get(name, value) != value
        ]
        return [name for name in differing if name not in _OF_THE_LABELLER]

    def _heed_changes(self) -> None:
        store, number = self._store, self._store.n_rounds - 1
        for each in range(store.n_rounds):
            if MAKER not in (then := store.settings(each)):
                store.add_settings(each, {MAKER: self._dispatcher.maker_of(then)})
        if changes := self._changes():
            self._say(f"Changed since round {self._last_walked}: {', '.join(changes)}.")
        if store.change_labeller({name: self._settings[name] for name in _OF_THE_LABELLER}):
            store.forget_durations()
            if store.picks(number).keys() <= store.failures().keys():
                store.retry(store.picks(number))
        if not self._agreement().trusts_labeller:
            self._say("The labeller has changed. It will be tested on frames that have a label.")
        is_pressed = self._config.structures and self._config.pressures != [None]
        starts = self._sources.starts if is_pressed else []
        if kept := sum(start.keeps_cell for start in starts):
            self._say(f"{kept} structure(s) with vacuum or fixed atoms keep their cell.")

    def _outcome(self, status: Status, fit: Fit | None) -> Outcome:
        store, path = self._store, self._store.folder / "model.uqpot"
        model = fit.model if fit else load(path) if path.exists() else None
        tested = (k for k in reversed(range(store.n_rounds)) if store.model_path(k).exists())
        agreement = self._agreement()
        if doubted := agreement.doubted:
            warn(
                f"{len(doubted)} label(s), from {doubted[0]} on, are left out. Another labeller "
                "made them, which has not been found to agree with that of the rest."
            )
        if not agreement.trusts_labeller and status != "waiting for labels":
            warn("The model is of the earlier labeller. Raise the budget to test the new one.")
        unused = [*store.set_aside, *agreement.unused]
        trials = (trial_of(store, k, self._config.target, unused) for k in tested)
        trial = next((each for each in trials if not math.isnan(each.error)), None)
        measured: tuple[Any, ...] = (trial.error, trial.target, trial.stopped) if trial else ()
        if not trial and model and self._pupil:
            measured = (model.info["validation"]["all"]["forces"]["rmse"],)
        return Outcome(status, model, store.spent, store.folder, *measured)
