"""The cell that is simulated, its time step, and whether it is a crystal."""

from typing import NamedTuple

import numpy as np
from ase import Atoms, units
from scipy.fft import next_fast_len, rfftn

from uqpot.potentials.model.predictor import Predictor
from uqpot.properties.dynamics.probe import curvatures
from uqpot.properties.dynamics.runs.legs import Shape

_TURN, _FLIGHT = (
    0.2,
    0.04,
)  # in a step: of the stiffest element's swing in radians, and its way in Å
_GRID = 0.4  # Å
_WAVE_NUMBERS = 1.0, 5.0  # 1/Å: where a crystal's first peaks lie
_COMMON = 0.2  # of the atoms. A rarer element may be regular only because the cell is repeated.
_MOLTEN = 0.25  # of a crystal's order is more than is left in its liquid
CRYSTALLINE = 0.3  # of order. A hot crystal has 0.5, and a liquid of 200 atoms 0.1.


class Material(NamedTuple):
    unit: Atoms  # the cell that is repeated
    is_crystal: bool
    is_cubic: bool

    def shape(self, is_liquid: bool) -> Shape:
        return "iso" if is_liquid or self.is_cubic else "tri"


def supercell(unit: Atoms, n_atoms: int, length: float = 1.0) -> Atoms:
    """Of about ``n_atoms`` or the unit's own, in LAMMPS's orientation. It is as near a cube as may
    be, or ``length`` times as long along its third axis."""
    heights = 1 / unit.cell.reciprocal().lengths() / [1, 1, length]
    side = (heights.prod() * n_atoms / len(unit)) ** (1 / 3)
    across = np.maximum(np.round(side / heights[:2]), 1)
    repeats = [*across, max(round(n_atoms / len(unit) / across.prod()), 1)]
    atoms = Atoms(unit.numbers, unit.positions, masses=unit.get_masses(), cell=unit.cell, pbc=True)
    atoms = atoms.repeat(np.array(repeats, int) if len(unit) < n_atoms else 1)
    atoms.set_cell(np.linalg.cholesky(atoms.cell @ atoms.cell.T), scale_atoms=True)
    return atoms


def width_of(atoms: Atoms) -> float:
    return float(1 / atoms.cell.reciprocal().lengths().max())


def spacing_of(atoms: Atoms) -> float:
    return float(atoms.cell.volume / len(atoms)) ** (1 / 3)


def squared_frequencies(predictor: Predictor, atoms: Atoms, seed: int = 0) -> np.ndarray:
    """(atoms,), in 1/fs²: a draw of the mean over each atom's vibrations."""
    found = curvatures(predictor, atoms, np.random.default_rng(seed))
    return found / atoms.get_masses() * units.fs**2


def time_step(predictor: Predictor, atoms: Atoms, temperature: float) -> float:
    """In fs, to two digits."""
    squares, masses = squared_frequencies(predictor, atoms), atoms.get_masses()
    stiffest = max(abs(squares[masses == mass].mean()) for mass in np.unique(masses))
    speed = (3 * units.kB * temperature / masses.min()) ** 0.5 * units.fs
    return float(f"{1 / max(stiffest**0.5 / _TURN, speed / _FLIGHT):.2g}")


def order_of(atoms: Atoms) -> float:
    """The highest Bragg peak of any common element: near 1 in a cold crystal, and 0 in a liquid."""
    sizes = [next_fast_len(int(each / _GRID) + 1) for each in atoms.cell.lengths()]
    indices = [np.fft.fftfreq(size, 1 / size) for size in sizes[:2]] + [
        np.arange(sizes[2] // 2 + 1)
    ]
    waves = np.stack(np.meshgrid(*indices, indexing="ij"), -1) @ atoms.cell.reciprocal()
    is_near = np.digitize(2 * np.pi * np.linalg.norm(waves, axis=-1), _WAVE_NUMBERS) == 1
    numbers, counts = np.unique(atoms.numbers, return_counts=True)
    common = numbers[counts >= _COMMON * len(atoms)]
    groups = [atoms.numbers == number for number in common] or [np.ones(len(atoms), bool)]
    fractions, peaks = atoms.get_scaled_positions(), []
    for own in groups:
        density = np.histogramdd(fractions[own], sizes, [(0, 1)] * 3)[0]
        peaks.append(abs(rfftn(density)[is_near]).max(initial=0) ** 2 / own.sum() ** 2)
    return float(max(peaks))


def has_melted(crystal: Atoms, now: Atoms) -> bool:
    """Its order is lost, and every element has left its sites. In a fast conductor of ions, the
    peaks alone can be as weak as a liquid's. ``now`` has never been wrapped."""
    before, after = (each.get_scaled_positions(wrap=False) for each in (crystal, now))
    squares = np.sum(((after - before) @ now.cell) ** 2, axis=1)
    stillest = min(squares[now.numbers == each].mean() for each in np.unique(now.numbers))
    return bool(stillest > spacing_of(now) ** 2 / 2 and order_of(now) < _MOLTEN * order_of(crystal))
