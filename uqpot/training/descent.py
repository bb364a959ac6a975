"""The one Adam loop, with its two learning-rate schedules."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

Batch = TypeVar("Batch")


class Schedule(NamedTuple):
    """``cosine`` warms up, then decays to zero. ``plateau`` halves the rate whenever the validation
    loss has not improved for ``patience`` epochs, and stops after four such spells in a row."""

    epochs: int
    learning_rate: float
    kind: Literal["cosine", "plateau"] = "cosine"
    patience: int = 20


def adam(
    module: nn.Module,
    loss: Callable[[Batch], Tensor],
    batches: Sequence[Batch],
    validation_loss: Callable[[], float],
    schedule: Schedule,
    generator: torch.Generator,
) -> Iterator[float]:
    """Yield the validation loss after each epoch. The module ends at its best epoch."""
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    optimiser = torch.optim.Adam(parameters, schedule.learning_rate, foreach=True)
    best, best_state, since_best, rate = math.inf, None, 0, schedule.learning_rate
    for epoch in range(schedule.epochs):
        for step, index in enumerate(torch.randperm(len(batches), generator=generator).tolist()):
            if schedule.kind == "cosine":
                done = (epoch + (step + 0.5) / len(batches)) / schedule.epochs
                rate = schedule.learning_rate * min(20 * done, math.cos(math.pi * done / 2) ** 2)
            optimiser.param_groups[0]["lr"] = rate
            optimiser.zero_grad()
            with torch.enable_grad():
                loss(batches[index]).backward()
            if torch.isfinite(nn.utils.clip_grad_norm_(parameters, 100.0)):
                optimiser.step()
        with torch.no_grad():
            current = validation_loss()
        since_best += 1
        if current < best:
            best, best_state, since_best = current, copy.deepcopy(module.state_dict()), 0
        yield current
        if schedule.kind == "plateau" and since_best > 0 and since_best % schedule.patience == 0:
            if since_best == 4 * schedule.patience:
                break
            rate /= 2
    if best_state is not None:
        module.load_state_dict(best_state)
