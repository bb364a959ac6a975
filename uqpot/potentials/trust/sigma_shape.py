"""How force σ behaves beyond the errors that set its scale: it bends, and then rises with distance.

docs/uncertainty.md gives the formulas, which the engines apply.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uqpot.potentials.trust.evaluation import Rows

# A twin's difference is partly the shorter fit's own error, so where it is large the first fit's
# error grows more slowly. Held-out frames give the power. They span a narrow range of σ, and the
# lower powers that they can suggest make σ too small far outside it.
_EXPONENTS = np.linspace(0.75, 1, 6)
_TELLING = 0.3  # of the RMS σ: smaller ones, as in perfect crystals, say nothing of large ones
_LARGE_OVER_RMS = 1.6  # the 95th percentile of a Gaussian vector's length


def knees(forces: Rows, elements: Sequence[str]) -> np.ndarray:
    """Each element's RMS epistemic σ, above which σ bends."""
    squares = [forces.epistemic[_rows_of(forces, symbol)] ** 2 for symbol in elements]
    return np.sqrt([each.mean() for each in squares]).clip(1e-12)


def likeliest_exponent(forces: Rows, elements: Sequence[str]) -> float:
    """Of a power law from σ to the RMS error, with a factor for each element."""
    misfit = np.zeros(len(_EXPONENTS))
    for symbol, knee in zip(elements, knees(forces, elements), strict=True):
        own = forces[(forces.element == symbol) & (forces.epistemic > _TELLING * knee)]
        if len(own) and own.error.any():
            variances = own.epistemic ** (2 * _EXPONENTS[:, None])
            factor = np.mean(own.error_lengths**2 / variances, axis=1, keepdims=True)
            misfit += np.log(factor * variances).sum(axis=1)
    return float(_EXPONENTS[::-1][misfit[::-1].argmin()])


def bent(forces: Rows, elements: Sequence[str], exponent: float) -> Rows:
    """A twin's rows, whose epistemic variance is the same along each axis."""
    knee = dict(zip(elements, knees(forces, elements), strict=True))
    above = np.maximum(forces.epistemic / [knee[symbol] for symbol in forces.element], 1)
    epistemic = forces.epistemic * above ** (exponent - 1)
    variances = forces.sigma**2 - (forces.epistemic**2 - epistemic**2)[:, None] / 3
    return replace(forces, sigma=np.sqrt(variances), epistemic=epistemic)


def rise(
    forces: Rows, elements: Sequence[str], scales: np.ndarray, large_forces: np.ndarray
) -> dict[str, np.ndarray]:
    """From rows with raw σ. Far from the data, σ levels off at the RMS force. Where doubt reaches
    1, errors were near the geometric mean of that force and the error inside the data."""
    inside = np.sqrt([np.mean(forces.sigma_lengths[_rows_of(forces, s)] ** 2) for s in elements])
    ceilings = large_forces / _LARGE_OVER_RMS / scales
    return {"ceilings": ceilings, "rises": np.sqrt(np.minimum(inside / ceilings, 1))}


def _rows_of(forces: Rows, symbol: str) -> np.ndarray:
    """An element that no held-out frame has goes by all the others."""
    own = forces.element == symbol
    return own if own.any() else ~own
