"""The study of Klein et al.: methods side by side on unseen samples, judged on their raw σ."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqpot.files import write_table
from uqpot.optimisers.run import TrainingRun
from uqpot.report import spectra_plots
from uqpot.report.pages import Picture, picture, write_page
from uqpot.report.tables import Column, NamedRows, print_table
from uqpot.spectra.data.dataset import screen, split
from uqpot.spectra.data.grids import Spectra
from uqpot.spectra.data.table import Table
from uqpot.spectra.evaluation import Errors
from uqpot.spectra.fit.preparation import prepare
from uqpot.spectra.prediction import Prediction, predict
from uqpot.spectra.settings import SpectralSettings
from uqpot.spectra.trainer import Trainer

METHODS = ("ensemble", "laplace", "variational")
_TABLES = {
    "rmse": "RMSE",
    "coverage": "Coverage of 95% intervals",
    "interval_width": "Full width of 95% intervals",
    "interval_score": "Interval score",
}
OUTPUTS = (*(f"{metric}.csv" for metric in _TABLES), "report.html")
_FOLDS = 10  # One of them is the test set, as in the paper.


def study(
    table: Table,
    targets: Sequence[str] | None,
    group: str | None,
    shifted: Table | None,
    methods: Mapping[str, SpectralSettings],
    folder: Path,
) -> None:
    shared, run = next(iter(methods.values())), TrainingRun()
    whole = screen(table, targets, group, shared.chemcam)
    names, (kept, test) = whole.targets, next(whole.train.splits(_FOLDS, shared.seed))
    elsewhere = Spectra(shifted, whole.wavelengths, whole.chemcam) if shifted else None
    seen = screen(table.take(kept.rows), names, whole.group, whole.chemcam)
    trainer = Trainer(prepare(split(seen, None, shared.seed, shared.trains_hidden_layers), shared))
    run.say(trainer.data.summary)
    errors, away = {}, {}
    for method, settings in methods.items():
        run.say(f"Method {method}")
        model = trainer.model(settings, run)
        model.save(folder / f"{method}.uqpot")
        raw = replace(model.parameters, scales=np.ones(len(names)))
        errors[method] = Errors.of(raw, test)
        if elsewhere:
            away[method] = predict(raw, elsewhere.chunks(np.arange(len(elsewhere))))

    figures = {method: own.summary(names)["targets"] for method, own in errors.items()}
    write_page(
        folder / "report.html",
        "spectra.html",
        title="Methods side by side",
        note=f"On {len(test)} spectra of {test.n_samples} samples that no fit saw, with σ before "
        "calibration. All is the mean over the targets.",
        tables=[_table(metric, figures, folder) for metric in _TABLES],
        pictures=list(_pictures(errors, away, names)),
    )


def _table(
    metric: str, figures: Mapping[str, Any], folder: Path
) -> tuple[str, list[Column], NamedRows]:
    """Written as CSV and printed, too."""
    cells = {method: pd.DataFrame(own).loc[metric] for method, own in figures.items()}
    if metric == "rmse":
        cells["PLS"] = pd.DataFrame(next(iter(figures.values()))).loc["pls_rmse"]
    found = pd.DataFrame(cells).astype(float)
    found = pd.concat([found, found.mean().to_frame("All").T])
    write_table(folder / f"{metric}.csv", found.reset_index(names="target"))
    columns = [Column(name, "cells", name, digits=None) for name in cells]
    rows: NamedRows = [(name, {"cells": dict(row)}) for name, row in found.iterrows()]
    print_table(_TABLES[metric], rows, columns)
    return _TABLES[metric], columns, rows


def _pictures(
    errors: Mapping[str, Errors], away: Mapping[str, Prediction], targets: Sequence[str]
) -> Iterator[Picture]:
    yield picture("Calibration over all targets.", spectra_plots.calibration(errors))
    near = {method: own.found for method, own in errors.items()}
    figure = spectra_plots.epistemic_fractions(near, targets)
    yield picture("The epistemic fraction on the test spectra.", figure)
    for method, far in away.items():
        figure = spectra_plots.epistemic_fractions({"Earth": near[method], "Mars": far}, targets)
        yield picture(f"{method}: the test spectra (Earth) against those of --mars.", figure)
