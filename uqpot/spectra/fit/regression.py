"""From labelled spectra to the parameters of an uncalibrated model, for every method."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from uqpot.optimisers.descent import Descent, Schedule, by_autograd
from uqpot.optimisers.gauss_newton import normal_equations
from uqpot.optimisers.placement import placed_on, seeded
from uqpot.optimisers.run import TrainingRun
from uqpot.spectra.data.grids import in_chunks
from uqpot.spectra.data.samples import spread_rows
from uqpot.spectra.fit import features
from uqpot.spectra.fit.inputs import Inputs, Rows
from uqpot.spectra.fit.network import TRUNK_WIDTH, SpectralNetwork, random_trunk
from uqpot.spectra.fit.preparation import Prepared
from uqpot.spectra.parameters import Expansion, Fit, Member, Parameters, affine
from uqpot.spectra.settings import SpectralSettings
from uqpot.uq import members
from uqpot.uq.networks import posteriors
from uqpot.uq.networks.last_layer import VARIANCE_RIDGE, laplace_offsets
from uqpot.uq.networks.layers import Noise, with_bias
from uqpot.uq.networks.network import Network

_STARTS = 10  # that a single network is given, to find one that does not collapse
_JUDGED_ROWS = 2000


@dataclass(frozen=True)
class _Start:
    """A network with mean outputs alone, fitted."""

    network: SpectralNetwork
    expansions: tuple[Expansion, ...]
    precisions: list[Tensor]  # of the prior on each head's readout

    def reading(self, inputs: Rows, rows: np.ndarray) -> list[np.ndarray]:
        own = inputs[rows]
        return [f(each) for f, each in zip(self.expansions, own, strict=False)] or own


class Fitter:
    """Keeps the mean fits, so that several methods can start from the same ones."""

    def __init__(
        self, prepared: Prepared, inputs: Inputs, settings: SpectralSettings, run: TrainingRun
    ) -> None:
        self._prepared, self._settings, self.run = prepared, settings, run
        self._maps, self._projections = inputs.maps, inputs.projections
        self._designs = inputs.designs
        self._train, self._watched = inputs.train, inputs.watched
        self._starts: dict[tuple[int, bool], _Start] = {}

    def fit(self, settings: SpectralSettings) -> Parameters:
        """Between calls, ``settings`` may differ only in what concerns the method."""
        with placed_on(settings.device):
            starts, generator = self._sound_starts(settings), seeded(settings.seed)
            fits = [self._finished(start, settings, generator) for start in starts]
        first_alone = settings.prediction == "best" or settings.combination.posterior == "twin"
        return self._prepared.parameters(weighted([[fit] for fit in fits], first_alone))

    def _sound_starts(self, settings: SpectralSettings) -> list[_Start]:
        """Those that neither diverged nor collapsed, an ensemble's best first."""
        posterior = settings.combination.posterior
        several, needed = posterior == "ensemble", 2 if posterior in ("ensemble", "twin") else 1
        rows = spread_rows(self._watched.data.samples, _JUDGED_ROWS)
        labels = self._watched.labels[rows]
        known, starts, predictions = ~np.isnan(labels), [], []
        for index in range(settings.n_members if several else _STARTS):
            if (key := (index, several and bool(self._designs))) not in self._starts:
                self._starts[key] = self._ridge(*key) if self._designs else self._map(index)
            starts.append(self._starts[key])
            means = self._means(starts[-1], self._watched, rows)
            # Centred, so that a different constant for each target still shows as a collapse.
            predictions.append((means - means.mean(axis=0))[known])
            targets = (labels - np.nanmean(labels, axis=0))[known]
            enough = members.faults(predictions, targets).count(None) >= needed
            if self._designs and not several and len(starts) == needed:
                return starts  # A ridge that finds nothing to predict has not failed.
            if enough and (not several or self.run.interrupted):
                break
        sound = members.sound(predictions, targets, needed)
        if several:
            sound.sort(key=lambda k: np.mean((predictions[k] - targets) ** 2))
        return [starts[k] for k in sound]

    def _ridge(self, index: int, resampled: bool) -> _Start:
        """An ensemble's members each have their own cosines, and their own weights on samples."""
        settings, samples = self._settings, self._train.data.samples
        seed = settings.seed + 7919 * index
        weights = np.random.default_rng(seed).exponential(size=samples.max() + 1)[samples]
        weights, fits, noise = weights if resampled else np.ones(len(samples)), [], []
        for k, (design, linear) in enumerate(
            zip(self._designs, self._prepared.linear, strict=True)
        ):
            known, labels = self._train.data.known[:, k], self._train.labels[:, k]
            inputs = affine(self._maps[k], linear.scores[known])
            own = labels[known], weights[known], design, settings.features, seed
            fits.append(features.fit_ridge(inputs, *own))
            noise.append(max(np.mean((design.held_out - labels[linear.design]) ** 2), 1e-12))
        heads = [Network([], [], torch.tensor(fit.readout[None]).float(), False) for fit in fits]
        network = SpectralNetwork([], heads, torch.tensor(noise).float())
        precisions = [torch.tensor(f.precision / n) for f, n in zip(fits, noise, strict=True)]
        return _Start(network, tuple(fit.expansion for fit in fits), precisions)

    def _map(self, index: int) -> _Start:
        """The most probable weights and noise, from a random start."""
        settings = self._settings
        generator, (mean, variance) = seeded(settings.seed + 7919 * index), settings.noise_prior
        hidden = (32,) if settings.hidden is None else settings.hidden
        sizes = [[len(own.matrix), *hidden] for own in self._projections]
        trunk = [] if sizes else random_trunk(len(self._prepared.data.wavelengths), generator)
        heads = [
            Network.random(own, settings.activation, settings.skip, generator)
            for own in sizes or [[TRUNK_WIDTH]] * len(self._maps)
        ]
        network = SpectralNetwork(trunk, heads, torch.full([len(heads)], mean).exp())
        l2 = 1.0 if settings.l2 is None else settings.l2
        precisions = [torch.full_like(head.readout.weight[0], l2).double() for head in heads]
        start = _Start(network, (), precisions)
        schedule = _schedule(settings, settings.epochs or 300, settings.learning_rate or 1e-2)

        def penalty() -> Tensor:
            return self._prior(start) + (network.log_noise - mean).square().sum() / (2 * variance)

        self._descend(start, penalty, schedule, generator, f"Start {index + 1}")
        return start

    def _finished(
        self, start: _Start, settings: SpectralSettings, generator: torch.Generator
    ) -> Fit:
        start = replace(start, network=copy.deepcopy(start.network))
        network, (head_kind, posterior) = start.network, settings.combination
        network.log_noise.requires_grad_(False)
        if posterior in ("twin", "laplace", "laplace-diagonal", "shallow"):
            self._add_laplace(start, settings, generator)
        for head in network.heads:
            if head_kind in ("mean-variance", "mixture"):
                count = settings.components if head_kind == "mixture" else 1
                flat = torch.zeros_like(head.readout.weight[0])
                posteriors.add_variances(head, flat, 1, count, generator)
            posteriors.randomise(head, posterior, settings.dropout, 1e-3)
            if posterior == "dropout" and len(head.dense) == 1:  # It reads a hidden layer too.
                head.readout.dropout = settings.dropout
                head.readout.n_dropped = head.readout.weight.shape[1] - 1
        if posterior in ("flipout", "mean-field"):
            for layer in network.trunk:
                layer.spread(1e-3, flipout=posterior == "flipout")
        if settings.combination.has_own_loss:
            self._refine(start, settings, generator)

        drawn = [Member(network.freeze_trunk(), tuple(h.freeze() for h in network.heads), 1.0)]
        if posterior in posteriors.SAMPLED:
            count = settings.n_members
            heads = [posteriors.draw_members(head, count, generator) for head in network.heads]
            # The mean of a few dropout masks is far noisier than the network without one.
            share, kept = (0.0, drawn) if posterior == "dropout" else (1 / count, [])
            drawn = kept + [
                Member(network.freeze_trunk(Noise(generator)), own, share)
                for own in zip(*heads, strict=True)
            ]
        noise = network.log_noise.exp().double().numpy(force=True) * (head_kind != "mean")
        layout, shares = network.heads[0].layout, self._linear_shares(start)
        return Fit(self._projections, start.expansions, tuple(drawn), layout, noise, shares)

    @torch.no_grad()
    def _add_laplace(
        self, start: _Start, settings: SpectralSettings, generator: torch.Generator
    ) -> None:
        network, train, posterior = start.network, self._train, settings.combination.posterior
        grams = [torch.diag(precision) for precision in start.precisions]
        for rows in in_chunks(np.arange(len(train.data))):
            inputs = network.head_inputs(start.reading(train, rows), None)
            for k, head in enumerate(network.heads):
                read = with_bias(head.features(inputs[k])).double()[train.data.known[rows, k]]
                grams[k] += normal_equations([(read[:, 0], read)]).gram / network.log_noise[k].exp()
        # Shots of one sample share their error. The paper's recipe counts each as independent.
        shots = 1 if settings.preset == "chemcam" else len(train.data) / train.data.n_samples
        for head, gram in zip(network.heads, grams, strict=True):
            count = settings.n_members if posterior == "shallow" else len(gram)
            diagonal = posterior == "laplace-diagonal"
            posteriors.add_offsets(
                head, laplace_offsets(gram / shots, 1e-9, count, diagonal, generator)
            )

    def _refine(
        self, start: _Start, settings: SpectralSettings, generator: torch.Generator
    ) -> None:
        network, n_rows = start.network, len(self._train.data)
        layers = [*network.trunk, *(dense for head in network.heads for dense in head.dense)]
        variational = settings.combination.posterior in ("flipout", "mean-field")

        def penalty() -> Tensor:
            divergences = (each.divergence(settings.prior_std) for each in layers)
            total = settings.kl_weight * sum(divergences, torch.zeros(()))
            for head in network.heads:
                # Logits and variances must not learn the residuals by heart.
                rows = head.readout.weight[head.layout.components : head.layout.first_offset, :-1]
                total = total + VARIANCE_RIDGE * n_rows * rows.square().sum()
            return total + (self._prior(start) if start.expansions or not variational else 0)

        schedule = _schedule(settings, settings.refine_epochs, settings.refine_rate)
        self._descend(start, penalty, schedule, generator, settings.method_name)

    def _prior(self, start: _Start) -> Tensor:
        network, l2 = start.network, 1.0 if self._settings.l2 is None else self._settings.l2
        hidden = [*network.trunk, *(dense for head in network.heads for dense in head.dense[:-1])]
        total = torch.zeros(()) + l2 * sum(dense.weight.square().sum() for dense in hidden)
        for head, precision in zip(network.heads, start.precisions, strict=True):
            means = head.readout.weight[: head.layout.components]
            total = total + means.square().mean(0) @ precision.float()
        return total / 2

    def _descend(
        self,
        start: _Start,
        penalty: Callable[[], Tensor],
        schedule: Schedule,
        generator: torch.Generator,
        title: str,
    ) -> None:
        train, watched, size = self._train, self._watched, self._settings.batch_size
        order = np.random.default_rng(self._settings.seed).permutation(len(train.data))

        def nll(inputs: Rows, rows: np.ndarray, draws: torch.Generator) -> Tensor:
            noise = Noise(draws, torch.arange(len(rows)))
            return start.network.nll(start.reading(inputs, rows), inputs.labels[rows], noise)

        def loss(rows: np.ndarray) -> Tensor:
            return nll(train, rows, generator) / len(rows) + penalty() / len(order)

        def watched_loss() -> float:
            same_draws, rows = seeded(0), np.arange(len(watched.data))
            total = sum(float(nll(watched, part, same_draws)) for part in in_chunks(rows))
            return (total + (float(penalty()) if watched is train else 0)) / len(rows)

        batches = np.array_split(order, -(-len(order) // size))
        gradients = by_autograd(start.network, loss)
        descent = Descent(start.network, gradients, batches, watched_loss, schedule, generator)
        self.run.optimise(f"{title}, epoch", descent)

    @torch.no_grad()
    def _means(self, start: _Start, inputs: Rows, rows: np.ndarray) -> np.ndarray:
        parts = (start.network(start.reading(inputs, part)) for part in in_chunks(rows))
        means = [torch.stack([out.mean for out in part], dim=1) for part in parts]
        return torch.cat(means).double().numpy(force=True)

    def _linear_shares(self, start: _Start) -> np.ndarray:
        """A network that the user shaped stands alone, unless they ask for PLS beside it."""
        given = self._settings.linear_share
        if given is not None or not self._designs:
            return np.full(len(start.precisions), given or 0.0)
        prepared, shares = self._prepared, []
        for k, (design, fit) in enumerate(zip(self._designs, prepared.linear, strict=True)):
            pls = (fit.held_out - prepared.centres[k]) / prepared.units[k]
            own = self._train.labels[fit.design, k], self._train.data.samples[fit.design]
            shares.append(features.linear_share(design.held_out, pls, *own))
        return np.array(shares)


def _schedule(settings: SpectralSettings, epochs: int, rate: float) -> Schedule:
    return Schedule(epochs, rate, settings.schedule, settings.patience, settings.rule)


def weighted(models: Sequence[Sequence[Fit]], first_alone: bool) -> tuple[Fit, ...]:
    """The fits of several models as one, which predicts their mean or what the first does."""
    count = len(models)
    shares = np.eye(count)[0] if first_alone else np.full(count, 1 / count)
    return tuple(
        replace(fit, members=tuple(replace(m, weight=m.weight * share) for m in fit.members))
        for fits, share in zip(models, shares, strict=True)
        for fit in fits
    )
