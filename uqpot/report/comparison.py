"""Trains several methods on one split of the data, and reports them side by side."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from uqpot.files import check_output, write_whole
from uqpot.optimisers.run import TrainingRun
from uqpot.potentials.model.potential import Model
from uqpot.potentials.settings import Settings
from uqpot.potentials.train.plan import prepare
from uqpot.potentials.train.trainer import audited
from uqpot.potentials.trust.evaluation import assess
from uqpot.report.html import Entry, write_report
from uqpot.report.tables import print_table
from uqpot.structures.gaps import check_group_key
from uqpot.structures.labels import Frame
from uqpot.uq.methods import METHODS

_BOOTSTRAP_DRAWS = 200


def compare(
    data: Sequence[Path],
    test: Sequence[Path],
    folder: Path,
    methods: Sequence[str] | None,
    by: str | None,
    valid: Sequence[Path] | None,
    config: Path | None,
    options: dict[str, Any],
) -> None:
    chosen = {
        name: Settings.resolve(config, options | {"method": name}) for name in methods or METHODS
    }
    for name in ("report.html", "metrics.json", *(f"{method}.uqpot" for method in chosen)):
        check_output(folder / name, [*data, *test, *(valid or []), *([config] if config else [])])
    shared, run = next(iter(chosen.values())), TrainingRun()
    frames = shared.read(test, whole=True)
    key = check_group_key(frames, by)
    plan = prepare(data, valid, shared)
    run.say(plan.summary)
    plan.check_usable(frames)
    trainer = audited(plan, shared, run)
    models = {}
    for name, settings in chosen.items():
        run.say(f"Method {name}")
        models[name] = trainer.model(settings)
        models[name].save(folder / f"{name}.uqpot")
    side_by_side(models, frames, key, folder)


def side_by_side(
    models: Mapping[str, Model], frames: Sequence[Frame], key: str, folder: Path
) -> list[Entry]:
    entries = []
    for name, model in models.items():
        summary = assess(model, frames, key, _BOOTSTRAP_DRAWS)
        entries.append(Entry.measure(name, model, frames, key, summary))
    figures = {e.name: e.summary | {"microseconds_per_atom": e.microseconds} for e in entries}
    write_whole(folder / "metrics.json", json.dumps(figures, indent=2))
    write_report(folder / "report.html", entries)
    print_table(f"On {len(frames)} test frames", [(e.name, e.summary["all"]) for e in entries])
    return entries
