"""Uncertainty added to a fitted network through its last layer alone."""

import torch
from torch import Tensor

from uqpot.uq.networks import draws
from uqpot.uq.networks.layers import with_bias
from uqpot.uq.networks.network import bounded_variance

VARIANCE_RIDGE = 0.1  # A weaker one lets σ swing widely between similar environments.


def laplace_offsets(
    gram: Tensor, ridge: float, count: int, diagonal: bool, generator: torch.Generator
) -> Tensor:
    """(count, weights): a low-rank square root of the covariance (gram + ridge)^-1.

    The rows are orthogonal in the posterior's own metric, which gives a steadier variance than
    independent samples do. With as many rows as weights it is exact. The root is the symmetric
    one, because rounding decides the signs of eigenvectors and would otherwise change the draw.
    """
    size = len(gram)
    precision = (gram.diag().diag() if diagonal else gram) + ridge * torch.eye(size)
    eigenvalues, axes = torch.linalg.eigh(precision)
    count = min(count, size)
    directions = torch.linalg.qr(draws.normal((size, count), generator).double()).Q.T
    return (directions @ axes * (size / count / eigenvalues.clip(ridge)).sqrt()) @ axes.T


def fit_variance_row(features: Tensor, squares: Tensor, known: Tensor | float = 0.0) -> Tensor:
    """The readout row whose variance, added to ``known``, makes the squared errors likeliest.

    ``squares`` should have a mean near 1.
    """
    mean, std = features.mean(0), features.std(0, correction=0).clip(1e-6)
    scaled = with_bias((features - mean) / std).double()
    row = scaled.new_zeros(scaled.shape[1], requires_grad=True)
    optimiser = torch.optim.LBFGS([row], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        variances = bounded_variance(scaled @ row) + known
        penalty = VARIANCE_RIDGE * row[:-1].square().sum()
        value = (squares / variances + variances.log()).mean() + penalty
        value.backward()
        return value

    optimiser.step(loss)
    weights = row.detach()[:-1] / std
    return torch.cat([weights, row.detach()[-1:] - weights @ mean.double()]).to(features.dtype)
