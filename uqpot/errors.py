"""What uqpot raises and warns with."""

import difflib
import inspect
import traceback
import warnings
from collections.abc import Iterable
from importlib.util import find_spec
from itertools import takewhile
from typing import Any


class InputError(ValueError):
    """A fault in what the user gave. The message names the cause and, where known, the fix."""


class UqpotWarning(UserWarning):
    """The work went on, but its result needs care."""


class TrainingInterrupted(KeyboardInterrupt):
    """Ctrl-C ended training early. ``model`` is the best so far, with its σ calibrated."""

    def __init__(self, model: Any) -> None:
        super().__init__("Training was interrupted.")
        self.model = model


def warn(message: str) -> None:
    """A UqpotWarning that points to the line of the user's program, however deep it arises."""
    callers = traceback.walk_stack(inspect.currentframe())
    modules = (frame.f_globals.get("__name__", "") for frame, _ in callers)
    own = [*takewhile(lambda name: name.startswith("uqpot."), modules)]
    warnings.warn(message, UqpotWarning, stacklevel=len(own) + 1)


def require(extra: str, *modules: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            raise InputError(
                f'{module} is not installed. Run `pip install ".[{extra}]"` in uqpot\'s folder.'
            )


def unknown_name(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among ``known``, suggesting the nearest."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name), names, n=1)
    hint = f"Did you mean '{nearest[0]}'? " if nearest else ""
    return InputError(f"Unknown {what} '{name}'. {hint}Choose from: {', '.join(names)}.")
