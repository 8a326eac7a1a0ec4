"""From peak correlations by duration to windows, their intervals and their status."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

Array = NDArray[np.float64]

STATUSES = ("ok", "below_range", "above_range", "constant", "sparse", "delayed", "not_finite")
FEWEST_EVENTS = 8
LAG_CHOICE = 0.3  # the error of a peak's lag, in standard errors of the peak; set on known filters
BANDWIDTHS = np.array([0, 0.12, 0.16, 0.2, 0.25, 0.32, 0.4, 0.5, 0.6])  # in log duration
FIRST_LOOK = 5  # the bandwidth at which a curve's slope is judged


@dataclass(frozen=True)
class Peaks:
    """All that the estimate needs from a run. Arrays are [duration, unit] unless said."""

    durations: Array
    """[duration], in seconds."""
    segments: NDArray[np.int64]
    """[duration]."""
    peak: Array
    deviation: Array
    """[group, duration, unit]: jackknife deviations of the peak's Fisher z."""
    events: Array
    at_edge: NDArray[np.bool_]
    """Whether the correlation is still near its top at the first or last lag."""
    constant: NDArray[np.bool_]
    """[unit]."""
    not_finite: NDArray[np.bool_]
    """[unit]."""
    delayed: NDArray[np.bool_]
    """[unit]: what the probe saw."""
    lag_step: Array
    """[unit], in seconds."""


@dataclass(frozen=True)
class Windows:
    """Arrays [unit], in seconds. Windows and intervals are NaN unless the status is ok."""

    window: Array
    low: Array
    high: Array
    status: NDArray[np.str_]
    weights: Array
    """[duration, unit]: how much each duration counts at the crossing."""
    errors: NDArray[np.float32]
    """[group, duration, unit]: each group's part in the window's error. Squares sum to one."""

    @property
    def half_width(self) -> Array:
        return (self.high - self.low) / 2 / self.window


def crossing(durations: Array, curves: Array, level: float | Array) -> Array:
    """Where each of [duration, unit] first reaches `level`: 0 if at once, infinite if never."""
    reached = curves >= level
    upper, fraction = _bracket(curves, level)
    between = durations[upper - 1] + fraction * np.diff(durations)[upper - 1]
    return np.where(reached[0], 0, np.where(reached.any(0), between, np.inf))


def estimate_windows(peaks: Peaks, threshold: float, *, pooled: bool) -> Windows:
    """Interpolate each unit's window, with a 95% interval.

    The interval runs between the points where the curve crosses the threshold less and plus its
    own uncertainty there, so it is lopsided where the curve flattens, and may be open-ended.
    """
    durations, units = peaks.durations, np.arange(peaks.peak.shape[1])
    variance = np.square(peaks.deviation, dtype=float).sum(0)
    smoothers = np.stack([smoother(durations, peaks.segments, each) for each in BANDWIDTHS])
    choice = np.zeros(len(units), int)
    if pooled:
        choice = _bandwidths(peaks, smoothers[FIRST_LOOK], variance, threshold)
    curves = np.empty(peaks.peak.shape)
    for index, matrix in enumerate(smoothers):
        curves[:, choice == index] = matrix @ peaks.peak[:, choice == index]

    window = crossing(durations, curves, threshold)
    upper, fraction = _bracket(curves, threshold)
    weights = (1 - fraction) * smoothers[choice, upper - 1].T + fraction * smoothers[
        choice, upper
    ].T
    leverage = weights * (1 - curves**2)
    shares = leverage**2 * variance + 1e-30
    # A variance that rests on few events is itself uncertain.
    own_freedom = np.clip(peaks.events / 4, 3, len(peaks.deviation) - 1)
    freedom = shares.sum(0) ** 2 / (shares**2 / own_freedom).sum(0)
    # Choosing a lag errs alike at every duration, so pooling does not shrink this part.
    choosing = LAG_CHOICE * np.abs((leverage * np.sqrt(variance)).sum(0))
    reach = (stdtrit(freedom, 0.975) * np.sqrt(shares.sum(0)) + choosing) / (1 - threshold**2)
    low, high = (
        crossing(durations, curves, np.tanh(np.arctanh(threshold) + sign * reach))
        for sign in (-1, 1)
    )

    # A window of few frames reads up to 8% long, because no frame falls on its peak.
    low = low / (1 + 0.08 * np.clip((5 - window / peaks.lag_step) / 3, 0, 1))

    below, above = window == 0, np.isinf(window)
    ends = np.stack([np.where(above, upper, upper - 1), np.where(below, 0, upper)])
    events = peaks.events[ends, units]
    # A Gaussian unit has a third as many events as segments.
    bursty = events < peaks.segments[ends] / 12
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
    status = np.select(list(verdicts.values()), list(verdicts), "ok")
    window, low, high = (np.where(status == "ok", each, np.nan) for each in (window, low, high))
    errors = peaks.deviation * (leverage / np.sqrt(shares.sum(0))).astype(np.float32)
    return Windows(window, low, high, status, weights, errors)


def smoother(durations: Array, segments: NDArray[np.int64], bandwidth: float) -> Array:
    """The matrix of a local quadratic fit over log duration, weighted by segment count."""
    if bandwidth == 0:
        return np.eye(len(durations))
    distance = np.log(durations / durations[:, None]) / bandwidth
    roots = np.sqrt(segments * np.exp(-(distance**2) / 2))
    basis = roots[..., None] * distance[..., None] ** np.arange(3)
    return np.linalg.pinv(basis, rcond=1e-10)[:, 0] * roots


def _bracket(curves: Array, level: float | Array) -> tuple[NDArray[np.intp], Array]:
    """The index just past the first crossing, and how far the crossing lies towards it."""
    reached = curves >= level
    upper = np.where(reached.any(0), reached.argmax(0), len(curves) - 1).clip(min=1)
    before, after = np.take_along_axis(curves, np.stack([upper - 1, upper]), 0)
    return upper, ((level - before) / np.maximum(after - before, 1e-12)).clip(0, 1)


def _bandwidths(peaks: Peaks, matrix: Array, variance: Array, threshold: float) -> NDArray[np.intp]:
    """Pool over four times a window's own uncertainty, so that bias fades faster than noise.

    A steep curve, which has a sharp bend, is then hardly pooled; a shallow one is pooled widely.
    """
    curves = matrix @ peaks.peak
    upper, _ = _bracket(curves, threshold)
    ends = np.stack([upper - 1, upper])
    rise = np.diff(np.take_along_axis(curves, ends, 0), axis=0)[0]
    slope = np.maximum(rise, 1e-6) / np.diff(np.log(peaks.durations))[upper - 1]
    error = np.sqrt(np.take_along_axis(variance, ends, 0).mean(0)) * (1 - threshold**2)
    return np.abs(BANDWIDTHS[:, None] - np.minimum(4 * error / slope, 1)).argmin(0)
