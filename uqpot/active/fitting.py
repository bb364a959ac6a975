"""A round's model, fitted to the starting data and to every label so far."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from uqpot.active.config import Config
from uqpot.active.store import Store
from uqpot.descriptors.learned import Learned
from uqpot.errors import InputError
from uqpot.files import fingerprint, write_whole
from uqpot.optimisers.course import Course
from uqpot.potentials.model.potential import Model, load
from uqpot.potentials.train.trainer import prepare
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
        trainer = prepare(frames, None, settings, start, briefly=True)
        trainer.model(settings, Course(False)).save(path)
        kept = {frame.origin for frame in trainer.kept}
        wrong = [name for name, frame in labels.items() if frame.origin not in kept]
        record = {"inputs": inputs, "set_aside": wrong}
    store.save_training(number, record)
    return Fit(load(path), record["set_aside"])


def _start(store: Store, number: int, frames: Sequence[Frame], config: Config) -> Model | None:
    """Fixed functions go on from the last round's weights. A learned fit starts afresh, so that
    its cutoff, its size and its σ are those of the data as it is now."""
    if config.settings.is_learned or not store.model_path(number - 1).exists():
        return None
    last = load(store.model_path(number - 1))
    then = config.recorded | store.settings(number - 1)
    alike = then["train"] == config.recorded["train"] and not isinstance(last.descriptor, Learned)
    elements = {symbol for frame in frames for symbol in frame.atoms.symbols}
    return last if alike and elements == set(last.elements) else None
