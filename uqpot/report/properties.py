"""A crystal's properties as a table in the terminal, and as one self-contained HTML file."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from matplotlib.figure import Figure
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from uqpot.files import PathLike
from uqpot.properties.survey import Curves, Property, Survey
from uqpot.report.pages import Picture, picture, write_page
from uqpot.report.plots import COLOURS
from uqpot.report.tables import printable

_HEADER = ("Property", "Value", "σ", "Unit", "Trusted", "Note")
_UNTRUSTED = (
    "The σ of an untrusted result may be far too small, and its note says why.\n"
    "`uqpot properties --to-label` writes the structures to label."
)
_WIDE = (
    "A trusted σ can be believed, and where it is over half the value the data does not fix it.\n"
    "Elastic constants need sheared cells with stress, and phonons need wide cells."
)
_CURVES = {"eos": "The equation of state", "phonons": "Phonon bands"}
_BARS = {
    "Elastic constant": ("elastic",),
    "Formation energy": ("vacancies", "interstitials", "antisites"),
    "Surface energy": ("surfaces",),
}


def print_properties(
    model_name: str, found: Survey, truth: Mapping[str, float] | None = None
) -> None:
    """The ``truth`` takes the place of the notes."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for title in _HEADER if truth is None else (*_HEADER[:-1], "Truth"):
        numeric = title in ("Value", "σ", "Truth")
        table.add_column(title, justify="right" if numeric else "left", no_wrap=title != "Note")
    for each in found.properties:
        note = each.note if truth is None else _rounded(truth[each.name], each.sigma)
        table.add_row(*map(Text, _cells(each._replace(note=note))))
    print(f"\n{found.crystal.title}, by {printable(model_name)}\n")
    Console(width=None if sys.stdout.isatty() else 200).print(table)
    if not all(each.trusted for each in found.properties):
        print(f"\n{_UNTRUSTED}")
    if any(map(_is_wide, found.properties)):
        print(f"\n{_WIDE}")


def write_properties_report(path: PathLike, model_name: str, found: Survey) -> None:
    write_page(
        path,
        "properties.html",
        title=f"{found.crystal.title}, by {model_name}",
        untrusted=_UNTRUSTED,
        remarks=found.remarks,
        header=_HEADER,
        rows=[(each.trusted, _cells(each)) for each in found.properties],
        pictures=list(_pictures(found.properties)),
    )


def _cells(each: Property) -> list[str]:
    numbers = (_rounded(number, each.sigma) for number in (each.value, each.sigma))
    note = ", ".join(filter(None, [each.note, "too wide to use" * _is_wide(each)]))
    return [each.name, *numbers, each.unit, "yes" if each.trusted else "NO", note]


def _is_wide(each: Property) -> bool:
    """Energies have an arbitrary zero, and an acoustic phonon's frequency is zero."""
    has_size = each.name != "energy" and not each.name.startswith("mu_")
    return each.trusted and has_size and each.sigma > max(abs(each.value) / 2, 0.05)


def _rounded(number: float, sigma: float) -> str:
    """To the decimal of σ's second digit."""
    if not math.isfinite(sigma):
        return f"{number:.3g}" if math.isfinite(number) else "–"
    return f"{number:.{min(max(1 - math.floor(math.log10(sigma or 1e-9)), 0), 6)}f}"


def _pictures(properties: Sequence[Property]) -> Iterator[Picture]:
    for each in properties:
        if each.curves is not None:
            caption = f"{_CURVES[each.group]}, shaded to ±2σ." + " Not trusted." * (
                not each.trusted
            )
            yield picture(caption, _curves(each.curves, COLOURS[not each.trusted]))
    for label, groups in _BARS.items():
        own = [p for p in properties if p.group in groups and not p.name.startswith("mu_")]
        if own := [each for each in own if math.isfinite(each.sigma)]:
            yield picture(f"{label}, ±2σ. Hollow points are not trusted.", _bars(label, own))


def _curves(curves: Curves, colour: str) -> Figure:
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes, (x, x_label, y_label, _, ticks) = figure.subplots(), curves.axes
    # A path that jumps has two points at one x, which are not joined.
    jumps = [k for k in range(1, len(x)) if x[k] == x[k - 1]]
    for piece in (slice(*ends) for ends in pairwise([0, *jumps, len(x)])):
        for value, sigma in zip(curves.value[piece].T, curves.sigma[piece].T, strict=True):
            axes.plot(x[piece], value, color=colour, linewidth=0.9)
            low, high = value - 2 * sigma, value + 2 * sigma
            axes.fill_between(x[piece], low, high, color=colour, alpha=0.25, linewidth=0)
    axes.axhline(0, color="grey", linewidth=0.6)
    axes.set(xlabel=x_label, ylabel=y_label, xlim=(x[0], x[-1]))
    if ticks:
        names: dict[float, list[str]] = {}
        for place, name in ticks:
            names.setdefault(place, []).append("Γ" if name == "G" else name)
        axes.set_xticks(list(names), ["|".join(own) for own in names.values()])
        axes.grid(axis="x")
    return figure


def _bars(label: str, properties: Sequence[Property]) -> Figure:
    figure = Figure(figsize=(7, 0.9 + 0.28 * len(properties)), layout="constrained")
    axes = figure.subplots()
    for row, each in enumerate(properties):
        colour = COLOURS[not each.trusted]
        face = colour if each.trusted else "white"
        axes.errorbar(
            each.value, row, xerr=2 * each.sigma, fmt="o", color=colour, mfc=face, capsize=3
        )
    axes.set_yticks(range(len(properties)), [each.name for each in properties])
    axes.set(xlabel=f"{label} ({properties[0].unit})", ylim=(len(properties) - 0.5, -0.5))
    return figure
