"""What every walker is: a function of the round's model that meets frames under a guard."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ase import Atoms

from uqpot.potentials.model.potential import Model

UNCERTAIN_FRAMES, REGULAR_FRAMES = 200, 40  # that a walker hands on, at most


class Walk(NamedTuple):
    """Each frame has its ``step`` in its info."""

    uncertain: list[Atoms]  # the frames that its guard saved
    regular: list[Atoms]  # frames at even intervals
    steps: int
    stop: str | None  # why it ended early


Walker = Callable[[Model], Walk]  # It may be sent to another machine.


class Thinned:
    """Evenly spaced frames of a stream of unknown length: at least half of ``most``."""

    def __init__(self, most: int, frames: Iterable[Atoms] = ()) -> None:
        self._most, self._stride, self._offered = most, 1, 0
        self.frames: list[Atoms] = []
        for atoms in frames:
            self.offer(atoms)

    def offer(self, atoms: Atoms) -> None:
        if self._offered % self._stride == 0:
            self.frames.append(atoms)
        self._offered += 1
        if len(self.frames) > self._most:
            self.frames, self._stride = self.frames[::2], 2 * self._stride
