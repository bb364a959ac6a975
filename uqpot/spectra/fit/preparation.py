"""What every fit to one training set shares: scaling, the linear fits, and novelty."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from uqpot.spectra.data.dataset import Dataset
from uqpot.spectra.data.samples import Labelled, spread_rows
from uqpot.spectra.fit import features
from uqpot.spectra.fit.linear import (
    MOST_DESIGN_ROWS,
    LinearFit,
    View,
    fit_linear,
    principal_components,
)
from uqpot.spectra.parameters import Fit, Novelty, Parameters
from uqpot.spectra.settings import SpectralSettings
from uqpot.uq.whitening import novelty_map

_NOVELTY_COMPONENTS = 15


@dataclass(frozen=True)
class Prepared:
    """Networks predict (label − centre) / unit. Arrays and lists go by target."""

    data: Dataset
    centres: np.ndarray
    units: np.ndarray
    linear: list[LinearFit]
    novelty: Novelty

    def parameters(self, fits: tuple[Fit, ...]) -> Parameters:
        chosen = {
            name: {
                "preprocessing": str(fit.view),
                "pls_preprocessing": str(fit.pls_view),
                "pls_components": fit.n_latent,
            }
            for name, fit in zip(self.data.targets, self.linear, strict=True)
        }
        return Parameters(
            self.data.wavelengths,
            self.data.chemcam,
            self.data.targets,
            self.centres,
            self.units,
            tuple(fit.pls for fit in self.linear),
            fits,
            self.novelty,
            np.ones(len(self.data.targets)),
            {"chosen": chosen},
        )


def prepare(data: Dataset, settings: SpectralSettings) -> Prepared:
    train, judge = data.train, partial(features.judge, settings=settings)
    # The paper scales its targets and does not centre them.
    centres = np.nanmean(train.labels, axis=0) * (settings.network_kind != "chemcam")
    spreads = np.nanstd(train.labels, axis=0)
    linear = fit_linear(train, settings.preprocessing == "auto", settings.seed, judge)
    return Prepared(data, centres, np.where(spreads > 0, spreads, 1.0), linear, _fit_novelty(train))


def _fit_novelty(train: Labelled) -> Novelty:
    sample = train.spectra[train.rows[spread_rows(train.samples, MOST_DESIGN_ROWS)]]
    count = max(min(_NOVELTY_COMPONENTS, train.n_samples // 5, sample.shape[1] - 1), 1)
    axes = principal_components(sample, View(), count).matrix[:, :-1]
    axes = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    novelty = Novelty(axes, sample.mean(axis=0), np.empty(0))
    return replace(novelty, metric=novelty_map(novelty.coordinates(sample)))
