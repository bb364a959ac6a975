"""``uqpot.propagate``: σ for any function of an ASE calculator."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from ase import Atoms

from uqpot.errors import InputError
from uqpot.files import PathLike
from uqpot.potentials.model.potential import Model, as_model
from uqpot.properties.propagation.departures import departed_calculators
from uqpot.properties.propagation.frames import worth_labelling
from uqpot.properties.propagation.recorder import Recorder
from uqpot.properties.propagation.trust import Remoteness
from uqpot.properties.relaxation import NotRelaxed

# Members are calibrated on whole frames' energies. Slopes and curvatures at 0 K also carry a bias
# that every fit to warm frames shares. docs/properties.md says how this factor was chosen.
WIDENING = 1.75
# Of σ, by which two runs with the model itself may differ. Were σ all noise, they would by a fifth.
_REPEATABLE = 0.01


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
    members. Every run gets the same numbers from Python's and NumPy's global generators. A function
    whose result changes from run to run for another reason is refused.
    """
    propagator, starts = Propagator(as_model(model)), []
    generators = random.getstate(), np.random.get_state()

    def repeatable(calculator: Any) -> Any:
        random.setstate(generators[0])
        np.random.set_state(generators[1])
        calculator.reset()
        calculator.first = None
        result = function(calculator)
        starts.append(calculator.first)
        return result

    found = propagator(repeatable if callable(function) else function)
    # Another start is harmless if the function only resumes a relaxation, so the result decides.
    if any(each != starts[0] for each in starts):
        again = _numbers(repeatable(propagator.calculator))
        if again.shape != np.shape(found.value) or np.any(
            np.abs(again - found.value) > _REPEATABLE * found.sigma + 1e-9
        ):
            raise InputError(
                "The function gives another result when it is run again with the same model, so "
                "the spread of its results is no σ. Let it copy any structure that it changes, and "
                "seed any random generator that it makes."
            )
    return found


class Propagator:
    """Keeps a model's calculators for many functions."""

    def __init__(self, model: Model) -> None:
        self._members = departed_calculators(model)
        self.calculator = Recorder(model, Remoteness(model))

    def __call__(self, function: Callable[[Any], Any]) -> Propagated:
        if not callable(function):
            raise InputError(
                f"propagate needs a function of a calculator, and got {type(function).__name__}."
            )
        self.calculator.take_structures()
        value = _numbers(function(self.calculator))
        if not (seen := self.calculator.take_structures()):
            raise InputError(
                "The function never used the calculator that it was given. Set atoms.calc to it."
            )
        try:
            changes = [_numbers(function(each), value.shape) - value for each in self._members]
        except NotRelaxed:  # The model's own result stands, with no σ.
            changes = [np.full_like(value, np.nan)]
        sigma = WIDENING * np.sqrt(np.square(changes).sum(axis=0))
        trusted = bool(seen[0].remoteness <= 1 and np.isfinite(sigma).all())
        frames = list(worth_labelling(self.calculator.model, seen))
        if value.ndim == 0:
            return Propagated(float(value), float(sigma), trusted, frames)
        return Propagated(value, sigma, trusted, frames)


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
