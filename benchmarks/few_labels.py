"""Making the most of few labels. Usage: few_labels.py [teacher[:SET]|defects|element|folds]..."""

import sys
import time
from collections.abc import Iterator, Sequence
from unittest import mock

import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator
from ase.io import read, write
from campaigns import campaign
from common import SETS, data
from folders import RUNS
from tables import table

import uqpot
from uqpot.active.walkers.starts import bare
from uqpot.potentials.train import trainer

_TAUGHT = {"BaTiO3": 6, "LGPS": 50}  # DFT frames


def _frames(name: str, part: str) -> list[Atoms]:
    return read(data() / SETS[name].format(part), ":")


def _forces(model: uqpot.Model, frames: Sequence[Atoms]) -> list[float]:
    """The error in meV/Å, and the coverage in percent."""
    found = uqpot.evaluate(model, frames)["all"]["forces"]
    return [1e3 * found["rmse"], 100 * found["coverage"]]


def teacher(*names: str) -> None:
    """The teacher also labels the other training structures, up to 500 of them."""
    rows = []
    for name in names or _TAUGHT:
        frames, test = _frames(name, "train"), _frames(name, "test")
        order, folder = np.random.default_rng(0).permutation(len(frames)), RUNS / "campaigns" / name
        folder.mkdir(parents=True, exist_ok=True)
        write(folder / "dft.extxyz", [frames[k] for k in sorted(order[: _TAUGHT[name]])])
        write(folder / "others.extxyz", [bare(frames[k]) for k in order[_TAUGHT[name] :][:500]])
        options = {"data": "dft.extxyz", "structures": "others.extxyz", "labeller": "folder"}
        options |= {"teacher": "sevennet", "budget": 0, "steps": 500, "timestep": 2}
        outcome, minutes = campaign(name, frames[0], **options)
        alone = _forces(uqpot.load(outcome.folder / "rounds/000/model.uqpot"), test)[0]
        rows.append([name, alone, 1e3 * outcome.error, *_forces(outcome.model, test), minutes])
        print(rows[-1], file=sys.stderr)
    header = [
        "",
        "Alone, meV/Å",
        "With the teacher: reported",
        "true",
        "Covered, %",
        "Core-minutes",
    ]
    table("SevenNet as the teacher", header, rows)


def _tuned(
    start: uqpot.Model, new: list[Atoms], old_test: list[Atoms], new_test: list[Atoms]
) -> Iterator[list]:
    models = {"The start": start}
    for name, replay in ("Fine-tuned", "auto"), ("With --no-replay", False):
        models[name] = uqpot.train(new, start=start, replay=replay, progress=False)
    for name, model in models.items():
        old, later = (
            _forces(model, own) if {*own[0].symbols} <= {*model.elements} else [None, None]
            for own in (old_test, new_test)
        )
        doubts = model.predict_many(old_test, ["doubt"])
        yield [name, *old, 100 * np.mean([each["doubt"].max() <= 1 for each in doubts]), *later]


_OF_TUNING = ["", "Old test, meV/Å", "Covered, %", "Frames trusted, %", "New test", "Covered, %"]


def defects() -> None:
    """The start has every group of silicon but the vacancies, of which 20 frames are then new."""
    (old, new), (old_test, new_test) = (
        [[a for a in frames if (a.info["config_type"] == "Vacancy") == is_new] for is_new in (0, 1)]
        for frames in (_frames("Si", "train"), _frames("Si", "test"))
    )
    start = uqpot.train(old, progress=False)
    table("Silicon with new defects", _OF_TUNING, _tuned(start, new[::3], old_test, new_test))


def _alloys(symbols: list[str], seeds: range) -> list[Atoms]:
    frames = []
    for rng in map(np.random.default_rng, seeds):
        atoms = bulk("Cu", a=rng.uniform(3.75, 4.05), cubic=True).repeat(2)
        atoms.symbols = rng.choice(symbols, len(atoms), p=rng.dirichlet([4] * len(symbols)))
        atoms.rattle(rng.uniform(0.02, 0.15), rng=rng)
        labels = {key: EMT().get_property(key, atoms) for key in ("energy", "forces", "stress")}
        atoms.calc = SinglePointCalculator(atoms, **labels)
        frames.append(atoms)
    return frames


def element() -> None:
    old, new = ["Cu", "Au"], ["Cu", "Au", "Ag"]
    start = uqpot.train(_alloys(old, range(100)), progress=False)
    tests = _alloys(old, range(200, 240)), _alloys(new, range(300, 340))
    table("Cu-Au gains Ag", _OF_TUNING, _tuned(start, _alloys(new, range(100, 120)), *tests))


def folds() -> None:
    """Beside four folds of the whole length, on random frames of each set."""
    rows = []
    for name, count in ("Cu", 20), ("Li", 30), ("PbTe", 20), ("acac", 24):
        frames, row = _frames(name, "train"), [name]
        order = np.random.default_rng(1).permutation(len(frames))
        some, test = [frames[k] for k in sorted(order[:count])], _frames(name, "test")[:100]
        for fewest, length in (2, trainer._FOLD_LENGTH), (4, 1.0):
            with (
                mock.patch("uqpot.potentials.data.dataset._FEWEST_FOLDS", fewest),
                mock.patch("uqpot.potentials.train.trainer._FOLD_LENGTH", length),
            ):
                began, model = time.process_time(), uqpot.train(some, progress=False)
            row += [time.process_time() - began, *_forces(model, test)]
        rows.append(row)
    header = ["", "Seconds", "meV/Å", "Covered, %", "Four whole folds: seconds", "meV/Å", "Covered"]
    table("Training on few frames", header, rows)


if __name__ == "__main__":
    sections = {each.__name__: each for each in (teacher, defects, element, folds)}
    for word in sys.argv[1:] or sections:
        section, *sets = word.split(":")
        sections[section](*sets)
