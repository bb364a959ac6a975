import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from uqpot.cli import options
from uqpot.files import check_output
from uqpot.structures.formats.paths import expand


def run(
    model_file: options.ModelFile,
    pool: Annotated[list[Path], Argument(help="Files that ASE can read, or LAMMPS dumps.")],
    count: Annotated[int, Option("--count", "-n", min=1, help="How many frames to pick.")],
    output: Annotated[Path, Option("--output", "-o", help="The extended XYZ file to write.")],
    strategy: Annotated[str, Option(help="diverse, top, window or random.")] = "diverse",
    lower: Annotated[float, Option(help="Skip frames whose largest σ is below this, in eV/Å.")] = 0,
    upper: Annotated[float, Option(help="Skip frames whose largest σ is above this.")] = math.inf,
    max_atoms: Annotated[
        int, Option(min=1, help="From larger frames, cut a cell about twice the cutoff wide.")
    ] = 500,
    seed: Annotated[int, Option(help="Of the random draws.")] = 0,
    types: options.Types = None,
    units: options.Units = None,
    device: options.Device = None,
    every: options.Every = None,
) -> None:
    """Choose the frames that are most worth labelling. Each records why it was chosen.

    Example: uqpot select si.uqpot run.dump -n 20 -o to-label.extxyz
    """
    pool = expand(pool)
    check_output(output, [model_file, *pool])
    from uqpot.active.choosing.selection import select
    from uqpot.structures.writers import check_xyz_name, write_frames

    check_xyz_name(output)
    picks = select(
        model_file,
        pool,
        count,
        strategy=strategy,
        lower=lower,
        upper=upper,
        max_atoms=max_atoms,
        seed=seed,
        types=types,
        units=units,
        device=device or "cpu",
        every=every or 1,
    )
    write_frames(output, picks)
    print(f"Wrote {len(picks)} frame(s) to {output}")
