"""Where rising curves [point, unit] first reach a level."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

SHAPES = (-1.5, 3.0)  # 1 is a straight line, 0 an exponential, and less a heavy tail
SATURATED = (0.98, 0.995)  # between these, a point comes to tell only that the curve has ended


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


def crossing(points: Array, curves: Array, level: float | Array, *, curved: bool = False) -> Array:
    """The point of each first crossing: 0 if it is there at once, and infinite if never.

    It is found on a straight line, or with `curved` on the bend of a correlation over durations.
    """
    upper, fraction = bracket(curves, level)
    if curved:
        between = _curved_crossing(*_neighbours(points, curves, upper)[1:], level)
    else:
        between = points[upper - 1] + fraction * np.diff(points)[upper - 1]
    reached = curves >= level
    return np.where(reached[0], 0, np.where(reached.any(0), between, np.inf))


def crossing_weights(points: Array, curves: Array, level: float, *, curved: bool) -> Array:
    """[point, unit]: raising a point by 1 moves the crossing as lowering the level by this does."""
    upper, fraction = bracket(curves, level)
    units = np.arange(curves.shape[1])
    weights = np.zeros(curves.shape)
    weights[upper - 1, units], weights[upper, units] = 1 - fraction, fraction
    if not curved:
        return weights

    step = 1e-3
    rows, durations, values = _neighbours(points, curves, upper)
    plain = _curved_crossing(durations, values, level)
    by_level = _curved_crossing(durations, values, level - step) - plain
    usable = (fraction > 0) & (fraction < 1) & (by_level < 0)
    weights[:, usable] = 0
    for index, row in enumerate(rows):
        raised = values + step * (np.arange(len(rows)) == index)[:, None]
        by_point = _curved_crossing(durations, raised, level) - plain
        measured = usable & (row >= 0)
        weights[row[measured], units[measured]] += by_point[measured] / by_level[measured]
    return weights


def _neighbours(
    points: Array, curves: Array, upper: NDArray[np.intp]
) -> tuple[NDArray[np.intp], Array, Array]:
    """Two points below each bracket and its own two, [4, unit]: their rows, places and values.

    Row -1 is the origin, since a segment of no length correlates with nothing. A point is passed
    over if it lies too near the next to say anything of the bend.
    """
    places = np.append(points, 0)

    def below(row: NDArray[np.intp], following: NDArray[np.intp]) -> NDArray[np.intp]:
        latest = places[row] - (places[following] - places[row]) / 4
        return points.searchsorted(latest, side="right") - 1

    second = below(upper - 1, upper)
    rows = np.stack([below(second, upper - 1), second, upper - 1, upper])
    values = np.where(rows < 0, 0, np.take_along_axis(curves, rows, 0))
    return rows, places[rows], values


def _curved_crossing(durations: Array, values: Array, level: float | Array) -> Array:
    """Between the last two of four points [4, unit].

    (1 - r) ** k is straight in the duration for a flat window at k = 1, for an exponential one in
    the limit k = 0, and for a power law at some k under 0. The last three points give k.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        shape = _shape(durations[1:], values[1:])
        inside = _on_line(durations[2:], values[2:], level, shape)
        # A curve that has reached 1 may have done so well before the last point, as a flat
        # window's does. It is then continued from the points below.
        shape = np.where(durations[1] > 0, _shape(durations[:3], values[:3]), 1)
        continued = _on_line(durations[1:3], values[1:3], level, shape)
        continued = np.where(values[2] > values[1], np.minimum(continued, inside), inside)
        ended = np.interp(values[3], SATURATED, [0, 1])
        return np.nan_to_num(inside + ended * (continued - inside)).clip(durations[2], durations[3])


def _straightened(values: Array | float, shape: Array) -> Array:
    return -(np.maximum(1 - values, 1e-4) ** shape) / shape


def _shape(durations: Array, values: Array) -> Array:
    """The k at which three points [3, unit] lie on a line, by bisection."""
    low, high = (np.full(values.shape[1], end) for end in SHAPES)
    widths = np.diff(durations, axis=0)
    for _ in range(20):
        middle = (low + high) / 2  # never exactly 0, since 0 is a third of the way
        first, second = np.diff(_straightened(values, middle), axis=0) / widths
        bends_down = first > second
        low, high = np.where(bends_down, low, middle), np.where(bends_down, middle, high)
    return (low + high) / 2


def _on_line(durations: Array, values: Array, level: float | Array, shape: Array) -> Array:
    start, end = _straightened(values, shape)
    fraction = (_straightened(level, shape) - start) / (end - start)
    return durations[0] + fraction * (durations[1] - durations[0])
