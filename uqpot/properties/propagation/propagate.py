"""``uqpot.propagate``: σ for any function of an ASE calculator."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms

from uqpot.errors import InputError
from uqpot.files import PathLike
from uqpot.potentials.model.potential import Model, as_model
from uqpot.properties.propagation.departures import SKIN, Shifted, departed_predictors, open_shifts
from uqpot.properties.propagation.frames import worth_labelling
from uqpot.properties.propagation.recorder import Account, Recorder, Seen
from uqpot.properties.relaxation import NotRelaxed

# Members are calibrated on whole frames' energies. A derived result also carries a bias that
# every fit to the same frames shares. The factor was chosen on Cu, Ni3Al and Si.
WIDENING = 1.75
# Of σ, by which two runs with the model itself may differ. Were σ all noise, they would by a fifth.
_REPEATABLE = 0.01
_OPEN = 0.5  # eV: a zero of energy with a wider σ rests on its prior, and not on the data
_ROUNDING = 1e-6  # of a result, from shifts that cancel
OF_A_MEMBER = "with a member, "
UNCONVERGED = "a relaxation did not converge"
_UNDETERMINED = "it needs a zero of energy that the training frames' compositions leave open"


@dataclass(frozen=True)
class Propagated:
    """``value`` and ``sigma`` are floats, or arrays of one shape.

    ``trusted`` is false if σ cannot be believed, and ``reason`` then says why: with the model or
    with one of its members, an atom's ``doubt`` was above 1, a relaxation did not converge or the
    run failed; or the training data's compositions leave the result open. ``frames`` are the
    structures most worth labelling.
    """

    value: Any
    sigma: Any
    trusted: bool
    frames: list[Atoms] = field(repr=False)
    reason: str = ""
    rests_on: Sequence[Seen] = field(default=(), repr=False)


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


class _Outcome(NamedTuple):
    """Of a run with one member."""

    change: np.ndarray  # in the result; NaN if the run failed
    fault: str
    doubtful: list[Seen]


class Propagator:
    """Keeps a model's calculators for many functions. Members that go only a small ``share`` of
    their distance from the model give σ to first order."""

    def __init__(self, model: Model, share: float = 1.0) -> None:
        self._model, self._judge, self._share = model, model.predictor("double", skin=SKIN), share
        predictors = departed_predictors(model, share)
        self._members = [Recorder(model, self._judge, each) for each in predictors]
        self.calculator = Recorder(model, self._judge)

    def __call__(self, function: Callable[[Any], Any]) -> Propagated:
        if not callable(function):
            raise InputError(
                f"propagate needs a function of a calculator, and got {type(function).__name__}."
            )
        self.calculator.forget()
        value = _numbers(function(self.calculator))
        if not (account := self.calculator.account()).seen:
            raise InputError(
                "The function never used the calculator that it was given. Set atoms.calc to it."
            )
        runs = (self._outcome(function, each, value) for each in self._members)
        outcomes = [each._replace(change=each.change / self._share) for each in runs]
        of_members = np.linalg.norm([each.change for each in outcomes], axis=0)
        for shift in open_shifts(self._model, account.compositions):
            shifted = Recorder(self._model, self._judge, Shifted(self._model, shift))
            outcome = self._outcome(function, shifted, value)
            if abs(shift).max() > _OPEN and np.any(abs(outcome.change) > of_members + _ROUNDING):
                outcome = outcome._replace(fault=_UNDETERMINED)
            outcomes.append(outcome)
        sigma = self._widening(account) * np.linalg.norm([each.change for each in outcomes], axis=0)

        reason, seen = self._fault(value, account), account.seen
        if not reason and (failed := next((each for each in outcomes if each.fault), None)):
            reason, seen = failed.fault, failed.doubtful or seen
        frames = list(worth_labelling(self._model, seen))
        if value.ndim == 0:
            return Propagated(float(value), float(sigma), not reason, frames, reason, account.seen)
        return Propagated(value, sigma, not reason, frames, reason, account.seen)

    def _widening(self, account: Account) -> float:
        """What rests on stress is no surer than held-out stresses showed the members to be."""
        parameters = self._model.parameters
        return max(
            WIDENING, account.read_stress * parameters.stress_scale / parameters.energy_scale
        )

    def _outcome(
        self, function: Callable[[Any], Any], member: Recorder, value: np.ndarray
    ) -> _Outcome:
        """The function has run with the model itself, so any failure now is the member's. The
        model's own result then stands, with no σ."""
        member.forget()
        try:
            result, account = function(member), member.account()
        except Exception as error:
            fault = UNCONVERGED if isinstance(error, NotRelaxed) else f"{error!r:.200} was raised"
            return _Outcome(np.full_like(value, np.nan), OF_A_MEMBER + fault, [])
        found = _numbers(result, value.shape)
        fault, doubtful = self._fault(found, account), [s for s in account.seen if s.doubt > 1]
        return _Outcome(found - value, fault and OF_A_MEMBER + fault, doubtful)

    def _fault(self, result: np.ndarray, account: Account) -> str:
        """Why one run's result is not to be trusted, or nothing."""
        for atoms, doubt, _, index, _ in account.seen[:1]:
            if doubt > 1:
                by_doubt = self._model.parameters.landmarks
                cause = self._model.cause(atoms, index) if by_doubt else "is outside the data"
                return f"{atoms.symbols[index]} {index} {cause}"
        if not account.converged:
            return UNCONVERGED
        return "" if np.isfinite(result).all() else "the result is not finite"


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
