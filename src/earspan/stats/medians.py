"""A layer's medians, with intervals and tests that allow for the noise that its units share.

Every unit of a run has the same jackknife groups. A draw gives each group a random weight, moves
all units by their parts in it, and takes the median again: a multiplier bootstrap. Groups are
taken to be independent, and units need not be.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtr, stdtrit

from earspan.stats.adaptation import ranked_index
from earspan.stats.crossings import Array, crossing
from earspan.stats.ranks import median
from earspan.stats.ratios import Estimate
from earspan.stats.windows import Windows

DRAWS = 501
REACH_ERROR = 0.07  # in frames: the deviation, over many shapes, that reading between them leaves
# A bend or noise alone makes one side of a layer's curve up to this much flatter than its units'.
USUAL_FLATTENING, MOST_FLATTENING = 1.25, 4.0
# A unit's error is allowed for at its worst, which makes a median's draws spread too widely.
# But a curve that turns this many times flatter just past its crossing has a knee that they miss.
INTERVAL_SCALES, KNEES = (0.85, 1.5), (2, 4)
NEAR_THRESHOLD = 0.1  # farther above it, a curve flattens only because it nears 1
Units = slice | NDArray[np.intp]


@dataclass(frozen=True)
class Median:
    value: float
    """NaN of no units, and -inf or inf where it falls among units out of range."""
    draws: Array
    """[draw], within `bounds`. Runs that heard the same segments move together in each draw."""
    freedom: float
    method_error: float = 0.0
    """A standard deviation for what the method leaves, which no draw shows."""
    bounds: tuple[float, float] = (-np.inf, np.inf)
    interval_scale: float = 1.0
    shared_error: float = 0.0
    """A deviation like `method_error`, but one that cancels from a difference."""

    @property
    def sampling_half_width(self) -> float:
        """Of the 95% interval that the segments alone give."""
        return float(stdtrit(self.freedom, 0.975) * self.draws.std())

    def times(self, factor: float) -> "Median":
        """In other units."""
        low, high = self.bounds
        return replace(
            self,
            value=factor * self.value,
            draws=factor * self.draws,
            method_error=factor * self.method_error,
            bounds=(factor * low, factor * high),
            shared_error=factor * self.shared_error,
        )

    def within(self, bounds: tuple[float, float]) -> "Median":
        """With all that lies beyond these narrower bounds out of range."""
        return replace(self, value=float(censored(np.array(self.value), bounds)), bounds=bounds)

    def interval(self) -> Estimate:
        """The value and its 95% interval. An end that passes `bounds` is -inf or inf.

        Each side comes from the draws on that side, since a curve that flattens allows more there.
        """
        t, nearest = stdtrit(self.freedom, 0.975), np.clip(self.value, *self.bounds)
        if np.isinf(self.value) and np.isfinite(nearest):
            # Most draws lie at the range's end, so only their tails say how far it may be inside.
            tails = np.quantile(self.draws, ndtr([-t, t]))
            sampling = np.abs(tails - nearest)
        else:
            spread = self.draws - np.median(self.draws)
            one_sided = np.stack([spread.clip(max=0), spread.clip(min=0)])
            sampling = t * np.sqrt(2 * np.mean(one_sided**2, axis=1))
        method = 1.96 * max(self.interval_scale, 1) * self.method_error  # a bias is not narrowed
        sides = np.hypot(self.interval_scale * sampling, method)
        sides = np.hypot(sides, 1.96 * self.shared_error)
        ends = nearest + [-1, 1] * sides
        low, high = censored(ends, self.bounds).tolist()
        return Estimate(self.value, min(low, self.value), max(high, self.value))


class Difference(NamedTuple):
    difference: float
    """The second less the first. Infinite if one is out of range, and NaN if both are alike so."""
    low: float
    high: float
    p: float


def censored(values: Array, bounds: tuple[float, float]) -> Array:
    """With -inf and inf for values beyond the bounds."""
    return np.select([values < bounds[0], values > bounds[1]], [-np.inf, np.inf], values)


def difference(first: Median, second: Median) -> Difference:
    """A two-sided t test of two medians, paired by draw, within the range that both can measure.

    Noise that the two share cancels from the draws, and noise that they do not adds up, so the
    test holds whether or not they heard the same segments.
    """
    bounds = max(first.bounds[0], second.bounds[0]), min(first.bounds[1], second.bounds[1])
    one, other = censored(np.array([first.value, second.value]), bounds).tolist()
    if np.isnan(other - one):
        return Difference(np.nan, np.nan, np.nan, np.nan)
    # With a median that is out of range taken at the range's end, this is the least it can be.
    least = float(np.clip(other, *bounds) - np.clip(one, *bounds))
    sampling = float((second.draws - first.draws).var())
    variance = sampling + first.method_error**2 + second.method_error**2
    if variance == 0:
        return Difference(other - one, least, least, float(least == 0))

    # Welch's rule for the two sampling errors, and again with the method's, which is known.
    own = np.array([first.draws.var(), second.draws.var()]) + 1e-30
    freedom = own.sum() ** 2 / (own**2 / [first.freedom, second.freedom]).sum()
    freedom = freedom * (variance / sampling) ** 2 if sampling else np.inf
    half_width = float(stdtrit(freedom, 0.975)) * variance**0.5
    low, high = least - half_width, least + half_width
    if np.isinf(other - one):
        low, high = (low, np.inf) if other > one else (-np.inf, high)
    p = 2 * float(stdtr(freedom, -abs(least) / variance**0.5))
    return Difference(other - one, low, high, p)


def window_median(windows: Windows, units: Units) -> Median:
    """The median window of these units, in seconds, with those out of range counted as such."""
    value, bounds = median(windows.ranked[units]), _bounds(windows)
    draws = _medians((windows.extended[units] * _drawn_factors(windows, units)).clip(*bounds))
    method_error = _method_error(windows, units) * float(np.clip(value, *bounds))
    if np.isfinite(value):
        error = float(np.hypot(draws.std(), method_error)) / value
        below, above = _flattening(windows, units, error)
        middle = np.median(draws)
        draws = (middle + (draws - middle) * np.where(draws < middle, below, above)).clip(*bounds)
        method_error *= max(below, above)
    scale = _interval_scale(windows, units)
    shared = float(np.nan_to_num(median((windows.top_error * windows.window)[units])))
    return Median(value, draws, _freedom([windows], units), method_error, bounds, scale, shared)


def adaptation_median(windows: Windows, natural: Windows, units: Units, stretch: float) -> Median:
    """The median adaptation index of these units."""
    bounds = _bounds(windows)
    index = ranked_index(
        windows.ranked[units], natural.ranked[units], stretch=stretch, bounds=bounds
    )
    drawn = (each.ranked[units] * _drawn_factors(each, units) for each in (windows, natural))
    draws = _medians(ranked_index(*drawn, stretch=stretch, bounds=bounds))
    # Errors of method cancel between windows that are equal, and less as they move apart.
    value = median(index)
    method_error = 2 * _method_error(windows, units) * abs(value)
    freedom, scale = _freedom([windows, natural], units), _interval_scale(natural, units)
    return Median(value, draws, freedom, method_error, interval_scale=scale)


def reach_median(
    reach: Array, error: Array, windows: Windows, units: Units, frame: float
) -> Median:
    """The median of these units' `reach`, given each one's standard `error`. No plateau is inf.

    Reach has no groups of its own, so units are taken to share its noise as they share their
    windows'.
    """
    moved = reach + np.nan_to_num(error, posinf=0) * _unit_noise(windows, units)
    bounds = (-np.inf, float(windows.durations[-1]))
    draws = _medians(moved.clip(*bounds))
    return Median(median(reach), draws, _freedom([windows], units), REACH_ERROR * frame, bounds)


def holm(p: Array) -> Array:
    """Holm's (1979) adjustment, for tests that may depend on each other in any way. NaN stays."""
    tested = np.flatnonzero(~np.isnan(p))
    order = tested[np.argsort(p[tested])]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


@lru_cache(maxsize=256)
def _multipliers(microseconds: int, groups: int) -> NDArray[np.float32]:
    """[draw, group], the same in every run that has this duration, and of unit covariance."""
    normal = np.random.default_rng(microseconds).standard_normal((DRAWS, groups))
    orthonormal = np.linalg.qr(normal - normal.mean(0)).Q
    return (orthonormal * DRAWS**0.5).astype(np.float32)


def _unit_noise(windows: Windows, units: Units) -> NDArray[np.float32]:
    """[draw, unit]: standard normal for each unit, and shared between units as their errors are."""
    influence = np.nan_to_num(windows.influence[..., units])
    groups = len(influence)
    by_duration = [_multipliers(round(1e6 * each), groups) for each in windows.durations]
    multipliers = np.stack(by_duration, axis=-1).reshape(DRAWS, -1)
    return multipliers @ influence.reshape(multipliers.shape[1], -1)


def _drawn_factors(windows: Windows, units: Units) -> Array:
    """[draw, unit]: by which each draw multiplies the window."""
    noise = _unit_noise(windows, units)
    leaning = noise + windows.lean[units] * np.abs(noise)
    return np.exp(np.nan_to_num(windows.error[units]) * leaning)


def _flattening(windows: Windows, units: Units, error: float) -> tuple[float, float]:
    """By how much a flat step in the layer's curve widens a relative `error`, below and above.

    A unit's own interval is wide, so its slope can miss a step that decides the median's.
    """
    curve, known = _layer_curve(windows, units), ~np.isnan(windows.ranked[units])
    side = 1.96 * error
    levels = side * np.nanmedian(windows.slope[units][known]) * np.array([-1, 0, 1])
    ends = crossing(windows.durations, np.tile(curve[:, None], 3), levels)
    sides = np.diff(np.log(ends.clip(*_bounds(windows))))
    below, above = (sides / side / USUAL_FLATTENING).clip(1, MOST_FLATTENING).tolist()
    return below, above


def _interval_scale(windows: Windows, units: Units) -> float:
    """From how much flatter the layer's curve is in the gap after the one in which it crosses."""
    curve = _layer_curve(windows, units)
    slopes = np.diff(curve) / np.diff(np.log(windows.durations))
    upper = int(np.argmax(curve >= 0))
    if not 0 < upper < len(slopes) or curve[upper + 1] > NEAR_THRESHOLD:
        return INTERVAL_SCALES[0]
    return float(np.interp(slopes[upper - 1] / max(slopes[upper], 1e-9), KNEES, INTERVAL_SCALES))


def _layer_curve(windows: Windows, units: Units) -> Array:
    """[duration]: the median height over the threshold, of the units that count in the median."""
    known = windows.height[:, units][:, ~np.isnan(windows.ranked[units])]
    return np.median(known, axis=1) if known.size else np.full(len(known), np.nan)


def _medians(draws: Array) -> Array:
    """Over the units of [draw, unit] that have a value."""
    known = draws[:, ~np.isnan(draws[0])]
    return np.median(known, axis=1) if known.size else np.full(DRAWS, np.nan)


def _freedom(estimates: Sequence[Windows], units: Units) -> float:
    """That of a typical unit, since all of them may share one error."""
    return min(float(np.median(each.freedom[units])) for each in estimates)


def _method_error(windows: Windows, units: Units) -> float:
    """That of a typical unit, since units of like windows share it.

    Pooling rounds a corner off. What it does to most units alike is therefore in doubt too.
    """
    parts = windows.method_error, windows.lobe_error, windows.pooling_shift
    error = np.linalg.norm([median(each[units]) for each in parts])
    return float(np.nan_to_num(error))


def _bounds(windows: Windows) -> tuple[float, float]:
    return float(windows.durations[0]), float(windows.durations[-1])
