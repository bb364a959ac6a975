"""Finds members that must not be averaged in."""

from collections.abc import Sequence

import numpy as np

from uqpot.errors import InputError, warn


def faults(predictions: Sequence[np.ndarray], targets: np.ndarray) -> list[str | None]:
    """For each member's predictions of ``targets``: why it is unfit, or None."""
    errors = np.array([np.sqrt(np.mean((member - targets) ** 2)) for member in predictions])
    best = errors[np.isfinite(errors)].min(initial=np.inf)

    def fault(member: np.ndarray, error: float) -> str | None:
        if not np.isfinite(error):
            return "diverged: its predictions are not finite"
        if member.std() < 1e-3 * targets.std():
            return "collapsed: it predicts a constant"
        if error > 5 * best:
            return f"diverged: its error is {error / best:.1f} times the best member's"
        return None

    return [fault(member, error) for member, error in zip(predictions, errors, strict=True)]


def sound(predictions: Sequence[np.ndarray], targets: np.ndarray, fewest: int) -> list[int]:
    """The members without a fault. The others are reported."""
    found = faults(predictions, targets)
    reasons = [f"member {index + 1} {fault}" for index, fault in enumerate(found) if fault]
    if found.count(None) < fewest:
        raise InputError(
            f"Training failed: {'; '.join(reasons)}. Check the labels' units, or lower "
            "learning_rate or l2."
        )
    for reason in reasons:
        warn(f"Left out of the model: {reason}.")
    return [index for index, fault in enumerate(found) if fault is None]
