"""Figures of spectral models' errors and σ."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uqpot.report.plots import COLOURS, calibration_curves, panels, sampled, short
from uqpot.spectra.evaluation import Errors
from uqpot.spectra.prediction import Prediction
from uqpot.uq.calibration import Z95


def of_target(errors: Errors, target: int, name: str) -> Figure:
    figure, (parity, curve, scatter) = panels(3)
    rows = errors.known(target)
    whole = errors.errors(rows, target), errors.found.sigma[rows, target]
    label, pls, error, sigma = sampled(
        errors.labels[rows, target], errors.found.pls[rows, target], *whole
    )
    parity.plot(label, pls, "x", markersize=3, color="grey", label="PLS")
    parity.errorbar(
        label, label + error, Z95 * sigma, fmt=".", color=COLOURS[0], ecolor="#0072b233"
    ).set_label("Model")
    parity.axline((label[0], label[0]), slope=1, color="grey", linewidth=0.8)
    parity.set(xlabel=short(name), ylabel="Predicted")
    parity.legend(frameon=False)
    calibration_curves(curve, {name: whole})
    scatter.plot(sigma, np.abs(error), ".", markersize=3, color=COLOURS[1], alpha=0.5)
    scatter.axline((0, 0), slope=Z95, color="grey", linewidth=0.8)
    scatter.set(xlabel="σ", ylabel="|Error|; the line is 1.96σ")
    return figure


def calibration(errors: Mapping[str, Errors]) -> Figure:
    """A curve for each method, over all its targets."""
    figure, (axes,) = panels(1)
    pooled = {}
    for method, own in errors.items():
        known = ~np.isnan(own.labels)
        pooled[method] = (own.found.mean - own.labels)[known], own.found.sigma[known]
    calibration_curves(axes, pooled)
    return figure


def epistemic_fractions(sets: Mapping[str, Prediction], targets: Sequence[str]) -> Figure:
    """A box for each target and each set of predictions."""
    figure = Figure(figsize=(12.6, 3.8), layout="constrained")
    axes, width = figure.subplots(), 0.8 / len(sets)
    boxes = [
        _boxes(axes, found, np.arange(len(targets)) + (k + 0.5) * width - 0.4, width, COLOURS[k])
        for k, found in enumerate(sets.values())
    ]
    axes.set_xticks(range(len(targets)), map(short, targets))
    axes.set(ylabel="Epistemic share of the variance", ylim=(-0.02, 1.02))
    axes.legend(boxes, list(sets), frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _boxes(axes: Axes, found: Prediction, places: np.ndarray, width: float, colour: str) -> Artist:
    return axes.boxplot(
        found.epistemic_fraction,
        positions=places,
        widths=0.9 * width,
        patch_artist=True,
        showfliers=False,
        boxprops={"facecolor": colour},
        medianprops={"color": "black"},
    )["boxes"][0]
