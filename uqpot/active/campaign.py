"""``uqpot.learn``: train, explore, select and label in rounds, from wherever the folder stands."""

import itertools
import warnings
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from ase import Atoms

from uqpot import cluster
from uqpot.active import labelling
from uqpot.active.config import Config
from uqpot.active.exploration import Walk, walk
from uqpot.active.record import write_record
from uqpot.active.selection import select
from uqpot.active.store import Store
from uqpot.errors import InputError, UqpotWarning
from uqpot.files import PathLike
from uqpot.optimisers.course import Course
from uqpot.optimisers.progress import Progress
from uqpot.potentials.data.survey import elements_of
from uqpot.potentials.model import Model, load
from uqpot.potentials.trainer import prepare
from uqpot.structures.labels import without_labels
from uqpot.structures.readers import read_frames, read_structures

Status = Literal["converged", "budget spent", "waiting for labels", "stuck"]
_SUSPECT_RISE = 3


class Outcome(NamedTuple):
    """``stuck`` means that walkers stop, but leave no frame that is fit to label."""

    status: Status
    model: Model
    n_labels: int  # asked for so far, with any that failed or are awaited
    folder: Path


def learn(config: PathLike, *, progress: bool = True) -> Outcome:
    """Run or resume the campaign that the YAML file ``config`` describes."""
    campaign = _Campaign(Config.read(config), Path(config).absolute().parent, Progress(progress))
    settings = campaign.config
    with campaign.store.opened(), cluster.runner(settings.ray, settings.cpus_per_task) as run:
        outcome = campaign.run(run)
        write_record(campaign.store, outcome.status)
    return outcome


def warn_if_loosened(previous: Model, model: Model) -> None:
    """In a first-format campaign the limits follow the error, so a worse model can stop less."""
    before, after = _validation_error(previous), _validation_error(model)
    if after > _SUSPECT_RISE * before:
        message = (
            f"No walker stopped, but the last round raised the validation RMSE from {before:.3g} "
            f"to {after:.3g} meV/Å, and the limit on σ with it. Check that round's labels. To hold "
            "the walkers to a fixed limit, set `stop` and start a new folder from these labels."
        )
        warnings.warn(message, UqpotWarning, stacklevel=4)


def _validation_error(model: Model) -> float:
    return 1e3 * model.info["validation"]["all"]["forces"]["rmse"]


class _Campaign:
    def __init__(self, config: Config, home: Path, progress: Progress) -> None:
        self.config, self.store, self._home, self._progress = (
            config,
            Store(config.folder),
            home,
            progress,
        )
        self._settings = settings = config.settings
        if config.labeller != labelling.HAND_OFF:
            labelling.calculator_factory(config.labeller, home)
        self._frames = read_frames(config.data, settings.label_keys, settings.units)
        self._starts = [frame.atoms for frame in self._frames]
        if config.structures:
            self._starts = [
                atoms for _, atoms in read_structures(config.structures, settings.units)
            ]
        for atoms in self._starts:
            if unknown := set(atoms.symbols).difference(elements_of(self._frames)):
                raise InputError(
                    f"The data holds no {', '.join(sorted(unknown))}. Add frames that do."
                )
            if not atoms.pbc.all() and config.pressures != [None]:
                raise InputError("A pressure needs structures that are periodic in all directions.")

    def run(self, run: cluster.Runner) -> Outcome:
        config, store, model, spent = self.config, self.store, None, 0
        for number in itertools.count():
            previous, model = model, self._model(number, model)
            model.save(store.folder / "model.uqpot")
            summary = store.exploration(number)
            # A round that could not pick is explored again once the budget has been raised.
            if summary is None or (summary["allowed"] == 0 and spent < config.budget):
                self._explore(number, model, max(min(config.batch, config.budget - spent), 0), run)
            summary, picks = store.exploration(number) or {}, store.picks(number)
            spent += len(picks)
            if not any(each["stop"] for each in summary["walks"]):
                if previous and config.stop is None and self._settings.in_first_format:
                    warn_if_loosened(previous, model)
                return Outcome("converged", model, spent, store.folder)
            if not picks:
                return Outcome(
                    "stuck" if summary["allowed"] else "budget spent", model, spent, store.folder
                )
            if waiting := {
                name: atoms for name, atoms in picks.items() if not store.is_settled(name)
            }:
                if config.labeller == labelling.HAND_OFF:
                    labelling.collect_from_folder(store, waiting, self._settings.label_keys)
                else:
                    labelling.label_with_calculator(store, waiting, config, self._home, run)
                if not all(map(store.is_settled, picks)):
                    return Outcome("waiting for labels", model, spent, store.folder)
                for name in waiting.keys() & store.failures().keys():
                    self._progress.say(f"Labelling failed: see {store.labels / name}.failed")
                write_record(store, "running")
            self._frames += store.labelled(number).values()
        raise AssertionError

    def _model(self, number: int, previous: Model | None) -> Model:
        path = self.store.model_path(number)
        if not path.exists():
            settings = self.config.settings_from(previous)
            trainer = prepare(self._frames, None, settings, previous)
            trainer.model(settings, Course(False)).save(path)
        model = load(path)
        error = _validation_error(model)
        self._progress.say(
            f"Round {number}: {len(self._frames)} frames, validation RMSE {error:.3g} meV/Å."
        )
        return model

    def _explore(self, number: int, model: Model, allowed: int, run: cluster.Runner) -> None:
        config = self.config
        tasks: list[cluster.Task] = []
        for walker, pressure in itertools.product(range(config.walkers), config.pressures):
            start = self._starts[(number * config.walkers + walker) % len(self._starts)]
            seed = (config.seed * 1_000_003 + number * 10_007 + len(tasks) * 101) % 800_000_000
            tasks.append(partial(walk, model, without_labels(start), pressure, seed, config))
        walks: list[Walk] = []
        for _, result in sorted(run(tasks), key=lambda each: each[0]):
            if isinstance(result, cluster.WorkerLost):
                raise InputError(f"A walker's process died. Run the campaign again. {result}")
            walks.append(result)
        n_stopped = sum(each.stop is not None for each in walks)
        self._progress.say(
            f"  {n_stopped} of {len(walks)} walkers stopped; the shortest ran "
            f"{min(each.steps for each in walks)} of "
            f"{config.steps * len(config.temperatures)} steps."
        )
        picks: list[Atoms] = []
        if n_stopped and allowed:
            pool = [frame for each in walks for frame in each.frames]
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Only", UqpotWarning)
                chosen = select(
                    model, pool, allowed, max_atoms=config.max_atoms, seed=config.seed + number
                )
            picks = [without_labels(atoms) for atoms in chosen]
        summary = {
            "allowed": allowed,
            "walks": [{"steps": each.steps, "stop": each.stop} for each in walks],
        }
        self.store.save_exploration(number, summary, picks)
