"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from uqpot.uq.methods import METHODS

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A .uqpot file.")]
DataFiles = Annotated[list[Path], Argument(help="Files, folders or patterns of labelled frames.")]
ModelOutput = Annotated[Path, Option("--output", "-o", help="The model file to write.")]
Valid = Annotated[
    list[Path] | None, Option(help="Frames to calibrate σ on. Repeat for several files.")
]
Config = Annotated[Path | None, Option(help="A YAML file of training options.")]
Seed = Annotated[int | None, Option(help="Of the split and the starting weights; 0 by default.")]
Preset = Annotated[
    str | None, Option(help="default, fast, accurate, or wimer: the paper's recipe.")
]
EnergyKey = Annotated[str | None, Option(help="The energy's name in the files, if unusual.")]
ForcesKey = Annotated[str | None, Option(help="The forces' name in the files, if unusual.")]
StressKey = Annotated[str | None, Option(help="The stress's or virial's name, if unusual.")]
StressUnit = Annotated[
    str | None, Option(help="ev, gpa, kbar or bar. Add -pressure if compression is positive.")
]
Resume = Annotated[bool, Option("--resume", help="Go on from the checkpoint beside the output.")]
Method = Annotated[str | None, Option(help=f"{', '.join(METHODS)}.")]
Units = Annotated[str | None, Option(help="Of n2p2 data files: bohr-hartree or angstrom-ev.")]
Device = Annotated[str | None, Option(help="cpu, the default; cuda; or cuda:N.")]
Trials = Annotated[int, Option(min=1, help="How many settings to try, earlier runs' included.")]
Address = Annotated[str, Option(help="Of a Ray cluster to join; local starts Ray here.")]
Types = Annotated[str | None, Option(help="The element of each atom type in LAMMPS dumps: Si,C.")]


def listed(text: str | None) -> list[str] | None:
    return text.replace(",", " ").split() if text else None
