"""What is asked of the runs, and what is found on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from ase import Atoms

from uqpot.properties.dynamics.estimates import Estimate
from uqpot.properties.dynamics.runs.chains import Chain
from uqpot.properties.dynamics.runs.legs import STRIDE
from uqpot.properties.results import Curves, Property

_FIRST_STEPS, _FEWEST_STEPS = 3000, 1000
_LONGEST_LEG = 2e7  # atoms times steps: a minute or so, which is what a kill may lose


class Conditions(NamedTuple):
    temperatures: Sequence[float] = ()  # K
    pressure: float = 0.0  # GPa
    melt: bool = False  # whether a crystal is melted first
    atoms: int = 500  # in the cell, about
    minutes: float = 10.0  # of one core, for each temperature and for the melting point
    tolerance: float = 1.0  # multiplies the sampling errors that are aimed at
    seed: int = 0

    def next_steps(self, chains: Sequence[Chain], spent: float = 0.0) -> int:
        """For each chain: half as many again, or what the budget allows. 0 once that is spent,
        with ``spent`` seconds elsewhere."""
        if not (done := sum(len(each.cells) for each in chains[0].parts)):
            return _FIRST_STEPS
        last = max(chains[0].parts, key=lambda each: len(each.cells))
        cost = len(chains) * last.seconds / (len(last.cells) * STRIDE)
        left = 60 * self.minutes - spent - sum(each.seconds for each in chains)
        wanted = min(max(done * STRIDE / 2, _FIRST_STEPS), _LONGEST_LEG / len(last.doubted))
        if left / cost < _FEWEST_STEPS:
            return 0
        return 100 * int(np.clip(wanted, _FEWEST_STEPS, left / cost) / 100)


class Finding(NamedTuple):
    name: str
    unit: str
    group: str
    temperature: float | None
    estimate: Estimate | None = None
    note: str = ""
    fault: str = ""  # why it is not trusted
    needs_more: bool = False  # whether a longer run would help, and is worth it
    curves: Curves | None = None
    frames: Sequence[Atoms] = ()

    @property
    def is_trusted(self) -> bool:
        return self.estimate is not None and not self.fault

    def is_rough(self, share: float) -> bool:
        """Whether its sampling error is above this share of it, and matters beside the model's."""
        found = self.estimate
        return found is not None and bool(
            found.sampling > max(share * abs(found.value), found.model / 4)
        )

    def as_property(self) -> Property:
        found = self.estimate
        numbers = (found.value, found.sigma, found.model, found.sampling) if found else [np.nan] * 4
        value, sigma, model, sampling = map(float, numbers)
        note = ", ".join(filter(None, (self.note, self.fault)))
        plain = self.name, self.unit, value, sigma, self.is_trusted, self.group, note
        return Property(*plain, [*self.frames], self.curves, self.temperature, model, sampling)


def status(findings: Sequence[Finding], chains: Sequence[Chain], minutes: float) -> str:
    """A line of progress."""
    time = sum(each.interval * len(part.cells) for each in chains for part in each.parts)
    errors = (
        f"{each.name} ±{100 * abs(each.estimate.sampling / each.estimate.value):.2g}%"
        for each in findings
        if each.needs_more and each.estimate and each.estimate.value
    )
    spent = sum(each.seconds for each in chains) / 60
    return ", ".join([f"{time:.0f} ps in {spent:.1f} of {minutes:g} core-minutes", *errors])
