"""Small training runs on a Cu-Au alloy."""

import numpy as np

import uqpot
from support.structures import alloy, alloy_frames, labelled
from uqpot.potentials.kinds.fixed.batches import FixedSet
from uqpot.potentials.settings import Settings
from uqpot.structures.readers import read_frames

SMALL = {"descriptor": "fixed", "cutoff": 4.5, "hidden": [4]}
SMALL |= {"iterations": 8, "epochs": 6, "batch_atoms": 64}
SMALLER = SMALL | {"descriptor": "fast"}  # Gauss-Newton's work is the cube of the weights.
LEARNED = {"cutoff": 4.5, "size": 1200, "epochs": 40, "batch_atoms": 64}
TRAIN, VALID = alloy_frames(30), alloy_frames(12, 100)


def training_set(atoms=TRAIN[:5]):
    frames, settings = read_frames(atoms), Settings.resolve(None, SMALL)
    return FixedSet(settings.kind.recipe(frames, settings), frames, [], settings), settings


def train(frames=TRAIN, valid=VALID, **options):
    return uqpot.train(frames, valid=valid, **{"progress": False} | LEARNED | options)


def force_error(model, frames):
    return uqpot.evaluate(model, frames)["all"]["forces"]["rmse"]


def alloys_of(symbols, count, first_seed=0):
    frames = [alloy(seed) for seed in range(first_seed, first_seed + count)]
    for seed, atoms in enumerate(frames, first_seed):
        atoms.symbols = np.random.default_rng(seed).choice(symbols, len(atoms))
    return [*map(labelled, frames)]
