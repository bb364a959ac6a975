"""The state of each stage of a training run, kept in one safetensors file."""

import json
import threading
import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from uqpot.errors import InputError, UqpotWarning
from uqpot.files import PathLike, check_format, check_output, write_whole

FORMAT, FORMAT_VERSION = "uqpot-checkpoint", 2
_SECONDS_BETWEEN_WRITES = 2.0
_KEEPING = threading.Lock()  # Two stages may run at once.
State = dict[str, Tensor]


class Checkpoint:
    """``identity`` holds, as plain data, whatever must be the same for a run to go on from here.

    Without a ``path`` the stages are kept in memory alone.
    """

    def __init__(self, path: Path | None = None, identity: Mapping[str, Any] | None = None) -> None:
        self._path, self._identity = path, dict(identity or {})
        self._stages: dict[str, State] = {}
        # A run keeps the version, and so the defaults, that it began with.
        self._version = FORMAT_VERSION
        self._written = -_SECONDS_BETWEEN_WRITES

    @classmethod
    def open(cls, file: PathLike | None, identity: Mapping[str, Any], resume: bool) -> "Checkpoint":
        if file is None:
            if resume:
                raise InputError("resume needs the path of a checkpoint.")
            return cls()
        check_output(path := Path(file))
        checkpoint = cls(path, identity)
        if resume and path.exists():
            checkpoint._read(path)
        elif resume:
            warnings.warn(f"There is no {path}, so training starts afresh.", UqpotWarning, 3)
        elif path.exists():
            kept = path.replace(path.with_name(f"{path.name}.old"))
            message = f"Starting afresh, without --resume. The earlier checkpoint is now {kept}."
            warnings.warn(message, UqpotWarning, 3)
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
        metadata = {"format": FORMAT, "format_version": str(self._version)}
        metadata["identity"] = json.dumps(self._identity)
        write_whole(path, safetensors.torch.save(tensors, metadata))
        self._written = time.monotonic()

    def _read(self, path: Path) -> None:
        try:
            with safetensors.safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                self._version = check_format(str(path), metadata, FORMAT, FORMAT_VERSION)
                stored = dict(json.loads(metadata["identity"]))
                for key in file.offset_keys():
                    stage, _, name = key.partition(".")
                    self._stages.setdefault(stage, {})[name] = file.get_tensor(key).clone()
        except (safetensors.SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
            raise InputError(f"The checkpoint {path} is damaged ({error}). Delete it.") from None
        check_same(stored, self._identity, f"The checkpoint {path}", "leave out --resume")


def version_of(file: PathLike | None) -> int:
    """The format version of a run that goes on from ``file``."""
    try:
        with safetensors.safe_open(file or "", "pt") as opened:
            return check_format(str(file), opened.metadata() or {}, FORMAT, FORMAT_VERSION)
    except (OSError, safetensors.SafetensorError):
        return FORMAT_VERSION  # Opening it names any fault.


def check_same(stored: Mapping[str, Any], now: Mapping[str, Any], what: str, remedy: str) -> None:
    """Only stored names count, so that options added since do not spoil a resume."""
    now = json.loads(json.dumps(now))
    if changed := [name for name, value in stored.items() if now.get(name) != value]:
        named = (n if n == "data" else f"{n} ({stored[n]!r}, now {now.get(n)!r})" for n in changed)
        raise InputError(
            f"{what} was made with other {', '.join(named)}. Restore them, or {remedy}."
        )
