"""What every fit to one training set shares: scaling, the linear fits, and novelty."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from uqpot.spectra import features
from uqpot.spectra.linear import MOST_DESIGN_ROWS, View, fit_linear, principal_components
from uqpot.spectra.parameters import Fit, Novelty, Parameters, Projection
from uqpot.spectra.samples import Labelled, spread_rows
from uqpot.spectra.settings import SpectralSettings
from uqpot.uq.whitening import novelty_map

_NOVELTY_COMPONENTS = 15


class Prepared:
    """``held_out`` spectra only tell Adam when to stop."""

    def __init__(
        self,
        train: Labelled,
        held_out: Labelled | None,
        wavelengths: np.ndarray,
        targets: tuple[str, ...],
        settings: SpectralSettings,
    ) -> None:
        self.train, self.held_out, self.wavelengths = train, held_out, wavelengths
        self._targets, self._chemcam = targets, settings.preprocessing == "chemcam"
        # The paper scales its targets and does not centre them.
        self.centres = np.nanmean(train.labels, axis=0) * (settings.network_kind != "chemcam")
        spreads = np.nanstd(train.labels, axis=0)
        self.units = np.where(spreads > 0, spreads, 1.0)
        judge = partial(features.judge, settings=settings)
        self.linear = fit_linear(train, settings.preprocessing == "auto", settings.seed, judge)
        self._novelty = _fit_novelty(train)

    def standardised(self, data: Labelled) -> np.ndarray:
        return (data.labels - self.centres) / self.units

    def parameters(self, fits: tuple[Fit, ...]) -> Parameters:
        chosen = {
            name: {
                "preprocessing": str(fit.view),
                "pls_preprocessing": str(fit.pls_view),
                "pls_components": fit.n_latent,
            }
            for name, fit in zip(self._targets, self.linear, strict=True)
        }
        return Parameters(
            self.wavelengths,
            self._chemcam,
            self._targets,
            self.centres,
            self.units,
            tuple(fit.pls for fit in self.linear),
            fits,
            self._novelty,
            np.ones(len(self._targets)),
            {"chosen": chosen},
        )


class Inputs:
    """What networks read: each target's projection, held in memory, or the spectra, streamed."""

    def __init__(
        self, data: Labelled, projections: Sequence[Projection], labels: np.ndarray
    ) -> None:
        self.data, self.labels = data, labels
        parts = ([own(chunk) for own in projections] for chunk in data.chunks())
        self._scores = [*map(np.concatenate, zip(*parts, strict=True))] if projections else []

    def __getitem__(self, rows: np.ndarray) -> list[np.ndarray]:
        return [own[rows] for own in self._scores] or [self.data.spectra[self.data.rows[rows]]]


def _fit_novelty(train: Labelled) -> Novelty:
    sample = train.spectra[train.rows[spread_rows(train.samples, MOST_DESIGN_ROWS)]]
    count = max(min(_NOVELTY_COMPONENTS, train.n_samples // 5, sample.shape[1] - 1), 1)
    axes = principal_components(sample, View(), count).matrix[:, :-1]
    axes = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    novelty = Novelty(axes, sample.mean(axis=0), np.empty(0))
    return replace(novelty, metric=novelty_map(novelty.coordinates(sample)))
