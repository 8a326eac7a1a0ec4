"""From peak correlations by duration to windows, their intervals and their status."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from earspan.stats import allowances
from earspan.stats.crossings import Array, bracket, crossing, crossing_weights, shape_below
from earspan.stats.pooling import bandwidths, smoother

STATUSES = ("ok", "below_range", "above_range", "constant", "sparse", "delayed", "not_finite")
FEWEST_EVENTS = 8
LEAST_SLOPE = 0.1  # over log duration. A curve that seems flatter is mostly noise
# The jackknife holds the lag fixed. Choosing it makes errors larger by these factors, for a
# Gaussian unit and for one whose lag a few events decide.
LAG_CHOICE = (1.2, 1.3)


@dataclass(frozen=True)
class Peaks:
    """All that the estimate needs from a run. Arrays are [duration, unit] unless said."""

    durations: Array
    """[duration], in seconds."""
    segments: NDArray[np.int64]
    """[duration]."""
    peak: Array
    gain: Array
    """The part of the peak that the unit's layer added. See `layer_shortfall`."""
    deviation: Array
    """[group, duration, unit]: jackknife deviations of the peak's Fisher z."""
    events: Array
    """How many segments in effect carry the unit's variance: a third of them if it is Gaussian."""
    at_edge: NDArray[np.bool_]
    """Whether the correlation is still near its top at the first or last lag."""
    constant: NDArray[np.bool_]
    """[unit]."""
    not_finite: NDArray[np.bool_]
    """[unit]."""
    delayed: NDArray[np.bool_]
    """[unit]: what the probe saw."""


@dataclass(frozen=True)
class Windows:
    """Arrays are [unit], in seconds. Windows and intervals are NaN unless the status is ok."""

    durations: Array
    """[duration]."""
    height: Array
    """[duration, unit]: the unpooled peaks, less the threshold."""
    slope: Array
    """Of the curve over log duration, as a mean over the unit's own interval."""
    window: Array
    low: Array
    high: Array
    status: NDArray[np.str_]
    extended: Array
    """The window, or for a unit out of range, where its curve would cross if it went on."""
    error: Array
    """The standard error of the window's logarithm, from the segments that were drawn."""
    lean: Array
    """The share by which that error is larger above the window, and smaller below it."""
    freedom: Array
    """The degrees of freedom of that error."""
    method_error: Array
    """The deviation of the relative error that more segments would leave as it is."""
    lobe_error: Array
    """More of it where the curve steepens. One unit's is mostly noise, but their median is not."""
    top_error: Array
    """More of it for rare events. It has one sign in every run, so no difference holds it."""
    pooling_shift: Array
    """The logarithm of the window over the one that the unpooled peaks give."""
    upper: NDArray[np.intp]
    """The index of the duration just past the crossing, or of the nearest end."""
    leverage: Array
    """[duration, unit]: how far the curve moves at the crossing with each peak's Fisher z."""
    influence: NDArray[np.float32]
    """[group, duration, unit]: each group's part in the error. Their squares sum to one."""

    @property
    def half_width(self) -> Array:
        """Of the interval, as a share of the window."""
        return (self.high - self.low) / 2 / self.window

    @property
    def ranked(self) -> Array:
        """The windows, with -inf and inf for units out of range, so that they count in medians."""
        outside = [self.status == "below_range", self.status == "above_range"]
        return np.select(outside, [-np.inf, np.inf], self.window)


def estimate_windows(
    peaks: Peaks, threshold: float, *, pooled: bool, origin: float | None
) -> Windows:
    """Interpolate each unit's window, with a 95% interval.

    The interval runs between the points where the curve crosses the threshold less and plus its
    own uncertainty there, so it is lopsided where the curve flattens, and may be open-ended.
    Durations must have been measured independently. `origin` is as for `crossing`.
    """
    durations = peaks.durations
    gaussian_share = 3 * peaks.events / peaks.segments[:, None]
    lag_choice = np.interp(gaussian_share, [0, 1], LAG_CHOICE[::-1])
    deviation = peaks.deviation * lag_choice.astype(np.float32)
    variance = np.square(deviation, dtype=float).sum(0)
    curves, weights = _curves_and_weights(peaks, threshold, pooled, origin)
    window = crossing(durations, curves, threshold, origin=origin)

    leverage = weights * (1 - curves**2).clip(min=1e-6)
    shares = leverage**2 * variance + 1e-30
    curve_error = np.sqrt(shares.sum(0))
    # A variance that rests on few events is itself uncertain. Satterthwaite's rule joins them.
    own_freedom = np.clip(peaks.events / 4, 3, len(peaks.deviation) - 1)
    freedom = shares.sum(0) ** 2 / (shares**2 / own_freedom).sum(0)
    t = stdtrit(freedom, 0.975)
    z_margin = t * curve_error / (1 - threshold**2)
    low, high = (
        crossing(durations, curves, np.tanh(np.arctanh(threshold) + side), origin=origin)
        for side in (-z_margin, z_margin)
    )

    upper = bracket(curves, threshold).upper
    status = _status(peaks, upper, window, threshold)
    window = np.where(status == "ok", window, np.nan)
    raw = peaks.peak.astype(float)
    unpooled = crossing(durations, raw, threshold, origin=origin) if pooled else window
    with np.errstate(divide="ignore"):
        below, above = np.log(window / low), np.log(high / window)
        pooling_shift = np.log(window / unpooled.clip(durations[0], durations[-1]))
    influence = deviation * (leverage / curve_error).astype(np.float32)
    error = _mean_side(below, above, np.log(durations[-1] / durations[0])) / t
    with np.errstate(invalid="ignore"):
        lean = np.nan_to_num((above - below) / (above + below))  # none if a side is open
    slope = np.maximum(curve_error / error.clip(min=1e-12), LEAST_SLOPE)
    gain, share = ((weights * each).sum(0) for each in (peaks.gain, gaussian_share))
    method_error = allowances.method_error(
        durations, window, gain=gain, slope=slope, gaussian_share=share
    )
    shape = shape_below(durations, raw, threshold, origin=origin or 0)
    lobe_error = allowances.lobe_error(durations, window, shape=shape)
    top_error = allowances.top_error(window, gaussian_share=share)
    # Noise alone makes one unit's curve steepen, so that counts only where it exceeds the noise.
    allowance = 1.96 * np.sqrt(
        method_error**2 + top_error**2 + (lobe_error**2 - error**2).clip(min=0)
    )
    beyond, end_slope = _extrapolated(durations, curves, upper, threshold)
    outside = (status == "below_range") | (status == "above_range")
    return Windows(
        durations,
        height=raw - threshold,
        slope=slope,
        window=window,
        low=window / np.exp(np.hypot(below, allowance)),
        high=window * np.exp(np.hypot(above, allowance)),
        status=status,
        extended=np.where(outside, beyond, window),
        error=np.where(outside, curve_error / end_slope, error),
        lean=lean,
        freedom=freedom,
        method_error=method_error,
        lobe_error=lobe_error,
        top_error=top_error,
        pooling_shift=pooling_shift,
        upper=upper,
        leverage=leverage,
        influence=influence,
    )


def _curves_and_weights(
    peaks: Peaks, threshold: float, pooled: bool, origin: float | None
) -> tuple[Array, Array]:
    """The peaks after any pooling, and how much each raw peak counts at their crossing."""
    durations, chosen = peaks.durations, np.zeros(peaks.peak.shape[1])
    if pooled:
        variance = np.square(peaks.deviation, dtype=float).sum(0)
        chosen = bandwidths(durations, peaks.segments, peaks.peak, variance, threshold)
    groups = [(chosen == each, smoother(durations, peaks.segments, each)) for each in set(chosen)]
    curves = np.empty(peaks.peak.shape)
    for units, matrix in groups:
        curves[:, units] = matrix @ peaks.peak[:, units]
    weights = crossing_weights(durations, curves, threshold, origin=origin)
    for units, matrix in groups:
        weights[:, units] = matrix.T @ weights[:, units]
    return curves, weights


def _extrapolated(
    durations: Array, curves: Array, upper: NDArray[np.intp], threshold: float
) -> tuple[Array, Array]:
    """Where a line over log duration crosses, from each bracket's nearer end, and its slope."""
    before, after = np.take_along_axis(curves, np.stack([upper - 1, upper]), 0)
    slope = np.maximum((after - before) / np.diff(np.log(durations))[upper - 1], LEAST_SLOPE)
    short = before >= threshold
    start, value = durations[upper - short], np.where(short, before, after)
    return start * np.exp((threshold - value) / slope), slope


def _mean_side(below: Array, above: Array, whole_range: float) -> Array:
    """The mean of an interval's two sides. An open side counts as the other, or as the range."""
    closed = np.minimum(np.minimum(below, above), whole_range)
    return np.where(np.isinf(below + above), closed, (below + above) / 2)


def _status(
    peaks: Peaks, upper: NDArray[np.intp], window: Array, threshold: float
) -> NDArray[np.str_]:
    below, above = window == 0, np.isinf(window)
    units = np.arange(len(window))
    # The two durations that decide each unit: those around its crossing, or the nearest end twice.
    ends = np.stack([np.where(above, upper, upper - 1), np.where(below, 0, upper)])
    events = peaks.events[ends, units]
    bursty = events < peaks.segments[ends] / 12  # a quarter of a Gaussian unit's events
    correlated = peaks.peak[ends, units] > threshold / 2
    cut_off = (peaks.at_edge[ends, units] & correlated).any(0) & ~above
    # A bursty unit may have slept through the probe by chance, so its curves must agree.
    delayed = peaks.delayed & (~bursty.any(0) | ~correlated[0])
    verdicts = {
        "not_finite": peaks.not_finite,
        "constant": peaks.constant,
        "sparse": (bursty & (events < FEWEST_EVENTS)).any(0),
        "below_range": below,
        "delayed": cut_off | delayed,
        "above_range": above,
    }
    return np.select(list(verdicts.values()), list(verdicts), "ok")
