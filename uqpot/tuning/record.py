"""A search's folder: what it was asked, and a file for each trial that has ended."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from uqpot.errors import InputError
from uqpot.files import check_format, write_whole
from uqpot.optimisers.checkpoints import check_same
from uqpot.tuning.spaces import Point

FORMAT, FORMAT_VERSION = "uqpot-search", 2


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


def version_of(folder: Path) -> int:
    """The format version of the search in ``folder``, whose defaults it keeps."""
    try:
        stored = dict(json.loads((path := folder / "search.json").read_bytes()))
    except (OSError, json.JSONDecodeError, TypeError):
        return FORMAT_VERSION  # Opening it names any fault.
    return check_format(str(path), stored, FORMAT, FORMAT_VERSION)


class Record:
    def __init__(self, folder: Path, identity: dict[str, Any]) -> None:
        self.folder, path = folder, folder / "search.json"
        try:
            if path.exists():
                stored = dict(json.loads(path.read_bytes()))
                check_format(str(path), stored, FORMAT, FORMAT_VERSION)
                what = f"The search in {folder}"
                check_same(stored["identity"], identity, what, "name another folder")
            else:
                header = {"format": FORMAT, "format_version": FORMAT_VERSION, "identity": identity}
                write_whole(path, json.dumps(header, indent=2))
            self.trials = []
            for path in sorted(folder.glob("trials/[0-9]*.json")):
                self.trials.append(Trial.model_validate_json(path.read_bytes()))
        except (json.JSONDecodeError, ValidationError, KeyError, TypeError):
            raise InputError(f"{path} is damaged. Delete it, and run this again.") from None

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
