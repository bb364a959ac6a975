"""The files for a walker in LAMMPS, whose box, atom types and constraints are its own."""

from pathlib import Path

import numpy as np
from ase import Atoms
from ase.geometry import find_mic

from uqpot.active.fixed_atoms import fixed_in
from uqpot.engines.lammps import atom_kinds, data_file, pair_lines
from uqpot.potentials.model.potential import Model


class Box:
    """A start as LAMMPS takes it: turned, so that its cell is lower triangular, and with an atom
    type for each element and mass."""

    def __init__(self, start: Atoms, model: Model) -> None:
        self._start, self._model, self._fixed = start, model, fixed_in(start)
        boxed = start.copy()
        boxed.set_constraint()
        if not start.pbc.all():
            boxed.center(vacuum=model.cutoff, axis=np.flatnonzero(~start.pbc).tolist())
        self._shift = boxed.positions[0] - start.positions[0]
        self._cell = np.linalg.cholesky(boxed.cell @ boxed.cell.T)
        self._back = np.linalg.solve(self._cell, boxed.cell)  # orthogonal
        self._positions = boxed.get_positions(wrap=True) @ self._back.T
        self._kinds, self._types = atom_kinds(start)

    @property
    def elements(self) -> list[str]:
        """Of each atom type."""
        return [symbol for symbol, _ in self._kinds]

    def opening(self, folder: Path) -> list[str]:
        """Writes the model and the data file, and gives the commands that read them."""
        self._model.save(folder / "model.uqpot")
        (folder / "start.data").write_text(data_file(self._cell, self._positions, self._types))
        return [
            "units metal",
            "boundary " + " ".join("p" if periodic else "m" for periodic in self._start.pbc),
            "read_data start.data",
            *(f"mass {k} {mass}" for k, (_, mass) in enumerate(self._kinds, 1)),
            *pair_lines("model.uqpot", self.elements),
        ]

    def holding(self) -> list[str]:
        """Commands that fix atoms. They must follow the thermostat's, whose force they remove."""
        lines = []
        for axis, normal, fixed in zip("xyz", self._back.T, self._fixed.T, strict=True):
            if fixed.any():
                lines += [
                    f"group fixed_{axis} id {' '.join(map(str, np.flatnonzero(fixed) + 1))}",
                    f"velocity fixed_{axis} set 0 0 0",
                    f"fix fixed_{axis} fixed_{axis} planeforce {' '.join(map(str, normal))}",
                ]
        return lines

    def restored(self, frame: Atoms) -> Atoms:
        """A frame of LAMMPS's in the start's orientation. A barostat has only scaled its cell."""
        start = self._start
        scale = (frame.cell.volume / start.cell.volume) ** (1 / 3) if start.pbc.all() else 1.0
        positions = frame.positions @ self._back - self._shift
        if (held := self._fixed.any(axis=1)).any():  # LAMMPS has wrapped them.
            moves = find_mic(positions[held] - start.positions[held], start.cell, start.pbc)[0]
            positions[held] = start.positions[held] + moves
        cell = scale * start.cell.array
        return Atoms(start.numbers, positions, cell=cell, pbc=start.pbc, info=frame.info)
