"""Spectral regression as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted

from uqpot.errors import InputError
from uqpot.spectra.data.numbers import number
from uqpot.spectra.data.table import Table
from uqpot.spectra.trainer import train


class SpectralRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Predicts one target or several from spectra, with a calibrated σ.

    ``options`` holds any other of docs/spectra.md. The wavelengths are the numeric column names
    of a DataFrame, or else ``wavelengths``, or else 0, 1, 2 and so on. After ``fit``, ``model_``
    is the ``SpectralModel``, which can be saved.
    """

    def __init__(
        self,
        method: str | None = None,
        preset: str | None = None,
        seed: int = 0,
        wavelengths: Any = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.method, self.preset, self.seed = method, preset, seed
        self.wavelengths, self.options = wavelengths, options

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """NaN in ``y`` is a missing label. Spectra with the same ``groups`` are shots of one
        sample; without it, spectra with the same labels are."""
        if y is None:
            raise InputError("SpectralRegressor requires y to be passed, but the target y is None")
        table, labels = self._table(X, self.wavelengths), np.asarray(y, float)
        check_consistent_length(table.values, labels, groups)
        columns = labels.reshape(len(labels), -1).T
        names = getattr(y, "columns", [getattr(y, "name", None) or "y"] if labels.ndim == 1 else ())
        names = [*map(str, names)] or [f"y{k}" for k in range(len(columns))]
        cells = dict(zip(names, columns, strict=True))
        group = None if groups is None else "sample" + "_" * ("sample" in names)
        table = table.with_columns(cells | ({group: np.asarray(groups)} if group else {}))
        options: dict[str, Any] = {"method": self.method, "preset": self.preset, "seed": self.seed}
        options = {"progress": False} | options | (self.options or {})
        self.model_ = train(table, names, group=group, **options)
        self.n_features_in_, self._grid = len(table.wavelengths), table.wavelengths
        self._shape = labels.shape[1:]
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        check_is_fitted(self)
        found = self.model_._predict(self._table(X, self._grid))
        mean, sigma = (each.reshape(-1, *self._shape) for each in (found.mean, found.sigma))
        return (mean, sigma) if return_std else mean

    def novelty(self, X: Any) -> np.ndarray:
        """Distance from the training spectra. 1 is the 99th percentile of spectra like them."""
        check_is_fitted(self)
        return self.model_._predict(self._table(X, self._grid)).novelty

    @staticmethod
    def _table(X: Any, usual: Any) -> Table:
        named = np.array([number(str(name), ".") for name in getattr(X, "columns", [""])])
        unnamed = np.isnan(named).any() or np.array_equal(named, range(len(named)))
        grid = usual if unnamed else named
        return Table.of(check_array(X), None if grid is None else np.asarray(grid, float))
