"""The one Adam loop, with its two learning-rate schedules."""

import math
from collections.abc import Callable, Sequence
from typing import Generic, Literal, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from uqpot.training.checkpoints import State
from uqpot.training.placement import assign

Batch = TypeVar("Batch")
_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


class Schedule(NamedTuple):
    """``cosine`` warms up, then decays to zero. ``plateau`` halves the rate whenever the validation
    loss has not improved for ``patience`` epochs, and stops after four such spells in a row.
    ``constant`` stops after one."""

    epochs: int
    learning_rate: float
    kind: Literal["cosine", "plateau", "constant"] = "cosine"
    patience: int = 20


class Adam(Generic[Batch]):
    """A step is an epoch. The module ends at the one with the lowest validation loss."""

    def __init__(
        self,
        module: nn.Module,
        loss: Callable[[Batch], Tensor],
        batches: Sequence[Batch],
        validation_loss: Callable[[], float],
        schedule: Schedule,
        generator: torch.Generator,
    ) -> None:
        self._loss, self._batches, self._validation_loss = loss, batches, validation_loss
        self._schedule, self._generator = schedule, generator
        self._parameters = [each for each in module.parameters() if each.requires_grad]
        self._adam = torch.optim.Adam(self._parameters, schedule.learning_rate, fused=True)
        self._best = parameters_to_vector(self._parameters).detach()
        self._epoch, self._since_best, self._halvings, self._lowest = 0, 0, 0, math.inf
        self.total, self.converged = schedule.epochs, False

    def step(self) -> str:
        order = torch.randperm(len(self._batches), generator=self._generator).tolist()
        for position, index in enumerate(order):
            self._adam.param_groups[0]["lr"] = self._rate((position + 0.5) / len(order))
            self._adam.zero_grad()
            with torch.enable_grad():
                self._loss(self._batches[index]).backward()
            if torch.isfinite(nn.utils.clip_grad_norm_(self._parameters, 100.0)):
                self._adam.step()
        with torch.no_grad():
            current = self._validation_loss()
            self._epoch, self._since_best = self._epoch + 1, self._since_best + 1
            if current < self._lowest:
                self._lowest, self._since_best = current, 0
                self._best = parameters_to_vector(self._parameters)
        kind, patience = self._schedule.kind, self._schedule.patience
        if kind != "cosine" and self._since_best > 0 and self._since_best % patience == 0:
            self._halvings += 1
            self.converged = kind == "constant" or self._since_best == 4 * patience
        return f"validation loss {current:.4g}"

    def finish(self) -> None:
        assign(self._parameters, self._best)

    def state(self) -> State:
        counts = [self._epoch, self._since_best, self._halvings, self._lowest]
        moments = self._adam.state_dict()["state"]
        return {
            "weights": parameters_to_vector(self._parameters),
            "best": self._best,
            "counts": torch.tensor(counts, dtype=torch.float64),
            "generator": self._generator.get_state(),
            **{f"{name}.{k}": own[name] for k, own in moments.items() for name in _MOMENTS},
        }

    def restore(self, state: State) -> None:
        assign(self._parameters, state["weights"])
        *counts, self._lowest = state["counts"].tolist()
        self._epoch, self._since_best, self._halvings = map(int, counts)
        self._best = state["best"].to(self._best)
        self._generator.set_state(state["generator"])
        moments = {
            k: {name: state[f"{name}.{k}"].clone() for name in _MOMENTS}
            for k in range(len(self._parameters))
            if f"step.{k}" in state
        }
        self._adam.load_state_dict(self._adam.state_dict() | {"state": moments})

    def _rate(self, within_epoch: float) -> float:
        if self._schedule.kind != "cosine":
            return self._schedule.learning_rate / 2**self._halvings
        done = (self._epoch + within_epoch) / self.total
        return self._schedule.learning_rate * min(20 * done, math.cos(math.pi * done / 2) ** 2)
