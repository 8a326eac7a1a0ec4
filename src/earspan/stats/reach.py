"""How far into the past and the future a unit reaches, from the edges of its correlation curve."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from earspan.stats.crossings import Array, crossing

LEVEL = 0.95  # of the plateau
MIDDLE = 0.5  # the share of a curve's top over which its plateau is averaged
NEAR = 1.5  # durations within this factor of the longest are pooled
ROOM = 1.25  # if they are this many times the unit's whole reach
SHORTER = 1.4  # a plateau is judged against a duration this many times shorter
FLAT = 0.05  # by which it may have grown since then
COMPLETE = 0.99  # a correlation that can grow no more


class Span(NamedTuple):
    """One side's reach in seconds, with its 95% interval. Each is [..., unit]."""

    value: Array
    low: Array
    high: Array


class Reach(NamedTuple):
    past: Span
    future: Span
    status: NDArray[np.str_]


def reach(
    durations: Array, lags: Array, curves: NDArray[np.floating], peaks: Array, counts: Array
) -> Reach:
    """`curves` is [duration, lag, unit]. `peaks` and effective `counts` are [duration, unit]."""
    z_errors = (counts - 3).clip(min=1) ** -0.5
    near = np.flatnonzero(durations >= durations[-1] / NEAR)
    edges = [_edges(durations[i], lags, curves[i], peaks[i], z_errors[i]) for i in near]
    past, future = (Span(*np.stack(side, axis=1)) for side in zip(*edges, strict=True))

    roomy = durations[near, None] >= ROOM * (past.value[-1] + future.value[-1])
    roomy &= np.isfinite(past.value) & np.isfinite(future.value)
    roomy[-1] = True
    weights = counts[near].clip(min=1) * roomy
    weights /= weights.sum(0)
    past, future = (_pooled(side, weights, lags[1] - lags[0]) for side in (past, future))

    no_plateau = ~_has_plateau(durations, peaks, z_errors * (1 - peaks**2))
    cut_off = ~(np.isfinite(past.value) & np.isfinite(future.value))
    return Reach(past, future, np.select([no_plateau, cut_off], ["no_plateau", "delayed"], "ok"))


def standard_error(span: Span, frame: float) -> Array:
    """The part of an interval that is noise, from the geometric mean of its sides.

    A side is open where the edge flattens into the plateau, and then counts as twice the other.
    """
    with np.errstate(invalid="ignore"):
        sides = np.stack([span.value - span.low, span.high - span.value])
    shorter, longer = np.sort(sides, axis=0)
    half_width = np.sqrt(shorter * np.where(np.isinf(longer), 2 * shorter, longer))
    return (half_width - frame / 2) / 1.96


def _edges(
    duration: float, lags: Array, curve: NDArray[np.floating], peak: Array, z_error: Array
) -> tuple[Span, Span]:
    """The past and the future reach at one duration, from its `curve` [lag, unit]."""
    measured = ~np.isnan(curve[:, 0])
    lags, curve = lags[measured], curve[measured]
    on_top = curve >= np.minimum(LEVEL * peak, curve.max(0))
    indices = np.arange(len(lags))
    centre = indices @ on_top // on_top.sum(0)
    # The middle of the top gives the plateau with less noise than the peak, which is one lag.
    middle = np.abs(indices[:, None] - centre) <= on_top.sum(0) * MIDDLE / 2
    noise = 2 * z_error * (1 - peak**2)
    plateau = ((curve * middle).sum(0) / middle.sum(0)).clip(peak - noise, peak + noise)
    level = LEVEL * plateau
    uncertainty = 1.96 * z_error * np.hypot(1 - level**2, LEVEL * (1 - plateau**2))

    def rise(values: NDArray[np.floating], counts: NDArray[np.intp], start: float) -> Span:
        edge = _rising(values, counts)
        levels = (level, level - uncertainty, level + uncertainty)
        places, straight = indices.astype(float) + 1, _straightened(edge, plateau)
        steps = np.stack(
            [crossing(places, straight, _straightened(each, plateau)) for each in levels]
        )
        return Span(*np.where(steps > 0, start + (steps - 1) * (lags[1] - lags[0]), -np.inf))

    after_onset = rise(curve, centre + 1, lags[0])
    before_offset = rise(curve[::-1], len(lags) - centre, duration - lags[-1])
    return after_onset, before_offset


def _rising(curve: NDArray[np.floating], counts: NDArray[np.intp]) -> Array:
    """The rising curve nearest to each unit's first `counts` values of [lag, unit], then NaN.

    An edge only rises in truth. The fit averages the plateau's noise, so a dip there moves nothing.
    """
    edges = np.full(curve.shape[::-1], np.nan)
    for edge, values, count in zip(edges, curve.T, counts.tolist(), strict=True):
        edge[:count] = isotonic_regression(values[:count]).x
    return edges.T


def _straightened(correlations: Array, plateau: Array) -> Array:
    """An edge meets its plateau as a parabola does, so it is straight in the root of the gap."""
    gap = correlations - plateau
    return np.sign(gap) * np.sqrt(np.abs(gap))


def _pooled(spans: Span, weights: Array, frame: float) -> Span:
    """The weighted mean of independent spans [duration, unit]."""
    with np.errstate(invalid="ignore"):
        value, low, high = (np.where(weights > 0, each, 0) for each in spans)
        below = np.linalg.norm(weights * (value - low), axis=0)
        above = np.linalg.norm(weights * (high - value), axis=0)
        mean = (weights * value).sum(0)
        # Between frames the curve is only known to rise.
        return Span(mean, mean - below - frame / 2, mean + above + frame / 2)


def _has_plateau(durations: Array, peaks: Array, errors: Array) -> NDArray[np.bool_]:
    """A flat top is not enough: a long window gives one too, at a height that still grows."""
    complete = peaks[-1] >= COMPLETE
    shorter = np.flatnonzero(durations <= durations[-1] / SHORTER)
    if not len(shorter):
        return complete
    growth = peaks[-1] - peaks[shorter[-1]]
    noise = np.hypot(errors[-1], errors[shorter[-1]]).clip(max=FLAT)
    return complete | ((growth <= FLAT * peaks[-1] + noise) & (peaks[-1] > 0.5))
