"""ML_AB and ML_ABN, where VASP keeps the DFT steps of an on-the-fly run."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from ase import Atoms

from uqpot.structures.formats.dft import steps
from uqpot.structures.formats.dft.vasp_files.vasp import stress_from_kilobar
from uqpot.structures.formats.findings import Malformed, Step, with_labels
from uqpot.structures.formats.kinds import open_text
from uqpot.structures.formats.numerals import table

_Sections = dict[str, list[str]]


def read_ml_ab(path: Path) -> Iterator[Step]:
    parts = _configurations(path)
    announced = int(_numbers(next(parts), "the number of configurations", 1, 1)[0][0])
    for sections in parts:
        announced -= 1
        if not sections.get("xy yz zx") and next(parts, None) is None:
            yield Step(None, steps.CUT_SHORT)
        else:
            yield Step(_structure(sections), checked=False)
    yield from [Step(None, "that the header announces and the file lacks")] * min(announced, 10**6)


def _configurations(path: Path) -> Iterator[_Sections]:
    """The header, then each configuration. A title is a line that a rule of dashes follows."""
    sections: _Sections = {}
    body: list[str] = []
    with open_text(path) as file:
        width = 0  # of the last row of numbers; VASP's columns are fixed
        for raw in filter(str.strip, file):
            line = raw.strip()
            if not raw.endswith("\n") and len(raw) < width:
                break
            if line[-1].isdecimal():
                width = len(raw.rstrip())
            if line.startswith("Configuration num"):
                yield sections
                sections, body = {}, []
            elif line.startswith("----") and body and body[-1][0].isalpha():
                title = " ".join(body.pop().partition("(")[0].lower().split())
                body = sections[title] = []
            elif not line.startswith(("****", "====", "----")):
                body.append(line)
    yield sections


def _structure(sections: _Sections) -> Atoms:
    kinds = [line.split() for line in sections.get("atom types and atom numbers", ())]
    symbols = [name.partition("_")[0] for name, count in kinds for _ in range(int(count))]
    atoms = Atoms(
        symbols,
        _numbers(sections, "atomic positions", len(symbols), 3),
        cell=_numbers(sections, "primitive lattice vectors", 3, 3),
        pbc=True,
    )
    pressures = table(
        [*sections.get("xx yy zz", ()), *sections.get("xy yz zx", ())], 2, 3, "the stress"
    )
    return with_labels(
        atoms,
        _numbers(sections, "forces", len(symbols), 3),
        energy=float(_numbers(sections, "total energy", 1, 1)[0][0]),
        stress=stress_from_kilobar(pressures.ravel()),
    )


def _numbers(sections: _Sections, title: str, rows: int, columns: int) -> np.ndarray:
    if title not in sections:
        raise Malformed(f"the section '{title}' is missing")
    return table(sections[title], rows, columns, f"'{title}'")
