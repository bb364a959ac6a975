"""Fits the learned descriptor and its network together, for every method."""

import math
from dataclasses import replace

import numpy as np
import torch

from uqpot.optimisers.descent import Gradients, Schedule
from uqpot.optimisers.placement import on_one_thread, placed_on, seeded
from uqpot.potentials.fit import readouts
from uqpot.potentials.fit.fitter import TWIN, Fitter, Start
from uqpot.potentials.fit.objective import Objective
from uqpot.potentials.kinds.learned import freezing
from uqpot.potentials.kinds.learned.batches import PairSet
from uqpot.potentials.kinds.learned.gradient import mean_gradient
from uqpot.potentials.kinds.learned.lone_atoms import with_lone_energies
from uqpot.potentials.kinds.learned.long_range.hop import TrainableHop
from uqpot.potentials.kinds.learned.long_range.planning import starting_terms
from uqpot.potentials.kinds.learned.potential import LearnedPotential
from uqpot.potentials.kinds.learned.radials import Radials
from uqpot.potentials.model.model_file import Parameters
from uqpot.potentials.options import TrainingOptions
from uqpot.uq.networks.network import Network

# The L2 penalty is the mean square of a force's error times a prior precision. That grows with the
# error as a share of the forces, up to a limit: what the model cannot describe is much alike
# between atoms, so such data says less than its size suggests.
_MOST_PRECISION, _LARGE_ERROR = 240.0, 0.075
_FIRST_ENERGY_SHARE = 0.25  # of its weight: an energy's gradient is noisy until the rate falls
# So descent leaves errors in the energies that the last layer can mend. Each energy then counts so
# many more times. That falls to none at a large error, where it would fit noise, and with far fewer
# energies than the layer has weights, which would then be bent to meet each one.
_ENERGY_COPIES, _MANY_ENERGIES = 3, (100, 200)
_TUNING = 0.5  # of the recipe's steps and rate
_FINISHING = 0.5  # of those again
_TWIN_LENGTH = 1 / 3  # A longer second fit is more like the first, and tells no more of its errors.
_STEPS_PER_BOUND, _BOUND_WEIGHT = 4, 0.25  # see bonds.py
_ROBUST = 0.5  # of the RMS force: where a residual stops counting by its square
_REFINING_RATE = 0.001
_LARGE_BATCH = 400  # atoms; frames that make larger batches get fewer steps


def _strength(index: int) -> float:
    """Of a fit's first guess at the long-range terms. Every other fit starts from the most that
    real ions have, so what the data leaves open stays a difference between them, and shows in σ."""
    return 2.5 if index % 2 else 1.0


class LearnedFitter(Fitter[PairSet, LearnedPotential, TrainingOptions]):
    _deploy = staticmethod(freezing.deploy)

    def fit(self, settings: TrainingOptions) -> Parameters:
        self._has_spare_core = settings.device == "cpu" and torch.get_num_threads() > 1
        with on_one_thread():
            fitted = super().fit(settings)
        if self._lone and fitted.elements[0].networks[0].layers:
            return with_lone_energies(fitted, self._lone, self._data.wide_sample)
        return fitted

    def validation_error(self, settings: TrainingOptions) -> float:
        """The first fit's RMS force error on the watched frames."""
        with on_one_thread(), placed_on(settings.device):
            fitted = self._start(0, settings).potential
            return readouts.residuals(fitted, self._data.watched).units[1] ** 0.5

    def _pin(self, potential: LearnedPotential, settings: TrainingOptions) -> None:
        """A network with hidden layers gets a switch instead, once it is frozen."""
        if not potential.networks[0].activations:
            super()._pin(potential, settings)

    def _start(self, index: int, settings: TrainingOptions) -> Start[LearnedPotential]:
        if index not in self._mean_fits:
            generator = seeded(settings.seed + 7919 * index)
            if (earlier := self._goes_on(index)) is None:
                potential = self._random(settings, generator, _strength(index))
            else:
                potential = freezing.thawed(earlier, index, self._data, _strength(index))
                self._set_apart(potential, index, generator)
            if not (self._finishing and index == TWIN):
                self._fit_mean(potential, settings, generator, index)
            potential.recentre(self._data.batches)
            units = readouts.residuals(potential, self._data.sample_batches).units
            ridge = (
                self._given_ridge(settings)
                if settings.l2 is not None
                else units[1] * float(self._prior_precision(torch.tensor(units[1])))
            )
            copies = 0 if index == TWIN else self._energy_copies(units[1] ** 0.5)
            self._mean_fits[index] = Start(potential, True, units, ridge, energy_copies=copies)
        return self._mean_fits[index]

    def _energy_copies(self, error: float) -> float:
        precision = max(1 - error / (_LARGE_ERROR * self._data.force_rms), 0)
        count = sum(frame.energy is not None for frame in self._data.frames)
        return _ENERGY_COPIES * precision * float(np.interp(count, _MANY_ENERGIES, (0, 1)))

    def _random(
        self, settings: TrainingOptions, generator: torch.Generator, strength: float = 1.0
    ) -> LearnedPotential:
        shape, width = self._data.recipe.shape, self._data.recipe.hidden
        hidden = (width, width) if settings.hidden is None else settings.hidden
        sizes = [shape.width + len(shape.elements), *hidden]
        network = Network.random(sizes, settings.activation, settings.skip, generator)
        with torch.no_grad():
            for dense in network.dense[:-1]:
                dense.weight.mul_(3**-0.5)
        radials = Radials.random(self._data.recipe, generator)
        terms = starting_terms(self._data.recipe.reach, shape, strength)
        if self._data.recipe.second_hop:
            sample = self._data.sample_batches
            terms.append(
                TrainableHop.random(self._data.recipe, self._energy_unit, sample, generator)
            )
        potential = LearnedPotential(shape, radials, network, self._energy_unit, terms)
        potential.standardise(self._data.sample_batches)
        potential.recentre(self._data.sample_batches)
        return potential

    def _fit_mean(
        self,
        potential: LearnedPotential,
        settings: TrainingOptions,
        generator: torch.Generator,
        index: int,
    ) -> None:
        data, size = self._data, self._data.force_rms**2
        weights = self._weights(settings)
        weights = replace(weights, energy=weights.energy * data.recipe.energy_share)
        first_share = 1.0 if self._finishing else _FIRST_ENERGY_SHARE
        penalised = [*potential.penalised(), *(w for t in potential.terms for w in t.penalised())]
        penalised = [each for each in penalised if each.requires_grad]
        # Without the bounds, a twin disagrees wherever they alone hold the first fit up.
        bounds = () if index == TWIN else data.bounds
        of_bounds = replace(weights, energy=_BOUND_WEIGHT, size_exponent=0)

        @torch.no_grad()
        def gradients(batch: int, done: float) -> Gradients:
            now = replace(weights, energy=weights.energy * first_share ** (1 - done))
            found, squares = mean_gradient(potential, data.batches[batch], now)
            mean_square = squares / data.batches[batch].forces.known.count_nonzero().clamp(min=1)
            ridge = (
                squares * self._prior_precision(mean_square) / data.n_forces
                if settings.l2 is None
                else squares.new_full((), self._given_ridge(settings) / len(data.batches))
            )
            if bounds and batch % _STEPS_PER_BOUND == 0:
                drawn = bounds[round(1e6 * done) % len(bounds)]
                for each, own in mean_gradient(potential, drawn, of_bounds, True)[0].items():
                    found[each] += own
            for each in penalised:
                found[each].addcmul_(each, ridge)
            return found

        share = 1 if self._goes_on(index) is None else _TUNING
        title = self._title(index, settings)
        # A shorter twin would differ more, and a σ that is calibrated with it be too small.
        length = 1 if index == TWIN else self._length
        epochs = settings.epochs or self._usual_epochs(share * length)
        rate = settings.learning_rate or share * data.recipe.rate
        if index == TWIN:
            epochs = math.ceil(epochs * _TWIN_LENGTH)
        if self._finishing:
            epochs, rate = math.ceil(epochs * _FINISHING), rate * _FINISHING
            title += " with all frames"
        schedule = self._schedule(settings, epochs, rate, size * settings.batch_atoms / 2)
        self._optimise(
            Objective(potential, weights, size, (1, 1)), gradients, schedule, generator, title
        )

    def _usual_huber(self, settings: TrainingOptions) -> float:
        return _ROBUST * self._data.force_rms

    def _prior_precision(self, mean_square: torch.Tensor) -> torch.Tensor:
        share = mean_square.sqrt() / (_LARGE_ERROR * self._data.force_rms)
        return _MOST_PRECISION * share.clamp(max=1) ** 1.5

    def _usual_epochs(self, share: float) -> int:
        n_atoms, n_batches = self._data.n_forces / 3, len(self._data.batches)
        steps = self._data.recipe.steps * math.sqrt(min(n_atoms, _LARGE_BATCH * n_batches))
        return math.ceil(share * steps / n_batches)

    def _own_schedule(self, settings: TrainingOptions, fitted: bool) -> Schedule:
        epochs = settings.epochs or self._usual_epochs(1 / 6)
        rate = min(settings.learning_rate or _REFINING_RATE, 3 * _REFINING_RATE)
        return self._schedule(settings, epochs, rate, 100.0)

    def _schedule(
        self, settings: TrainingOptions, epochs: int, rate: float, clip: float
    ) -> Schedule:
        rule = "adam" if settings.optimiser == "adam" else "soap"
        return Schedule(epochs, rate, settings.schedule, settings.patience, rule, clip)
