"""The one loop of stochastic descent, by Adam or SOAP, with its learning-rate schedules."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector
from torch.optim.adam import adam

from uqpot.optimisers.checkpoints import State
from uqpot.optimisers.placement import assign
from uqpot.optimisers.soap import Soap

_ROUNDING = 1e-3  # of a loss that two devices sum in single precision
_OTHER_RULES = 1.0  # of a loss that an earlier release measured, perhaps on other frames
_ADAM_STATE = "exp_avg", "exp_avg_sq", "step"
_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0}
_ADAM |= {"amsgrad": False, "maximize": False, "fused": True}
_LATE = 0.9  # of the training. A falling rate leaves the best fit to the training data after this.
Batch = TypeVar("Batch")
Gradients = Mapping[Tensor, Tensor]  # by parameter


class Schedule(NamedTuple):
    """``cosine`` warms up, then decays to zero. ``plateau`` halves the rate whenever the validation
    loss has not improved for ``patience`` epochs, and stops after four such spells in a row.
    ``constant`` stops after one."""

    epochs: int
    learning_rate: float
    kind: Literal["cosine", "plateau", "constant"] = "cosine"
    patience: int = 20
    rule: str = "adam"
    clip: float = 100.0  # the longest gradient
    stride: int = 1  # epochs between measurements of the loss, until the last few


def by_autograd(
    module: nn.Module, loss: Callable[[Batch], Tensor]
) -> Callable[[Batch, float], Gradients]:
    parameters = [each for each in module.parameters() if each.requires_grad]

    @torch.enable_grad()
    def gradients(batch: Batch, done: float) -> Gradients:
        found = torch.autograd.grad(loss(batch), parameters, materialize_grads=True)
        return dict(zip(parameters, found, strict=True))

    return gradients


class _Adam:
    """With what ``Soap`` offers. ``torch.optim.Adam`` would spend seconds importing a compiler."""

    def __init__(self, parameters: list[Any]) -> None:
        self._parameters = parameters
        self.states = {
            k: {"exp_avg": torch.zeros_like(each), "exp_avg_sq": torch.zeros_like(each)}
            | {"step": each.new_zeros((), dtype=torch.float32)}
            for k, each in enumerate(parameters)
        }

    @torch.no_grad()
    def step(self, rate: float) -> None:
        means, squares, steps = ([own[k] for own in self.states.values()] for k in _ADAM_STATE)
        gradients = [each.grad for each in self._parameters]
        adam(self._parameters, gradients, means, squares, [], steps, lr=rate, **_ADAM)


class Descent(Generic[Batch]):
    """A step is an epoch. The module ends at the one with the lowest validation loss.

    ``gradients`` takes a batch, and the share of the training that is done.
    """

    def __init__(
        self,
        module: nn.Module,
        gradients: Callable[[Batch, float], Gradients],
        batches: Sequence[Batch],
        validation_loss: Callable[[], float],
        schedule: Schedule,
        generator: torch.Generator,
    ) -> None:
        self._gradients, self._batches, self._validation_loss = gradients, batches, validation_loss
        self._schedule, self._generator = schedule, generator
        self._parameters = [each for each in module.parameters() if each.requires_grad]
        self._rule = (Soap if schedule.rule == "soap" else _Adam)(self._parameters)
        self._best = parameters_to_vector(self._parameters).detach()
        self._epoch, self._since_best, self._halvings, self._lowest = 0, 0, 0, math.inf
        self.total, self.converged = schedule.epochs, False

    def step(self) -> str:
        order = torch.randperm(len(self._batches), generator=self._generator, device="cpu").tolist()
        for position, index in enumerate(order):
            done = (self._epoch + (position + 0.5) / len(order)) / self.total
            self._set_gradients(self._gradients(self._batches[index], done))
            self._rule.step(self._rate(done))
        with torch.no_grad():
            is_due = self._epoch % self._schedule.stride == 0 or done > _LATE
            current = self._validation_loss() if is_due else math.inf
            self._epoch, self._since_best = self._epoch + 1, self._since_best + 1
            if current < self._lowest:
                self._lowest, self._since_best = current, 0
                self._best = parameters_to_vector(self._parameters)
        kind, patience = self._schedule.kind, self._schedule.patience
        if kind != "cosine" and self._since_best > 0 and self._since_best % patience == 0:
            self._halvings += 1
            self.converged = kind == "constant" or self._since_best == 4 * patience
        return f"validation loss {current:.4g}"

    def _set_gradients(self, found: Gradients) -> None:
        """Clipped, and zero if any is not finite. Neither makes a GPU wait."""
        gradients = [found[each] for each in self._parameters]
        flat = torch.cat([each.flatten() for each in gradients])
        flat = (flat * (self._schedule.clip / flat.norm()).clamp_(max=1)).nan_to_num_(0)
        pieces = flat.split([each.numel() for each in gradients])
        for parameter, piece in zip(self._parameters, pieces, strict=True):
            parameter.grad = piece.view_as(parameter)

    def finish(self) -> None:
        assign(self._parameters, self._best)

    def state(self) -> State:
        counts = [self._epoch, self._since_best, self._halvings, self._lowest]
        return {
            "weights": parameters_to_vector(self._parameters),
            "best": self._best,
            "counts": torch.tensor(counts, dtype=torch.float64),
            "generator": self._generator.get_state(),
            **{f"{name}.{k}": v for k, own in self._rule.states.items() for name, v in own.items()},
        }

    def restore(self, state: State) -> bool:
        same_draws = state["generator"].shape == self._generator.get_state().shape
        if not self._still_fits(state, _OTHER_RULES if same_draws else _ROUNDING):
            return False
        if same_draws:  # and not those of a GPU
            self._generator.set_state(state["generator"])
        assign(self._parameters, state["weights"])
        *counts, self._lowest = state["counts"].tolist()
        self._epoch, self._since_best, self._halvings = map(int, counts)
        self._best = state["best"].to(self._best)
        for name, dot, index in (key.partition(".") for key in state):
            if dot:
                on_host = name == "step" and isinstance(self._rule, Soap)  # It reads the count.
                own = state[name + dot + index].clone().to("cpu" if on_host else self._best.device)
                self._rule.states.setdefault(int(index), {})[name] = own
        return True

    @torch.no_grad()
    def _still_fits(self, state: State, tolerance: float) -> bool:
        """Weights mean something else after another random start, split or recipe, since the
        scaling of the inputs follows from those."""
        if state["best"].shape != self._best.shape:
            return False
        assign(self._parameters, state["best"])
        loss, stored = self._validation_loss(), float(state["counts"][-1])
        assign(self._parameters, self._best)
        return loss <= stored + tolerance * abs(stored) + _ROUNDING

    def _rate(self, done: float) -> float:
        if self._schedule.kind != "cosine":
            return self._schedule.learning_rate / 2**self._halvings
        return self._schedule.learning_rate * min(20 * done, math.cos(math.pi * done / 2) ** 2)
