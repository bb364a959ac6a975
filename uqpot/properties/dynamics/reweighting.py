"""An average over frames in fixed memory, and how the members would change it.

To first order a change ΔE of the energy moves an average by -cov(A, ΔE) / kT (Imbalzano et al.,
J. Chem. Phys. 154, 074102). That holds while ΔE is small for each atom, however large the cell.
"""

import numpy as np
from ase import units

from uqpot.properties.dynamics.estimates import MOST_BLOCKS, Estimate, Mean, mean_of

# That of a result with the model's error in the energy. It was checked on Mg and Fe.
_USUAL_CORRELATION = 0.15


class Blocks:
    """The means of a stream of rows over equal blocks, which grow as it does."""

    def __init__(self) -> None:
        self.count, self._length = 0, 1
        self._sums: list[np.ndarray] = []

    def add(self, row: np.ndarray) -> None:
        if self.count == MOST_BLOCKS * self._length:
            self._sums = [*map(np.add, self._sums[::2], self._sums[1::2])]
            self._length *= 2
        if self.count % self._length:
            self._sums[-1] = self._sums[-1] + row
        else:
            self._sums.append(row)
        self.count += 1

    @property
    def whole(self) -> np.ndarray:
        return np.array(self._sums[: self.count // self._length]) / self._length

    @property
    def mean(self) -> np.ndarray:
        return np.sum(self._sums, axis=0) / self.count


class Averager:
    def __init__(self) -> None:
        self._blocks = [Blocks() for _ in range(6)]
        self._origins: tuple[np.ndarray, np.ndarray] | None = None

    def add(self, value: np.ndarray, deviations: np.ndarray, own: np.ndarray | None = None) -> None:
        """``deviations`` are the members' from the frame's energy. If the value is one that the
        potential gives, ``own`` (members, values) are theirs from that."""
        self._origins = self._origins or (value, deviations)
        a, d = value - self._origins[0], (deviations - self._origins[1])[:, None]
        rows = a, a * a, d, d * d, d * a, 0 * d * a if own is None else own
        for blocks, row in zip(self._blocks, rows, strict=True):
            blocks.add(row)

    @property
    def plain(self) -> Mean:
        assert self._origins is not None
        values = self._blocks[0]
        return mean_of(values.whole)._replace(value=values.mean + self._origins[0])

    def estimate(self, temperature: float, scale: float) -> Estimate:
        """``scale`` takes the members' deviations to the size of the model's error."""
        a, aa, d, dd, da, own = (each.mean for each in self._blocks)
        of_a, _, of_d, _, of_da, of_own = (each.whole for each in self._blocks)
        beta = 1 / (units.kB * temperature)
        shifts = own - beta * (da - d * a)
        noise = mean_of(of_own - beta * (of_da - d * of_a[:, None] - of_d * a)).error
        largest = beta * np.sqrt((aa - a * a).clip(0) * (dd - d * d).clip(0).mean())
        value, sampling, _ = self.plain
        return Estimate(
            value, sampling, scale * shifts, scale * noise, scale * _USUAL_CORRELATION * largest
        )


def averaged(values: np.ndarray, deviations: np.ndarray, own: np.ndarray | None = None) -> Averager:
    """Of arrays with a row for each frame."""
    averager = Averager()
    for index, (value, deviation) in enumerate(zip(values, deviations, strict=True)):
        averager.add(np.atleast_1d(value), deviation, None if own is None else own[index])
    return averager
