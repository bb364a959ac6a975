"""SOAP: Adam in the eigenbases of each matrix's gradient covariances (Vyas et al. 2024)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_MOMENTUM, _MEMORY = 0.95, 0.98
_REFRESH = 25  # steps between updates of the bases


class Soap:
    """For matrices, and stacks of matrices that then share their bases. The momentum is kept in
    the bases, which saves a rotation on every step."""

    def __init__(self, parameters: Sequence[nn.Parameter]) -> None:
        self._parameters = parameters
        self.states: dict[int, dict[str, Tensor]] = {}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """The first only finds the bases. A vector counts as one row."""
        for index, weight in enumerate(self._parameters):
            assert weight.grad is not None
            matrix, gradient = (x if x.ndim > 1 else x[None] for x in (weight, weight.grad))
            if index in self.states:
                _advance(matrix, gradient, self.states[index], rate)
            else:
                self.states[index] = _first_state(gradient)


def _sides(gradient: Tensor) -> tuple[Tensor, Tensor]:
    """The vectors whose covariances are kept, as rows."""
    return gradient.mT.flatten(0, -2), gradient.flatten(0, -2)


def _first_state(gradient: Tensor) -> dict[str, Tensor]:
    state = {"momentum": torch.zeros_like(gradient), "squares": torch.zeros_like(gradient)}
    for side, rows in zip(("left", "right"), _sides(gradient), strict=True):
        state[side] = rows.T @ rows
        basis = torch.linalg.eigh(state[side].double())[1]
        state[f"{side}_basis"] = basis.flip(1).to(gradient.dtype).contiguous()
    return state | {"step": torch.zeros((), device="cpu")}


def _advance(weight: Tensor, gradient: Tensor, state: dict[str, Tensor], rate: float) -> None:
    step = int(state["step"].add_(1))
    for side, rows in zip(("left", "right"), _sides(gradient), strict=True):
        state[side].addmm_(rows.T, rows, beta=_MEMORY, alpha=1 - _MEMORY)
    if step % _REFRESH == 0:
        _refresh(state)
    left, right = state["left_basis"], state["right_basis"]
    rotated = left.T @ gradient @ right
    momentum = state["momentum"].lerp_(rotated, 1 - _MOMENTUM)
    squares = state["squares"].lerp_(rotated.square_(), 1 - _MEMORY)
    unbiased = (1 - _MEMORY**step) ** 0.5 / (1 - _MOMENTUM**step)
    weight.sub_(left @ (momentum / squares.sqrt().add_(1e-12)) @ right.T, alpha=rate * unbiased)


def _refresh(state: dict[str, Tensor]) -> None:
    """One step of subspace iteration, with the directions in order of their variance."""
    momentum = state["left_basis"] @ state["momentum"] @ state["right_basis"].T
    for axis, side in ((-2, "left"), (-1, "right")):
        basis = state[f"{side}_basis"]
        image = state[side] @ basis
        order = (basis * image).sum(0).argsort(descending=True)
        state[f"{side}_basis"] = torch.linalg.qr((image + 1e-20 * basis)[:, order])[0].contiguous()
        state["squares"] = state["squares"].index_select(axis, order)
    state["momentum"] = state["left_basis"].T @ momentum @ state["right_basis"]
