"""The study of Wimer et al.: five methods, each tuned, and judged on its raw σ by group."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqpot.errors import InputError
from uqpot.files import write_table
from uqpot.optimisers.progress import Progress
from uqpot.potentials.data.survey import elements_of
from uqpot.potentials.model.potential import Model, load
from uqpot.potentials.settings import Settings
from uqpot.potentials.trust.calibration import uncalibrated
from uqpot.report.comparison import side_by_side
from uqpot.report.html import Entry
from uqpot.structures.labels import Frame
from uqpot.tuning.problems import PotentialProblem
from uqpot.tuning.search import Search

METHODS = ("ensemble", "dropout", "mve", "mdn", "bnn")


def read_sets(sources: Sequence[Path], settings: Settings) -> dict[str, list[Frame]]:
    """Sources with the same elements are one data set."""
    sets: dict[str, list[Frame]] = defaultdict(list)
    for source in sources:
        frames = settings.read(source)
        sets["".join(elements_of(frames))] += frames
    return sets


def split(frames: Sequence[Frame], seed: int, atoms: int | None) -> list[list[Frame]]:
    """80/10/10 of each group, at random; a tiny group gives to test before validation.

    With ``atoms``, every group is first thinned by the one factor that leaves about so many.
    """
    groups, rng = defaultdict(list), np.random.default_rng(seed)
    for index in rng.permutation(len(frames)):
        groups[frames[index].group()].append(frames[index])
    kept = (atoms or np.inf) / sum(len(frame.atoms) for frame in frames)
    train, valid, test = [], [], []
    for members in groups.values():
        own = members[: max(round(min(kept, 1) * len(members)), 3)]
        tenth = max(round(len(own) / 10), 1)
        n_test, n_valid = tenth * (len(own) > 1), tenth * (len(own) > 2)
        test += own[:n_test]
        valid += own[n_test : n_test + n_valid]
        train += own[n_test + n_valid :]
    if not valid:
        raise InputError("The study needs a group of three frames or more.")
    return [train, valid, test]


def study(
    sets: dict[str, list[Frame]], folder: Path, settings: Settings, trials: int, atoms: int | None
) -> pd.DataFrame:
    """Ray must be running. Gives the findings, with a row for each set, method and group."""
    rows = []
    for name, frames in sets.items():
        train, valid, test = split(frames, settings.seed, atoms)
        problem, models = PotentialProblem(train, valid, settings, audit=False), {}
        for method in METHODS:
            Progress().say(f"{name}, {method}")
            problem.settings, place = settings.changed(method=method), folder / name / method
            Search("wimer", trials=trials).run(problem, place)
            model = load(place / ("ensemble.uqpot" if method == "ensemble" else "best.uqpot"))
            models[method] = Model.from_parameters(uncalibrated(model.parameters))
        for entry in side_by_side(models, test, "config_type", folder / name):
            rows += [{"set": name, **row} for row in _findings(entry)]
    write_table(folder / "findings.csv", table := pd.DataFrame(rows))
    return table


def _findings(entry: Entry) -> Iterator[dict[str, Any]]:
    counts = entry.model.info["training_frames"]
    total = sum(counts.values())
    for group, figures in [(None, entry.summary["all"]), *entry.summary["groups"].items()]:
        forces = figures.get("forces", {})
        yield {
            "method": entry.name,
            "group": group,
            "training_share": 1.0 if group is None else counts.get(group, 0) / total,
            "energy_rmse": figures.get("energy", {}).get("rmse"),
            **{f"force_{name}": forces.get(name) for name in ("rmse", "rms_sigma", "rmsce")},
            "microseconds_per_atom": entry.microseconds,
        }
