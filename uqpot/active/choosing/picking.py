"""A round's batch: a random sample that tests the model, and the frames that teach it most."""

import itertools
import math
import warnings
from collections.abc import Sequence

import numpy as np
from ase import Atoms

from uqpot.active.choosing.cutting import cut_cell
from uqpot.active.choosing.selection import select
from uqpot.active.fixed_atoms import fixed_in
from uqpot.active.store import CENTRE
from uqpot.active.walkers.starts import bare
from uqpot.active.walkers.walk import Walk
from uqpot.errors import UqpotWarning
from uqpot.potentials.model.potential import Model

_SHARES = {False: 0.2, True: 0.5}  # of a batch that is sampled, by whether it may be the last
_AIMED_SHARE = 1 / 3  # of what is left of a batch, once goals have their anchors
_SHAKE = 0.03  # Å
_MUCH_LONGER = 1.4


def pick_batch(
    model: Model,
    walks: Sequence[Walk],
    count: int,
    last: bool,
    max_atoms: int,
    seed: int,
    aimed: Sequence[Atoms] = (),
) -> tuple[list[Atoms], list[Atoms]]:
    """The sample, and the chosen frames. ``last`` says that the budget ends with this batch. If
    goals have ``aimed`` at some frames, the choice is among those."""
    calm, rng = not any(each.stop for each in walks), np.random.default_rng(seed)
    regular = [frame for each in walks for frame in each.regular]
    regular.sort(key=lambda frame: frame.info["step"])
    wanted = (math.ceil if calm else math.floor)(_SHARES[calm or last] * count)
    wanted = math.floor(_AIMED_SHARE * count) if aimed else wanted
    # One draw from each stretch of the ladder, so that even a few stand for every temperature.
    size = min(wanted, len(regular))
    drawn = {
        int(rng.choice(part)) for part in np.array_split(range(len(regular)), size or 1)[:size]
    }
    drawn = _with_longest(drawn, regular)
    sample = [_sampled(regular[k], model, max_atoms, rng) for k in sorted(drawn)]

    pool = [frame for k, frame in enumerate(regular) if k not in drawn]
    pool += [frame for each in walks for frame in each.uncertain]
    pool = [*aimed] or pool
    if len(sample) == count or not pool:
        return sample, []
    # Walkers that stop at once leave too few frames, so shaken copies make up the number.
    lacking = (1 if aimed else 3) * count - len(pool)
    for frame in itertools.islice(itertools.cycle(pool.copy()), max(lacking, 0)):
        pool.append(frame.copy())
        pool[-1].positions += rng.normal(0, _SHAKE, (len(frame), 3)) * ~fixed_in(frame)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Only", UqpotWarning)
        chosen = select(model, pool, count - len(sample), max_atoms=max_atoms, seed=seed)
    return sample, [bare(atoms) for atoms in chosen]


def _with_longest(drawn: set[int], frames: Sequence[Atoms]) -> set[int]:
    """Short cells hide an error in the charges. So if some frames are much longer than any that is
    drawn, the one of those that is nearest in time takes the middle draw's place."""
    if not drawn or not all(frame.pbc.all() for frame in frames):
        return drawn
    lengths = np.array([1 / frame.cell.reciprocal().lengths().min() for frame in frames])
    longer = np.flatnonzero(lengths > _MUCH_LONGER * lengths[[*drawn]].max())
    if not len(longer):
        return drawn
    middle = sorted(drawn)[len(drawn) // 2]
    return drawn - {middle} | {int(longer[abs(longer - middle).argmin()])}


def _sampled(frame: Atoms, model: Model, max_atoms: int, rng: np.random.Generator) -> Atoms:
    if len(frame) > max_atoms:
        cell = cut_cell(frame, int(rng.integers(len(frame))), model.cutoff)[0]
        if len(cell) < len(frame):
            frame = cell
            frame.info[CENTRE] = frame.get_scaled_positions()[0]
    frame.info["selection_reason"] = "drawn at random, to test the model"
    return frame
