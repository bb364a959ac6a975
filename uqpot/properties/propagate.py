"""``uqpot.propagate``: σ for any function of an ASE calculator."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from ase import Atoms

from uqpot.errors import InputError
from uqpot.files import PathLike
from uqpot.potentials.model import Model, as_model
from uqpot.properties.departures import Departed, departed_models
from uqpot.properties.trust import Remoteness
from uqpot.properties.witness import Seen, Witness

_MOST_STRUCTURES = 4
_RATTLES = (0.03, 0.06)  # Å


@dataclass(frozen=True)
class Propagated:
    """``value`` and ``sigma`` are floats, or arrays of one shape.

    ``trusted`` is false if the result rests on an atom whose environment is outside the training
    data; σ may then be far too small. ``frames`` are the structures most worth labelling.
    """

    value: Any
    sigma: Any
    trusted: bool
    frames: list[Atoms] = field(repr=False)


def propagate(model: Model | PathLike, function: Callable[[Any], Any]) -> Propagated:
    """The result of ``function(calculator)``, a number or an array, with its uncertainty.

    ``function`` runs once with the model, in double precision, and once more for each of its
    members. It must build or copy its own structures, and seed any random numbers itself.
    """
    return Propagator(as_model(model))(function)


class Propagator:
    """Keeps a model's calculators for many functions."""

    def __init__(self, model: Model) -> None:
        self._members = [Departed(model, member) for member in departed_models(model)]
        self.calculator = Witness(model, Remoteness(model))

    def __call__(self, function: Callable[[Any], Any]) -> Propagated:
        if not callable(function):
            raise InputError(
                f"propagate needs a function of a calculator, and got {type(function).__name__}."
            )
        self.calculator.testimony()
        value = _numbers(function(self.calculator))
        if not (seen := self.calculator.testimony()):
            raise InputError(
                "The function never used the calculator that it was given. Set atoms.calc to it."
            )
        changes = [_numbers(function(each), value.shape) - value for each in self._members]
        sigma = np.sqrt(np.square(changes).sum(axis=0))
        trusted = bool(seen[0].remoteness <= 1 and np.isfinite(sigma).all())
        frames = list(self._to_label(seen))
        if value.ndim == 0:
            return Propagated(float(value), float(sigma), trusted, frames)
        return Propagated(value, sigma, trusted, frames)

    def _to_label(self, seen: Sequence[Seen]) -> Iterator[Atoms]:
        """A spread of the remote structures or, with none, those of the widest energy σ."""
        if chosen := [each for each in seen if each.remoteness > 1]:
            chosen = chosen[:: -(-len(chosen) // _MOST_STRUCTURES)]
        else:
            model = self.calculator.model
            chosen = sorted(
                seen, key=lambda each: -model.predict(each.atoms, "energy_sigma")["energy_sigma"]
            )[: _MOST_STRUCTURES // 2]
        for each in chosen:
            yield from frames_around(each.atoms, each.start)


def frames_around(end: Atoms, start: Atoms | None = None) -> Iterator[Atoms]:
    """The true minimum is not quite where the model's is, so its surroundings are labelled too:
    half way back to a relaxation's start, and two rattled copies."""
    rng = np.random.default_rng(0)
    moves = [np.zeros((len(end), 3))]
    if start is not None and len(start) == len(end) and np.allclose(start.cell, end.cell):
        back = (start.positions - end.positions) / 2
        moves += [back] * bool(np.abs(back).max() > max(_RATTLES))
    moves += [rng.normal(0, size, (len(end), 3)) for size in _RATTLES if len(end) > 1]
    for move in moves:
        yield Atoms(end.numbers, end.positions + move, cell=end.cell, pbc=end.pbc)


def _numbers(result: object, shape: tuple[int, ...] | None = None) -> np.ndarray:
    try:
        array = np.array(result)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise InputError(
            "The function must return a real number or an array of them, and returned "
            f"{result!r:.80}."
        )
    if shape is not None and array.shape != shape:
        raise InputError(
            f"The function returned shape {shape} for the model and {array.shape} for one of its "
            "members. It must return one shape."
        )
    return array.astype(float)
