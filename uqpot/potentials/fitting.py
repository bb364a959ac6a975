"""From a training set to the parameters of an uncalibrated potential, for every method."""

import copy
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from uqpot.errors import InputError
from uqpot.potentials import readouts
from uqpot.potentials.deployment import deploy, recentred, thawed
from uqpot.potentials.least_squares import MeanFit
from uqpot.potentials.model_file import Parameters
from uqpot.potentials.objective import Objective
from uqpot.potentials.settings import Settings
from uqpot.potentials.trainable import TrainablePotential
from uqpot.potentials.training_set import TrainingSet
from uqpot.training.course import Course
from uqpot.training.descent import Adam, Schedule
from uqpot.training.gauss_newton import LevenbergMarquardt
from uqpot.training.placement import placed_on, seeded
from uqpot.uq import members, posteriors
from uqpot.uq.network import Network

# Gauss-Newton's memory grows with the square of the weights, and a step's work with that times the
# labels. Beyond either limit, Adam takes over, and can afford a larger network.
_MOST_WEIGHTS, _MOST_WORK = 6000, 2.5e12
_ATOM_PASSES = 1e7  # that Adam's default epochs add up to, on large data


class _Start(NamedTuple):
    """A potential with a mean output alone, and the scales that later losses take from it."""

    potential: TrainablePotential
    fitted: bool
    units: tuple[float, float]  # typical variances of an atom's energy and of a force component
    ridge: float
    weight_std: float = 1e-3  # where a posterior over the weights starts


class Fitter:
    """Keeps the least-squares fits, so that several methods can start from the same ones."""

    def __init__(
        self, data: TrainingSet, course: Course, earlier: Parameters | None = None
    ) -> None:
        self._data, self.course, self._earlier = data, course, earlier
        self._mean_fits: dict[int, _Start] = {}

    def fit(self, settings: Settings) -> Parameters:
        """Between calls, ``settings`` may differ only in what concerns the method."""
        with placed_on(settings.device):
            return self._fit(settings)

    def _fit(self, settings: Settings) -> Parameters:
        generator, first = seeded(settings.seed), self._start(0, settings)
        fits: list[TrainablePotential] = []
        for index in range(
            settings.n_members if settings.combination.posterior == "ensemble" else 1
        ):
            if not (fits and self.course.interrupted):
                start = self._start(index, settings) if index else first
                fits.append(self._member(start._replace(units=first.units), settings, generator))
        if settings.combination.posterior == "ensemble" and len(fits) == 1:
            self.course.say("One member is no ensemble, so this model takes a Laplace posterior.")
            return self._fit(settings.changed(head="noise", posterior="laplace"))
        posterior, count, units = settings.combination.posterior, settings.n_members, first.units
        fits, errors = self._sound(fits)

        by_element = list(zip(*(fit.networks for fit in fits), strict=True))
        if posterior in posteriors.SAMPLED:
            frozen = [posteriors.draw_members(own[0], count, generator) for own in by_element]
        else:
            frozen = [[network.freeze() for network in own] for own in by_element]
        units = readouts.variance_units(settings, units)
        parameters = deploy(self._data, fits[0], frozen, units, settings.combination)
        parameters = replace(parameters, record={"method": settings.method_name})
        if settings.prediction == "best" and posterior == "ensemble":
            best = np.arange(len(fits)) == np.argmin(errors)
            return replace(parameters, network_weights=tuple(map(float, best)))
        return (
            recentred(parameters, self._data.sample)
            if posterior in posteriors.SAMPLED
            else parameters
        )

    def _start(self, index: int, settings: Settings) -> _Start:
        """A least-squares fit. Only where Adam would fit it and then fit the method's own loss are
        the weights left random, as in the papers."""
        sizes = self._data.featuriser.acsf.sizes
        generator = seeded(settings.seed + 7919 * index)
        hidden = self._usual_hidden(settings) if settings.hidden is None else settings.hidden
        networks = [
            Network.random([size, *hidden], settings.activation, settings.skip, generator)
            for size in sizes
        ]
        # An output of 1 then changes an atom's energy as a typical force does over 0.2 Å.
        potential = TrainablePotential(networks, energy_unit=0.2 * self._data.force_rms)
        if self._earlier is not None:
            potential = thawed(self._earlier, index, self._data, potential.energy_unit)
        guess = 0.1 * self._data.force_rms**2
        ridge = (settings.l2 or 0.0) * len(self._data.frames)
        start = _Start(potential, False, (0.1 * guess, guess), ridge)

        newton = self._suits_newton(sum(each.numel() for each in potential.parameters()), settings)
        if not newton and not settings.combination.needs_mean_fit:
            return start
        if index not in self._mean_fits:
            title = f"Member {index + 1}" if settings.combination.posterior == "ensemble" else "Fit"
            if newton:
                start = self._gauss_newton(start, settings, title)
            else:
                self._descend(start, settings, generator, title)
            units = readouts.residuals(potential, self._data.sample_batches).units
            self._mean_fits[index] = start._replace(fitted=True, units=units)
        return self._mean_fits[index]

    def _usual_hidden(self, settings: Settings) -> tuple[int, ...]:
        n_inputs = sum(self._data.featuriser.acsf.sizes)
        width = int(np.clip(settings.size // n_inputs, 4, 24))
        if self._suits_newton((width + 1) * n_inputs, settings):
            return (width,)
        return (round(0.75 * settings.size**0.5),) * 2

    def _suits_newton(self, n_weights: int, settings: Settings) -> bool:
        small = n_weights <= _MOST_WEIGHTS and self._data.n_forces * n_weights**2 <= _MOST_WORK
        return settings.optimiser == "gauss-newton" or (settings.optimiser is None and small)

    def _gauss_newton(self, start: _Start, settings: Settings, title: str) -> _Start:
        problem = MeanFit(start.potential, self._data.batches, settings.weights)
        last = LevenbergMarquardt(
            problem, settings.iterations, None if settings.l2 is None else start.ridge
        )
        self.course.run(f"{title}, Gauss-Newton", last)
        if last.n_steps == 0:
            raise InputError("The fit could not take a step. Check the labels and their units.")
        return start._replace(
            ridge=last.ridge, weight_std=math.sqrt(last.mean_square / last.curvature)
        )

    def _member(
        self, start: _Start, settings: Settings, generator: torch.Generator
    ) -> TrainablePotential:
        start = start._replace(potential=copy.deepcopy(start.potential))
        force_unit = start.units[1] if start.fitted else None
        readouts.add_uncertainty(
            start.potential, self._data.sample_batches, settings, force_unit, generator
        )
        method = settings.combination
        for network in start.potential.networks:
            posteriors.randomise(network, method.posterior, settings.dropout, start.weight_std)
        if method.has_own_loss:
            self._descend(start, settings, generator, settings.method_name)
        return start.potential

    def _descend(
        self, start: _Start, settings: Settings, generator: torch.Generator, title: str
    ) -> None:
        data, noise = self._data, start.units[1] if start.fitted else 1.0
        objective = Objective(start.potential, settings.weights, noise, start.units)
        layers = [dense for network in start.potential.networks for dense in network.dense]

        def loss(index: int) -> torch.Tensor:
            batch = data.batches.for_gradients(index)
            penalty = sum(
                start.ridge / (2 * noise) * dense.weight.square().sum()
                + settings.kl_weight * dense.divergence(settings.prior_std)
                for dense in layers
            )
            return (
                objective(batch, generator) + penalty / len(data.batches)
            ) / settings.batch_atoms

        def watched_loss() -> float:
            same_draws = seeded(0)
            sums = [
                (float(objective(b, same_draws)), len(b.frame_of_atom))
                for b in data.watched.quickly()
            ]
            return sum(total for total, _ in sums) / sum(count for _, count in sums)

        usual = int(np.clip(3 * _ATOM_PASSES / data.n_forces, 30, 300))
        epochs = settings.epochs or (usual // 10 if start.fitted else usual)
        rate = settings.learning_rate or (1e-3 if start.fitted else 3e-3)
        schedule = Schedule(epochs, rate, settings.schedule, settings.patience)
        indices = range(len(data.batches))
        adam = Adam(start.potential, loss, indices, watched_loss, schedule, generator)
        self.course.run(f"{title}, Adam", adam)

    @torch.no_grad()
    def _sound(
        self, fits: list[TrainablePotential]
    ) -> tuple[list[TrainablePotential], list[float]]:
        """The fits that neither diverged nor collapsed, and their force errors."""
        rows = [
            torch.stack([batch.forces.values, *(fit(batch).forces[..., 0] for fit in fits)])[
                :, batch.forces.known > 0
            ]
            for batch in self._data.watched.quickly()
        ]
        targets, *predictions = torch.cat(rows, dim=1).numpy(force=True)
        sound = members.sound(predictions, targets, min(len(fits), 2))
        errors = [float(np.mean((predictions[index] - targets) ** 2)) for index in sound]
        return [fits[index] for index in sound], errors
