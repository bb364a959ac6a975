from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from uqpot.cli import options
from uqpot.files import check_output
from uqpot.structures.formats.paths import expand


def run(
    model_file: options.ModelFile,
    frames: Annotated[list[Path], Argument(help="Files of structures that ASE can read.")],
    output: Annotated[Path, Option("--output", "-o", help="The extended XYZ file to write.")],
    precision: Annotated[str, Option(help="double or mixed.")] = "double",
    device: options.Device = None,
    types: options.Types = None,
    units: options.Units = None,
    every: options.Every = None,
) -> None:
    """Write every result, per frame and per atom. Labels in the input are kept as REF_ keys.

    Example: uqpot predict si.uqpot frames.extxyz -o predicted.extxyz
    """
    frames = expand(frames)
    check_output(output, [model_file, *frames])
    from uqpot.potentials.model.potential import load
    from uqpot.structures.readers import read_structures
    from uqpot.structures.writers import annotated, check_xyz_name, write_frames

    check_xyz_name(output)
    model = load(model_file)
    predictor = model.predictor(precision, device=device or "cpu")
    structures = read_structures(
        frames, units or model.data_units, model.type_names(types), every=every or 1
    )
    predictions = predictor.predict_many(structures)
    write_frames(
        output, (annotated(each.atoms, each.checked(), keep_labels=True) for each in predictions)
    )
    print(f"Wrote {output}")
