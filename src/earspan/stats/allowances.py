"""The errors of a window that no number of units or segments takes away. Arrays are [unit]."""

import numpy as np

from earspan.stats.crossings import Array

# The standard deviation, over windows of many shapes, of the error that reading a peak leaves in
# the correlation. It is the first where a few events carry a unit's variance, which sharpens the
# top, and the second from half of a Gaussian unit's events on.
PEAK_ERRORS, GAUSSIAN_SHARES = (0.005, 0.002), (0, 0.5)
GAIN_ERROR = 0.5  # and this share of any gain, which shows a top that is hard to read
# A rare event agrees between contexts only at the very top, which can then be sharper than the lags
# that are read together. That lengthens any window by about this many seconds.
TOP_ERRORS, RARE_SHARES = (0.002, 0), (0.1, 0.25)
# A curve may have a corner between two durations. Midway, a window's relative error is this times
# the square of the gap between their logarithms.
GAP_ERROR = 0.16
# A curve that steepens has reached a second lobe of the window, and is sure to have corners.
# From the one shape to the other, it adds up to this times the gap.
LOBE_ERROR, STEEP_SHAPES = 0.2, (1.2, 2.5)


def method_error(
    durations: Array, window: Array, *, gain: Array, slope: Array, gaussian_share: Array
) -> Array:
    """The deviation of the relative error from reading peaks, and from reading between them.

    The keywords are those of the curve where it crosses. `slope` is over log duration.
    """
    gap, midway = _gaps(durations, window)
    reading_error = np.interp(gaussian_share, GAUSSIAN_SHARES, PEAK_ERRORS)
    peak_error = np.hypot(reading_error, GAIN_ERROR * gain)
    return np.hypot(peak_error / slope, GAP_ERROR * gap**2 * midway)


def lobe_error(durations: Array, window: Array, *, shape: Array) -> Array:
    """More of it, for a curve whose `shape` below the crossing steepens."""
    gap, midway = _gaps(durations, window)
    return LOBE_ERROR * np.interp(shape, STEEP_SHAPES, [0, 1]) * gap * midway


def top_error(window: Array, *, gaussian_share: Array) -> Array:
    """More of it, for a unit whose variance lies in rare events."""
    return np.interp(gaussian_share, RARE_SHARES, TOP_ERRORS) / window


def _gaps(durations: Array, window: Array) -> tuple[Array, Array]:
    """The gap that holds each window, and a weight that is 1 midway and 0 at a duration."""
    upper = durations.searchsorted(window).clip(1, len(durations) - 1)
    gap = np.log(durations[upper] / durations[upper - 1])
    along = np.log(window / durations[upper - 1]) / gap
    return gap, 4 * along * (1 - along)
