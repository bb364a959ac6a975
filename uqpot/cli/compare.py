from pathlib import Path
from typing import Annotated

from typer import Option

from uqpot.cli import options
from uqpot.cli.groups import Labels, with_groups
from uqpot.structures.formats.paths import expand


@with_groups
def run(
    data: options.DataFiles,
    test: Annotated[list[Path], Option(help="Frames to judge on. Repeat for several files.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder for models and the report.")],
    methods: Annotated[str | None, Option(help="Comma-separated; all nine by default.")] = None,
    by: Annotated[str | None, Option(help="The info key that names a frame's group.")] = None,
    preset: options.Preset = None,
    valid: options.Valid = None,
    seed: options.Seed = None,
    config: options.Config = None,
    *,
    labels: Labels,
) -> None:
    """Train several methods on the same data, and report them side by side.

    Example: uqpot compare train.extxyz --test test.extxyz --methods laplace,ensemble -o comparison
    """
    from uqpot.report.comparison import compare

    data, test, valid = expand(data), expand(test), expand(valid or [])
    names = options.listed(methods)
    given = {"preset": preset, "seed": seed, **vars(labels)}
    compare(data, test, output, names, by, valid or None, config, given)
    print(f"Wrote the models, metrics.json and report.html in {output}")
