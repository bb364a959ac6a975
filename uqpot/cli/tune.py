from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from uqpot.cli import options, spectra
from uqpot.cli.groups import Labels, Reading, with_groups
from uqpot.cluster import connected, keep_private
from uqpot.errors import require
from uqpot.files import check_output
from uqpot.structures.formats.paths import expand


@with_groups
def run(
    data: Annotated[list[Path], Argument(help="Labelled frames, or with --targets, spectra.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the search.")],
    method: options.Method = None,
    space: Annotated[str, Option(help="uqpot, wimer (the paper's), or a YAML file.")] = "uqpot",
    objective: Annotated[
        str, Option(help="loss, or a calibration score: crps, nll, rmsce.")
    ] = "loss",
    trials: Annotated[
        int, Option(min=1, help="How many settings to try, earlier runs' included.")
    ] = 32,
    top: Annotated[int, Option(min=2, max=25, help="Trials in the ensemble.")] = 10,
    address: options.Address = "local",
    cpus_per_trial: Annotated[int, Option(min=1, help="Cores that a trial trains on.")] = 1,
    preset: options.Preset = None,
    valid: options.Valid = None,
    seed: options.Seed = None,
    config: options.Config = None,
    device: options.Device = None,
    targets: options.Targets = None,
    group: options.Group = None,
    *,
    reading: Reading,
    labels: Labels,
    keep_outliers: options.KeepOutliers = None,
) -> None:
    """Search for the best hyperparameters on Ray Tune. Run it again to resume or extend it.

    Example: uqpot tune Si-train.extxyz --method mve --trials 50 -o search
    """
    require("tune", "ray", "optuna", "pyarrow")
    keep_private(address)
    from uqpot.potentials.settings import Settings
    from uqpot.spectra.settings import SpectralSettings
    from uqpot.tuning.problems import PotentialProblem, Problem, SpectraProblem
    from uqpot.tuning.record import stored_header
    from uqpot.tuning.search import OUTPUTS, Search

    def check_outputs(inputs: list[Path]) -> None:
        for name in OUTPUTS:
            check_output(output / name, [*inputs, space, *filter(None, [config])])

    search = Search(space, objective, trials, top, cpus_per_trial)
    given: dict[str, Any] = {"method": method, "preset": preset, "seed": seed, "device": device}
    begun_with = stored_header(output).begun_with
    problem: Problem
    if targets:
        options.refuse("spectra", keep_outliers=keep_outliers, **vars(labels))
        check_outputs(spectra.inputs(*data, *valid or []))
        search.check(spectral := SpectralSettings.resolve(config, given, begun_with))
        held_out = reading.whole(spectra.only(valid)) if valid else None
        table, names = reading.chosen(spectra.only(data)), options.column_names(targets)
        problem = SpectraProblem(table, names, group, held_out, spectral)
    else:
        options.refuse("potentials; name the --targets of spectra", group=group, **vars(reading))
        data, valid = expand(data), expand(valid or [])
        check_outputs([*data, *valid])
        if space == "wimer" and not preset:
            given["preset"] = "wimer"
        given |= vars(labels) | {"keep_outliers": keep_outliers}
        search.check(settings := Settings.resolve(config, given, begun_with))
        problem = PotentialProblem(data, valid or None, settings)
    with connected(address):
        best = search.run(problem, output).ranked(objective)[0]
    print(f"Trial {best.number} is best, with {objective} {best.rungs[-1][objective]:.4g}.")
    print(f"Wrote {', '.join(name for name in OUTPUTS if (output / name).exists())} in {output}")
