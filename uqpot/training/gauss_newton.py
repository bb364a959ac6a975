"""Levenberg-Marquardt with a ridge penalty that the data chooses."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

_PANEL = 256  # rows of the Gram matrix formed at once; only its lower triangle is computed
_ATTEMPTS = 12  # at growing damping, before a fit counts as converged
_REDUNDANCY = 5  # residuals per independent one; the evidence rule assumes that all are independent


class LeastSquares(Protocol):
    @property
    def parameters(self) -> Sequence[nn.Parameter]: ...

    def residuals(self) -> Iterable[Tensor]: ...

    def linearised(self) -> Iterable[tuple[Tensor, Tensor]]:
        """Chunks of residuals with their Jacobian, whose columns follow ``parameters``."""


class NormalEquations(NamedTuple):
    """For residuals r with Jacobian J, in double precision."""

    gram: Tensor  # J'J
    gradient: Tensor  # J'r
    squares: float  # r'r
    n_rows: int


class Step(NamedTuple):
    mean_square: float  # of the residuals
    ridge: float
    curvature: float  # the mean of the diagonal of J'J


def normal_equations(chunks: Iterable[tuple[Tensor, Tensor]]) -> NormalEquations:
    gram = gradient = torch.zeros(0, dtype=torch.float64)
    squares, n_rows = 0.0, 0
    for residuals, jacobian in chunks:
        size = jacobian.shape[1]
        if len(gradient) == 0:
            gram, gradient = gram.new_zeros(size, size), gram.new_zeros(size)
        for start in range(0, size, _PANEL):
            rows, columns = slice(start, start + _PANEL), slice(start + _PANEL)
            gram[rows, columns] += jacobian[:, rows].T @ jacobian[:, columns]
        gradient += residuals @ jacobian
        squares += float(residuals.double().square().sum())
        n_rows += len(residuals)
    return NormalEquations(gram.tril() + gram.tril(-1).T, gradient, squares, n_rows)


@torch.no_grad()
def levenberg_marquardt(problem: LeastSquares, iterations: int, l2: float | None) -> Iterator[Step]:
    """Minimise r'r + l2 w'w in place, yielding after each step.

    ``l2`` None re-estimates the penalty at each step by MacKay's evidence rule.
    """
    weights = parameters_to_vector(problem.parameters).double()
    ridge = damping = 0.0
    for iteration in range(iterations):
        equations = normal_equations(problem.linearised())
        curvature = float(equations.gram.diagonal().mean())
        if iteration == 0:
            damping, ridge = 1e-2 * curvature, 1e-3 * curvature if l2 is None else l2
        elif l2 is None and iteration >= 2:
            # Below the floor, the rounding error of a single-precision Jacobian would act as data.
            ridge = max(_evidence_ridge(equations, weights, ridge), 1e-6 * curvature)
        gradient = equations.gradient + ridge * weights
        before = equations.squares + ridge * float(weights @ weights)
        for _ in range(_ATTEMPTS):
            factor, failed = _damped_cholesky(equations.gram, ridge + damping)
            if not failed:
                step = -torch.cholesky_solve(gradient[:, None], factor)[:, 0]
                _assign(problem.parameters, weights + step)
                squares = sum(float(r.double().square().sum()) for r in problem.residuals())
                gain = before - squares - ridge * float((weights + step).square().sum())
                if gain > 0:
                    break
            damping *= 4
        else:
            _assign(problem.parameters, weights)
            return
        # Nielsen's rule: trust the quadratic model as far as it predicted the gain.
        agreement = gain / float(step @ (damping * step - gradient))
        damping *= max(0.2, 1 - (2 * min(agreement, 1.0) - 1) ** 3)
        weights = weights + step
        yield Step(squares / equations.n_rows, ridge, curvature)


def _damped_cholesky(gram: Tensor, shift: float) -> tuple[Tensor, bool]:
    shifted = gram.clone()
    shifted.diagonal().add_(shift)
    factor, info = torch.linalg.cholesky_ex(shifted)
    return factor, bool(info)


def _evidence_ridge(equations: NormalEquations, weights: Tensor, ridge: float) -> float:
    factor, failed = _damped_cholesky(equations.gram, ridge)
    if failed:
        return 4 * ridge
    determined = len(weights) - ridge * float(torch.cholesky_inverse(factor).trace())
    noise = equations.squares / max(equations.n_rows - determined, 1.0)
    return _REDUNDANCY * max(determined, 1.0) * noise / float(weights @ weights)


def _assign(parameters: Sequence[nn.Parameter], weights: Tensor) -> None:
    pieces = weights.split([parameter.numel() for parameter in parameters])
    for parameter, piece in zip(parameters, pieces, strict=True):
        parameter.copy_(piece.view_as(parameter))
