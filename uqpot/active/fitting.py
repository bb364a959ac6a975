"""A round's model, fitted to the starting data and to every label so far."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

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

_GROWTH = 4 / 3  # of the frames since the last fresh fit, up to which a round goes on from the last


class Fit(NamedTuple):
    model: Model
    wrong: list[str]  # the labels that were set aside
    frames: list[Frame]  # the data and the labels in use


def fit_round(
    store: Store, number: int, data: Sequence[Frame], config: Config, unused: Collection[str]
) -> Fit:
    """The stored model serves for as long as the frames and the training options are the same."""
    labels = {k: frame for each in range(number) for k, frame in store.labelled(each).items()}
    labels = {name: frame for name, frame in labels.items() if name not in unused}
    frames, settings = [*data, *labels.values()], config.settings
    if not frames:
        raise InputError(f"Every first label failed. To try again, delete those in {store.labels}.")
    inputs = _inputs(frames, config)
    record, path = store.training(number), store.plain_path(number)
    if record.get("inputs") == inputs and path.exists():
        return Fit(load(path), record["set_aside"], frames)
    record, last = store.training(number - 1), store.plain_path(number - 1)
    if record.get("inputs") == inputs and last.exists():  # No label has been added since.
        write_whole(path, last.read_bytes())
    else:
        start = _start(store, number, frames, config)
        goes_on = start is not None and _has_grown_little(record, frames, config)
        if not (goes_on or settings.kind.continues_between_rounds):
            start = None
        plan = prepare(frames, None, settings, start, "none" if goes_on else "folds", replay=False)
        trainer = audited(plan, settings, TrainingRun(False))
        (trainer.gone_on if goes_on else trainer.model)(settings).save(path)
        kept = {frame.origin for frame in (*trainer.plan.dataset.all, *trainer.plan.dataset.lone)}
        wrong = [name for name, frame in labels.items() if frame.origin not in kept]
        fresh = record["fresh"] if goes_on else len(frames)
        record = {"inputs": inputs, "set_aside": wrong, "frames": len(frames), "fresh": fresh}
    store.save_training(number, record)
    return Fit(load(path), record["set_aside"], frames)


def _inputs(frames: Sequence[Frame], config: Config) -> str:
    return fingerprint(fingerprint_of(frames), sorted(config.settings.identity.items()))


def _has_grown_little(last: dict[str, Any], frames: Sequence[Frame], config: Config) -> bool:
    """Otherwise a fresh fit finds the cutoff, the size and the σ of the data as it is now."""
    if len(frames) > _GROWTH * last.get("fresh", 0):
        return False
    return bool(last["inputs"] == _inputs(frames[: last["frames"]], config))


def _start(store: Store, number: int, frames: Sequence[Frame], config: Config) -> Model | None:
    """The last round's model, if this round's can go on from its weights."""
    if not store.plain_path(number - 1).exists():
        return None
    last = load(store.plain_path(number - 1))
    then, kind = config.recorded | store.settings(number - 1), config.settings.kind
    alike = then["train"] == config.recorded["train"] and kind_of(last.parameters) is kind
    elements = {symbol for frame in frames for symbol in frame.atoms.symbols}
    return last if alike and elements == set(last.elements) else None
