"""A campaign's folder. Its state is which files exist, and each appears whole or not at all."""

import itertools
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ase import Atoms
from ase.io import read

from uqpot.errors import InputError
from uqpot.files import check_format, locked, write_whole
from uqpot.structures.labels import Frame, without_labels
from uqpot.structures.readers import read_frames
from uqpot.structures.writers import write_frames

FORMAT, FORMAT_VERSION = "uqpot-campaign", 2


@dataclass(frozen=True)
class Store:
    folder: Path

    @property
    def labels(self) -> Path:
        return self.folder / "labels"

    @property
    def version(self) -> int:
        """The format version that the campaign began in, whose defaults it keeps."""
        marker = self.folder / "campaign.json"
        if not marker.exists():
            return FORMAT_VERSION
        return check_format(str(marker), _read_json(marker), FORMAT, FORMAT_VERSION)

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Holds the folder against other campaigns. The system frees it if this one is killed."""
        marker = self.folder / "campaign.json"
        if not marker.exists() and any(each.name[0] != "." for each in self.folder.glob("*")):
            raise InputError(f"{self.folder} holds other files. Name a new or empty folder.")
        with locked(self.folder):
            if not marker.exists():
                write_whole(
                    marker, json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION})
                )
            self.labels.mkdir(exist_ok=True)
            yield

    @property
    def n_rounds(self) -> int:
        """Of those that have picked frames to label."""
        return next(k for k in itertools.count() if not (self.exploration(k) or {}).get("picks"))

    @property
    def spent(self) -> int:
        return sum((self.exploration(k) or {})["picks"] for k in range(self.n_rounds))

    @property
    def set_aside(self) -> list[str]:
        """The labels that the latest training found to be wrong."""
        records = map(self.training, range(self.n_rounds, -1, -1))
        return next((each["set_aside"] for each in records if each), [])

    def training(self, number: int) -> dict[str, Any]:
        path = self._round(number) / "training.json"
        return _read_json(path) if path.exists() else {}

    def save_training(self, number: int, record: dict[str, Any]) -> None:
        write_whole(self._round(number) / "training.json", json.dumps(record, indent=2))

    def change_labeller(self, settings: dict[str, Any]) -> bool:
        """Notes the labeller, and says whether it was another before."""
        path = self.folder / "labeller.json"
        before = _read_json(path) if path.exists() else {"settings": settings}
        write_whole(path, json.dumps({"settings": settings}, indent=2))
        return before.get("settings") != settings

    def model_path(self, number: int) -> Path:
        return self._round(number) / "model.uqpot"

    def exploration(self, number: int) -> dict[str, Any] | None:
        path = self._round(number) / "exploration.json"
        return _read_json(path) if path.exists() else None

    def save_exploration(self, number: int, summary: dict[str, Any], picks: list[Atoms]) -> None:
        write_frames(self._round(number) / "picks.extxyz", picks)
        write_whole(
            self._round(number) / "exploration.json",
            json.dumps(summary | {"picks": len(picks)}, indent=2),
        )

    def picks(self, number: int) -> dict[str, Atoms]:
        """By the name that each one's label has."""
        summary = self.exploration(number)
        frames = (
            read(self._round(number) / "picks.extxyz", ":", do_not_split_by_at_sign=True)
            if summary and summary["picks"]
            else []
        )
        return {f"{number:03d}-{index:03d}": atoms for index, atoms in enumerate(frames)}

    def waiting(self) -> dict[str, Atoms]:
        """The picks of all rounds that have neither a label nor a failure."""
        picks = (each for number in range(self.n_rounds) for each in self.picks(number).items())
        return {name: atoms for name, atoms in picks if not self.is_settled(name)}

    def is_settled(self, name: str) -> bool:
        return any((self.labels / f"{name}.{end}").exists() for end in ("extxyz", "failed"))

    def settle(self, name: str, result: Frame | str) -> None:
        """Keeps a label, or the reason why there is none."""
        if isinstance(result, str):
            write_whole(self.labels / f"{name}.failed", result)
        else:
            atoms = without_labels(result.atoms)
            atoms.arrays["forces"] = result.forces
            atoms.info |= {
                key: getattr(result, key)
                for key in ("energy", "stress")
                if getattr(result, key) is not None
            }
            write_frames(self.labels / f"{name}.extxyz", [atoms])

    def retry(self, names: Iterable[str]) -> None:
        for name in names:
            (self.labels / f"{name}.failed").unlink()

    def work(self, name: str) -> Path:
        return self.folder / "work" / name

    def ticket(self, name: str) -> Path:
        """It holds the ID of the Slurm job that makes a label."""
        return self.folder / "slurm" / f"{name}.job"

    def note_duration(self, name: str, n_atoms: int, seconds: float) -> None:
        write_whole(self.work(name) / ".duration", f"{n_atoms} {seconds}")

    def durations(self) -> list[list[float]]:
        """The atoms and the seconds of each labelling that ended well."""
        return [[*map(float, p.read_text().split())] for p in self.folder.glob("work/*/.duration")]

    def labelled(self, number: int) -> dict[str, Frame]:
        """The labels of one round. Their origins read as those of one file's frames, and so
        screening compares their zero of energy with the starting data's."""
        return {
            path.stem: replace(read_frames(path)[0], origin=f"{self.labels}, frame {path.stem}")
            for path in sorted(self.labels.glob(f"{number:03d}-*.extxyz"))
        }

    def failures(self) -> dict[str, str]:
        return {
            path.stem: path.read_text("utf-8") for path in sorted(self.labels.glob("[0-9]*.failed"))
        }

    def _round(self, number: int) -> Path:
        return self.folder / "rounds" / f"{number:03d}"


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
