"""What each kind of property hands over to be propagated."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ase.calculators.calculator import Calculator


class Quantity(NamedTuple):
    name: str
    unit: str
    note: str = ""


class Axes(NamedTuple):
    """Of a family of curves."""

    x: list[float]
    x_label: str
    y_label: str
    lines: int = 1
    ticks: Sequence[tuple[float, str]] = ()


class Task(NamedTuple):
    """``function`` takes any ASE calculator. It gives a number for each of ``quantities``, and
    then, if there are ``axes``, each line's height at each x in turn. ``caveat`` is called after
    it, with the same calculator, for a note on what the relaxations found."""

    quantities: Sequence[Quantity]
    function: Callable[[Calculator], Sequence[float]]
    axes: Axes | None = None
    caveat: Callable[[Calculator], str] | None = None
