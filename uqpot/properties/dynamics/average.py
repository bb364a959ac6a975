"""``uqpot.average``: any function over a trajectory, with both of its errors."""

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from numbers import Integral, Real
from typing import Any

import numpy as np
from ase import Atoms, units

from uqpot.engines.calculator import Calculator
from uqpot.errors import InputError
from uqpot.files import PathLike
from uqpot.potentials.model.potential import Model, as_model
from uqpot.properties.dynamics.estimates import FEWEST_INDEPENDENT, UNSETTLED, Mean, is_steady
from uqpot.properties.dynamics.probe import Probe, has_left_data, scale_of, worst_of
from uqpot.properties.dynamics.reweighting import Averager, Blocks
from uqpot.structures.readers import Data, blaming, read_structures

_KEPT = 4  # frames that are worth labelling
_FEWEST_FRAMES = 20
_THERMOMETER_EVERY = 4  # frames
_OTHER_TEMPERATURE = 0.25  # in its logarithm. A long time step or rigid bonds make a tenth.
_LARGE_ERROR = 0.5  # of kT, for one atom: the first order is then not enough
_OPEN = 0.05  # eV


@dataclass(frozen=True)
class Averaged:
    """``value`` and the three σ are floats, or arrays of one shape. The squares of ``sigma_model``
    and ``sigma_sampling`` add up to that of ``sigma``.

    ``trusted`` is false if σ cannot be believed, and ``reason`` then says why. ``frames`` are the
    structures most worth labelling, and ``n_frames`` counts those that were averaged.
    """

    value: Any
    sigma: Any
    sigma_model: Any
    sigma_sampling: Any
    trusted: bool
    frames: list[Atoms] = field(repr=False)
    reason: str = ""
    n_frames: int = 0


def average(
    model: Model | PathLike,
    trajectory: Data,
    function: Callable[[Atoms], Any],
    temperature: float,
    *,
    skip: int = 0,
    every: int = 1,
    types: Sequence[str] | str | None = None,
) -> Averaged:
    """The mean of ``function(atoms)``, a number or an array, over a run of ``model`` in
    equilibrium.

    ``trajectory`` is a LAMMPS dump, any other file of frames, or ``Atoms`` in turn. It is read
    once, in fixed memory. ``temperature`` is the run's, in K. One frame in ``every`` is taken, and
    the first ``skip`` of those are left out. ``types`` names the element of each atom type in a
    dump. The atoms have the model as their calculator, so the function may ask for energies or
    stress.
    """
    if not callable(function):
        raise InputError(f"average needs a function of atoms, and got {type(function).__name__}.")
    if not (isinstance(temperature, Real) and 0 < float(temperature) < math.inf):
        raise InputError(f"The temperature must be above 0 K, and is {temperature!r}.")
    if not (isinstance(skip, Integral) and skip >= 0):
        raise InputError(f"skip must be a whole number of 0 or more, and is {skip!r}.")
    loaded = as_model(model)
    run = _Run(loaded, function, temperature)
    frames = read_structures(trajectory, loaded.data_units, loaded.type_names(types), every=every)
    for origin, atoms in islice(frames, skip, None):
        run.add(origin, atoms)
    if run.count < 2:
        raise InputError(f"An average needs many frames, and {run.count} are left to take.")
    return run.result()


class _Run:
    def __init__(self, model: Model, function: Callable[[Atoms], Any], temperature: float) -> None:
        self._model, self._function, self._temperature = model, function, temperature
        self._probe, self._rng = Probe(model), np.random.default_rng(0)
        self._calculators = [Calculator(model, member=k) for k in (None, *self._probe.members)]
        self._values, self._energies, self._deviations = Averager(), Blocks(), Averager()
        self._shape: tuple[int, ...] | None = None
        self._squares, self._thermometer, self._doubted = np.zeros(3), np.zeros(3), np.zeros(0)
        self._doubtful: list[tuple[float, int, Atoms]] = []  # a heap
        self._first_counts: np.ndarray | None = None
        self._is_open, self.count, self._n_atoms = False, 0, 0

    def add(self, origin: str, atoms: Atoms) -> None:
        with blaming(origin):
            if not len(atoms):
                raise InputError("it has no atoms.")
            reading = self._probe.read(atoms)
        self._values.add(*self._evaluated(origin, atoms, reading.deviations))
        self._energies.add(np.array([reading.energy / len(atoms)]))
        self._deviations.add(reading.deviations, reading.deviations)
        self._squares += reading.squares
        if self.count % _THERMOMETER_EVERY == 0:
            curvature = 3 * self._probe.curvatures(atoms, self._rng).sum()
            self._thermometer += reading.squares[0], curvature, len(atoms)
        self._doubted = np.pad(self._doubted, (0, max(len(atoms) - len(self._doubted), 0)))
        self._doubted[: len(atoms)] += reading.doubts > 1
        keep = heapq.heappush if self.count < _KEPT else heapq.heappushpop
        keep(self._doubtful, (float(reading.doubts.max()), self.count, atoms.copy()))
        if (zeros := self._model.parameters.open_zeros) is not None:
            counts = self._model.parameters.counts(atoms)
            self._first_counts = counts if self._first_counts is None else self._first_counts
            self._is_open |= bool(abs(zeros @ (counts - self._first_counts)).max() > _OPEN)
        self.count, self._n_atoms = self.count + 1, self._n_atoms + len(atoms)

    def _evaluated(
        self, origin: str, atoms: Atoms, deviations: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """A function that uses the calculator is run again with each member."""

        def value_by(calculator: Calculator) -> np.ndarray:
            own = atoms.copy()
            calculator.reset()
            own.calc = calculator
            found = np.asarray(self._function(own))
            self._shape = found.shape if self._shape is None else self._shape
            if found.dtype.kind not in "biuf" or found.shape != self._shape or not found.size:
                raise InputError(
                    f"{origin}: the function must always return a real number, or an array of one "
                    f"shape. It returned {found.tolist()!r:.80}."
                )
            if not np.isfinite(found).all():
                raise InputError(f"{origin}: the function's result is not finite.")
            return found.astype(float).ravel()

        own, *members = self._calculators
        value = value_by(own)
        return (
            value,
            deviations,
            np.array([*map(value_by, members)]) - value if own.results else None,
        )

    def result(self) -> Averaged:
        scale = scale_of(self._squares)
        found = self._values.estimate(self._temperature, scale)
        frames = [atoms for *_, atoms in sorted(self._doubtful, reverse=True)]
        arrays = found.value, found.sigma, found.model, found.sampling
        value, sigma, model, sampling = (
            each.reshape(self._shape) if self._shape else each.item() for each in arrays
        )
        reason = self._fault(self._values.plain, scale, frames[0])
        return Averaged(value, sigma, model, sampling, not reason, frames, reason, self.count)

    def _fault(self, values: Mean, scale: float, worst: Atoms) -> str:
        """Why σ is not to be believed, or nothing."""
        if has_left_data(self._doubted, self.count):
            return worst_of(self._model, worst)
        if self._is_open:
            return "the composition changes in a way whose energy the training frames leave open"
        if self.count < _FEWEST_FRAMES:
            return f"{self.count} frames are too few to tell either error"
        varying = values.independent[values.error > 0]
        is_slow = len(varying) and np.median(varying) < FEWEST_INDEPENDENT
        if is_slow or not is_steady([self._energies.whole]):
            return f"{UNSETTLED}. Leave out its start with skip, or run for longer"
        # In equilibrium the mean square force is kT times the mean curvature.
        forces, curvature, n_atoms = self._thermometer
        kelvin = max(forces / max(curvature, 1e-9) / units.kB, 1e-9)
        if abs(math.log(kelvin / self._temperature)) > _OTHER_TEMPERATURE + 4 / n_atoms**0.5:
            return (
                f"by their forces the frames are at {kelvin:.0f} K, so they are not this model's "
                f"equilibrium at {self._temperature:g} K, and reweighting cannot be believed"
            )
        # The first order in the members' own deviations is their variance over kT.
        variance = abs(self._deviations.estimate(self._temperature, scale**2).shifts.diagonal())
        per_atom = variance.mean() / (units.kB * self._temperature) * self.count / self._n_atoms
        if per_atom > _LARGE_ERROR**2:
            return "the model's error is near kT for each atom, so reweighting cannot be believed"
        return ""
