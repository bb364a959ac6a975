import json
from typing import Annotated

from typer import Option

from uqpot.cli import options
from uqpot.files import check_output
from uqpot.structures.paths import expand


def run(
    model_file: options.ModelFile,
    data: options.DataFiles,
    by: Annotated[str | None, Option(help="Add a row for each value of this info key.")] = None,
    as_json: options.Json = False,
    report: options.Report = None,
    bootstrap: options.Bootstrap = 200,
    units: options.Units = None,
    energy_key: options.EnergyKey = None,
    forces_key: options.ForcesKey = None,
    stress_key: options.StressKey = None,
    stress_unit: options.StressUnit = None,
) -> None:
    """Measure a model's errors and the calibration of its σ.

    Example: uqpot evaluate si.uqpot Si-test.extxyz --by config_type --report si.html
    """
    data = expand(data)
    if report:
        check_output(report, [model_file, *data])
    from uqpot.potentials.evaluation import collect_errors, summarise
    from uqpot.potentials.model import load
    from uqpot.report.tables import print_summary
    from uqpot.structures.labels import LabelKeys
    from uqpot.structures.readers import check_group_key, read_frames

    model = load(model_file)
    frames = read_frames(
        data, LabelKeys(energy_key, forces_key, stress_key, stress_unit), units or model._data_units
    )
    key = check_group_key(frames, by)
    summary = summarise(collect_errors(model, frames, key), bootstrap if as_json or report else 0)
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        print_summary(f"{model_file} on {len(frames)} frames", summary, with_groups=bool(by))
    if report:
        from uqpot.report.html import Entry, write_report

        write_report(report, [Entry.measure(model_file.name, model, frames, key, summary)])
