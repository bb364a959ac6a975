"""How fast a mean square grows with time, as in Einstein's relations for diffusion and for heat.

The slope between a lag and its double leaves out the constant that fast motion adds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uqpot.properties.dynamics.estimates import FEWEST_INDEPENDENT, Estimate, mean_of

_ORIGINS = 6  # in a lag. Closer ones say nothing new.
_AGREEMENT = 2.5, 0.05  # errors, and a share of the slope


class Slope(NamedTuple):
    lag: int  # rows of a path
    square: float  # the mean square of a move over that lag
    square_error: float
    value: float  # its growth in one row
    error: float


def moves(path: np.ndarray, lag: int) -> tuple[np.ndarray, np.ndarray]:
    """Over the lag and over twice that, from the same origins."""
    step, end = max(lag // _ORIGINS, 1), len(path) - 2 * lag
    origins = path[:end:step]
    return path[lag : end + lag : step] - origins, path[2 * lag :: step] - origins


def slope_at(paths: Sequence[np.ndarray], lag: int) -> Slope:
    """Each path is (times, walkers, 3). The error is the larger of that among the origins and that
    among the walkers, since either can miss what the other sees."""
    squares = [[np.einsum("twa,twa->tw", d, d, dtype=float) for d in moves(p, lag)] for p in paths]
    slopes = [(far - near) / lag for near, far in squares]
    over_time = mean_of(np.concatenate([each.mean(axis=1) for each in slopes]))
    walkers = np.concatenate([each.mean(axis=0) for each in slopes])
    among_walkers = walkers.std() / len(walkers) ** 0.5 * (len(walkers) >= FEWEST_INDEPENDENT)
    error = max(float(over_time.error), among_walkers)
    square = mean_of(np.concatenate([near.mean(axis=1) for near, _ in squares]))
    return Slope(lag, float(square.value), float(square.error), float(over_time.value), error)


def lags_within(n_rows: float, first: int = 1) -> list[int]:
    """Each is twice the last, and twice the longest fits in ``n_rows``."""
    return [first * 2**k for k in range(max(int(n_rows / first), 1).bit_length() - 1)]


def holds_on(slope: Slope, later: Sequence[Slope]) -> bool:
    errors, share = _AGREEMENT
    return all(
        abs(each.value - slope.value) < errors * each.error + share * slope.value for each in later
    )


def with_member(own: Slope, member: Slope | None, scale: float, usual: float) -> Estimate:
    """``usual`` is the share by which such a model usually misses such a result."""
    shift = member.value - own.value if member else 0.0
    noise = np.hypot(own.error, member.error) if member else 1e3 * abs(own.value)
    arrays = own.value, own.error, [scale * shift], [scale * noise], usual * abs(own.value)
    return Estimate(*map(np.array, arrays))
