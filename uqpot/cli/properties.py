import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from uqpot.cli import options
from uqpot.errors import InputError
from uqpot.files import check_output

_GROUPS = "lattice, eos, elastic, vacancies, interstitials, antisites, surfaces, phonons"


def run(
    model_file: options.ModelFile,
    structure: Annotated[
        Path, Argument(help="One crystal or sheet: CIF, POSCAR, or any other format.")
    ],
    only: Annotated[str | None, Option(metavar="NAMES", help=f"Some of: {_GROUPS}.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the properties as JSON.")] = False,
    report: options.Report = None,
    to_label: Annotated[
        Path | None, Option(help="Write the structures behind the untrusted and widest results.")
    ] = None,
    types: options.Types = None,
) -> None:
    """A crystal's lattice, elastic constants, defects, surfaces and phonons, each with σ.

    Example: uqpot properties si.uqpot Si.cif --only elastic,vacancies --report si.html
    """
    for output in filter(None, (report, to_label)):
        check_output(output, [model_file, structure])
    if report and to_label and report.resolve() == to_label.resolve():
        raise InputError("--report and --to-label name the same file.")
    from itertools import islice

    from uqpot.potentials.model.potential import load
    from uqpot.properties.survey import survey
    from uqpot.report.properties import print_properties, write_properties_report
    from uqpot.structures.readers import read_structures
    from uqpot.structures.writers import check_xyz_name, write_frames

    if to_label:
        check_xyz_name(to_label)
    model = load(model_file)
    names = model.type_names(options.listed(types))
    given = [*islice(read_structures(structure, model.data_units, names, disordered=True), 2)]
    if len(given) > 1:
        raise InputError(f"{structure} holds several structures. Give a file with one crystal.")
    found = survey(model, given[0][1], options.listed(only))
    if as_json:
        print(json.dumps([each.as_json() for each in found.properties], indent=2))
    else:
        print_properties(model_file.name, found)
    if report:
        write_properties_report(report, model_file.name, found)
    if to_label:
        write_frames(to_label, frames := found.to_label())
        print(f"Wrote {len(frames)} frame(s) to {to_label}", file=sys.stderr)
