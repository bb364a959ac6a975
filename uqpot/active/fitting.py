"""A round's model, fitted to the starting data and to every label so far."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from uqpot.active.config import Config
from uqpot.active.store import Store
from uqpot.errors import InputError
from uqpot.files import fingerprint, write_whole
from uqpot.optimisers.run import TrainingRun
from uqpot.potentials.model.potential import Model, load
from uqpot.potentials.settings import kind_of
from uqpot.potentials.train.plan import prepare
from uqpot.potentials.train.trainer import audited
from uqpot.structures.labels import Frame, fingerprint_of


class Fit(NamedTuple):
    model: Model
    wrong: list[str]  # the labels that were set aside


def fit_round(
    store: Store, number: int, data: Sequence[Frame], config: Config, unused: Collection[str]
) -> Fit:
    """The stored model serves for as long as the frames and the training options are the same."""
    labels = {k: frame for each in range(number) for k, frame in store.labelled(each).items()}
    labels = {name: frame for name, frame in labels.items() if name not in unused}
    frames, settings = [*data, *labels.values()], config.settings
    if not frames:
        raise InputError(f"Every first label failed. To try again, delete those in {store.labels}.")
    inputs = fingerprint(fingerprint_of(frames), sorted(settings.identity.items()))
    record, path = store.training(number), store.model_path(number)
    if record.get("inputs") == inputs and path.exists():
        return Fit(load(path), record["set_aside"])
    record, last = store.training(number - 1), store.model_path(number - 1)
    if record.get("inputs") == inputs and last.exists():  # No label has been added since.
        write_whole(path, last.read_bytes())
    else:
        start = _start(store, number, frames, config)
        plan = prepare(frames, None, settings, start, validation="few folds")
        trainer = audited(plan, settings, TrainingRun(False))
        trainer.model(settings).save(path)
        kept = {frame.origin for frame in trainer.plan.dataset.all}
        wrong = [name for name, frame in labels.items() if frame.origin not in kept]
        record = {"inputs": inputs, "set_aside": wrong}
    store.save_training(number, record)
    return Fit(load(path), record["set_aside"])


def _start(store: Store, number: int, frames: Sequence[Frame], config: Config) -> Model | None:
    """The last round's model, if this round's can go on from its weights."""
    kind = config.settings.kind
    if not (kind.continues_between_rounds and store.model_path(number - 1).exists()):
        return None
    last = load(store.model_path(number - 1))
    then = config.recorded | store.settings(number - 1)
    alike = then["train"] == config.recorded["train"] and kind_of(last.parameters) is kind
    elements = {symbol for frame in frames for symbol in frame.atoms.symbols}
    return last if alike and elements == set(last.elements) else None
