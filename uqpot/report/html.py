"""One self-contained HTML file on one model, or on several side by side."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uqpot.files import PathLike
from uqpot.potentials.model.potential import Model
from uqpot.potentials.trust.evaluation import Errors, collect_errors
from uqpot.potentials.trust.members import member_models
from uqpot.report import plots
from uqpot.report.pages import Picture, picture, write_page
from uqpot.report.tables import COLUMNS, Column, shown_columns, summary_rows, worst_tables
from uqpot.structures.labels import Frame
from uqpot.uq.metrics import rms

_CALIBRATION_COLUMNS = (
    Column("MAE\nmeV/Å", "forces", "mae", 1e3, 1),
    Column("RMSCE\nmeV/Å", "forces", "rmsce", 1e3, 1),
    Column("Normalised\ncalibration error", "forces", "normalised_calibration_error"),
    Column("95% width\nmeV/Å", "forces", "interval_width", 1e3, 0),
    Column("Interval score\nmeV/Å", "forces", "interval_score", 1e3, 0),
    Column("NLL", "forces", "nll"),
    Column("CRPS\nmeV/Å", "forces", "crps", 1e3, 1),
    Column("Miscalibration\narea", "forces", "miscalibration_area", digits=3),
    Column("Epistemic\nfraction", "forces", "epistemic_fraction"),
    Column("AUROC", "forces", "auroc"),
)
_TIMED_FRAMES = 20


@dataclass(frozen=True)
class Entry:
    """What the report shows of one model."""

    name: str
    model: Model
    errors: Errors
    summary: dict[str, Any]
    member_errors: dict[str, np.ndarray] | None  # each member's RMSE
    microseconds: float  # per atom, for forces and σ on one thread
    grouped_as_trained: bool

    @classmethod
    def measure(
        cls, name: str, model: Model, frames: Sequence[Frame], by: str, summary: dict[str, Any]
    ) -> "Entry":
        found = [collect_errors(member, frames) for member in member_models(model)]
        rmse = {
            key: np.array([rms(each[key].error) for each in found]) for key in ("energy", "forces")
        }
        cost, errors = _cost(model, frames), collect_errors(model, frames, by)
        return cls(
            name, model, errors, summary, rmse if found else None, cost, by.lower() == "config_type"
        )

    def pictures(self) -> Iterator[Picture]:
        yield picture("Parity by group, with bars of ±1.96σ.", plots.parity(self.errors))
        if self.model.method is None:
            return
        yield picture(
            "The calibration curve, σ against error, and the density of the calibration error in "
            "the largest groups. Above the diagonal on the left, and right of zero on the right, "
            "σ is too large.",
            plots.calibration(self.errors),
        )
        training = self.model.info["training_frames"]
        if self.grouped_as_trained and len(self.summary["groups"]) > 1:
            figure = plots.by_training_share(self.summary["groups"], training)
            yield picture("Each group against its share of the training data.", figure)
        if self.member_errors is not None:
            yield picture(
                "Members against the model.", plots.members(self.member_errors, self.errors)
            )


def write_report(path: PathLike, entries: Sequence[Entry]) -> None:
    overview = None
    if len(entries) > 1:
        figure = plots.cost_against_quality(
            [entry.name for entry in entries],
            [entry.microseconds for entry in entries],
            [entry.summary["all"]["forces"] for entry in entries],
        )
        overview = picture("Cost on one core of this machine, against quality.", figure)
    write_page(
        path,
        "report.html",
        entries=entries,
        overview=overview,
        side_by_side=[(entry.name, entry.summary["all"]) for entry in entries],
        column_sets=(COLUMNS, _CALIBRATION_COLUMNS),
        shown_columns=shown_columns,
        summary_rows=summary_rows,
        worst_tables=worst_tables,
    )


def _cost(model: Model, frames: Sequence[Frame]) -> float:
    predictor, wanted = model.predictor("mixed", 1), {"forces", "force_sigma"} & {*model.results}
    seconds, sample = 0.0, frames[:: -(-len(frames) // _TIMED_FRAMES)]
    for frame in sample:
        times = []
        for _ in range(4):
            start = time.perf_counter()
            predictor.predict(frame.atoms, wanted)
            times.append(time.perf_counter() - start)
        seconds += min(times)
    return 1e6 * seconds / sum(len(frame.atoms) for frame in sample)
