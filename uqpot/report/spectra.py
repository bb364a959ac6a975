"""A spectral model's errors beside PLS's, in the terminal and as an HTML page."""

from collections.abc import Mapping
from typing import Any

from uqpot.files import PathLike
from uqpot.report import spectra_plots
from uqpot.report.pages import picture, write_page
from uqpot.report.tables import Column, NamedRows, print_facts, print_table
from uqpot.spectra.evaluation import Errors
from uqpot.spectra.model import SpectralModel

_COLUMNS = (
    Column("Samples", "target", "samples", digits=0),
    Column("Spectra", "target", "spectra", digits=0),
    Column("RMSE", "target", "rmse", digits=None),
    Column("PLS\nRMSE", "target", "pls_rmse", digits=None),
    Column("RMS σ", "target", "rms_sigma", digits=None),
    Column("In 1.96σ\n%", "target", "coverage", 100, 1),
    Column("Epistemic\nfraction", "target", "epistemic_fraction"),
    Column("Rank\nρ", "target", "spearman"),
)
_CALIBRATION_COLUMNS = (
    Column("MAE", "target", "mae", digits=None),
    Column("RMSCE", "target", "rmsce", digits=None),
    Column("95% width", "target", "interval_width", digits=None),
    Column("Interval score", "target", "interval_score", digits=None),
    Column("NLL", "target", "nll"),
    Column("CRPS", "target", "crps", digits=None),
    Column("Miscalibration\narea", "target", "miscalibration_area", digits=3),
    Column("AUROC", "target", "auroc"),
)


def print_summary(title: str, summary: Mapping[str, Any]) -> None:
    print_table(title, _rows(summary), _COLUMNS)
    print(f"\n{_novelty(summary)}")


def print_validation(model: SpectralModel) -> None:
    info = model.info
    source = info["calibration"]["source"]
    title = f"Validation errors, from {source}, which also set the scale of σ"
    print_table(title, _rows(info["validation"]), _COLUMNS)


def describe(model: SpectralModel) -> None:
    grid, info = model.wavelengths, model.info
    facts = {
        "Channels": f"{len(grid):,} from {grid[0]:g} to {grid[-1]:g}",
        "Method": f"{model.method}, preset {info['settings']['preset']}",
    }
    for name, own in info["chosen"].items():
        facts[f"Target {name}"] = (
            f"Preprocessing: {own['preprocessing']}. For PLS: {own['pls_preprocessing']}, "
            f"with {own['pls_components']} components."
        )
    if corrected := info["calibration"].get("corrected"):
        facts["Corrected"] = f"{', '.join(corrected)}, for the transfer samples' instrument"
    print_facts(facts)
    print_validation(model)


def write_report(
    path: PathLike, name: str, model: SpectralModel, errors: Errors, summary: Mapping[str, Any]
) -> None:
    rows = _rows(summary)
    pictures = [
        picture(
            f"{target}: parity with bars of ±1.96σ, the calibration curve, and σ against error.",
            spectra_plots.of_target(errors, model.targets.index(target), target),
        )
        for target in summary["targets"]
    ]
    write_page(
        path,
        "spectra.html",
        title=name,
        note=f"Method: {model.method}. Errors are in each target's own units. Small figures are "
        f"95% bootstrap intervals over samples. {_novelty(summary)}",
        tables=[("Accuracy", _COLUMNS, rows), ("Calibration", _CALIBRATION_COLUMNS, rows)],
        pictures=pictures,
    )


def _rows(summary: Mapping[str, Any]) -> NamedRows:
    return [(name, {"target": figures}) for name, figures in summary["targets"].items()]


def _novelty(summary: Mapping[str, Any]) -> str:
    return (
        f"{summary['novelty']['above_1']:.0%} of these spectra have novelty above 1; "
        "about 1% of spectra like the training data do."
    )
