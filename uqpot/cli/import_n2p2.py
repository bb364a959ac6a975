from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from uqpot.cli import options
from uqpot.files import check_output


def run(
    folder: Annotated[Path, Argument(metavar="DIR", help="Holds input.nn and the .data files.")],
    units: Annotated[str, Option(help="bohr-hartree or angstrom-ev; n2p2's files do not say.")],
    output: options.ModelOutput,
) -> None:
    """Convert an n2p2 potential. `uqpot calibrate` can then give it σ.

    Example: uqpot import-n2p2 nnp-data --units bohr-hartree -o water.uqpot
    """
    check_output(output, [folder / "input.nn", *folder.glob("*.data")])
    from uqpot.interop.n2p2 import import_n2p2

    model = import_n2p2(folder, units)
    model.save(output)
    print(f"Wrote {output}: {', '.join(model.elements)}, cutoff {model.cutoff:.3g} Å.")
