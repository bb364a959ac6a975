"""Fits a network for each element to fixed functions: by Gauss-Newton, unless that is too dear."""

import math

import numpy as np

from uqpot.errors import InputError
from uqpot.optimisers.descent import Schedule
from uqpot.optimisers.gauss_newton import LevenbergMarquardt
from uqpot.optimisers.placement import seeded
from uqpot.potentials.fit import readouts
from uqpot.potentials.fit.fitter import Fitter, Start
from uqpot.potentials.fit.least_squares import MeanFit
from uqpot.potentials.fit.objective import Objective, Watcher
from uqpot.potentials.fit.potential import TrainablePotential
from uqpot.potentials.kinds.fixed.batches import FixedSet
from uqpot.potentials.kinds.fixed.freezing import deploy, thawed
from uqpot.potentials.kinds.fixed.options import SIZE, FixedOptions
from uqpot.uq.networks.network import Network

# Gauss-Newton's memory grows with the square of the weights, and a step's work with that times the
# labels. Beyond either limit, Adam takes over, and can afford a larger network.
_MOST_WEIGHTS, _MOST_WORK = 6000, 2.5e12
_ATOM_PASSES = 1e7  # that Adam's default epochs add up to, on large data
# Of the usual force: where a residual stops counting by its square. Gauss-Newton's few steps need a
# loss that is quadratic for all but wild labels.
_ROBUST = 4.0


class FixedFitter(Fitter[FixedSet, TrainablePotential, FixedOptions]):
    _deploy = staticmethod(deploy)

    def _start(self, index: int, settings: FixedOptions) -> Start:
        """A least-squares fit. Only where Adam would fit it and then fit the method's own loss are
        the weights left random, as in the papers."""
        sizes = self._data.featuriser.descriptor.sizes
        generator = seeded(settings.seed + 7919 * index)
        hidden = self._usual_hidden(settings) if settings.hidden is None else settings.hidden
        networks = [
            Network.random([size, *hidden], settings.activation, settings.skip, generator)
            for size in sizes
        ]
        potential = TrainablePotential(networks, self._energy_unit)
        if (earlier := self._goes_on(index)) is not None:
            potential = thawed(earlier, index, self._data, potential.energy_unit)
            self._set_apart(potential, index, generator)
        guess = 0.1 * self._data.force_rms**2
        start = Start(potential, False, (0.1 * guess, guess), self._given_ridge(settings))

        newton = self._suits_newton(sum(each.numel() for each in potential.parameters()), settings)
        if not newton and not settings.combination.needs_mean_fit:
            return start
        if index not in self._mean_fits:
            title = self._title(index, settings)
            if newton:
                start = self._gauss_newton(start, settings, title)
            else:
                self._descend(start, settings, generator, title)
            units = readouts.residuals(potential, self._data.sample_batches).units
            self._mean_fits[index] = start._replace(fitted=True, units=units)
        return self._mean_fits[index]

    def _usual_huber(self, settings: FixedOptions) -> float | None:
        if settings.preset == "wimer":  # The paper's loss is quadratic.
            return None
        # A quartile of the frames, which the wild labels themselves cannot raise.
        sizes = [np.mean(f.known_forces**2) for f in self._data.frames if f.forces is not None]
        usual = max(float(np.quantile(sizes, 0.75)) ** 0.5, 0.1 * self._data.force_rms)
        return _ROBUST * usual * max([1.0, *settings.group_weights.values()])

    def _usual_hidden(self, settings: FixedOptions) -> tuple[int, ...]:
        n_inputs = sum(self._data.featuriser.descriptor.sizes)
        size = settings.size or SIZE
        width = int(np.clip(size // n_inputs, 4, 24))
        if self._suits_newton((width + 1) * n_inputs, settings):
            return (width,)
        return (round(0.75 * size**0.5),) * 2

    def _suits_newton(self, n_weights: int, settings: FixedOptions) -> bool:
        small = n_weights <= _MOST_WEIGHTS and self._data.n_forces * n_weights**2 <= _MOST_WORK
        return settings.optimiser == "gauss-newton" or (settings.optimiser is None and small)

    def _gauss_newton(self, start: Start, settings: FixedOptions, title: str) -> Start:
        problem = MeanFit(start.potential, self._data.batches, self._weights(settings))
        last = LevenbergMarquardt(
            problem, settings.iterations, None if settings.l2 is None else start.ridge
        )
        watcher = Watcher(
            Objective(start.potential, self._weights(settings), 1.0, start.units), self._data
        )
        self.run.optimise(f"{title}, Gauss-Newton", last, watcher.measured)
        if last.n_steps == 0:
            raise InputError("The fit could not take a step. Check the labels and their units.")
        return start._replace(
            ridge=last.ridge, weight_std=math.sqrt(last.mean_square / last.curvature)
        )

    def _own_schedule(self, settings: FixedOptions, fitted: bool) -> Schedule:
        usual = int(np.clip(3 * _ATOM_PASSES / self._data.n_forces, 30, 300))
        epochs = settings.epochs or (usual // 10 if fitted else usual)
        rate = settings.learning_rate or (1e-3 if fitted else 3e-3)
        rule = "soap" if settings.optimiser == "soap" else "adam"
        return Schedule(epochs, rate, settings.schedule, settings.patience, rule)
