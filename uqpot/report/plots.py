"""The report's figures, each drawn from one model's errors."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from uqpot.potentials.trust.evaluation import Errors, Rows
from uqpot.report.tables import GIGAPASCAL
from uqpot.uq import metrics
from uqpot.uq.calibration import Z95

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c6d31")
_OTHERS = "#999999"
_MOST_POINTS = 1500
_LABELS = {"energy": "Energy (eV/atom)", "forces": "Force component (eV/Å)"}


def panels(count: int) -> tuple[Figure, Sequence[Axes]]:
    figure = Figure(figsize=(4.2 * count, 3.8), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def parity(errors: Errors) -> Figure:
    """Predictions with ±1.96σ bars, over their errors on a scale where the bars can be seen."""
    labels = _LABELS | ({"stress": "Stress component (GPa)"} if "stress" in errors else {})
    figure = Figure(figsize=(4.2 * len(labels), 5.8), layout="constrained")
    grid = figure.subplots(2, len(labels), sharex="col", height_ratios=[2, 1])
    colours = _group_colours(errors)
    for (top, bottom), (name, label) in zip(grid.T, labels.items(), strict=True):
        rows, unit = errors[name], GIGAPASCAL if name == "stress" else 1.0
        shades = np.array([colours.get(group, _OTHERS) for group in rows.group])
        for colour in filter(shades.__contains__, [_OTHERS, *colours.values()]):
            own = rows[shades == colour]
            target, error, sigma = (unit * each for each in _with_worst(own, len(set(shades))))
            bars = Z95 * sigma if rows.has_sigma else None
            style: dict[str, Any] = {"fmt": ".", "ms": 3, "color": colour, "ecolor": f"{colour}33"}
            top.errorbar(target, target + error, bars, **style)
            bottom.errorbar(target, error, bars, **style)
        top.axline((target[0], target[0]), slope=1, color="grey", linewidth=0.8)
        top.set(ylabel="Predicted")
        bottom.axhline(0, color="grey", linewidth=0.8)
        bottom.set(xlabel=label, ylabel="Error")
    if len(colours) > 1:
        key = [(f" {short(name)}", colour) for name, colour in colours.items()]
        if any(not np.isin(rows.group, list(colours)).all() for rows in errors.values()):
            key.append((" other groups", _OTHERS))
        marks = [
            Line2D([], [], marker="o", ls="", color=colour, label=name) for name, colour in key
        ]
        figure.legend(handles=marks, loc="outside upper center", ncols=5, frameon=False)
    return figure


def _group_colours(errors: Errors) -> dict[str, str]:
    """For the groups with most frames, the largest first."""
    groups = {k: g for rows in errors.values() for k, g in zip(rows.frame, rows.group, strict=True)}
    largest = [str(name) for name, _ in Counter(groups.values()).most_common()]
    return dict(zip(largest, COLOURS, strict=False))


def _with_worst(rows: Rows, groups: int) -> list[np.ndarray]:
    """A sample of one group's labels, errors and σ, which keeps its largest errors."""
    sizes = np.abs(rows.error).ravel()
    sample = np.random.default_rng(0).permutation(sizes.size)[: 2 * _MOST_POINTS // (groups + 1)]
    chosen = np.union1d(sample, np.argsort(-sizes)[:10])
    return [each.ravel()[chosen] for each in (rows.target, rows.error, rows.sigma)]


def calibration(errors: Errors) -> Figure:
    figure, (curve, scatter, density) = panels(3)
    calibration_curves(
        curve, {name.title(): (errors[name].error, errors[name].sigma) for name in _LABELS}
    )

    forces = errors["forces"]
    sigma, error, elements = sampled(forces.sigma_lengths, forces.error_lengths, forces.element)
    floor = 1e-3 * max(metrics.rms(error), 1e-12)
    # In one colour, the differences between elements would pass for a trend.
    for element, colour in zip(np.unique(elements), cycle(COLOURS)):
        points = (each[elements == element].clip(floor) for each in (sigma, error))
        scatter.loglog(*points, ".", markersize=3, color=colour, alpha=0.5, label=element)
    if 1 < len(scatter.lines) <= len(COLOURS):
        scatter.legend(loc="upper left", markerscale=3)
    scatter.axline((floor, floor), (10 * floor, 10 * floor), color="grey", linewidth=0.8)
    scatter.set(xlabel="Atom's force σ (eV/Å)", ylabel="Atom's force error (eV/Å)")
    _densities(density, forces)
    return figure


def calibration_curves(axes: Axes, sets: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> None:
    """A curve for each pair of errors and σ."""
    lines = []
    for (errors, sigmas), colour in zip(sets.values(), COLOURS, strict=False):
        shares = metrics.calibration_curve(errors.ravel(), sigmas.ravel())
        lines += axes.plot(metrics.LEVELS, shares, color=colour)
    axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    axes.set(xlabel="Promised coverage", ylabel="Observed coverage")
    axes.legend(lines, [f" {short(name)}" for name in sets], frameon=False)


def by_training_share(groups: Mapping[str, Any], training: Mapping[str, int]) -> Figure:
    figure, axes = panels(3)
    measured = {name: entry["forces"] for name, entry in groups.items() if "forces" in entry}
    titles = {"rmse": "Force RMSE", "rms_sigma": "RMS force σ", "rmsce": "Force RMSCE"}
    for panel, (metric, title) in zip(axes, titles.items(), strict=True):
        shares = [100 * training.get(name, 0) / sum(training.values()) for name in measured]
        _labelled_points(
            panel, shares, [each[metric] for each in measured.values()], list(measured)
        )
        panel.set(xlabel="Share of training frames (%)", ylabel=f"{title} (eV/Å)")
        panel.set_ylim(bottom=0)
    return figure


def members(member_errors: Mapping[str, np.ndarray], errors: Errors) -> Figure:
    figure, axes = panels(2)
    for panel, (name, label) in zip(axes, _LABELS.items(), strict=True):
        ordered = member_errors[name][np.argsort(member_errors["forces"])]
        panel.bar(np.arange(1, len(ordered) + 1), ordered, color=COLOURS[5], label="Members")
        panel.axhline(metrics.rms(errors[name].error), color="black", linestyle="--", label="Model")
        panel.set(xlabel="Member, by force RMSE", ylabel=f"RMSE: {label}")
        panel.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes[0].legend(loc="lower right")
    return figure


def cost_against_quality(
    names: Sequence[str], costs: Sequence[float], forces: Sequence[Any]
) -> Figure:
    figure, axes = panels(3)
    titles = {
        "rmse": "Force RMSE (eV/Å)",
        "crps": "Force CRPS (eV/Å)",
        "spearman": "Rank correlation ρ",
    }
    for panel, (metric, title) in zip(axes, titles.items(), strict=True):
        _labelled_points(panel, costs, [each.get(metric) for each in forces], names)
        panel.set(xlabel="Forces and σ (µs per atom)", ylabel=title)
        panel.set_xlim(left=0)
    return figure


def _densities(axes: Axes, forces: Rows) -> None:
    values = metrics.normalised_calibration_errors(forces.error, forces.sigma)
    if not np.isfinite(values).all():
        return
    low, high = np.quantile(values, [0.005, 0.995])
    bins = np.linspace(low - 0.01, high + 0.01, 40).tolist()
    names, counts = np.unique(forces.group, return_counts=True)
    lines, largest = [], names[np.argsort(-counts)][: len(COLOURS)].tolist()
    for name, colour in zip(largest, COLOURS, strict=False):
        own = values[forces.group == name].ravel()
        heights = np.histogram(own, bins)[0] / len(own) / (bins[1] - bins[0])
        lines.append(axes.stairs(heights, bins, color=colour))
    axes.axvline(0, color="grey", linewidth=0.8)
    axes.set(xlabel="Force calibration error, (σ − |error|) / RMSE", ylabel="Density")
    axes.legend(lines, [f" {short(name)}" for name in largest], frameon=False, fontsize="small")


def _labelled_points(
    axes: Axes, xs: Sequence[float], ys: Sequence[float | None], names: Sequence[str]
) -> None:
    for index, (x, y, name) in enumerate(zip(xs, ys, names, strict=True)):
        if y is not None:
            axes.plot(x, y, "o", color=COLOURS[index % len(COLOURS)])
            axes.annotate(
                short(name), (x, y), xytext=(4, 4), textcoords="offset points", fontsize=8
            )
    axes.margins(0.2)


def short(name: str) -> str:
    """A user's name as a label. Dollar signs in it are not mathematics."""
    return (name if len(name) <= 24 else name[:23] + "…").replace("$", r"\$")


def sampled(*arrays: np.ndarray) -> list[np.ndarray]:
    chosen = np.random.default_rng(0).permutation(arrays[0].size)[:_MOST_POINTS]
    return [array.ravel()[chosen] for array in arrays]
