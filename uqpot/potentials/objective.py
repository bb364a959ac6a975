"""The losses that Adam minimises, for every head and posterior."""

from dataclasses import dataclass

import torch
from torch import Tensor

from uqpot.potentials.batches import Batch
from uqpot.potentials.least_squares import Weights
from uqpot.potentials.trainable import Prediction, TrainablePotential
from uqpot.uq.losses import gaussian_nll, mixture_nll, mixture_variance

_VARIANCE_FLOOR = 1e-3  # of the typical variance, where members' spread vanishes by symmetry


@dataclass(frozen=True)
class Objective:
    """Summed over a batch's frames.

    Without variances or offsets: half the weighted squares of all the residuals over
    ``noise``. With them, a likelihood of forces and energy replaces the force squares, and the
    energy squares remain as the term that keeps a variance from excusing a poor mean.
    """

    potential: TrainablePotential
    weights: Weights
    noise: float  # the variance that scales the squares
    units: tuple[float, float]  # of the energy and force variance outputs

    def __call__(self, batch: Batch, generator: torch.Generator | None) -> Tensor:
        prediction = self.potential(batch, generator)
        energy, forces, stress = self.weights.residuals(batch, prediction)
        squares = (energy.square().sum() + stress.square().sum()) / self.noise
        atoms = prediction.atoms
        if atoms.variances.shape[2] == 0 and atoms.offsets.shape[1] == 0:
            return (squares + forces.square().sum() / self.noise) / 2
        return squares + self._force_nll(batch, prediction) + self._energy_nll(batch, prediction)

    def _force_nll(self, batch: Batch, prediction: Prediction) -> Tensor:
        """A mixture for each atom. Its components differ as the forces of their energies do, and
        their mean is the exact gradient of the mixed energy."""
        atoms, n_offsets = prediction.atoms, prediction.atoms.offsets.shape[1]
        errors = self.weights.softened(prediction.forces[..., 0] - batch.forces.values)[:, None]
        n_components = atoms.log_weights.shape[1]
        if n_components > 1:
            components = prediction.forces[..., 1 : 1 + n_components].mT
            mean = (atoms.log_weights.exp()[..., None] * components).sum(1, keepdim=True)
            errors = errors + components - mean
        variances = atoms.variances[..., 1:] if atoms.variances.shape[2] else errors.new_zeros(())
        variances = (variances + _VARIANCE_FLOOR * bool(n_offsets)) * self.units[1]
        if n_offsets:
            variances = variances + prediction.forces[..., -n_offsets:].square().sum(-1)[:, None]
        return mixture_nll(errors, variances, atoms.log_weights) @ batch.forces.known[:, 0] ** 2

    def _energy_nll(self, batch: Batch, prediction: Prediction) -> Tensor:
        """The total of independent atomic energies, as a Gaussian with its mean and variance."""
        atoms, n_offsets = prediction.atoms, prediction.atoms.offsets.shape[1]
        variances = batch.n_atoms * _VARIANCE_FLOOR * self.units[0]
        if atoms.variances.shape[2]:
            means = atoms.components * self.potential.energy_unit
            each = mixture_variance(
                means, atoms.variances[..., 0] * self.units[0], atoms.log_weights
            )
            variances = variances.index_add(0, batch.frame_of_atom, each)
        if n_offsets:
            variances = variances + prediction.energies[:, -n_offsets:].square().sum(-1)
        errors = prediction.energies[:, 0] - batch.energy.values
        return gaussian_nll(errors, variances) @ batch.energy.known**2
