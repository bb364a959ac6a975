"""The walkers of one round."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from uqpot.active.config import DYNAMICS, Config
from uqpot.active.walkers.adsorbates import Adsorbed
from uqpot.active.walkers.exploration import walk
from uqpot.active.walkers.first_frames import arranged
from uqpot.active.walkers.functions import Named, walk_of
from uqpot.active.walkers.inputs import walk_of_input
from uqpot.active.walkers.starts import Start
from uqpot.active.walkers.walk import Walker
from uqpot.errors import InputError

_LONG_WALKER = 4  # One in so many, and the last, has a long cell where charges need those.
_PULLS = 2  # in a round


class Roster:
    def __init__(
        self,
        config: Config,
        starts: Sequence[Start],
        adsorbed: Sequence[Adsorbed],
        count: int,
        swaps: bool | None,
    ) -> None:
        """``count`` walkers of dynamics run at each pressure."""
        self._config, self._starts, self._adsorbed = config, starts, adsorbed
        self._count, self._swaps = count, swaps
        for name in (each for each in config.explore if each != DYNAMICS):
            if ":" in name:
                Named(name, config.home).load()
            elif not (config.home / name).is_file():
                raise InputError(
                    f"explore: '{name}' is not `dynamics`, a module:callable, or a LAMMPS input "
                    f"in {config.home}."
                )

    def of_round(self, number: int) -> Iterator[Walker]:
        config = self._config
        seeds = (
            (config.seed * 1_000_003 + number * 10_007 + k * 101) % 800_000_000
            for k in itertools.count()
        )
        for name in config.explore:
            if name == DYNAMICS:
                yield from self._dynamics(number, seeds)
            elif ":" in name:
                yield partial(walk_of, name, Named(name, config.home), config, next(seeds))
            else:
                yield partial(walk_of_input, config.home / name, config)
        for turn in range(min(_PULLS, len(self._adsorbed))):
            pull = self._adsorbed[(number * _PULLS + turn) % len(self._adsorbed)].pull
            yield partial(walk_of, "Pulling an adsorbate off", pull, config, next(seeds))

    def _dynamics(self, number: int, seeds: Iterator[int]) -> Iterator[Walker]:
        config, count = self._config, self._count
        for walker, pressure in itertools.product(range(count), config.pressures):
            turn, index = divmod(number * count + walker, len(self._starts))
            start, seed = self._starts[index], next(seeds)
            if walker % _LONG_WALKER == _LONG_WALKER - 1 or 0 < walker == count - 1:
                start = start.long(number, config.max_atoms)
            atoms = arranged(start, turn, self._swaps, np.random.default_rng(seed))
            held = None if pressure is None or start.keeps_cell else pressure
            yield partial(walk, start=atoms, pressure=held, seed=seed, config=config)
