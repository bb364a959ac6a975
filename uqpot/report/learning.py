"""A campaign's learning curve, as one self-contained HTML file."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import LogFormatter

from uqpot.files import PathLike
from uqpot.report.pages import Picture, picture, write_page
from uqpot.report.plots import COLOURS, panels

_Rows = Sequence[Mapping[str, Any]]


def write_learning_report(
    path: PathLike,
    status: str,
    rounds: _Rows,
    failures: Mapping[str, str],
    goals: Mapping[str, _Rows],
) -> None:
    """``goals`` has each one's standing in every round."""
    figure, (errors, survival) = panels(2)
    # Fixed margins halve the time of a figure that is drawn again in every round.
    figure.set_layout_engine(None)
    figure.subplots_adjust(left=0.09, right=0.98, bottom=0.14, top=0.96, wspace=0.28)
    labels = [each["labels"] for each in rounds]
    curves = {"sample_force_rmse": "a random sample", "new_force_rmse": "the hardest frames"}
    curves["force_rmse"] = "validation frames"
    for (key, name), colour in zip(curves.items(), COLOURS, strict=False):
        errors.plot(labels, [1e3 * each[key] for each in rounds], "o-", color=colour, label=name)
    errors.plot(labels, [1e3 * each["target"] for each in rounds], "k--", label="target")
    errors.set(xlabel="Labels added", ylabel="Force RMSE (meV/Å)", yscale="log")
    errors.yaxis.set(major_formatter=LogFormatter(), minor_formatter=LogFormatter())
    errors.legend(frameon=False)
    survival.plot(labels, [each["mean_steps"] for each in rounds], "o-", color=COLOURS[0])
    survival.set(xlabel="Labels added", ylabel="Mean steps that a walker ran", ylim=(0, None))
    caption = (
        "Each model is tested on frames that were labelled after it was trained. The error can "
        "rise as the walkers get further."
    )
    parts = {"status": status, "rounds": rounds, "failures": failures}
    shown = [_goal(name, rows) for name, rows in goals.items()]
    write_page(path, "learning.html", **parts, curve=picture(caption, figure), goals=shown)


def _goal(name: str, rows: _Rows) -> tuple[str, Picture, _Rows]:
    """Of an array, the entry that ends widest."""
    known = [row for row in rows if row["sigma"] is not None and row["value"] is not None]
    known = [row for row in known if np.shape(row["sigma"]) == np.shape(known[-1]["sigma"])]
    entry, numbers = np.argmax(known[-1]["sigma"]) if known else 0, ("value", "sigma", "checked")
    rows = [
        {**row, **{k: np.ravel(row[k])[entry] if row in known else None for k in numbers[:2]}}
        | {"checked": np.ravel(row["checked"])[entry] if row in known and row["checked"] else None}
        for row in rows
    ]
    figure, (values, sigmas) = panels(2)
    labels, value, sigma = (np.array([r[k] for r in rows], float) for k in ("labels", *numbers[:2]))
    values.errorbar(labels, value, 2 * sigma, fmt="o-", color=COLOURS[0], capsize=3)
    values.set(xlabel="Labels added", ylabel=f"Value ± 2σ {rows[-1]['unit']}")
    sigmas.plot(labels, sigma, "o-", color=COLOURS[0])
    sigmas.axhline(rows[-1]["aim"], color="k", linestyle="--")
    sigmas.set(xlabel="Labels added", ylabel=f"σ {rows[-1]['unit']}", yscale="log")
    return (
        name,
        picture("The result of each round's model. The dashed line is the goal.", figure),
        rows,
    )
