"""The state of each stage of a training run, kept in one safetensors file."""

import json
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import safetensors
import safetensors.torch
from torch import Tensor

from uqpot.errors import InputError, warn
from uqpot.files import PathLike, check_output, write_whole
from uqpot.optimisers.migrations import FORMAT_VERSION, Header

FORMAT = "uqpot-checkpoint"
_SECONDS_BETWEEN_WRITES = 2.0
_KEEPING = threading.Lock()  # Two stages may run at once.
State = dict[str, Tensor]


class Checkpoint:
    """``identity`` holds, as plain data, whatever must be the same for a run to go on from here.

    Without a ``path`` the stages are kept in memory alone.
    """

    def __init__(self, path: Path | None = None, identity: Mapping[str, Any] | None = None) -> None:
        self._path, self._header = path, Header(dict(identity or {}), {})
        self._stages: dict[str, State] = {}
        self._written = -_SECONDS_BETWEEN_WRITES

    @classmethod
    def open(cls, file: PathLike | None, identity: Mapping[str, Any], resume: bool) -> Self | None:
        if file is None:
            if resume:
                raise InputError("resume needs the path of a checkpoint.")
            return None
        check_output(path := Path(file))
        checkpoint = cls(path, identity)
        if resume and path.exists():
            checkpoint._read(path)
        elif resume:
            warn(f"There is no {path}, so training starts afresh.")
        elif path.exists():
            kept = path.replace(path.with_name(f"{path.name}.old"))
            warn(f"Starting afresh, without --resume. The earlier checkpoint is now {kept}.")
        return checkpoint

    def stage(self, number: int) -> State | None:
        return self._stages.get(str(number))

    def keep(self, number: int, state: State, urgent: bool) -> None:
        copied = {name: each.detach().cpu().clone() for name, each in state.items()}
        with _KEEPING:
            self._stages[str(number)] = copied
            due = urgent or time.monotonic() - self._written >= _SECONDS_BETWEEN_WRITES
            if self._path is not None and due:
                self._write(self._path)

    def _write(self, path: Path) -> None:
        tensors = {
            f"{stage}.{name}": each.contiguous()
            for stage, own in self._stages.items()
            for name, each in own.items()
        }
        metadata = {"format": FORMAT, "format_version": str(FORMAT_VERSION)}
        metadata |= {name: json.dumps(part) for name, part in self._header._asdict().items()}
        write_whole(path, safetensors.torch.save(tensors, metadata))
        self._written = time.monotonic()

    def _read(self, path: Path) -> None:
        with _opened(path) as (file, stored):
            for key in file.offset_keys():
                stage, _, name = key.partition(".")
                self._stages.setdefault(stage, {})[name] = file.get_tensor(key).clone()
        now = self._header.identity
        check_same(stored.identity, now, f"The checkpoint {path}", "leave out --resume")
        self._header = Header(now, stored.begun_with)


def begun_with(file: PathLike | None) -> dict[str, Any]:
    """The options that a run from ``file`` keeps, unless they are given."""
    if file is None or not Path(file).is_file():
        return {}
    with _opened(Path(file)) as (_, header):
        return header.begun_with


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Header]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            parts = {k: json.loads(v) for k, v in metadata.items() if k in Header._fields}
            yield file, Header.read(str(path), metadata | parts, FORMAT)
    except (safetensors.SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"The checkpoint {path} is damaged ({error}). Delete it.") from None


def check_same(stored: Mapping[str, Any], now: Mapping[str, Any], what: str, remedy: str) -> None:
    """Only names on both sides count, so that options added since do not spoil a resume."""
    now = json.loads(json.dumps(now))
    if changed := [name for name, value in stored.items() if now.get(name, value) != value]:
        named = (n if n == "data" else f"{n} ({stored[n]!r}, now {now.get(n)!r})" for n in changed)
        raise InputError(
            f"{what} was made with other {', '.join(named)}. Restore them, or {remedy}."
        )
