"""A trained model of spectra, as users hold it."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from uqpot.errors import warn
from uqpot.files import PathLike, read_model, write_whole
from uqpot.spectra import model_file
from uqpot.spectra.data.grids import Spectra
from uqpot.spectra.data.readers import read_table
from uqpot.spectra.data.samples import Labelled
from uqpot.spectra.data.table import Table
from uqpot.spectra.parameters import Parameters
from uqpot.spectra.prediction import Prediction, check_instrument, predict
from uqpot.uq.calibration import Z95

Data = Table | PathLike


class SpectralModel:
    """Preprocessing, wavelengths, targets, networks and calibration."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters

    def __repr__(self) -> str:
        return f"<uqpot.spectra.SpectralModel of {', '.join(self.targets)}, method {self.method}>"

    @property
    def targets(self) -> tuple[str, ...]:
        return self.parameters.targets

    @property
    def wavelengths(self) -> np.ndarray:
        return self.parameters.wavelengths.copy()

    @property
    def method(self) -> str:
        return self.parameters.record["method"]

    @property
    def info(self) -> dict[str, Any]:
        """Settings, the choices made for each target, and validation errors, as plain data."""
        return copy.deepcopy(self.parameters.record)

    def save(self, path: PathLike) -> None:
        write_whole(path, model_file.to_bytes(self.parameters))

    def predict(self, data: Data, *, resample: bool = False) -> pd.DataFrame:
        """A row for each spectrum, in order: every target with its σ and 95% interval."""
        found = self._predict(as_table(data), resample)
        columns: dict[str, np.ndarray] = {}
        for k, name in enumerate(self.targets):
            mean, sigma = found.mean[:, k], found.sigma[:, k]
            columns |= {
                name: mean,
                f"{name}_sigma": sigma,
                f"{name}_sigma_epistemic": found.epistemic[:, k],
                f"{name}_lower": mean - Z95 * sigma,
                f"{name}_upper": mean + Z95 * sigma,
                f"{name}_pls": found.pls[:, k],
            }
        return pd.DataFrame(columns | {"novelty": found.novelty})

    def marked_unfinished(self) -> "SpectralModel":
        return SpectralModel(replace(self.parameters, record=self.info | {"unfinished": True}))

    def annotated(self, table: Table, resample: bool) -> pd.DataFrame:
        """The table's other columns, then the results. A label is kept as REF_ and its name."""
        found, kept = self.predict(table, resample=resample), table.columns.reset_index(drop=True)
        taken = {name.casefold() for name in found}
        kept = kept.rename(columns=lambda name: f"REF_{name}" if name.casefold() in taken else name)
        return pd.concat([kept, found], axis=1)

    def _predict(self, table: Table, resample: bool = False) -> Prediction:
        chunks = self._spectra(table, resample).chunks(np.arange(len(table)))
        found = predict(self.parameters, chunks)
        check_instrument(self.parameters, found)
        return found

    def _spectra(self, table: Table, resample: bool) -> Spectra:
        return Spectra(table, self.parameters.wavelengths, self.parameters.chemcam, resample)

    def _labelled(self, data: Data, group: str | None, resample: bool) -> Labelled:
        """The training's group column is used if this table has it. A target may be absent."""
        table, usual = as_table(data), self.parameters.record.get("group")
        group = group or (usual if usual and table.has(usual) else None)
        if any(map(table.has, self.targets)):
            table = table.with_columns({name: "" for name in self.targets if not table.has(name)})
        return Labelled.of(table, self._spectra(table, resample), self.targets, group)


def load(path: PathLike) -> SpectralModel:
    """Read a model file. It holds only numbers and text, so reading it runs no code."""
    model = SpectralModel(read_model(path, model_file.from_bytes))
    if model.parameters.record.get("unfinished"):
        warn(f"The training of {path} was interrupted. Finish it with --resume.")
    return model


def as_model(model: SpectralModel | PathLike) -> SpectralModel:
    return model if isinstance(model, SpectralModel) else load(model)


def as_table(data: Data) -> Table:
    return data if isinstance(data, Table) else read_table(data)
