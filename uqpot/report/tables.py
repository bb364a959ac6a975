"""Metrics as tables in the terminal."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from uqpot.potentials.model import Model


class Column(NamedTuple):
    title: str
    quantity: str
    metric: str
    factor: float = 1.0
    digits: int | None = 2  # None for three significant ones

    def text(self, value: float | None) -> str:
        form = ".3g" if self.digits is None else f".{self.digits}f"
        return "–" if value is None else format(value * self.factor, form)

    def cell(self, figures: Mapping[str, Any]) -> str:
        return self.text(figures.get(self.quantity, {}).get(self.metric))

    def interval(self, figures: Mapping[str, Any]) -> str:
        ends = figures.get(self.quantity, {}).get("intervals", {}).get(self.metric, ())
        return " to ".join(map(self.text, ends))


COLUMNS = (
    Column("Frames", "forces", "frames", digits=0),
    Column("Energy\nRMSE\nmeV/atom", "energy", "rmse", 1e3),
    Column("Energy\nin 1.96σ\n%", "energy", "coverage", 100, 0),
    Column("Force\nRMSE\nmeV/Å", "forces", "rmse", 1e3, 1),
    Column("Force\nRMS σ\nmeV/Å", "forces", "rms_sigma", 1e3, 1),
    Column("Force\nin 1.96σ\n%", "forces", "coverage", 100, 1),
    Column("Force\nrank\nρ", "forces", "spearman"),
    Column("Stress\nRMSE\nGPa", "stress", "rmse", 160.21766, 3),
    Column("Stress\nin 1.96σ\n%", "stress", "coverage", 100, 0),
)
NamedRows = list[tuple[str, Mapping[str, Any]]]


def summary_rows(summary: Mapping[str, Any], with_groups: bool) -> NamedRows:
    elements = summary["elements"].items() if len(summary["elements"]) > 1 else ()
    groups = summary["groups"].items() if with_groups and len(summary["groups"]) > 1 else ()
    return [("all", summary["all"]), *groups, *elements]


def shown_columns(columns: Iterable[Column], rows: NamedRows) -> list[Column]:
    """Those for which some row has a figure."""
    return [c for c in columns if any(c.metric in row.get(c.quantity, ()) for _, row in rows)]


def print_table(title: str, rows: NamedRows, columns: Iterable[Column] = COLUMNS) -> None:
    shown = shown_columns(columns, rows)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    table.add_column("", overflow="fold")
    for column in shown:
        table.add_column(Text(column.title), justify="right", no_wrap=True)
    for name, figures in rows:
        table.add_row(Text(printable(name)), *(column.cell(figures) for column in shown))
    print(f"\n{printable(title)}\n")
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def print_summary(title: str, summary: Mapping[str, Any], with_groups: bool) -> None:
    print_table(title, summary_rows(summary, with_groups))


def print_validation(model: Model) -> None:
    info = model.info
    title = (
        f"Validation errors, from {info['calibration']['source']}, which also set the scale of σ"
    )
    print_summary(title, info["validation"], with_groups=True)


def printable(text: str) -> str:
    """Names from users' files must not carry terminal control codes."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def print_facts(facts: Mapping[str, object]) -> None:
    for name, value in facts.items():
        print(printable(f"{name:14} {value}"))
