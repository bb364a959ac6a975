"""A campaign's folder. Its state is which files exist, and each appears whole or not at all."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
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
        (self.labels / f".{name}.starts").unlink(missing_ok=True)

    def count_start(self, name: str) -> int:
        with (self.labels / f".{name}.starts").open("ab") as marks:
            marks.write(b".")
            return marks.tell()

    def labelled(self, number: int) -> dict[str, Frame]:
        """The labels of one round."""
        paths = sorted(self.labels.glob(f"{number:03d}-*.extxyz"))
        return {path.stem: read_frames(path)[0] for path in paths}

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
