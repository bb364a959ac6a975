"""A campaign's folder. Its state is which files exist, and each appears whole or not at all."""

import itertools
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms
from ase.io import read

from uqpot.errors import InputError
from uqpot.files import check_format, locked, write_whole
from uqpot.potentials.model.potential import Model
from uqpot.structures.labels import Frame, without_labels
from uqpot.structures.readers import read_frames
from uqpot.structures.writers import write_frames

FORMAT, FORMAT_VERSION = "uqpot-campaign", 3
MAKER = "labelled_by"  # in a label's info and a round's settings: the labeller's fingerprint
REPEATS = "repeats"  # in the info of a frame that is labelled a second time: which one it repeats
CENTRE = "cut_centre"  # in the info of a cut cell: the place whose surroundings are true
ANCHOR = "anchored"  # in the info of a frame that a goal rests on: see Frame
TEACHER = "teacher"  # its folder, and how the MAKER of each of its labels begins


@dataclass(frozen=True)
class Store:
    folder: Path

    @property
    def labels(self) -> Path:
        return self.folder / "labels"

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Holds the folder against other campaigns. The system frees it if this one is killed."""
        marker = self.folder / "campaign.json"
        if not marker.exists() and any(each.name[0] != "." for each in self.folder.glob("*")):
            raise InputError(f"{self.folder} holds other files. Name a new or empty folder.")
        with locked(self.folder):
            today = {"format": FORMAT, "format_version": FORMAT_VERSION}
            stored = _read_json(marker, today)
            version = check_format(str(marker), stored, FORMAT, FORMAT_VERSION)
            for migration in (self._from_version_1, self._from_version_2)[version - 1 :]:
                migration()
            write_whole(marker, json.dumps(today))
            self.labels.mkdir(exist_ok=True)
            yield

    def _from_version_1(self) -> None:
        """A round recorded no settings."""
        for number in range(self.n_rounds):
            self.add_settings(number, {})

    def _from_version_2(self) -> None:
        """A round's options name its descriptor as the campaign's file now must, so that the
        next round sees no change and goes on from its weights. It explored by dynamics alone."""
        for number in range(self.n_rounds):
            self.add_settings(number, {"explore": ["dynamics"], "adsorbates": []})
            train = self.settings(number).get("train", {})
            named = {"fast": "fast", "accurate": "accurate"}.get(train.get("preset"), "fixed")
            implied = train.keys() & {"iterations", "element_blind", "scaling", "cache"}
            if train.get("descriptor") == "default":
                self.add_settings(number, {"train": train | {"descriptor": "fixed"}})
            elif (implied or train.get("optimiser") == "gauss-newton") and train.get(
                "preset"
            ) != "wimer":
                self.add_settings(number, {"train": {"descriptor": named} | train})

    @property
    def n_rounds(self) -> int:
        """Of those that have picked frames to label."""
        return next(k for k in itertools.count() if not self.exploration(k).get("picks"))

    @property
    def spent(self) -> int:
        return sum(self.exploration(k)["picks"] for k in range(self.n_rounds))

    @property
    def set_aside(self) -> list[str]:
        """The labels that the latest training found to be wrong."""
        records = map(self.training, range(self.n_rounds, -1, -1))
        return next((each["set_aside"] for each in records if each), [])

    def training(self, number: int) -> dict[str, Any]:
        return _read_json(self._round(number) / "training.json", {})

    def save_training(self, number: int, record: dict[str, Any]) -> None:
        write_whole(self._round(number) / "training.json", json.dumps(record, indent=2))

    def change_labeller(self, settings: dict[str, Any]) -> bool:
        """Notes the labeller, and says whether it was another before."""
        path = self.folder / "labeller.json"
        before = _read_json(path, {"settings": settings})
        write_whole(path, json.dumps({"settings": settings}, indent=2))
        return before.get("settings") != settings

    def model_path(self, number: int) -> Path:
        """The round's model: a teacher's pupil if it has one."""
        pupil = self._round(number) / "pupil.uqpot"
        return pupil if pupil.exists() else self.plain_path(number)

    def plain_path(self, number: int) -> Path:
        """The fit to the real labels alone."""
        return self._round(number) / "model.uqpot"

    def teaching(self, number: int) -> dict[str, Any]:
        return _read_json(self._round(number) / "teaching.json", {})

    def save_teaching(self, number: int, record: dict[str, Any], pupil: Model | None) -> None:
        paths = [self._round(number) / name for name in ("teaching.json", "pupil.uqpot")]
        for path in paths:
            path.unlink(missing_ok=True)
        if pupil:
            pupil.save(paths[1])
        if record:
            write_whole(paths[0], json.dumps(record, indent=2))

    def goals(self, number: int) -> dict[str, Any]:
        return _read_json(self._round(number) / "goals.json", {})

    def save_goals(self, number: int, standings: dict[str, Any]) -> None:
        write_whole(self._round(number) / "goals.json", json.dumps(standings, indent=2))

    def runs(self, number: int) -> Path:
        """Of the goals that are results of dynamics."""
        return self._round(number) / "runs"

    def exploration(self, number: int) -> dict[str, Any]:
        return _read_json(self._round(number) / "exploration.json", {})

    def settings(self, number: int) -> dict[str, Any]:
        """Those that a round ran with."""
        return dict(self.exploration(number).get("settings", {}))

    def add_settings(self, number: int, more: dict[str, Any]) -> None:
        summary = self.exploration(number) | {"settings": self.settings(number) | more}
        write_whole(self._round(number) / "exploration.json", json.dumps(summary, indent=2))

    def save_exploration(self, number: int, summary: dict[str, Any], picks: list[Atoms]) -> None:
        write_frames(self._round(number) / "picks.extxyz", picks)
        content = json.dumps(summary | {"picks": len(picks)}, indent=2)
        write_whole(self._round(number) / "exploration.json", content)

    def picks(self, number: int) -> dict[str, Atoms]:
        """By the name that each one's label has."""
        if not self.exploration(number).get("picks"):
            return {}
        frames = read(self._round(number) / "picks.extxyz", ":", do_not_split_by_at_sign=True)
        return {f"{number:03d}-{index:03d}": atoms for index, atoms in enumerate(frames)}

    def waiting(self) -> dict[str, Atoms]:
        """The picks of all rounds that have neither a label nor a failure."""
        picks = (each for number in range(self.n_rounds) for each in self.picks(number).items())
        return {name: atoms for name, atoms in picks if not self.is_settled(name)}

    def is_settled(self, name: str) -> bool:
        """A failure counts only once Slurm can no longer run its job again."""
        has_failed = self.failure(name).exists() and not self.ticket(name).exists()
        return has_failed or self.has_label(name)

    def has_label(self, name: str) -> bool:
        return (self.labels / f"{name}.extxyz").exists()

    def failure(self, name: str) -> Path:
        return self.labels / f"{name}.failed"

    def settle(self, name: str, result: Frame | str, maker: str | None = None) -> None:
        """Keeps a label, with its labeller's fingerprint, or the reason why there is none."""
        if isinstance(result, str):
            write_whole(self.failure(name), result)
        else:
            atoms = without_labels(result.atoms)
            atoms.arrays["forces"] = result.forces
            if result.masked is not None:  # Written so, they are masked again on reading.
                atoms.set_constraint(FixAtoms(mask=result.masked))
                atoms.arrays["forces"] = np.where(result.masked[:, None], 0, atoms.arrays["forces"])
            if result.atoms.has("masses"):
                atoms.set_masses(result.atoms.get_masses())
            values = {"energy": result.energy, "stress": result.stress, MAKER: maker}
            atoms.info |= {key: value for key, value in values.items() if value is not None}
            write_frames(self.labels / f"{name}.extxyz", [atoms])
            self.failure(name).unlink(missing_ok=True)

    def retry(self, names: Iterable[str]) -> None:
        for name in names:
            self.failure(name).unlink(missing_ok=True)

    def note_inputs_maker(self, inputs: Path, maker: str) -> None:
        write_whole(inputs / f".{MAKER}", maker)

    def inputs_maker(self, inputs: Path) -> str | None:
        """The fingerprint of the labeller whose inputs a folder holds."""
        path = inputs / f".{MAKER}"
        return path.read_text() if path.exists() else None

    def work(self, name: str) -> Path:
        return self.folder / "work" / name

    def ticket(self, name: str) -> Path:
        """It holds the ID of the Slurm job that makes a label."""
        return self.folder / "slurm" / f"{name}.job"

    def forget_tickets(self) -> None:
        for ticket in self.ticket("").parent.glob("*.job"):
            ticket.unlink()

    def note_duration(self, name: str, n_atoms: int, seconds: float) -> None:
        write_whole(self.work(name) / ".duration", f"{n_atoms} {seconds}")

    def durations(self) -> list[list[float]]:
        """The atoms and the seconds of each labelling that ended well."""
        return [[*map(float, p.read_text().split())] for p in self.folder.glob("work/*/.duration")]

    def forget_durations(self) -> None:
        for path in self.folder.glob("work/*/.duration"):
            path.unlink()

    def labelled(self, number: int) -> dict[str, Frame]:
        """The labels of one round. Their origins read as those of one file's frames, and so
        screening compares their zero of energy with the starting data's."""
        paths = sorted(self.labels.glob(f"{number:03d}-*.extxyz"))
        return {
            name: replace(
                frame,
                origin=f"{self.labels}, frame {name}",
                anchored=frame.atoms.info.get(ANCHOR, ""),
            )
            for name, frame in ((path.stem, read_frames(path)[0]) for path in paths)
        }

    def failures(self) -> dict[str, str]:
        paths = sorted(self.labels.glob("[0-9]*.failed"))
        final = (p for p in paths if self.is_settled(p.stem) and not self.has_label(p.stem))
        return {path.stem: path.read_text("utf-8") for path in final}

    def _round(self, number: int) -> Path:
        return self.folder / "rounds" / f"{number:03d}"


def _read_json(path: Path, absent: dict[str, Any]) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else absent
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
