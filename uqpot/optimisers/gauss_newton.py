"""Levenberg-Marquardt with a ridge penalty that the data chooses."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from uqpot.optimisers.checkpoints import State
from uqpot.optimisers.placement import assign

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


class LevenbergMarquardt:
    """Minimises r'r + l2 w'w in place. ``l2`` None is re-estimated by MacKay's evidence rule."""

    def __init__(self, problem: LeastSquares, iterations: int, l2: float | None) -> None:
        self._problem, self._l2 = problem, l2
        self._weights = parameters_to_vector(problem.parameters).detach().double()
        self.total, self.converged = iterations, False
        self._damping, self.n_steps, self.ridge = 0.0, 0, 0.0
        self.mean_square = self.curvature = 0.0  # of the residuals; of the diagonal of J'J

    @torch.no_grad()
    def step(self) -> str:
        equations = normal_equations(self._problem.linearised())
        self.curvature = curvature = float(equations.gram.diagonal().mean())
        if self.n_steps == 0:
            self._damping = 1e-2 * curvature
            self.ridge = 1e-3 * curvature if self._l2 is None else self._l2
        elif self._l2 is None and self.n_steps >= 2:
            # Below the floor, the rounding error of a single-precision Jacobian would act as data.
            found = _evidence_ridge(equations, self._weights, self.ridge)
            self.ridge = max(found, 1e-6 * curvature)
        self.converged = not any(self._attempt(equations) for _ in range(_ATTEMPTS))
        return f"training residual {1e3 * self.mean_square**0.5:.1f} meV/Å"

    def finish(self) -> None:
        assign(self._problem.parameters, self._weights)

    def state(self) -> State:
        numbers = [self.n_steps, self._damping, self.ridge, self.mean_square, self.curvature]
        return {"weights": self._weights, "numbers": torch.tensor(numbers, dtype=torch.float64)}

    @torch.no_grad()
    def restore(self, state: State) -> bool:
        """Weights mean something else after another split, as the inputs' scaling follows it."""
        weights = state["weights"].to(self._weights)
        n_steps, damping, ridge, mean_square, curvature = state["numbers"].tolist()
        assign(self._problem.parameters, weights)
        fits = torch.cat([*self._problem.residuals()]).square().mean() <= 2 * mean_square
        if fits:
            self._weights, self.n_steps, self._damping = weights, int(n_steps), damping
            self.ridge, self.mean_square, self.curvature = ridge, mean_square, curvature
        self.finish()
        return bool(fits)

    def _attempt(self, equations: NormalEquations) -> bool:
        """Take the step at the present damping if it gains, and adjust the damping."""
        weights, ridge, damping = self._weights, self.ridge, self._damping
        self._damping *= 4
        factor, failed = _damped_cholesky(equations.gram, ridge + damping)
        if failed:
            return False
        gradient = equations.gradient + ridge * weights
        step = -torch.cholesky_solve(gradient[:, None], factor)[:, 0]
        assign(self._problem.parameters, weights + step)
        squares = sum(float(r.double().square().sum()) for r in self._problem.residuals())
        gain = equations.squares - squares - ridge * float(step @ (2 * weights + step))
        if not gain > 0:
            return False
        # Nielsen's rule: trust the quadratic model as far as it predicted the gain.
        agreement = gain / float(step @ (damping * step - gradient))
        self._damping = damping * max(0.2, 1 - (2 * min(agreement, 1.0) - 1) ** 3)
        self._weights, self.mean_square = weights + step, squares / equations.n_rows
        self.n_steps += 1
        return True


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
