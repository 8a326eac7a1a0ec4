"""Letting neighbouring durations lend each other their segments."""

import numpy as np
from numpy.typing import NDArray

from earspan.stats.crossings import Array, bracket

BANDWIDTHS = np.array([0, 0.12, 0.16, 0.2, 0.25, 0.32, 0.4, 0.5, 0.6])  # in log duration
FIRST_LOOK = 0.32  # the bandwidth at which a curve's slope is judged


def smoother(durations: Array, segments: NDArray[np.int64], bandwidth: float) -> Array:
    """The matrix of a local quadratic fit over log duration, weighted by segment count."""
    if bandwidth == 0:
        return np.eye(len(durations))
    distance = np.log(durations / durations[:, None]) / bandwidth
    roots = np.sqrt(segments * np.exp(-(distance**2) / 2))
    basis = roots[..., None] * distance[..., None] ** np.arange(3)
    return np.linalg.pinv(basis, rcond=1e-10)[:, 0] * roots


def bandwidths(
    durations: Array, segments: NDArray[np.int64], peaks: Array, variance: Array, threshold: float
) -> Array:
    """For each unit, the one of `BANDWIDTHS` nearest to four times its window's relative error.

    Bias then fades faster than noise. A steep curve, which has a sharp bend, is hardly pooled,
    and a shallow one is pooled widely. `peaks` and the `variance` of their z are [duration, unit].
    """
    curves = smoother(durations, segments, FIRST_LOOK) @ peaks
    upper = bracket(curves, threshold).upper
    ends = np.stack([upper - 1, upper])
    rise = np.diff(np.take_along_axis(curves, ends, 0), axis=0)[0]
    slope = np.maximum(rise, 1e-6) / np.diff(np.log(durations))[upper - 1]
    # Fisher's z is wild where a peak is all but 1, though the peak itself is not.
    peak_variance = variance * (1 - peaks**2) ** 2
    error = np.sqrt(np.take_along_axis(peak_variance, ends, 0).mean(0))
    return BANDWIDTHS[np.abs(BANDWIDTHS[:, None] - np.minimum(4 * error / slope, 1)).argmin(0)]
