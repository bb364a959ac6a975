from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from uqpot.cli import options, spectra
from uqpot.cli.groups import Labels, Reading, with_groups
from uqpot.files import check_output
from uqpot.structures.formats.paths import expand


@dataclass(frozen=True)
class _ForSpectra:
    group: options.Group = None
    where: options.Where = None
    resample: options.Resample = False
    layout: options.Layout = None
    decimal: options.Decimal = None
    correct: Annotated[
        bool,
        Option("--correct", help="Spectra: correct the predictions too, for DATA's instrument."),
    ] = False


@with_groups
def run(
    model_file: options.ModelFile,
    data: options.DataFiles,
    output: options.ModelOutput,
    valid: options.Valid = None,
    *,
    labels: Labels,
    spectral: _ForSpectra,
) -> None:
    """Refit the scale of σ, or add σ to an imported potential. Energies and forces do not change.

    For a model with σ, DATA are frames or spectra that it was not trained on. For an imported
    one, DATA are its training frames, and --valid frames set the scale.

    Example: uqpot calibrate water.uqpot input.data --valid test.data -o water-sigma.uqpot
    """
    from uqpot.tensor_files import is_spectral

    if is_spectral(model_file):
        options.refuse("spectra", valid=valid, **vars(labels))
        return _of_spectra(model_file, spectra.only(data), output, spectral)
    options.refuse("potentials", **vars(spectral))
    data, valid = expand(data), expand(valid or [])
    check_output(output, [model_file, *data, *valid])
    from uqpot.potentials.train.recalibration import calibrate
    from uqpot.report.tables import print_validation

    model = calibrate(model_file, data, valid=valid or None, **labels.given)
    model.save(output)
    print(f"Wrote {output}")
    print_validation(model)


def _of_spectra(model_file: Path, path: Path, output: Path, given: _ForSpectra) -> None:
    check_output(output, spectra.inputs(model_file, path))
    from uqpot.report.spectra import print_validation
    from uqpot.spectra import calibrate

    table = Reading(given.where, given.layout, given.decimal).chosen(path)
    model = calibrate(
        model_file, table, group=given.group, resample=given.resample, correct=given.correct
    )
    model.save(output)
    print(f"Wrote {output}")
    print_validation(model)
