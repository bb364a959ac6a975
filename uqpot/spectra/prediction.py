"""A model's predictions and the parts of their variance."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch

from uqpot.spectra.fit.network import SpectralNetwork
from uqpot.spectra.parameters import Fit, Parameters
from uqpot.uq.losses import mixture_variance
from uqpot.uq.network import Outputs


@dataclass(frozen=True)
class Prediction:
    """Arrays are (spectra, targets), in the labels' units."""

    mean: np.ndarray
    sigma: np.ndarray
    epistemic: np.ndarray  # that part of σ
    pls: np.ndarray
    novelty: np.ndarray  # (spectra,)

    @property
    def epistemic_fraction(self) -> np.ndarray:
        return (self.epistemic / self.sigma.clip(1e-300)) ** 2

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        found = list(parts)
        return cls(*(np.concatenate([getattr(p, f.name) for p in found]) for f in fields(cls)))


@torch.no_grad()
def predict(parameters: Parameters, chunks: Iterable[np.ndarray]) -> Prediction:
    fits, units = parameters.fits, parameters.units
    networks = [[SpectralNetwork.thaw(each, fit.layout) for each in fit.members] for fit in fits]
    weights = np.array([member.weight for fit in fits for member in fit.members])
    shares = np.array([fit.linear_share for fit in fits for _ in fit.members])[:, None]

    def of(spectra: np.ndarray) -> Prediction:
        pls, found = np.column_stack([own(spectra) for own in parameters.pls]), []
        for fit, own in zip(fits, networks, strict=True):
            inputs = [projection(spectra) for projection in fit.projections] or [spectra]
            inputs = [f(each) for f, each in zip(fit.expansions, inputs, strict=False)] or inputs
            found += [_moments(fit, network(inputs)) for network in own]
        means, aleatoric, offsets = np.moveaxis(np.array(found), 1, 0)
        # The spread is the networks' own: their common share of PLS must not shrink it.
        spread = (means - np.tensordot(weights, means, 1)) ** 2
        epistemic = (spread + offsets).mean(axis=0)
        blended = (1 - shares) * (parameters.centres + units * means) + shares * pls
        scale = units * parameters.scales
        return Prediction(
            np.tensordot(weights, blended, 1),
            scale * np.sqrt(epistemic + aleatoric.mean(axis=0)),
            scale * np.sqrt(epistemic),
            pls,
            parameters.novelty(spectra),
        )

    return Prediction.join(map(of, chunks))


def _moments(fit: Fit, outputs: list[Outputs]) -> np.ndarray:
    """(3, spectra, targets): the mean, the aleatoric variance, and the offsets' variance."""
    columns = []
    for noise, out in zip(fit.noise, outputs, strict=True):
        own = out.variances[..., 0] if fit.layout.variances else torch.ones_like(out.components)
        aleatoric = mixture_variance(out.components, noise * own, out.log_weights)
        columns.append(torch.stack([out.mean, aleatoric, out.offsets.square().sum(1)]))
    return torch.stack(columns, dim=2).numpy(force=True)
