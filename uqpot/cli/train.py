from pathlib import Path
from typing import Annotated

from typer import Option

from uqpot.cli import options
from uqpot.files import check_output
from uqpot.uq.methods import DEFAULT_METHOD, METHODS


def run(
    data: options.DataFiles,
    output: options.ModelOutput,
    method: Annotated[
        str | None, Option(help=f"{', '.join(METHODS)}; {DEFAULT_METHOD} by default.")
    ] = None,
    preset: options.Preset = None,
    descriptor: Annotated[str | None, Option(help="default, set51 or set30.")] = None,
    cutoff: Annotated[float | None, Option(help="In Å; chosen from the data by default.")] = None,
    valid: options.Valid = None,
    start: Annotated[Path | None, Option(help="A model whose weights to go on from.")] = None,
    zbl: Annotated[bool, Option("--zbl", help="Add a repulsive core at short range.")] = False,
    seed: options.Seed = None,
    config: options.Config = None,
    device: options.Device = None,
    units: options.Units = None,
    energy_key: options.EnergyKey = None,
    forces_key: options.ForcesKey = None,
    stress_key: options.StressKey = None,
) -> None:
    """Train a potential with a calibrated σ on every force.

    Example: uqpot train Si-train.extxyz -o si.uqpot
    """
    check_output(output, [*data, *(valid or []), *filter(None, (config, start))])
    from uqpot.potentials.training import train
    from uqpot.report.tables import print_validation

    model = train(
        data,
        valid=valid or None,
        start=start,
        zbl=zbl or None,
        config=config,
        method=method,
        preset=preset,
        descriptor=descriptor,
        cutoff=cutoff,
        seed=seed,
        device=device,
        units=units,
        energy_key=energy_key,
        forces_key=forces_key,
        stress_key=stress_key,
    )
    model.save(output)
    print(f"Wrote {output}")
    print_validation(model)
