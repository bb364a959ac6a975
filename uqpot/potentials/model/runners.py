"""The engine on a CPU or a GPU, behind one set of calls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from uqpot import _native
from uqpot.descriptors.base import Neighbourhood
from uqpot.potentials.model.model_file import VARIANCE_OUTPUTS

if TYPE_CHECKING:
    from ase import Atoms

Raw = dict[str, np.ndarray]
# The engine's other results go by atom.
BY_FRAME = ("energy", "virial", "member_virials", "summed_spreads", "closest")
_ATOM_SHAPES = {
    "energies": (),
    "novelty": (),
    "forces": (3,),
    "virials": (3, 3),
    "force_variances": (3, 2),
    "doubts": (3,),  # its value, and its parts from σ and from distance
}
_FROM_VOIGT = np.array([[0, 5, 4], [5, 1, 3], [4, 3, 2]])


class Needs(NamedTuple):
    energies: bool  # of each atom
    forces: bool
    virials: bool  # of each atom
    sigma: bool
    novelty: bool
    doubt: bool = False
    closest: bool = False  # the shortest distance between each two elements

    @property
    def by_atom(self) -> dict[str, tuple[int, ...]]:
        """The names of those results, and the shape of one atom's."""
        forces = self.forces or self.virials
        wanted = self.energies, self.novelty, forces, self.virials, self.sigma, self.doubt
        return dict(item for item, on in zip(_ATOM_SHAPES.items(), wanted, strict=True) if on)


class HostRunner:
    """It keeps a neighbour list for single structures, while their atoms stay within ``skin``."""

    batch_atoms = 8192

    def __init__(self, engine: _native.Engine, neighbourhood: Neighbourhood, skin: float) -> None:
        self._engine, self.neighbourhood = engine, neighbourhood
        self._last = self.neighbours = _native.Neighbours(neighbourhood.cutoff, skin)

    def prepared(self, atoms: Atoms, single: bool, charge: float | None) -> _native.Neighbours:
        found = self.neighbourhood.neighbour_list(atoms, self.neighbours if single else None)
        found.state_charge(charge)
        return found

    def evaluate(self, parts: Sequence[_native.Neighbours], needs: Needs) -> Raw:
        if len(parts) == 1:
            self._last = parts[0]
        else:
            self._last = _native.Neighbours(self.neighbourhood.cutoff, skin=0.0)
            self._last.join(parts)
        raw = self._engine.evaluate(
            self._last, needs.forces, needs.virials, needs.sigma, needs.novelty, needs.doubt
        )
        if needs.closest:
            raw["closest"] = np.array([p.closest(len(self.neighbourhood.elements)) for p in parts])
        return raw

    def departures(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the last structures, with channels along the second axis: the atoms' spread records
        and forces, and the frames' virials."""
        return self._engine.departures(self._last)

    def core_marks(self) -> np.ndarray:
        return self._engine.core_marks(self._last)


class Structure(NamedTuple):
    positions: np.ndarray | int  # or their address on the device
    elements: np.ndarray
    cell: np.ndarray
    pbc: np.ndarray
    charge: float | None


class DeviceRunner:
    """The device finds the neighbours, and keeps them for as long as they serve."""

    batch_atoms = 65_536

    def __init__(self, gpu: _native.GpuEngine, neighbourhood: Neighbourhood, skin: float) -> None:
        self.gpu, self.neighbourhood, self._skin = gpu, neighbourhood, skin
        self._last: Sequence[Structure] = ()

    def prepared(self, atoms: Atoms, single: bool, charge: float | None) -> Structure:
        """One of many is copied, as its owner may change it before the batch is full."""
        arrays = atoms.positions, atoms.cell.array, atoms.pbc
        positions, cell, pbc = arrays if single else map(np.copy, arrays)
        elements = self.neighbourhood.element_indices(atoms.numbers)
        return Structure(positions, elements, cell, pbc, charge)

    def evaluate(
        self,
        parts: Sequence[Structure],
        needs: Needs,
        into: Mapping[str, int] | None = None,
        stream: int = 0,
    ) -> Raw:
        """``into`` has the addresses of the results that are to stay on the device."""
        self._last, n_elements = parts, len(self.neighbourhood.elements)
        totals = {
            "energy": True,
            "strain_gradient": needs.forces or needs.virials,
            "summed_spreads": needs.sigma,
            "closeness": needs.closest,
        }
        wanted = dict.fromkeys([*needs.by_atom, *(name for name in totals if totals[name])], 0)
        raw = {
            name: flat.reshape(-1, *_ATOM_SHAPES.get(name, ()))
            if name not in totals
            else flat.reshape(len(parts), -1)
            for name, flat in self._run(wanted | dict(into or {}), False, stream).items()
        }
        if "strain_gradient" in raw:
            raw["virial"] = -raw.pop("strain_gradient")[:, _FROM_VOIGT]
        if needs.closest:
            with np.errstate(divide="ignore"):
                raw["closest"] = raw.pop("closeness").reshape(-1, n_elements, n_elements) ** -0.5
        return raw

    def departures(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        names = "spreads", "channel_forces", "channel_strain_gradients"
        found = self._run(dict.fromkeys(names, 0), True, 0)
        strains = found["channel_strain_gradients"].reshape(len(self._last), -1, 6)
        n_channels = strains.shape[1]
        return (
            found["spreads"].reshape(-1, VARIANCE_OUTPUTS + n_channels),
            found["channel_forces"].reshape(-1, n_channels, 3),
            -strains[..., _FROM_VOIGT],
        )

    def core_marks(self) -> np.ndarray:
        return self.gpu.core_marks()

    def _run(self, wanted: Mapping[str, int], every_channel: bool, stream: int) -> Raw:
        places, indices, cells, pbc, charges = zip(*self._last, strict=True)
        positions, elements = (
            each[0] if len(each) == 1 else np.concatenate(each) for each in (places, indices)
        )
        frames = [0, *accumulate(map(len, indices[:-1]))], np.array(cells), np.array(pbc), charges
        return self.gpu.run(positions, elements, *frames, self._skin, wanted, every_channel, stream)
