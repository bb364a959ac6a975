"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from uqpot.errors import InputError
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
Address = Annotated[str, Option(help="Of a Ray cluster to join; local starts Ray here.")]
_TYPES = "The element of each atom type, in files that only number them: Si,C."
Types = Annotated[str | None, Option("--types", "--type-map", help=_TYPES)]
TypeMap = Annotated[str | None, Option(help=_TYPES)]
Every = Annotated[int | None, Option(min=1, help="Of each file, take one frame in so many.")]
KeepOutliers = Annotated[
    bool | None, Option("--keep-outliers", help="Train even on labels that look plainly wrong.")
]

Report = Annotated[Path | None, Option(help="Write an HTML report with plots.")]

_SPECTRA = "Spectra: "
Targets = Annotated[str | None, Option(help=_SPECTRA + "the columns to predict, as A,B.")]
Group = Annotated[str | None, Option(help=_SPECTRA + "the column that names each shot's sample.")]
Where = Annotated[
    list[str] | None, Option(help=_SPECTRA + "keep rows with COLUMN=VALUE. May be repeated.")
]
Layout = Annotated[str | None, Option(help=_SPECTRA + "in rows or columns, if that is unclear.")]
Decimal = Annotated[str | None, Option(help=_SPECTRA + "point or comma, if that is unclear.")]
Resample = Annotated[
    bool, Option("--resample", help=_SPECTRA + "interpolate onto the model's wavelengths.")
]


def listed(text: str | None) -> list[str] | None:
    return text.replace(",", " ").split() if text else None


def column_names(text: str | None) -> list[str] | None:
    """Unlike elements and methods, these may hold spaces."""
    return [name.strip() for name in text.split(",") if name.strip()] if text else None


def refuse(kind: str, **given: object) -> None:
    """For commands that serve both kinds of model: an option is never ignored in silence."""
    for name in (name for name, value in given.items() if value):
        raise InputError(f"--{name.replace('_', '-')} does not apply to {kind}.")
