"""Variance outputs and Laplace members for a potential whose mean is already fitted."""

from collections.abc import Iterator, Sequence
from operator import truediv
from typing import NamedTuple

import torch
from torch import Tensor

from uqpot.optimisers.gauss_newton import NormalEquations, normal_equations
from uqpot.potentials.data.batched import TrainingSet
from uqpot.potentials.data.batches import Batch
from uqpot.potentials.data.store import Batches
from uqpot.potentials.fit.least_squares import MeanFit, Weights
from uqpot.potentials.fit.potential import TrainablePotential
from uqpot.potentials.options import TrainingOptions
from uqpot.uq.networks.last_layer import fit_variance_row, laplace_offsets
from uqpot.uq.networks.layers import with_bias
from uqpot.uq.networks.posteriors import add_offsets, add_variances

# The share of the training error that a Laplace posterior or an ensemble leaves to each head.
_ALEATORIC_SHARES = {"mean": 0.0, "noise": 0.05, "mean-variance": 0.2}
_TWIN_FLOOR = 0.01  # the same for a twin, whose σ follows the error more closely
_PRIOR_PRECISION, _PIN_PRECISION = 1e-6, 1e-10  # of the mean curvature
# An anchor counts as so many frames, and 1 meV in its whole energy or virial as 50 meV/Å.
_ANCHOR_COPIES, _ANCHORED = 16, Weights(50.0, 50.0, size_exponent=0)
_ANCHOR_SPREAD = 5e-4  # eV: the most that the offsets leave in an anchor's energy or virial


class Residuals(NamedTuple):
    """Of the training frames. Lists go by network, over the atoms that have force labels."""

    features: list[Tensor]  # what the readout reads
    squares: list[Tensor]  # mean over the three force components
    spreads: list[Tensor]  # the same of the offsets' force variance
    units: tuple[float, float]  # the mean square of an atom's share of the energy, and of a force


@torch.no_grad()
def residuals(potential: TrainablePotential, batches: Batches) -> Residuals:
    rows: list[list[tuple[Tensor, Tensor, Tensor]]] = [[] for _ in potential.networks]
    energies = []
    for batch in batches.quickly():
        prediction = potential(batch)
        errors = prediction.energies[:, 0] - batch.energy.values
        energies.append((errors**2 / batch.n_atoms)[batch.energy.known > 0])
        squares = (prediction.forces[..., 0] - batch.forces.values).square().mean(1)
        first_offset = prediction.forces.shape[2] - prediction.atoms.offsets.shape[1]
        spreads = prediction.forces[..., first_offset:].square().sum(2).mean(1)
        for network, atoms, features in potential.readout_features(batch):
            known = batch.forces.known[atoms, 0] > 0
            rows[network].append((features[known], squares[atoms[known]], spreads[atoms[known]]))
    columns = [[torch.cat([row[k] for row in own]) for own in rows] for k in range(3)]
    energy, force = (max(float(torch.cat(each).mean()), 1e-16) for each in (energies, columns[1]))
    return Residuals(columns[0], columns[1], columns[2], (energy, force))


def add_uncertainty(
    potential: TrainablePotential,
    batches: Batches,
    settings: TrainingOptions,
    force_unit: float | None,
    generator: torch.Generator,
    anchors: Sequence[Batch] = (),
    equations: NormalEquations | None = None,
) -> None:
    """Add the offsets and variance outputs of the method. The mean does not change.

    With ``force_unit``, a variance output is fitted to the errors that the offsets leave
    unexplained. Without, the potential is still untrained, and the output starts flat.
    ``equations`` are those of ``last_layer``, if they are known.
    """
    head, posterior = settings.combination
    if posterior in ("laplace", "laplace-diagonal", "shallow", "twin"):
        equations = equations or last_layer(potential, batches, settings)
        offsets = _laplace_rows(potential, equations, settings, generator, anchors)
        for network, rows in zip(potential.networks, offsets, strict=True):
            add_offsets(network, rows)
    if settings.combination.learns_variance:
        found = residuals(potential, batches)
        components = settings.components if head == "mixture" else 1
        for network, features, squares, spreads in zip(potential.networks, *found[:3], strict=True):
            row = features.new_zeros(features.shape[1] + 1)
            if force_unit is not None:
                row = fit_variance_row(features, squares / force_unit, spreads / force_unit)
            add_variances(network, row, 2 if settings.isotropic else 4, components, generator)


def variance_units(settings: TrainingOptions, units: tuple[float, float]) -> tuple[float, float]:
    """What a variance output of 1 stands for, given the training errors' mean squares."""
    head, posterior = settings.combination
    if posterior == "twin":
        return _TWIN_FLOOR * units[0], _TWIN_FLOOR * units[1]
    spreads = posterior in ("laplace", "laplace-diagonal", "ensemble")
    share = _ALEATORIC_SHARES[head] if head == "noise" and spreads else 1
    return share * units[0], share * units[1]


@torch.no_grad()
def pin(
    potential: TrainablePotential, exact: Batch, batches: Batches, settings: TrainingOptions
) -> None:
    """Meet the labels of ``exact``, by the change of the last layer that moves the rest least."""
    gram = last_layer(potential, batches, settings).gram
    gram.diagonal().add_(_PIN_PRECISION * gram.diagonal().mean())
    ((errors, rows),) = MeanFit(potential, [exact], Weights(1, 0)).linearised(readout_only=True)
    directions = torch.linalg.solve(gram, rows.double().T)
    step = directions @ torch.linalg.pinv(rows.double() @ directions, rtol=1e-9) @ errors.double()
    _take(potential, step)


@torch.no_grad()
def anchor(
    potential: TrainablePotential,
    anchors: Sequence[Batch],
    batches: Batches,
    settings: TrainingOptions,
    ridge: float,
) -> None:
    """Refit the last layer, with a weight on ``anchors`` that would unsettle a descent."""
    own = _equations(potential, anchors, _ANCHORED)
    gram = last_layer(potential, batches, settings).gram + _ANCHOR_COPIES * own.gram
    gram.diagonal().add_(ridge + _PIN_PRECISION * gram.diagonal().mean())
    _take(potential, torch.linalg.solve(gram, _ANCHOR_COPIES * own.gradient))


@torch.no_grad()
def meet_energies(
    potential: TrainablePotential,
    data: TrainingSet,
    settings: TrainingOptions,
    weights: Weights,
    copies: float,
    ridge: float,
) -> NormalEquations:
    """Refit the last layer of one network, with so many more ``copies`` of every energy label.
    The equations of the data's sample, which are returned, stand for all other labels."""

    def chunks() -> Iterator[tuple[Tensor, Tensor]]:
        for batch in data.batches.quickly():
            own = weights.of(batch)[0]
            errors = (potential(batch).energies[:, 0] - batch.energy.values) * own
            ((_, _, features),) = potential.readout_features(batch)
            features = with_bias(features).double() * potential.energy_unit
            rows = features.new_zeros(len(own), features.shape[1])
            rows.index_add_(0, batch.frame_of_atom, features)
            softened = weights.softened(errors)
            yield softened.double(), rows * (own * weights.softening_slope(softened))[:, None]

    sampled = last_layer(potential, data.sample_batches, settings)
    energies = normal_equations(chunks())
    sizes = (sum(len(frame.atoms) for frame in part) for part in (data.frames, data.sample))
    gram = sampled.gram * truediv(*sizes) + copies * energies.gram
    gram.diagonal().add_(ridge + _PIN_PRECISION * gram.diagonal().mean())
    _take(potential, torch.linalg.solve(gram, copies * energies.gradient))
    return sampled


def _take(potential: TrainablePotential, step: Tensor) -> None:
    widths = [network.readout.weight.shape[1] for network in potential.networks]
    for network, own in zip(potential.networks, step.split(widths), strict=True):
        network.readout.weight[: network.layout.components] -= own


def last_layer(
    potential: TrainablePotential, batches: Batches, settings: TrainingOptions
) -> NormalEquations:
    return _equations(potential, batches, Weights.given(settings))


def _equations(
    potential: TrainablePotential, batches: Sequence[Batch], weights: Weights
) -> NormalEquations:
    chunks = MeanFit(potential, batches, weights).linearised(readout_only=True)
    # What matters is where the curvature is least, which single precision rounds below 0.
    return normal_equations((errors.double(), rows.double()) for errors, rows in chunks)


def _laplace_rows(
    potential: TrainablePotential,
    equations: NormalEquations,
    settings: TrainingOptions,
    generator: torch.Generator,
    anchors: Sequence[Batch] = (),
) -> list[Tensor]:
    """For each network, offsets from a Laplace posterior over all the networks' last layers.

    A potential's error comes from its form, not from noise in the labels, so the posterior as it
    stands is far too narrow. It is widened until it carries ``share`` of the training error.
    """
    head, posterior = settings.combination
    share = 1 - _ALEATORIC_SHARES[head]
    ridge = _PRIOR_PRECISION * float(equations.gram.diagonal().mean())
    gram = equations.gram
    if anchors:  # However large the errors of other frames are, the offsets stay small here.
        noise, spread = share * equations.squares / len(gram), _ANCHORED.energy * _ANCHOR_SPREAD
        copies = max(noise / spread**2, _ANCHOR_COPIES)
        gram = gram + copies * _equations(potential, anchors, _ANCHORED).gram
    offsets = laplace_offsets(
        gram, ridge, settings.n_members, posterior == "laplace-diagonal", generator
    )
    explained = float(((offsets @ gram) * offsets).sum())
    offsets *= (share * equations.squares / explained) ** 0.5
    return list(offsets.split([net.readout.weight.shape[1] for net in potential.networks], dim=1))
