import json
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from uqpot.cli import options
from uqpot.errors import InputError
from uqpot.files import check_output

if TYPE_CHECKING:
    from ase import Atoms

    from uqpot.potentials.model.potential import Model

_GROUPS = "lattice, eos, elastic, vacancies, interstitials, antisites, surfaces, phonons"
_DYNAMIC = "density, rdf, diffusion, melting, conductivity"
_LABELLED_ATOMS = 200  # From a larger cell of dynamics, a small one is cut.


def _dynamics(text: str, **more: Any) -> Any:
    return Option(help=text, rich_help_panel="Dynamics", **more)


def run(
    model_file: options.ModelFile,
    structure: Annotated[
        Path, Argument(help="One crystal, sheet or liquid: CIF, POSCAR, or any other format.")
    ],
    only: Annotated[
        str | None, Option(metavar="NAMES", help=f"Some of: {_GROUPS}; {_DYNAMIC}.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the properties as JSON.")] = False,
    report: options.Report = None,
    to_label: Annotated[
        Path | None, Option(help="Write the structures behind the untrusted and widest results.")
    ] = None,
    types: options.Types = None,
    temperature: Annotated[
        str | None, _dynamics("In K, such as 600,900: run dynamics there.", metavar="KELVINS")
    ] = None,
    pressure: Annotated[float, _dynamics("In GPa.")] = 0.0,
    melt: Annotated[
        bool,
        Option(
            "--melt",
            help="Melt the crystal first, for the liquid's results.",
            rich_help_panel="Dynamics",
        ),
    ] = False,
    atoms: Annotated[int, _dynamics("About how many the simulated cell has.")] = 500,
    minutes: Annotated[
        float,
        _dynamics("The budget in core-minutes, for each temperature and for the melting point."),
    ] = 10.0,
    tolerance: Annotated[
        float, _dynamics("Multiplies the sampling errors that are aimed at.")
    ] = 1.0,
    seed: Annotated[int, _dynamics("Of the starting velocities.")] = 0,
    cores: Annotated[
        int | None, _dynamics("All by default, or on a cluster 3 for each temperature.", min=1)
    ] = None,
    folder: Annotated[
        Path | None, _dynamics("Keep the runs here, so that a larger budget goes on from them.")
    ] = None,
    ray: Annotated[
        str | None, _dynamics("A Ray cluster's address, or local.", metavar="ADDRESS")
    ] = None,
    slurm: Annotated[Path | None, _dynamics("A YAML file with a campaign's key `slurm`.")] = None,
) -> None:
    """A crystal's lattice, elastic constants, defects, surfaces and phonons, each with σ.

    With --temperature: density, radial distributions and diffusion, from dynamics.

    Example: uqpot properties si.uqpot Si.cif --only elastic,vacancies --report si.html
    """
    for output in filter(None, (report, to_label)):
        check_output(output, [model_file, structure])
    if report and to_label and report.resolve() == to_label.resolve():
        raise InputError("--report and --to-label name the same file.")
    from itertools import islice

    from uqpot.potentials.model.potential import load
    from uqpot.properties.dynamics.results.findings import Conditions
    from uqpot.properties.dynamics.survey import Placement
    from uqpot.properties.survey import survey
    from uqpot.report.properties import print_properties, write_properties_report
    from uqpot.slurm import read_slurm
    from uqpot.structures.readers import read_structures
    from uqpot.structures.writers import check_xyz_name, write_frames

    if to_label:
        check_xyz_name(to_label)
    conditions = Conditions(_kelvins(temperature), pressure, melt, atoms, minutes, tolerance, seed)
    place = Placement(cores, folder, ray, read_slurm(slurm) if slurm else None, progress=True)
    model = load(model_file)
    names = model.type_names(options.listed(types))
    given = [*islice(read_structures(structure, model.data_units, names, disordered=True), 2)]
    if len(given) > 1:
        raise InputError(f"{structure} holds several structures. Give a file with one crystal.")
    found = survey(model, given[0][1], options.listed(only), conditions, place)
    if as_json:
        print(json.dumps([each.as_json() for each in found.properties], indent=2))
    else:
        print_properties(model_file.name, found)
    if report:
        write_properties_report(report, model_file.name, found)
    if to_label:
        write_frames(to_label, frames := _affordable(model, found.to_label()))
        print(f"Wrote {len(frames)} frame(s) to {to_label}", file=sys.stderr)


def _kelvins(text: str | None) -> tuple[float, ...]:
    words = options.listed(text and text.upper().replace("K", " ")) or []
    try:
        # 1,200 could be one temperature or two.
        if text is not None and (not words or re.search(r"(?<![\d.])\d,\d{3}(?!\d)", text)):
            raise ValueError
        return tuple(map(float, words))
    except ValueError:
        raise InputError(
            f"--temperature takes kelvins with commas between them, such as 900,1200, and "
            f"is {text!r}."
        ) from None


def _affordable(model: "Model", frames: list["Atoms"]) -> list["Atoms"]:
    from uqpot.active.choosing.selection import select
    from uqpot.properties.dynamics.survey import DYNAMIC_GROUPS

    def cut(atoms: "Atoms") -> "Atoms":
        if atoms.info["config_type"] not in DYNAMIC_GROUPS or len(atoms) <= _LABELLED_ATOMS:
            return atoms
        (found,) = select(model, [atoms], 1, strategy="top", max_atoms=_LABELLED_ATOMS)
        found.info |= atoms.info
        return found

    return [*map(cut, frames)]
