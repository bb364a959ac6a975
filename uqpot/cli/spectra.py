"""``uqpot spectra``, and the spectral side of the commands that serve both kinds of model."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from uqpot.cli import options
from uqpot.cli.groups import Reading, Run, Scoring, with_groups
from uqpot.cli.saving import train_and_save
from uqpot.errors import InputError
from uqpot.files import check_output, write_table

app = Typer(
    help="Regression on spectra.\n\nExample: uqpot spectra train soil.csv --targets Nt -o m.uqpot",
    no_args_is_help=True,
    rich_markup_mode=None,
)
TableFile = Annotated[
    Path, Argument(metavar="TABLE", help="CSV, Excel, npz or HDF5, or a folder of such files.")
]
Preset = Annotated[str | None, Option(help="default, or chemcam: the recipe of Klein et al.")]


def inputs(*places: Path | None) -> list[Path]:
    from uqpot.spectra.data.readers import files_read

    return [file for place in places if place for file in files_read(place)]


def only(paths: list[Path]) -> Path:
    if len(paths) > 1:
        raise InputError("Spectra come from one table, or from one folder that holds several.")
    return paths[0]


@app.command()
@with_groups
def train(
    table: TableFile,
    output: options.ModelOutput,
    targets: options.Targets = None,
    group: options.Group = None,
    method: options.Method = None,
    preset: Preset = None,
    valid: Annotated[Path | None, Option(help="Spectra to calibrate σ on.")] = None,
    *,
    run: Run,
    reading: Reading,
) -> None:
    """Train a model with a calibrated σ on every target. Columns with numeric names are channels.

    Example: uqpot spectra train steel.csv --targets Ni,Mn --group alloy -o steel.uqpot
    """
    check_output(output, inputs(table, valid, run.config))
    from uqpot import spectra
    from uqpot.report.spectra import print_validation

    job = partial(
        spectra.train,
        reading.chosen(table),
        options.column_names(targets),
        group=group,
        valid=reading.whole(valid) if valid else None,
        method=method,
        preset=preset,
        **vars(run),
    )
    train_and_save(job, output, print_validation)


@app.command()
@with_groups
def predict(
    model_file: options.ModelFile,
    table: TableFile,
    output: Annotated[Path, Option("--output", "-o", help="The CSV file to write.")],
    resample: options.Resample = False,
    *,
    reading: Reading,
) -> None:
    """Write each target with its σ and 95% interval, and novelty, in the table's order.

    Example: uqpot spectra predict steel.uqpot new.xlsx -o predicted.csv
    """
    check_output(output, inputs(model_file, table))
    if output.suffix.lower() != ".csv":
        raise InputError(f"The predictions are CSV, so {output} must end in .csv.")
    from uqpot.spectra import load

    model, spectra = load(model_file), reading.chosen(table)
    write_table(output, model.annotated(spectra, resample))
    print(f"Wrote {output}")


@app.command()
@with_groups
def evaluate(
    model_file: options.ModelFile,
    table: TableFile,
    group: options.Group = None,
    *,
    scoring: Scoring,
    resample: options.Resample = False,
    reading: Reading,
) -> None:
    """Measure a model's errors beside PLS's, and the calibration of its σ.

    Example: uqpot spectra evaluate steel.uqpot test.csv --report steel.html
    """
    if scoring.report:
        check_output(scoring.report, inputs(model_file, table))
    from uqpot.report.spectra import print_summary, write_report
    from uqpot.spectra import load
    from uqpot.spectra.evaluation import errors_on

    model = load(model_file)
    errors = errors_on(model, reading.chosen(table), group, resample)
    summary = errors.summary(model.targets, scoring.draws)
    if scoring.as_json:
        print(json.dumps(summary, indent=2))
    else:
        print_summary(f"{model_file} on {table}", summary)
    if scoring.report:
        write_report(scoring.report, model_file.name, model, errors, summary)


@app.command()
@with_groups
def study(
    table: TableFile,
    output: Annotated[Path, Option("--output", "-o", help="The folder for the study.")],
    mars: Annotated[Path | None, Option(help="Spectra from elsewhere; no labels needed.")] = None,
    methods: Annotated[str, Option(help="Comma-separated.")] = "ensemble,laplace,variational",
    preset: Preset = "chemcam",
    targets: options.Targets = None,
    group: options.Group = None,
    seed: options.Seed = None,
    config: options.Config = None,
    device: options.Device = None,
    *,
    reading: Reading,
) -> None:
    """Repeat the study of Klein et al. on a PDS calibration folder: four tables and the figures.

    Example: uqpot spectra study "$(uqpot data fetch chemcam)" --mars sol13 -o study
    """
    from uqpot.report import spectra_study
    from uqpot.spectra.settings import SpectralSettings

    given = {"preset": preset, "seed": seed, "device": device}
    chosen = {
        name: SpectralSettings.resolve(config, given | {"method": name})
        for name in options.listed(methods) or spectra_study.METHODS
    }
    read = inputs(table, mars, config)
    for name in (*spectra_study.OUTPUTS, *(f"{method}.uqpot" for method in chosen)):
        check_output(output / name, read)
    names = options.column_names(targets)
    shifted = reading.whole(mars) if mars else None
    spectra_study.study(reading.chosen(table), names, group, shifted, chosen, output)
    print(f"\nWrote the models, {', '.join(spectra_study.OUTPUTS)} in {output}")
