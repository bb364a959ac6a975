import json
from typing import Annotated

from typer import Option

from uqpot.cli import options
from uqpot.cli.groups import Labels, Scoring, with_groups
from uqpot.files import check_output
from uqpot.structures.formats.paths import expand


@with_groups
def run(
    model_file: options.ModelFile,
    data: options.DataFiles,
    by: Annotated[
        str | None, Option(help="Add a row for each file, folder, or value of an info key.")
    ] = None,
    *,
    scoring: Scoring,
    labels: Labels,
) -> None:
    """Measure a model's errors and the calibration of its σ.

    Example: uqpot evaluate si.uqpot Si-test.extxyz --by config_type --report si.html
    """
    data = expand(data)
    if scoring.report:
        check_output(scoring.report, [model_file, *data])
    from uqpot.potentials.model.potential import load
    from uqpot.potentials.trust.evaluation import assess
    from uqpot.report.tables import print_summary, print_worst
    from uqpot.structures.gaps import check_group_key
    from uqpot.structures.labels import LabelKeys
    from uqpot.structures.readers import read_frames

    model = load(model_file)
    keys = LabelKeys(labels.energy_key, labels.forces_key, labels.stress_key, labels.stress_unit)
    units, types = labels.units or model.data_units, model.type_names(labels.type_map)
    frames = read_frames(data, keys, units, types, every=labels.every or 1)
    key = check_group_key(frames, by)
    summary = assess(model, frames, key, scoring.draws)
    if scoring.as_json:
        print(json.dumps(summary, indent=2))
    else:
        print_summary(f"{model_file} on {len(frames)} frames", summary, with_groups=bool(by))
        print_worst(summary)
    if scoring.report:
        from uqpot.report.html import Entry, write_report

        write_report(scoring.report, [Entry.measure(model_file.name, model, frames, key, summary)])
