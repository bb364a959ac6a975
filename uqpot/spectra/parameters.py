"""A spectral model as plain arrays."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from uqpot.uq.frozen import FrozenNetwork, Readout


def standard_normal_variate(spectra: np.ndarray) -> np.ndarray:
    std = spectra.std(axis=1, keepdims=True)
    return (spectra - spectra.mean(axis=1, keepdims=True)) / np.where(std > 0, std, 1)


def affine(matrix: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """``matrix`` has a row per output: its weights, then its bias."""
    return inputs @ matrix[:, :-1].T + matrix[:, -1]


@dataclass(frozen=True)
class Projection:
    """An affine map of a spectrum, or of its standard normal variate."""

    snv: bool
    matrix: np.ndarray

    def __call__(self, spectra: np.ndarray) -> np.ndarray:
        return affine(self.matrix, standard_normal_variate(spectra) if self.snv else spectra)

    def then(self, matrix: np.ndarray) -> "Projection":
        joined = matrix[:, :-1] @ self.matrix
        joined[:, -1] += matrix[:, -1]
        return Projection(self.snv, joined)


@dataclass(frozen=True)
class Expansion:
    """A fixed layer of random cosines beside its input, and a map that decorrelates them."""

    waves: np.ndarray
    whitening: np.ndarray

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return affine(self.whitening, np.column_stack([np.cos(affine(self.waves, scores)), scores]))


@dataclass(frozen=True)
class Member:
    """One network: layers that the targets share, if any, then a head for each."""

    trunk: tuple[np.ndarray, ...]
    heads: tuple[FrozenNetwork, ...]
    weight: float  # in the mean


@dataclass(frozen=True)
class Fit:
    """Networks that read the same inputs. Tuples and arrays go by target."""

    projections: tuple[Projection, ...]  # none, where a trunk reads the spectrum itself
    expansions: tuple[Expansion, ...]  # none, but for random features
    members: tuple[Member, ...]
    layout: Readout
    noise: np.ndarray  # the variance that an output of 1 stands for; 0 without an aleatoric part
    linear_share: np.ndarray  # of PLS in the mean


@dataclass(frozen=True)
class Novelty:
    """The Mahalanobis distance of a spectrum's leading components and of what they leave."""

    basis: np.ndarray  # orthonormal rows
    mean: np.ndarray
    metric: np.ndarray

    def coordinates(self, spectra: np.ndarray) -> np.ndarray:
        scores = (spectra - self.mean) @ self.basis.T
        rest = np.linalg.norm(spectra - self.mean - scores @ self.basis, axis=1)
        return np.column_stack([scores, rest])

    def __call__(self, spectra: np.ndarray) -> np.ndarray:
        return np.linalg.norm(affine(self.metric, self.coordinates(spectra)), axis=1)


def error_terms(deviations: np.ndarray, standardised: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """A target's epistemic deviations, then an offset and a slope of the sizes ``prior``."""
    return np.column_stack(
        [deviations, np.full_like(standardised, prior[0]), prior[1] * standardised]
    )


@dataclass(frozen=True)
class Correction:
    """What transfer samples told of the weights of one target's ``error_terms``."""

    prior: np.ndarray
    weights: np.ndarray  # their means, in the label's units
    explained: np.ndarray  # the covariance that is left is 1 − explainedᵀ explained
    noise: float  # a variance, for a method with no aleatoric part
    scale: float  # of σ

    def __call__(self, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The change of the mean, and the epistemic variance that is left."""
        left = np.sum(terms**2, axis=1) - np.sum((terms @ self.explained.T) ** 2, axis=1)
        return terms @ self.weights, left.clip(0)


@dataclass(frozen=True)
class Parameters:
    """Networks predict (label − centre) / unit."""

    wavelengths: np.ndarray
    chemcam: bool  # whether spectra are masked and normalised as ChemCam's
    targets: tuple[str, ...]
    centres: np.ndarray
    units: np.ndarray
    pls: tuple[Projection, ...]
    fits: tuple[Fit, ...]
    novelty: Novelty
    scales: np.ndarray  # of σ, from calibration
    record: dict[str, Any] = field(default_factory=dict)
    corrections: dict[int, Correction] = field(default_factory=dict)  # by target
    trained_on: np.ndarray | None = None  # the training spectra's checksums
