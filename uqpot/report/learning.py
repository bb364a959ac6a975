"""A campaign's learning curve, as one self-contained HTML file."""

from collections.abc import Mapping, Sequence
from typing import Any

from uqpot.files import PathLike
from uqpot.report.pages import picture, write_page
from uqpot.report.plots import COLOURS, panels


def write_learning_report(
    path: PathLike, status: str, rounds: Sequence[Mapping[str, Any]], failures: Mapping[str, str]
) -> None:
    figure, (errors, survival) = panels(2)
    labels = [each["labels"] for each in rounds]
    curves = {"force_rmse": "validation frames", "new_force_rmse": "the frames picked next"}
    for (key, name), colour in zip(curves.items(), COLOURS, strict=False):
        errors.plot(labels, [1e3 * each[key] for each in rounds], "o-", color=colour, label=name)
    errors.set(xlabel="Labels added", ylabel="Force RMSE (meV/Å)", yscale="log")
    errors.legend(frameon=False)
    survival.plot(labels, [each["mean_steps"] for each in rounds], "o-", color=COLOURS[0])
    survival.set(xlabel="Labels added", ylabel="Mean steps that a walker ran", ylim=(0, None))
    caption = "The validation error can rise as harder frames join it. Survival shows the progress."
    curve = picture(caption, figure)
    write_page(path, "learning.html", status=status, rounds=rounds, failures=failures, curve=curve)
