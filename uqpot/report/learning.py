"""A campaign's learning curve, as one self-contained HTML file."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.ticker import LogFormatter

from uqpot.files import PathLike
from uqpot.report.pages import picture, write_page
from uqpot.report.plots import COLOURS, panels


def write_learning_report(
    path: PathLike, status: str, rounds: Sequence[Mapping[str, Any]], failures: Mapping[str, str]
) -> None:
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
    curve = picture(caption, figure)
    write_page(path, "learning.html", status=status, rounds=rounds, failures=failures, curve=curve)
