"""What uqpot raises and warns with."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A fault in what the user gave. The message names the cause and, where known, the fix."""


class UqpotWarning(UserWarning):
    """The work went on, but its result needs care."""


def unknown_name(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among ``known``, suggesting the nearest."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name), names, n=1)
    hint = f"Did you mean '{nearest[0]}'? " if nearest else ""
    return InputError(f"Unknown {what} '{name}'. {hint}Choose from: {', '.join(names)}.")
