"""A model's predictions and the parts of their variance."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch

from uqpot.errors import InputError
from uqpot.spectra.fit.network import SpectralNetwork
from uqpot.spectra.parameters import Fit, Parameters, error_terms
from uqpot.uq.networks.losses import mixture_variance
from uqpot.uq.networks.network import Outputs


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


@dataclass(frozen=True)
class Raw:
    """Before calibration and correction. Variances are of the standardised targets."""

    mean: np.ndarray
    epistemic: np.ndarray
    aleatoric: np.ndarray
    pls: np.ndarray
    novelty: np.ndarray
    deviations: list[np.ndarray]  # by target, (spectra, terms), whose squares sum to ``epistemic``

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        arrays = (np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)[:-1])
        mean, epistemic, aleatoric, pls, novelty = arrays
        deviations = [*map(np.concatenate, zip(*(p.deviations for p in parts), strict=True))]
        return cls(mean, epistemic, aleatoric, pls, novelty, deviations)


def predict(parameters: Parameters, chunks: Iterable[np.ndarray]) -> Prediction:
    parts = raw_outputs(parameters, chunks, with_deviations=bool(parameters.corrections))
    return Prediction.join(_finished(parameters, raw) for raw in parts)


def check_instrument(parameters: Parameters, found: Prediction) -> None:
    """A correction spoils the first instrument's spectra, and neither σ nor novelty shows it.

    They are known by their low novelty, where that of every transfer sample was far above it.
    """
    least = parameters.record.get("least_transfer_novelty")
    usual = parameters.record.get("as_trained", {}).get("novelty")
    if not (least and usual and least > 2 * usual and len(found.novelty)):
        return
    if (median := np.median(found.novelty)) < np.sqrt(least * usual):
        raise InputError(
            f"This model is corrected for an instrument whose spectra had a novelty of {least:.3g} "
            f"or more. These have {median:.3g}, nearer the {usual:.3g} of the instrument that it "
            "was trained on. Use the uncorrected model for them."
        )


@torch.no_grad()
def raw_outputs(
    parameters: Parameters, chunks: Iterable[np.ndarray], with_deviations: bool
) -> Iterator[Raw]:
    fits, units = parameters.fits, parameters.units
    networks = [[SpectralNetwork.thaw(each, fit.layout) for each in fit.members] for fit in fits]
    weights = np.array([member.weight for fit in fits for member in fit.members])
    shares = np.array([fit.linear_share for fit in fits for _ in fit.members])[:, None]
    for spectra in chunks:
        pls, found, outputs = np.column_stack([own(spectra) for own in parameters.pls]), [], []
        for fit, own in zip(fits, networks, strict=True):
            inputs = [projection(spectra) for projection in fit.projections] or [spectra]
            inputs = [f(each) for f, each in zip(fit.expansions, inputs, strict=False)] or inputs
            for network in own:
                outputs.append(network(inputs))
                found.append(_moments(fit, outputs[-1]))
        means, aleatoric, offsets = np.moveaxis(np.array(found), 1, 0)
        # The spread is the networks' own: their common share of PLS must not shrink it.
        spread = means - np.tensordot(weights, means, 1)
        blended = (1 - shares) * (parameters.centres + units * means) + shares * pls
        yield Raw(
            np.tensordot(weights, blended, 1),
            (spread**2 + offsets).mean(axis=0),
            aleatoric.mean(axis=0),
            pls,
            parameters.novelty(spectra),
            _deviations(spread, outputs) if with_deviations else [],
        )


def _finished(parameters: Parameters, raw: Raw) -> Prediction:
    mean, epistemic, aleatoric = raw.mean.copy(), raw.epistemic.copy(), raw.aleatoric.copy()
    scale = parameters.units * parameters.scales
    for k, correction in parameters.corrections.items():
        standardised = (mean[:, k] - parameters.centres[k]) / parameters.units[k]
        terms = error_terms(raw.deviations[k], standardised, correction.prior)
        shift, epistemic[:, k] = correction(terms)
        mean[:, k] += shift
        aleatoric[:, k] += correction.noise
        scale[k] *= correction.scale
    sigma = scale * np.sqrt(epistemic + aleatoric)
    return Prediction(mean, sigma, scale * np.sqrt(epistemic), raw.pls, raw.novelty)


def _deviations(spread: np.ndarray, outputs: list[list[Outputs]]) -> list[np.ndarray]:
    """``spread`` is (members, spectra, targets), and ``outputs`` go by member, then by target."""
    return [
        np.column_stack([own, *(member[k].offsets.numpy(force=True) for member in outputs)])
        / np.sqrt(len(outputs))
        for k, own in enumerate(spread.T)
    ]


def _moments(fit: Fit, outputs: list[Outputs]) -> np.ndarray:
    """(3, spectra, targets): the mean, the aleatoric variance, and the offsets' variance."""
    columns = []
    for noise, out in zip(fit.noise, outputs, strict=True):
        own = out.variances[..., 0] if fit.layout.variances else torch.ones_like(out.components)
        aleatoric = mixture_variance(out.components, noise * own, out.log_weights)
        columns.append(torch.stack([out.mean, aleatoric, out.offsets.square().sum(1)]))
    return torch.stack(columns, dim=2).numpy(force=True)
