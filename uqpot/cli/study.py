from pathlib import Path
from typing import Annotated

from typer import Option

from uqpot.cli import options
from uqpot.cluster import connected, keep_private
from uqpot.errors import require
from uqpot.files import check_output
from uqpot.structures.formats.paths import expand


def run(
    data: options.DataFiles,
    output: Annotated[Path, Option("--output", "-o", help="The folder for the study.")],
    trials: Annotated[int, Option(min=2, help="Per method and set; 500 in the paper.")] = 12,
    epochs: Annotated[int, Option(min=1, help="Per trial; 10,000 in the paper.")] = 100,
    atoms: Annotated[int | None, Option(min=1, help="Thin each set to about so many.")] = None,
    address: options.Address = "local",
    seed: options.Seed = None,
    config: options.Config = None,
) -> None:
    """Repeat the study of Wimer et al.: five tuned methods on each set of elements in DATA.

    Example: uqpot study "$(uqpot data fetch mlearn)" --trials 12 --epochs 100 -o study
    """
    require("tune", "ray", "optuna", "pyarrow")
    keep_private(address)
    from uqpot.potentials.settings import Settings
    from uqpot.tuning.study import read_sets, study

    data = expand(data)
    check_output(output / "findings.csv", data)
    given = {"preset": "wimer", "epochs": epochs, "seed": seed}
    settings = Settings.resolve(config, given)
    sets = read_sets(data, settings)
    with connected(address):
        table = study(sets, output, settings, trials, atoms)
    overall = table[table["group"].isna()].drop(columns=["group", "training_share"])
    print(f"\n{overall.to_string(index=False, float_format='{:.3g}'.format)}\n")
    print(f"Wrote findings.csv, and a report.html for each set, in {output}")
