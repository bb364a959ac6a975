"""Negative log likelihoods."""

import math

from torch import Tensor


def gaussian_nll(residuals: Tensor, variances: Tensor) -> Tensor:
    return (residuals**2 / variances + (2 * math.pi * variances).log()) / 2


def mixture_nll(residuals: Tensor, variances: Tensor, log_weights: Tensor) -> Tensor:
    """Of a mixture of diagonal Gaussians. Shapes: (rows, components, dimensions) twice, then
    (rows, components). One component gives the mean-variance loss."""
    return -(log_weights - gaussian_nll(residuals, variances).sum(-1)).logsumexp(-1)


def mixture_variance(means: Tensor, variances: Tensor, log_weights: Tensor) -> Tensor:
    """Over the last axis: the components' variances plus the spread of their means."""
    weights = log_weights.exp()
    mean = (weights * means).sum(-1, keepdim=True)
    return (weights * (variances + (means - mean) ** 2)).sum(-1)
