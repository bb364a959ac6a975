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
from uqpot.properties.results import Curves, Property
from uqpot.properties.survey import Survey
from uqpot.report.pages import Picture, picture, write_page
from uqpot.report.plots import COLOURS
from uqpot.report.tables import printable

_HEADER = ("Property", "Value", "σ", "Unit", "Trusted", "Note")
_OF_DYNAMICS = ("T, K", "σ: model", "σ: sampling")
_UNTRUSTED = (
    "The σ of an untrusted result may be far too small, and its note says why.\n"
    "`uqpot properties --to-label` writes the structures to label."
)
_WIDE = (
    "A trusted σ can be believed, and where it is over half the value the data does not fix it.\n"
    "Elastic constants need sheared cells with stress, and phonons need wide cells."
)
_CURVES = {  # by the start of a property's name
    "bulk_modulus": "The equation of state",
    "phonon": "Phonon bands",
    "thermal_expansion": "Density against temperature",
    "heat_capacity": "Enthalpy against temperature",
    "rdf": "The radial distribution of {elements} at {temperature:g} K",
    "diffusion": "The mean square displacement of {elements} at {temperature:g} K",
    "activation_energy": "The diffusion of {elements}, and its Arrhenius line",
    "melting_point": "The temperatures of two runs of a crystal beside its liquid",
    "thermal_conductivity": "Thermal conductivity at {temperature:g} K, against time",
}
_FEW_POINTS = 15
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
    header = _header(found)
    for title in header if truth is None else (*header[:-1], "Truth"):
        numeric = title in ("Value", "σ", "Truth", *_OF_DYNAMICS)
        table.add_column(title, justify="right" if numeric else "left", no_wrap=title != "Note")
    for each in found.properties:
        note = each.note if truth is None else _rounded(truth[each.name], each.sigma)
        table.add_row(*map(Text, _cells(each._replace(note=note), header)))
    print(f"\n{found.title}, by {printable(model_name)}\n")
    Console(width=None if sys.stdout.isatty() else 200).print(table)
    if not all(each.trusted for each in found.properties):
        print(f"\n{_UNTRUSTED}")
    if any(_is_wide(each) and not each.is_dynamic for each in found.properties):
        print(f"\n{_WIDE}")


def write_properties_report(path: PathLike, model_name: str, found: Survey) -> None:
    write_page(
        path,
        "properties.html",
        title=f"{found.title}, by {model_name}",
        untrusted=_UNTRUSTED,
        remarks=found.remarks,
        header=_header(found),
        has_static=found.crystal is not None,
        has_dynamic=any(each.is_dynamic for each in found.properties),
        rows=[(each.trusted, _cells(each, _header(found))) for each in found.properties],
        pictures=list(_pictures(found.properties)),
    )


def _header(found: Survey) -> tuple[str, ...]:
    if not any(each.is_dynamic for each in found.properties):
        return _HEADER
    return (_HEADER[0], _OF_DYNAMICS[0], *_HEADER[1:3], *_OF_DYNAMICS[1:], *_HEADER[3:])


def _cells(each: Property, header: Sequence[str]) -> list[str]:
    numbers = [each.value, each.sigma, each.sigma_model, each.sigma_sampling]
    value, sigma, model, sampling = (
        "" if n is None else _rounded(n, each.sigma, each.is_dynamic) for n in numbers
    )
    kelvin = f"{each.temperature:.0f}" if each.temperature and each.group != "melting" else ""
    note = ", ".join(filter(None, [each.note, "too wide to use" * _is_wide(each)]))
    cells = each.name, value, sigma, each.unit, "yes" if each.trusted else "NO", note
    by_title = dict(zip((*_HEADER, *_OF_DYNAMICS), (*cells, kelvin, model, sampling), strict=True))
    return [by_title[title] for title in header]


def _is_wide(each: Property) -> bool:
    """Energies have an arbitrary zero, and an acoustic phonon's frequency is zero."""
    has_size = each.name not in ("energy", "enthalpy") and not each.name.startswith("mu_")
    return (
        each.trusted
        and has_size
        and each.sigma > max(abs(each.value) / 2, 0.05 * (not each.is_dynamic))
    )


def _rounded(number: float, sigma: float, may_be_tiny: bool = False) -> str:
    """To the decimal of σ's second digit."""
    if not math.isfinite(sigma):
        return f"{number:.3g}" if math.isfinite(number) else "–"
    if may_be_tiny and 0 < sigma < 1e-4 and abs(number) < 1e-3:
        return f"{number:.{2 if abs(number) > sigma else 1}e}"
    return f"{number:.{min(max(1 - math.floor(math.log10(sigma or 1e-9)), 0), 6)}f}"


def _pictures(properties: Sequence[Property]) -> Iterator[Picture]:
    for each in properties:
        if each.curves is not None:
            start = next(filter(each.name.startswith, _CURVES))
            elements = "–".join(each.name.removeprefix(start).split("_")[1:])
            title = _CURVES[start].format(elements=elements, temperature=each.temperature)
            caption = f"{title}, shaded to ±2σ." + " Not trusted." * (not each.trusted)
            yield picture(caption, _curves(each.curves, COLOURS[not each.trusted], each.is_dynamic))
    for label, groups in _BARS.items():
        own = [p for p in properties if p.group in groups and not p.name.startswith("mu_")]
        if own := [each for each in own if math.isfinite(each.sigma)]:
            yield picture(f"{label}, ±2σ. Hollow points are not trusted.", _bars(label, own))


def _curves(curves: Curves, colour: str, is_dynamic: bool) -> Figure:
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes, (x, x_label, y_label, _, ticks) = figure.subplots(), curves.axes
    # A path that jumps has two points at one x, which are not joined.
    jumps = [k for k in range(1, len(x)) if x[k] == x[k - 1]]
    for piece in (slice(*ends) for ends in pairwise([0, *jumps, len(x)])):
        for value, sigma in zip(curves.value[piece].T, curves.sigma[piece].T, strict=True):
            marker = "o" if is_dynamic and len(x) < _FEW_POINTS and sigma.any() else ""
            axes.plot(x[piece], value, color=colour, linewidth=0.9, marker=marker, clip_on=False)
            low, high = value - 2 * sigma, value + 2 * sigma
            axes.fill_between(x[piece], low, high, color=colour, alpha=0.25, linewidth=0)
    if not is_dynamic:
        axes.axhline(0, color="grey", linewidth=0.6)
    axes.set(xlabel=x_label, ylabel=y_label, xmargin=0)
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
