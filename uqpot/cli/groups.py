"""Options that several commands take together, declared once."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from uqpot.cli import options
from uqpot.errors import InputError

if TYPE_CHECKING:
    from uqpot.spectra import Table


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Each parameter whose type is a dataclass becomes an option for each of its fields."""
    declared = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in declared.items() if is_dataclass(p.annotation)
    }
    flat = [
        each.replace(kind=each.KEYWORD_ONLY)
        for name, own in declared.items()
        for each in (
            inspect.signature(groups[name]).parameters.values() if name in groups else [own]
        )
    ]

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{each.name: given.pop(each.name) for each in fields(group)})
        command(**given)

    gathered.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    gathered.__annotations__ = {each.name: each.annotation for each in flat}
    return gathered


@dataclass(frozen=True)
class Labels:
    """How files of frames hold their labels."""

    units: options.Units = None
    energy_key: options.EnergyKey = None
    forces_key: options.ForcesKey = None
    stress_key: options.StressKey = None
    stress_unit: options.StressUnit = None
    type_map: options.TypeMap = None
    every: options.Every = None

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class Run:
    """Of one training that can be resumed."""

    seed: options.Seed = None
    config: options.Config = None
    resume: options.Resume = False
    device: options.Device = None


@dataclass(frozen=True)
class Scoring:
    """What an evaluation gives."""

    as_json: Annotated[bool, Option("--json", help="Print every metric as JSON.")] = False
    report: options.Report = None
    bootstrap: Annotated[int, Option(min=0, help="Resamples for the 95% intervals.")] = 200

    @property
    def draws(self) -> int:
        """The printed table has no intervals."""
        return self.bootstrap if self.as_json or self.report else 0


@dataclass(frozen=True)
class Reading:
    """How a table of spectra is read."""

    where: options.Where = None
    layout: options.Layout = None
    decimal: options.Decimal = None

    def whole(self, path: Path) -> "Table":
        from uqpot.spectra import read_table

        return read_table(path, layout=self.layout, decimal=self.decimal)

    def chosen(self, path: Path) -> "Table":
        conditions = [condition.partition("=") for condition in self.where or []]
        for name in (name for name, sign, _ in conditions if not sign):
            raise InputError(f"--where takes COLUMN=VALUE, and got '{name}'.")
        table = self.whole(path)
        for name, _, value in conditions:
            table = table.where({name.strip(): value.strip()})
        return table
