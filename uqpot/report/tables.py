"""Metrics as tables in the terminal."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from uqpot.potentials.model.potential import Model
from uqpot.potentials.trust.evaluation import NO_GROUP


class Column(NamedTuple):
    title: str
    quantity: str
    metric: str
    factor: float = 1.0
    digits: int | None = 2  # None for three significant ones

    def text(self, value: float | None) -> str:
        if value is None:
            return "–"
        is_huge = abs(value * self.factor) >= 1e5 and self.metric != "frames"
        form = ".3g" if self.digits is None or is_huge else f".{self.digits}f"
        return format(value * self.factor, form)

    def cell(self, figures: Mapping[str, Any]) -> str:
        return self.text(figures.get(self.quantity, {}).get(self.metric))

    def interval(self, figures: Mapping[str, Any]) -> str:
        ends = figures.get(self.quantity, {}).get("intervals", {}).get(self.metric, ())
        return " to ".join(map(self.text, ends))


_NAME_WIDTH = 10  # letters
GIGAPASCAL = 160.21766  # in one eV/Å³
_UNITS = {
    "energy": ("meV/atom", 1e3, 2),
    "forces": ("meV/Å", 1e3, 1),
    "stress": ("GPa", GIGAPASCAL, 3),
}
COLUMNS = (
    Column("Frames", "forces", "frames", digits=0),
    Column("Energy\nRMSE\nmeV/atom", "energy", "rmse", 1e3),
    Column("Label\nRMS\nmeV/atom", "energy", "label_rms", 1e3, 1),
    Column("Energy\nin 1.96σ\n%", "energy", "coverage", 100, 0),
    Column("Force\nRMSE\nmeV/Å", "forces", "rmse", 1e3, 1),
    Column("Label\nRMS\nmeV/Å", "forces", "label_rms", 1e3, 0),
    Column("Force\nRMS σ\nmeV/Å", "forces", "rms_sigma", 1e3, 1),
    Column("Force\nin 1.96σ\n%", "forces", "coverage", 100, 1),
    Column("Force\nrank\nρ", "forces", "spearman"),
    Column("Stress\nRMSE\nGPa", "stress", "rmse", GIGAPASCAL, 3),
    Column("Label\nRMS\nGPa", "stress", "label_rms", GIGAPASCAL),
    Column("Stress\nin 1.96σ\n%", "stress", "coverage", 100, 0),
)
NamedRows = list[tuple[str, Mapping[str, Any]]]


def summary_rows(summary: Mapping[str, Any], with_groups: bool) -> NamedRows:
    elements = summary["elements"].items() if len(summary["elements"]) > 1 else ()
    groups = summary["groups"].items() if with_groups and len(summary["groups"]) > 1 else ()
    return [("all", summary["all"]), *groups, *elements]


def worst_tables(summary: Mapping[str, Any]) -> Iterator[tuple[str, list[Column], NamedRows]]:
    """For each quantity: a title, and the frames with the largest errors."""
    titles = {"rmse": "RMS error", "rms_sigma": "RMS σ", "label_rms": "Label RMS"}
    for quantity, frames in summary.get("worst", {}).items():
        unit, factor, digits = _UNITS[quantity]
        rows: NamedRows = [
            (
                own["origin"] + (f" ({own['group']})" if own["group"] != NO_GROUP else ""),
                {quantity: own},
            )
            for own in frames
        ]
        columns = [
            Column(f"{title}\n{unit}", quantity, key, factor, digits)
            for key, title in titles.items()
        ]
        yield f"Worst frames in {quantity}", shown_columns(columns, rows), rows


def shown_columns(columns: Iterable[Column], rows: NamedRows) -> list[Column]:
    """Those for which some row has a figure."""
    return [c for c in columns if any(c.metric in row.get(c.quantity, ()) for _, row in rows)]


def print_table(title: str, rows: NamedRows, columns: Iterable[Column] = COLUMNS) -> None:
    shown = shown_columns(columns, rows)
    console = Console(width=None if sys.stdout.isatty() else 200)
    print(f"\n{printable(title)}")
    widths = (max(map(len, column.title.split("\n"))) + 2 for column in shown)
    is_narrow = sum(widths) + _NAME_WIDTH > console.width
    # In a narrow terminal, stress gets a table of its own.
    for _, part in groupby(shown, lambda column: is_narrow and column.quantity == "stress"):
        print()
        console.print(_table(rows, list(part)))


def _table(rows: NamedRows, shown: list[Column]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    table.add_column("", overflow="fold")
    for column in shown:
        table.add_column(Text(column.title), justify="right", no_wrap=True)
    for name, figures in rows:
        table.add_row(Text(printable(name)), *(column.cell(figures) for column in shown))
    return table


def print_summary(title: str, summary: Mapping[str, Any], with_groups: bool) -> None:
    print_table(title, summary_rows(summary, with_groups))


def print_worst(summary: Mapping[str, Any]) -> None:
    for title, columns, rows in worst_tables(summary):
        print_table(title, rows, columns)


def print_validation(model: Model) -> None:
    info = model.info
    title = (
        f"Validation errors, from {info['calibration']['source']}, which also set the scale of σ"
    )
    print_summary(title, info["validation"], with_groups=True)
    if width := info.get("widest_cell"):
        print(
            f"\nNo training cell is over {width:.2g} Å wide, and the cutoff is {model.cutoff:g} Å. "
            "Errors in larger cells can be\nseveral times these, and σ will show it. Add a few "
            "frames that are wider than the cutoff."
        )


def printable(text: str) -> str:
    """Names from users' files must not carry terminal control codes."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def print_facts(facts: Mapping[str, object]) -> None:
    for name, value in facts.items():
        print(printable(f"{name:14} {value}"))
