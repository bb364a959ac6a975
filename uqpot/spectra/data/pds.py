"""ChemCam's files in the Planetary Data System: single shots, and the standards' compositions."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from uqpot.errors import InputError, warn
from uqpot.spectra.data import numbers
from uqpot.spectra.data.sheets import open_sheet
from uqpot.spectra.data.table import Table

OXIDES = ("SiO2", "TiO2", "Al2O3", "FeOT", "MnO", "MgO", "CaO", "Na2O", "K2O")
SAMPLE = "Target"
_NAMES = ("spectrumname", "target")  # The later one wins where a name stands in both.


def shots(table: Table, dropped: int) -> Table:
    """Of a CCS file, the shots after the first ``dropped``, without its median and mean."""
    names = table.column("name") if list(table.columns).count("name") == 1 else pd.Series([""])
    found = names.str.extract(r"(?i)^shot ?(\d{1,6})$")[0]
    if found.isna().all() or not names[found.isna()].str.lower().isin(["median", "mean"]).all():
        return table
    kept = found.dropna()[found.dropna().astype(int) > dropped]
    if kept.empty:
        raise InputError(f"It has no shot after the first {dropped}, which are dropped")
    return replace(table, columns=kept.to_frame("shot").astype(object))


def is_composition_table(path: Path) -> bool:
    return "composition" in path.name.lower()


def compositions(path: Path) -> dict[str, dict[str, str]]:
    """Each standard's target name and oxides, under the plain form of each of its names."""
    sheet = open_sheet(path)
    header = next((row for row in sheet.rows if "target" in map(_plain, row)), None)
    if header is None:
        raise InputError(f"It has no column named {SAMPLE}")
    rows = [dict(zip(map(_plain, header), row, strict=False)) for row in sheet.rows]
    oxides = [oxide for oxide in OXIDES if oxide.lower() in map(_plain, header)]
    cells = [[row.get(oxide.lower(), "") for oxide in oxides] for row in rows]
    mark = numbers.decimal_mark((cell for own in cells for cell in own), sheet.decimal)
    found: dict[str, dict[str, str]] = {}
    for key in _NAMES:
        for row, own in zip(rows, cells, strict=True):
            if row.get(key) and row.get("target"):
                values = (str(numbers.number(c, mark)) if numbers.is_number(c) else c for c in own)
                entry = {SAMPLE: row["target"], **dict(zip(oxides, values, strict=True))}
                found[_plain(row[key])] = entry
    return found


def labelled(
    files: Iterable[Path], standards: dict[str, dict[str, str]]
) -> dict[Path, dict[str, str]]:
    """The files that lie in a folder named after a standard, each with its composition."""
    known = {file: standards.get(_plain(file.parent.name)) for file in files}
    if unknown := sorted({file.parent.name for file, own in known.items() if own is None}):
        message = f"{len(unknown)} folders have no composition: {', '.join(unknown[:10])}"
        if not any(known.values()):
            raise InputError(f"{message}. Each standard's files belong in a folder of its name.")
        warn(f"{message}. They are left out.")
    return {file: own for file, own in known.items() if own}


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()
