"""The files beside ABACUS's log that hold what it lacks: settings, and some runs' positions."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from ase import Atoms, units
from ase.io.espresso import label_to_symbol

from uqpot.structures.formats.dft import steps
from uqpot.structures.formats.findings import Malformed, with_labels
from uqpot.structures.formats.kinds import open_text, text_of
from uqpot.structures.formats.numerals import table

_SAME_FORCE = 1e-4  # eV/Å; old logs print six digits, and the two files' constants differ


def symbols_of(names: list[str]) -> list[str]:
    """From labels such as Fe1 or O_up2."""
    return [label_to_symbol(name) for name in names]


def settings_beside(log: Path) -> dict[str, str]:
    """ABACUS writes out every setting of a run."""
    for path in filter(Path.exists, (log.with_name("INPUT.info"), log.with_name("INPUT"))):
        rows = (line.partition("#")[0].split() for line in text_of(path).splitlines())
        return {row[0].lower(): row[1] for row in rows if len(row) > 1}
    return {}


def after_step(log: Path, number: int, names: list[str]) -> Atoms | None:
    """Some optimisers print no positions. With out_stru, each step writes where it moved them."""
    if not (path := log.with_name(f"STRU_ION{number}_D")).exists():
        return None
    text = re.sub(r"(#|//).*", "", text_of(path))
    found = re.search(
        r"LATTICE_CONSTANT\s+(\S+).*LATTICE_VECTORS(.*)ATOMIC_POSITIONS\s+Direct(.*)", text, re.S
    )
    if not found:
        raise Malformed(f"{path.name} lacks its lattice or its direct coordinates")
    cell = table(filter(str.strip, found[2].splitlines()), 3, 3, f"the lattice in {path.name}")
    rows = [" ".join(row.split()[:3]) for row in found[3].splitlines() if len(row.split()) >= 3]
    scaled = table(rows, len(names), 3, f"the positions in {path.name}")
    cell *= float(found[1]) * units.Bohr
    return Atoms(symbols_of(names), scaled_positions=scaled, cell=cell, pbc=True)


class Dump:
    """MD_dump. It counts steps from 0, and the log from 0 or 1, depending on the version."""

    def __init__(self, path: Path, first_logged: int) -> None:
        if not path.exists():
            raise Malformed(f"ABACUS keeps this run's positions in {path.name}, which is missing")
        self._frames: dict[int, list[Atoms]] = defaultdict(list)
        for number, atoms in _dumped(path):
            self._frames[number].append(atoms)
        self._lag = first_logged if first_logged < 2 else None  # A restart does not show it.

    def at(self, logged: int, forces: np.ndarray | None) -> Atoms | None:
        """Where both files hold forces, those tell the frame, as a restart repeats numbers."""
        for lag in (0, 1) if self._lag is None else (self._lag, 1 - self._lag):
            for atoms in reversed(self._frames.get(logged - lag, ())):
                if forces is None or "forces" not in atoms.arrays:
                    if lag == self._lag:
                        return atoms
                elif np.allclose(atoms.arrays["forces"], forces, rtol=1e-5, atol=_SAME_FORCE):
                    return atoms
        return None

    def skips(self, logged: int) -> bool:
        """Whether md_dumpfreq explains that this step has no frame."""
        stride = int(np.gcd.reduce([0, *self._frames]))
        return stride != 1 and logged - (self._lag or 0) not in self._frames


def _dumped(path: Path) -> Iterator[tuple[int, Atoms]]:
    """Before version 3.1.4 the lattice constant was in Bohr, and positions in units of it."""
    with open_text(path) as file:
        blocks = "".join(steps.whole_lines(file)).split("MDSTEP:")[1:]
    count = 0
    for block in blocks:
        head, _, body = block.partition("INDEX")
        lines, (titles, *rows) = head.strip().splitlines(), body.strip().splitlines() or [""]
        words = [row.split() for row in rows if row.strip()]
        if not words or len(words) < count:  # A job was killed while it wrote this one.
            continue
        count, is_new = len(words), "Angstrom" in lines[1]
        constant = float(lines[1].split()[1]) * (1.0 if is_new else units.Bohr)
        columns = 6 if "FORCE" in titles else 3
        values = table((" ".join(w[2 : 2 + columns]) for w in words), count, columns, "MD_dump")
        atoms = Atoms(
            symbols_of([each[1] for each in words]),
            values[:, :3] * (1.0 if is_new else constant),
            cell=table(lines[3:6], 3, 3, "the lattice in MD_dump") * constant,
            pbc=True,
        )
        if "VIRIAL" in head:
            pressures = table(lines[7:10], 3, 3, "the virial in MD_dump")
            with_labels(atoms, stress=-pressures * 1000 * units.bar)
        yield int(lines[0]), with_labels(atoms, values[:, 3:] if columns == 6 else None)
