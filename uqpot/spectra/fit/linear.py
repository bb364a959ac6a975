"""Principal components of each preprocessing of the spectra, the choice among them, and PLS."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.signal import savgol_coeffs
from sklearn.cross_decomposition import PLSRegression
from sklearn.utils.extmath import randomized_svd

from uqpot.spectra.data.samples import Labelled, folds, spread_rows
from uqpot.spectra.parameters import Projection, standard_normal_variate

FOLDS = 5
MOST_DESIGN_ROWS = 3000  # on which choices are made; the final fits take every row
_MOST_COMPONENTS, _MOST_LATENT = 150, 30
_WINDOW, _FEWEST_FOR_SLOPES = 11, 50  # channels
_WORTHWHILE = 0.97  # A more elaborate choice must bring the error down to this share.


class View(NamedTuple):
    snv: bool = False
    slope: bool = False  # Savitzky-Golay's first derivative
    scaled: bool = False  # each channel to unit variance

    def __str__(self) -> str:
        steps = zip(("SNV", "first derivative", "unit variance"), self, strict=True)
        return ", ".join(name for name, taken in steps if taken) or "none"


@dataclass(frozen=True)
class LinearFit:
    """Of one target."""

    view: View
    basis: Projection  # from a spectrum to its principal components
    scores: np.ndarray  # of every training row
    pls_view: View
    n_latent: int
    pls: Projection
    design: np.ndarray  # the rows on which it was chosen,
    fold: np.ndarray  # their folds,
    held_out: np.ndarray  # and PLS's prediction for each when its fold was left out


Judge = Callable[[np.ndarray, np.ndarray, np.ndarray], float]  # RMSE of scores, labels and folds


def fit_linear(data: Labelled, choose_view: bool, seed: int, judge: Judge) -> list[LinearFit]:
    """For each target, PLS and the network each take the view that cross-validates best for it."""
    designs = [np.flatnonzero(known) for known in data.known.T]
    designs = [rows[spread_rows(data.samples[rows], MOST_DESIGN_ROWS)] for rows in designs]
    assigned = [folds(data.samples[rows], FOLDS, seed) for rows in designs]
    sample = data.spectra[data.rows[spread_rows(data.samples, MOST_DESIGN_ROWS)]]
    views = [View(*steps) for steps in product((False, True), repeat=3)]
    if not choose_view or sample.shape[1] < _FEWEST_FOR_SLOPES:
        views = [View(), View(scaled=True)][: 1 + choose_view]
    least = np.full((2, len(designs)), np.inf)
    for_network: dict[int, tuple] = {}
    for_pls: dict[int, tuple] = {}
    for view in sorted(views, key=sum):
        basis = principal_components(sample, view, _MOST_COMPONENTS)
        scores = np.concatenate([basis(chunk) for chunk in data.chunks()])
        for k, (rows, fold) in enumerate(zip(designs, assigned, strict=True)):
            labels, known = data.labels[:, k], data.known[:, k]
            error = judge(scores[rows], labels[rows], fold) if len(views) > 1 else 0.0
            if error < _WORTHWHILE * least[0, k]:
                least[0, k], for_network[k] = error, (view, basis, scores)
            paths = _cross_validated(scores[rows], labels[rows], fold)
            errors = np.sqrt(np.mean((paths - labels[rows, None]) ** 2, axis=0))
            count = 1 + int(np.argmax(errors <= 1.01 * errors.min()))
            if errors[count - 1] < _WORTHWHILE * least[1, k]:
                least[1, k] = errors[count - 1]
                pls = basis.then(_pls(scores[known], labels[known], count)[-1:])
                for_pls[k] = view, count, pls, rows, fold, paths[:, count - 1]
    return [LinearFit(*for_network[k] + for_pls[k]) for k in range(len(designs))]


def principal_components(sample: np.ndarray, view: View, most: int) -> Projection:
    """All but SNV is linear, and so folds into one matrix."""
    width = sample.shape[1]
    steps = sparse.identity(width, format="csr")
    if view.slope:
        taps = savgol_coeffs(_WINDOW, 2, deriv=1, use="dot")
        steps = sparse.diags(list(taps), range(_WINDOW), (width - _WINDOW + 1, width), "csr")
    viewed = (standard_normal_variate(sample) if view.snv else sample) @ steps.T
    mean, std = viewed.mean(axis=0), viewed.std(axis=0)
    # The floor keeps a dead channel's rounding error from being magnified.
    scale = 1 / (std + 1e-3 * std.mean() + 1e-300) if view.scaled else np.ones_like(std)
    viewed = (viewed - mean) * scale
    _, sizes, axes = randomized_svd(viewed, min(most, *viewed.shape), n_iter=3, random_state=0)
    unit = np.sqrt(np.sum(sizes**2) / len(sample)) or 1.0
    axes = axes[: max(np.sum(sizes > 1e-6 * sizes[0]), 1)] * scale / unit
    return Projection(view.snv, np.column_stack([axes @ steps, -axes @ mean]))


def _cross_validated(scores: np.ndarray, labels: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """(rows, latent variables)"""
    count = max(min(_MOST_LATENT, scores.shape[1], len(labels) // 3), 1)
    paths = np.empty((len(labels), count))
    for left_out in (fold == k for k in np.unique(fold)):
        rows = _pls(scores[~left_out], labels[~left_out], count)
        paths[left_out] = scores[left_out] @ rows[:, :-1].T + rows[:, -1]
    return paths


def _pls(scores: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Weights and a bias, for each number of latent variables up to ``count``."""
    weights = np.zeros((count, scores.shape[1]))
    if (possible := min(count, len(labels) - 1)) and labels.std() > 0:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "[yY] residual is constant")
            pls = PLSRegression(possible, scale=False).fit(scores, labels / labels.std())
        weights[:possible] = (pls.x_rotations_ * pls.y_loadings_).T * labels.std()
    weights = weights.cumsum(axis=0)
    return np.column_stack([weights, labels.mean() - weights @ scores.mean(axis=0)])
