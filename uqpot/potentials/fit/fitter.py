"""From a training set to the parameters of an uncalibrated potential, for every method."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch

from uqpot.optimisers.descent import Descent, Gradients, Schedule, by_autograd
from uqpot.optimisers.placement import placed_on, seeded
from uqpot.optimisers.run import TrainingRun
from uqpot.potentials.data.batched import TrainingSet
from uqpot.potentials.data.batches import Batch
from uqpot.potentials.data.store import Batches
from uqpot.potentials.fit import readouts
from uqpot.potentials.fit.freezing import Members, recentred
from uqpot.potentials.fit.least_squares import Weights
from uqpot.potentials.fit.objective import Objective, Watcher
from uqpot.potentials.fit.potential import TrainablePotential
from uqpot.potentials.model.model_file import Parameters
from uqpot.potentials.options import TrainingOptions
from uqpot.structures.labels import Frame
from uqpot.uq import members
from uqpot.uq.methods import Method
from uqpot.uq.networks import draws, posteriors

TWIN = -1  # the index of a twin's second fit, which is no member of an ensemble
_PERTURBATION = 0.3  # of each weight, for members that start from one network
_MEASUREMENTS = 20  # of the training error in a fit. Each takes half as long as an epoch.
Data = TypeVar("Data", bound=TrainingSet)
Potential = TypeVar("Potential", bound=TrainablePotential)
Options = TypeVar("Options", bound=TrainingOptions)


class Start(NamedTuple, Generic[Potential]):
    """A potential with a mean output alone, and the scales that later losses take from it."""

    potential: Potential
    fitted: bool
    units: tuple[float, float]  # typical variances of an atom's energy and of a force component
    ridge: float
    weight_std: float = 1e-3  # where a posterior over the weights starts
    energy_copies: float = 0.0  # see readouts.meet_energies


class Fitter(ABC, Generic[Data, Potential, Options]):
    """Keeps the least-squares fits, so that several methods can start from the same ones."""

    # From the data, the fits and their members, the units of variance and the method.
    _deploy: Callable[[Data, Sequence[Potential], Members, tuple[float, float], Method], Parameters]

    def __init__(
        self,
        data: Data,
        run: TrainingRun,
        earlier: Parameters | None = None,
        lone: Sequence[Frame] = (),
        finishing: bool = False,
        length: float = 1.0,
    ) -> None:
        self._length = length  # of the usual number of steps, for all but a twin
        self._finishing = finishing  # whether ``earlier`` is a fit to most of the same frames
        self._data, self.run, self._earlier, self._lone = data, run, earlier, lone
        self._mean_fits: dict[int, Start[Potential]] = {}
        # An output of 1 then changes an atom's energy as a typical force does over 0.2 Å.
        self._energy_unit = 0.2 * data.force_rms
        self._has_spare_core = False

    def fit(self, settings: Options) -> Parameters:
        """Between calls, ``settings`` may differ only in what concerns the method."""
        with placed_on(settings.device):
            return self._fit(settings)

    @abstractmethod
    def _start(self, index: int, settings: Options) -> Start[Potential]:
        """What member ``index`` is built on."""

    @abstractmethod
    def _own_schedule(self, settings: Options, fitted: bool) -> Schedule:
        """Of ``_descend``."""

    @abstractmethod
    def _usual_huber(self, settings: Options) -> float | None:
        """Where a residual stops counting by its square, if the options do not say."""

    def _fit(self, settings: Options) -> Parameters:
        fits, units, generator = self._members(settings)
        posterior = settings.combination.posterior
        if posterior in ("ensemble", "twin") and len(fits) == 1:  # Ctrl-C came before the second.
            self.run.say(f"One fit is no {posterior}, so this model takes a Laplace posterior.")
            settings, posterior = settings.changed(head="noise", posterior="laplace"), "laplace"
            fits, units, generator = self._members(settings)
        if posterior == "twin":  # The second fit is meant to be the worse.
            fits = [self._sound([fit])[0][0] for fit in fits]
        else:
            fits, errors = self._sound(fits)

        sampled = posterior in posteriors.SAMPLED
        frozen = [
            [
                posteriors.draw_members(network, settings.n_members, generator)
                if sampled
                else [network.freeze()]
                for network in fit.networks
            ]
            for fit in fits
        ]
        units = readouts.variance_units(settings, units)
        parameters = self._deploy(self._data, fits, frozen, units, settings.combination)
        parameters = replace(parameters, record={"method": settings.method_name})
        if posterior == "twin":
            return replace(parameters, network_weights=(1.0, 0.0), twin=True)
        if settings.prediction == "best" and posterior == "ensemble":
            best = np.arange(len(fits)) == np.argmin(errors)
            return replace(parameters, network_weights=tuple(map(float, best)))
        return recentred(parameters, self._data.sample) if sampled else parameters

    def _members(
        self, settings: Options
    ) -> tuple[list[Potential], tuple[float, float], torch.Generator]:
        """The method's fits, the first one's units of variance, and the source of later draws."""
        generator, starts = seeded(settings.seed), self._starts(settings)
        first = next(starts)
        fits, units = [self._member(first, settings, generator)], first.units
        fits += (self._member(each._replace(units=units), settings, generator) for each in starts)
        return fits, units, generator

    def _starts(self, settings: Options) -> Iterator[Start[Potential]]:
        """One for each fit of the method, until Ctrl-C."""
        posterior = settings.combination.posterior
        if posterior == "twin":
            first, second = self.run.beside(
                partial(self._start, 0, settings),
                partial(self._second_start, settings),
                at_once=self._has_spare_core,
            )
            yield from [first] if self.run.interrupted else [first, second]
            return
        for index in range(settings.n_members if posterior == "ensemble" else 1):
            if not (index and self.run.interrupted):
                yield self._start(index, settings)

    def _second_start(self, settings: Options, run: TrainingRun) -> Start[Potential]:
        own = copy.copy(self)
        own.run, own._data = run, self._data.for_twin()
        return own._start(TWIN, settings)

    def _goes_on(self, index: int) -> Parameters | None:
        """The model that a fit starts from. A twin that began as the first would agree with it."""
        return None if index == TWIN and self._n_earlier == 1 else self._earlier

    @property
    def _n_earlier(self) -> int:
        """How many fits the starting model has."""
        earlier = self._earlier
        return len(earlier.factors or earlier.network_weights) if earlier else 0

    @torch.no_grad()
    def _set_apart(self, potential: Potential, index: int, generator: torch.Generator) -> None:
        """Members that start from one network would take the same steps, and have no spread."""
        if index >= self._n_earlier:
            for dense in (each for network in potential.networks for each in network.dense):
                dense.weight.mul_(1 + _PERTURBATION * draws.normal(dense.weight.shape, generator))

    def _title(self, index: int, settings: Options) -> str:
        if index == TWIN:
            return "Twin"
        several = settings.combination.posterior == "ensemble"
        return f"Member {index + 1} of {settings.n_members}" if several else "Fit"

    def _weights(self, settings: Options) -> Weights:
        """An error as large as the forces themselves comes from a dimer or a wrong label."""
        return replace(Weights.given(settings), huber=settings.huber or self._usual_huber(settings))

    def _given_ridge(self, settings: Options) -> float:
        return (settings.l2 or 0.0) * len(self._data.frames)

    def _member(
        self, start: Start[Potential], settings: Options, generator: torch.Generator
    ) -> Potential:
        start = start._replace(potential=copy.deepcopy(start.potential))
        force_unit = start.units[1] if start.fitted else None
        sample, anchors = self._data.sample_batches, self._anchors(settings)
        if start.fitted and anchors:
            readouts.anchor(start.potential, anchors, sample, settings, start.ridge)
        equations = None
        if start.energy_copies and not anchors:
            emphasis = self._weights(settings), start.energy_copies, start.ridge
            equations = readouts.meet_energies(start.potential, self._data, settings, *emphasis)
        readouts.add_uncertainty(
            start.potential, sample, settings, force_unit, generator, anchors, equations
        )
        method = settings.combination
        for network in start.potential.networks:
            posteriors.randomise(network, method.posterior, settings.dropout, start.weight_std)
        if method.has_own_loss:
            self._descend(start, settings, generator, settings.method_name)
        if self._lone:
            self._pin(start.potential, settings)
        return start.potential

    def _anchors(self, settings: Options) -> list[Batch]:
        anchors = (frame for frame in self._data.frames if frame.anchored)
        chosen = [f if f.anchored == "all" else replace(f, stress=None) for f in anchors]
        return [*Batches(self._data.featuriser, chosen, settings.batch_atoms, 0)]

    def _pin(self, potential: Potential, settings: Options) -> None:
        """Gives lone atoms their energies."""
        lone = self._data.featuriser.batch(self._lone)
        readouts.pin(potential, lone, self._data.sample_batches, settings)

    def _descend(
        self, start: Start[Potential], settings: Options, generator: torch.Generator, title: str
    ) -> None:
        """On the loss of whatever outputs and randomness the potential has."""
        data, noise = self._data, start.units[1] if start.fitted else 1.0
        objective = Objective(start.potential, self._weights(settings), noise, start.units)
        layers = [dense for network in start.potential.networks for dense in network.dense]

        def loss(index: int) -> torch.Tensor:
            batch = data.batches.for_gradients(index)
            squares = sum(each.square().sum() for each in start.potential.penalised())
            divergence = sum(dense.divergence(settings.prior_std) for dense in layers)
            penalty = start.ridge / (2 * noise) * squares + settings.kl_weight * divergence
            return (
                objective(batch, generator) + penalty / len(data.batches)
            ) / settings.batch_atoms

        schedule = self._own_schedule(settings, start.fitted)
        self._optimise(objective, by_autograd(start.potential, loss), schedule, generator, title)

    def _optimise(
        self,
        objective: Objective,
        gradients: Callable[[int, float], Gradients],
        schedule: Schedule,
        generator: torch.Generator,
        title: str,
    ) -> None:
        watcher, indices = Watcher(objective, self._data), range(len(self._data.batches))
        if schedule.kind == "cosine" and not self._data.validates:
            schedule = schedule._replace(stride=max(schedule.epochs // _MEASUREMENTS, 1))
        descent = Descent(
            objective.potential, gradients, indices, watcher.loss, schedule, generator
        )
        self.run.optimise(f"{title}, epoch", descent, watcher.latest)

    @torch.no_grad()
    def _sound(self, fits: list[Potential]) -> tuple[list[Potential], list[float]]:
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
