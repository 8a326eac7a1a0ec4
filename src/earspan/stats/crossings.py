"""Where rising curves [point, unit] first reach a level."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

SHAPES = (-1.5, 3.0)  # see `_straightened`
COMPACT = (0.0, 0.5)  # from one shape to the other, a window comes to count as compact
STEEPENING = (1.5, 3.0)  # and between these it ceases to, as one with a second hump does
HIGHEST = 1 - 1e-12


class Bracket(NamedTuple):
    upper: NDArray[np.intp]
    """The point just past the first crossing, or the nearest end if there is none."""
    fraction: Array
    """How far a straight line from the point before has got towards it."""


def bracket(curves: Array, level: float | Array) -> Bracket:
    reached = curves >= level
    upper = np.where(reached.any(0), reached.argmax(0), len(curves) - 1).clip(min=1)
    before, after = np.take_along_axis(curves, np.stack([upper - 1, upper]), 0)
    return Bracket(upper, ((level - before) / np.maximum(after - before, 1e-12)).clip(0, 1))


def crossing(
    points: Array, curves: Array, level: float | Array, *, origin: float | None = None
) -> Array:
    """The point of each first crossing: 0 if it is there at once, and infinite if never.

    It is found on a straight line. Given the `origin`, the duration at which a correlation would
    be 0, it is found on the bend of that correlation.
    """
    upper, fraction = bracket(curves, level)
    if origin is None:
        between = points[upper - 1] + fraction * np.diff(points)[upper - 1]
    else:
        between = origin + _curved_crossing(*_neighbours(points - origin, curves, upper)[1:], level)
    reached = curves >= level
    return np.where(reached[0], 0, np.where(reached.any(0), between, np.inf))


def crossing_weights(points: Array, curves: Array, level: float, *, origin: float | None) -> Array:
    """[point, unit]: raising a point by 1 moves the crossing as lowering the level by this does."""
    upper, fraction = bracket(curves, level)
    units = np.arange(curves.shape[1])
    weights = np.zeros(curves.shape)
    weights[upper - 1, units], weights[upper, units] = 1 - fraction, fraction
    if origin is None:
        return weights

    step = 1e-3
    rows, durations, values = _neighbours(points - origin, curves, upper)
    plain = _curved_crossing(durations, values, level)
    by_level = _curved_crossing(durations, values, level - step) - plain
    usable = (fraction > 0) & (fraction < 1) & (by_level < 0)
    raised = (values + step * each[:, None] for each in np.eye(len(rows)))
    by_points = np.array([_curved_crossing(durations, each, level) - plain for each in raised])
    usable &= by_points.any(0)  # a curve that leaps from under 0 to 1 keeps the straight line's
    weights[:, usable] = 0
    for row, by_point in zip(rows, by_points, strict=True):
        measured = usable & (row >= 0)
        weights[row[measured], units[measured]] += by_point[measured] / by_level[measured]
    return weights


def shape_below(points: Array, curves: Array, level: float, *, origin: float) -> Array:
    """[unit]: how each curve bends on its way up to the level. See `_straightened`."""
    _, durations, values = _neighbours(points - origin, curves, bracket(curves, level).upper)
    with np.errstate(divide="ignore", invalid="ignore"):
        return _shape(durations, values)


def _neighbours(
    points: Array, curves: Array, upper: NDArray[np.intp]
) -> tuple[NDArray[np.intp], Array, Array]:
    """A point below each bracket and its own two, [3, unit]: their rows, places and values.

    Row -1 is the origin. A point is passed over if it lies too near the bracket to say anything
    of the bend.
    """
    places = np.append(points, 0)
    latest = places[upper - 1] - (places[upper] - places[upper - 1]) / 4
    rows = np.stack([points.searchsorted(latest, side="right") - 1, upper - 1, upper])
    values = np.where(rows < 0, 0, np.take_along_axis(curves, rows, 0))
    return rows, places[rows], values


def _curved_crossing(durations: Array, values: Array, level: float | Array) -> Array:
    """Between the last two of three points [3, unit], on the scale that makes the curve straight.

    A compact window has one scale, so its shape shows best from the origin: the crossfade distorts
    the point below. Any other may have several scales, and its shape is taken from that point.
    """
    with_origin = [np.vstack([np.zeros_like(each[:1]), each[1:]]) for each in (durations, values)]
    with np.errstate(divide="ignore", invalid="ignore"):
        nearby = _shape(durations, values)
        from_origin = _shape(*with_origin)
        compact = np.interp(from_origin, COMPACT, [0, 1]) * np.interp(nearby, STEEPENING, [1, 0])
        shape = nearby + compact * (from_origin - nearby)
        start, end = _straightened(values[1:], shape)
        fraction = (_straightened(level, shape) - start) / (end - start)
    return durations[1] + np.nan_to_num(fraction).clip(0, 1) * (durations[2] - durations[1])


def _straightened(correlations: Array | float, shape: Array) -> Array:
    """What grows in a straight line with the duration, for windows of this shape.

    At 1 that is the correlation itself, as for a flat window, and at 0 it is -log(1 - r), as for an
    exponential one. Between them lie rounded windows, with a Gaussian one near 0.5. Below 0 are
    heavy tails, and above 1 curves that steepen.
    """
    r = np.clip(correlations, 0, HIGHEST)
    power = 1 / (1 - shape.clip(0, 0.9999))
    raised = np.maximum(r**power, 1e-300)
    # This is (-log(1 - r^power))^(1 / power), in a form that holds where r^power underflows.
    rounded = r * (-np.log1p(-raised) / raised) ** (1 / power)
    return np.where((shape >= 0) & (shape < 1), rounded, -((1 - r) ** shape) / shape)


def _shape(durations: Array, values: Array) -> Array:
    """The shape for which three points [3, unit] lie on a line, by bisection."""
    low, high = (np.full(values.shape[1], end) for end in SHAPES)
    widths = np.diff(durations, axis=0)
    for _ in range(14):
        middle = (low + high) / 2
        first, second = np.diff(_straightened(values, middle), axis=0) / widths
        bends_down = first > second
        low, high = np.where(bends_down, low, middle), np.where(bends_down, middle, high)
    return (low + high) / 2
