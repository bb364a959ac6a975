from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from uqpot.cli import options
from uqpot.cli.groups import Labels, Run, with_groups
from uqpot.cli.saving import train_and_save
from uqpot.files import check_output
from uqpot.structures.formats.paths import expand


@with_groups
def run(
    data: options.DataFiles,
    output: options.ModelOutput,
    method: options.Method = None,
    preset: options.Preset = None,
    descriptor: Annotated[
        str | None,
        Option(help="learned; or fixed functions: fixed, fast, accurate, weighted, set51, set30."),
    ] = None,
    cutoff: Annotated[float | None, Option(help="In Å; chosen from the data by default.")] = None,
    valid: options.Valid = None,
    start: Annotated[Path | None, Option(help="A model whose weights to go on from.")] = None,
    zbl: Annotated[
        bool | None, Option(help="The repulsive core at short range; on by default.")
    ] = None,
    charges: Annotated[
        bool | None, Option(help="Learned charges; by default, for polar compounds.")
    ] = None,
    dispersion: Annotated[
        bool | None, Option(help="A trained r⁻⁶ tail; by default, for layers and molecules.")
    ] = None,
    second_hop: Annotated[
        bool | None, Option(help="Messages between neighbours; for accurate, where they help.")
    ] = None,
    add_d3: Annotated[
        str | None, Option(help="The labels' functional, such as pbe: add its D3(BJ) to them.")
    ] = None,
    remember: Annotated[
        bool | None,
        Option(help="Keep training structures in the file, for fine-tuning; on by default."),
    ] = None,
    replay: Annotated[
        bool | None,
        Option(help="Train on those that --start keeps; by default, if the labels agree."),
    ] = None,
    *,
    training: Run,
    labels: Labels,
    keep_outliers: options.KeepOutliers = None,
) -> None:
    """Train a potential with a calibrated σ on every force.

    Example: uqpot train Si-train.extxyz -o si.uqpot
    """
    data, valid = expand(data), expand(valid or [])
    check_output(output, [*data, *valid, *filter(None, (training.config, start))])
    from uqpot.potentials.train.trainer import train
    from uqpot.report.tables import print_validation

    job = partial(
        train,
        data,
        valid=valid or None,
        start=start,
        zbl=zbl,
        charges=charges,
        second_hop=second_hop,
        dispersion=dispersion,
        add_d3=add_d3,
        remember=remember,
        replay=replay,
        keep_outliers=keep_outliers,
        method=method,
        preset=preset,
        descriptor=descriptor,
        cutoff=cutoff,
        **vars(training),
        **vars(labels),
    )
    train_and_save(job, output, print_validation)
