"""What the networks of one fit read, and the design that cross-validation chose for them."""

from dataclasses import dataclass

import numpy as np

from uqpot.spectra.data.samples import Labelled
from uqpot.spectra.fit import features
from uqpot.spectra.fit.preparation import Prepared
from uqpot.spectra.parameters import Projection, affine
from uqpot.spectra.settings import SpectralSettings


@dataclass(frozen=True)
class Rows:
    """Each target's projection of some spectra, held in memory; or the spectra, streamed."""

    data: Labelled
    labels: np.ndarray  # standardised
    scores: list[np.ndarray]  # none, for a trunk

    def __getitem__(self, rows: np.ndarray) -> list[np.ndarray]:
        return [own[rows] for own in self.scores] or [self.data.spectra[self.data.rows[rows]]]


@dataclass(frozen=True)
class Inputs:
    """Lists and tuples go by target."""

    maps: list[np.ndarray]  # from principal components to a network's inputs
    projections: tuple[Projection, ...]  # from spectra to those; none, for a trunk
    train: Rows
    watched: Rows  # the held-out spectra, or else ``train``
    designs: list[features.Design]  # none, but for random features


def network_inputs(prepared: Prepared, settings: SpectralSettings) -> Inputs:
    data, linear, kind = prepared.data, prepared.linear, settings.network_kind
    maps = [features.half_whitening(fit.scores, settings.scores) for fit in linear]
    pairs = list(zip(linear, maps, strict=True))
    projections = () if kind == "chemcam" else tuple(fit.basis.then(own) for fit, own in pairs)

    def rows(part: Labelled) -> Rows:
        chunks = ([own(chunk) for own in projections] for chunk in part.chunks())
        scores = [*map(np.concatenate, zip(*chunks, strict=True))] if projections else []
        return Rows(part, (part.labels - prepared.centres) / prepared.units, scores)

    train = rows(data.train)
    designs = [
        features.choose(affine(own, fit.scores), labels, fit, settings)
        for (fit, own), labels in zip(pairs, train.labels.T, strict=True)
        if kind == "random-features"
    ]
    watched = train if data.held_out is None else rows(data.held_out)
    return Inputs(maps, projections, train, watched, designs)
