"""A run that goes on leg by leg, and the states that runs start from."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from ase import Atoms, units

from uqpot.properties.dynamics.estimates import is_steady
from uqpot.properties.dynamics.probe import has_left_data, scale_of, worst_of
from uqpot.properties.dynamics.runs.cells import has_melted, spacing_of, time_step
from uqpot.properties.dynamics.runs.legs import STRIDE, Leg, Shape
from uqpot.properties.dynamics.runs.workbench import Samples, Stopped, Workbench

SETTLING = 1500  # steps, under the strong thermostat
_CUTS = 0.05, 0.25, 0.5  # shares of a run's start that may be left out
_TO_LABEL = 3  # frames
_COLDEST, _HOTTEST = 150.0, 10_000.0  # K
_LINDEMANN = 0.17  # of the spacing: about the largest RMS swing that a heated crystal survives


class Chain:
    """It holds the frames of its measured legs, and the state that it has reached."""

    def __init__(self, bench: Workbench, leg: Leg) -> None:
        self.bench, self.leg, self.seconds = bench, leg, 0.0
        self.parts: list[Samples] = []
        self.skipped = 0  # frames

    @classmethod
    def at(
        cls,
        bench: Workbench,
        start: Atoms,
        temperature: float,
        pressure: float,
        shape: Shape,
        seed: int,
    ) -> "Chain":
        start = start.copy()
        start.arrays.pop("momenta", None)
        step = time_step(bench.model.predictor("mixed", 1), start, temperature)
        seed = 1 + int(np.random.default_rng([seed, round(temperature)]).integers(10**8))
        return cls(bench, Leg(start, temperature, pressure, shape, "gentle", step, 0, seed))

    def set(self, **fields: Any) -> "Chain":
        self.leg = self.leg._replace(**fields)
        return self

    def prepare(self, steps: int = SETTLING, **fields: Any) -> Samples:
        return self._run(self.leg._replace(thermostat="strong", steps=steps, **fields))

    def advance(self, steps: int) -> None:
        found = self._run(self.leg._replace(steps=steps))
        self.parts.append(found)
        doubted = np.sum([each.doubted for each in self.parts], axis=0)
        if found.stop or has_left_data(doubted, sum(len(each.cells) for each in self.parts)):
            self.skipped = 0
            frames = self.worth_labelling() or [self.leg.start]
            raise Stopped(found.stop or worst_of(self.bench.model, frames[0]), frames)

    def _run(self, leg: Leg) -> Samples:
        found = self.bench.run(leg)
        self.seconds += found.seconds
        if not found.stop:
            end = self._frame(found.fractions[-1], found.cells[-1])
            end.set_momenta(found.momenta)
            self.set(start=end, seed=leg.seed + 2)
        return found

    def series(self, name: str) -> np.ndarray:
        """A field of ``Samples`` that goes by frame, without the frames that are left out."""
        return np.concatenate([getattr(each, name) for each in self.parts])[self.skipped :]

    def enthalpies(self) -> np.ndarray:
        """By frame, for each atom, without the kinetic energy."""
        work = self.leg.pressure * units.GPa * self.series("volumes")
        return (self.series("energies") + work) / len(self.leg.start)

    @property
    def interval(self) -> float:
        """In ps, between frames."""
        return STRIDE * self.leg.timestep / 1000

    def frames(self, indices: Sequence[int] | np.ndarray) -> Iterator[Atoms]:
        return map(self._frame, self.series("fractions")[indices], self.series("cells")[indices])

    def worth_labelling(self) -> list[Atoms]:
        """The most doubtful frames or, in a healthy run, those on which the members differ most."""
        if not (self.parts and len(doubts := self.series("doubts"))):
            return []
        deviations = self.series("deviations")
        spread = np.linalg.norm(deviations - deviations.mean(axis=0), axis=1)
        frames = [*self.frames(np.argsort(-(doubts if doubts.max() > 1 else spread))[:_TO_LABEL])]
        for atoms in frames:
            atoms.wrap()
        return frames

    def _frame(self, fractions: np.ndarray, cell: np.ndarray) -> Atoms:
        start = self.leg.start
        return Atoms(
            start.numbers, fractions @ cell, cell=cell, pbc=True, masses=start.get_masses()
        )


def pooled(chains: Sequence[Chain], name: str) -> np.ndarray:
    return np.concatenate([each.series(name) for each in chains])


def settle(chains: Sequence[Chain], names: Sequence[str], least: float = 0.0) -> bool:
    """Leaves out as little of the runs' start as makes these series steady, and the share ``least``
    anyway. False if they drift still, or if the runs disagree."""
    for cut in (each for each in _CUTS if each >= least):
        for chain in chains:
            chain.skipped = int(cut * sum(len(each.cells) for each in chain.parts))
        if all(is_steady([each.series(name) for each in chains]) for name in names):
            return True
    return False


def error_scale(chains: Sequence[Chain]) -> float:
    return scale_of(pooled(chains, "squares").sum(axis=0))


def roughness(chains: Sequence[Chain]) -> float:
    """The model's error in one atom's energy as it changes along the runs, over kT."""
    variance = pooled(chains, "deviations").var(axis=0).mean() / len(chains[0].leg.start)
    return float(error_scale(chains) * variance**0.5 / (units.kB * chains[0].leg.temperature))


def melt(
    bench: Workbench, crystal: Atoms, pressure: float, seed: int, kelvin: float = _COLDEST
) -> Chain:
    """Heats a crystal by steps until it melts, so that the liquid stays as near its data as may
    be."""
    atoms, seconds = crystal, 0.0
    while kelvin < _HOTTEST:
        chain = Chain.at(bench, atoms, kelvin, pressure, "iso", seed)
        chain.seconds = seconds
        found = chain.prepare(1000)
        atoms, seconds = chain.leg.start, chain.seconds
        if has_melted(crystal, atoms):
            return chain
        squares = (
            (found.fractions[len(found.cells) // 2 :] @ atoms.cell.array).var(axis=0).sum(axis=1)
        )
        stillest = min(
            np.median(squares[atoms.numbers == each]) for each in np.unique(atoms.numbers)
        )
        gain = np.clip(0.7 * (_LINDEMANN * spacing_of(atoms)) ** 2 / stillest, 1.07, 2.5)
        kelvin = float(round(kelvin * gain))
    raise Stopped(f"the crystal does not melt below {_HOTTEST:.0f} K")
