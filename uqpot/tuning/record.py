"""A search's folder: what it was asked, and a file for each trial that has ended."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from uqpot.errors import InputError
from uqpot.files import write_whole
from uqpot.optimisers.checkpoints import check_same
from uqpot.optimisers.migrations import FORMAT_VERSION, Header
from uqpot.tuning.spaces import Point

FORMAT = "uqpot-search"


class Trial(BaseModel):
    number: int
    point: Point
    rungs: list[dict[str, float]]  # the validation scores at each "share" of the full training
    seconds: float
    error: str | None = None

    @property
    def status(self) -> str:
        if self.error is not None:
            return "failed"
        return "finished" if self.rungs[-1]["share"] == 1 else "stopped early"


def stored_header(folder: Path) -> Header:
    """It is empty for a new search."""
    if not (path := folder / "search.json").is_file():
        return Header({}, {})
    with _blaming_damage(path):
        return Header.read(str(path), dict(json.loads(path.read_bytes())), FORMAT)


@contextmanager
def _blaming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (json.JSONDecodeError, ValidationError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Delete it, and run this again.") from None


class Record:
    def __init__(self, folder: Path, identity: dict[str, Any]) -> None:
        self.folder, stored = folder, stored_header(folder)
        check_same(stored.identity, identity, f"The search in {folder}", "name another folder")
        header = {"format": FORMAT, "format_version": FORMAT_VERSION}
        header |= Header(identity, stored.begun_with)._asdict()
        write_whole(folder / "search.json", json.dumps(header, indent=2))
        self.trials = []
        for path in sorted(folder.glob("trials/[0-9]*.json")):
            with _blaming_damage(path):
                self.trials.append(Trial.model_validate_json(path.read_bytes()))

    def add(
        self, point: Point, rungs: list, seconds: float, model: bytes | None, error: str | None
    ) -> Trial:
        number = 1 + max((trial.number for trial in self.trials), default=0)
        trial = Trial(number=number, point=point, rungs=rungs, seconds=seconds, error=error)
        if model is not None:
            write_whole(self.model_path(trial), model)
        write_whole(self.model_path(trial).with_suffix(".json"), trial.model_dump_json(indent=2))
        self.trials.append(trial)
        return trial

    def model_path(self, trial: Trial) -> Path:
        return self.folder / f"trials/{trial.number:04}.uqpot"

    def ranked(self, objective: str) -> list[Trial]:
        """The trials that gave a model, best first."""
        sound = (trial for trial in self.trials if trial.error is None)
        return sorted(sound, key=lambda trial: trial.rungs[-1][objective])
