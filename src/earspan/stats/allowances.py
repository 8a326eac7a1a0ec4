"""The errors of a window that no number of units or segments takes away. Arrays are [unit]."""

import numpy as np

from earspan.stats.crossings import Array

# The standard deviation, over windows of many shapes, of the error that reading a peak leaves in
# the correlation.
PEAK_ERROR = 0.002
GAIN_ERROR = 0.5  # and this share of any gain, which shows a top that is hard to read
# A curve may have a corner between two durations. Midway, a window's relative error is this times
# the square of the gap between their logarithms.
GAP_ERROR = 0.16
# A curve that steepens has reached a second lobe of the window, and is sure to have corners.
# From the one shape to the other, it adds up to this times the gap.
LOBE_ERROR, STEEP_SHAPES = 0.2, (1.2, 2.5)


def method_error(durations: Array, window: Array, *, gain: Array, slope: Array) -> Array:
    """The deviation of the relative error from reading peaks, and from reading between them.

    `gain` and `slope`, which is over log duration, are those of the curve where it crosses.
    """
    gap, midway = _gaps(durations, window)
    peak_error = np.hypot(PEAK_ERROR, GAIN_ERROR * gain)
    return np.hypot(peak_error / slope, GAP_ERROR * gap**2 * midway)


def lobe_error(durations: Array, window: Array, *, shape: Array) -> Array:
    """More of it, for a curve whose `shape` below the crossing steepens."""
    gap, midway = _gaps(durations, window)
    return LOBE_ERROR * np.interp(shape, STEEP_SHAPES, [0, 1]) * gap * midway


def _gaps(durations: Array, window: Array) -> tuple[Array, Array]:
    """The gap that holds each window, and a weight that is 1 midway and 0 at a duration."""
    upper = durations.searchsorted(window).clip(1, len(durations) - 1)
    gap = np.log(durations[upper] / durations[upper - 1])
    along = np.log(window / durations[upper - 1]) / gap
    return gap, 4 * along * (1 - along)
