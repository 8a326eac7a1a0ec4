"""Which durations are run next, and how many more segments each gets."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earspan.analyses.windows.dataset import DIRECTIONS
from earspan.stats.crossings import Array
from earspan.stats.medians import adaptation_median, window_median
from earspan.stats.ranks import median
from earspan.stats.windows import Windows

Counts = NDArray[np.int64]

PILOT_SEGMENTS = 36  # at a new duration, which is enough to draw its curve
FEWEST_DECIDING = 200  # no run to a precision of 0.1 stops on fewer where windows are decided
LEAST_SHARE = 0.02  # see `_demands`
GROWTH = 2  # the most by which a stage multiplies the audio, so that plans rest on good estimates
COARSE = 2  # the ratio of neighbouring durations at first
REFINING = 0.1  # the share of a layer's windows for which a gap between durations is filled
# The widest gap between durations' logarithms, in precisions: there, and around a layer's median.
UNITS_GAP, MEDIAN_GAP = 4.1, 2.0
NEARLY = 0.04  # in log duration: about the half-width of a median's interval
WIDEST_MEDIAN_GAP = 0.42  # at any precision: a wider one can hide a whole lobe of the window
USUAL_LIMIT, OUTLYING_LIMIT, COSTLY_OUTLYING_LIMIT = 5_000, 40_000, 2_500  # see `patience`
COSTLY_DIRECTIONS_LIMIT = 200

# The half-widths that a precision asks for, as multiples of it. With the layer's, two independent
# runs that differ by the precision are told apart nine times in ten.
UNIT, LAYER, ADAPTATION = 1.0, 0.4, 2.0


class Need(NamedTuple):
    """One interval that a run waits for."""

    layer: str
    excess: float
    """Its half-width over the one that is wanted."""
    demand: Array
    """[duration]: each one's share of its variance, if all had the same segments."""


def coarse_durations(durations: list[int]) -> list[int]:
    """The shortest, the longest, and those between that are about `COARSE` times the one before."""
    chosen = durations[:1]
    while longer := [each for each in durations if each > chosen[-1]]:
        chosen.append(min(longer, key=lambda each: abs(np.log(each / chosen[-1] / COARSE))))
    return chosen


def spread_first(durations: list[int]) -> list[int]:
    """The ends, then always the one farthest from those before, so that any few span the range."""
    ordered = [durations[0], durations[-1]]
    while left := [each for each in durations if each not in ordered]:
        ordered.append(max(left, key=lambda each: np.abs(np.log(each / np.array(ordered))).min()))
    return list(dict.fromkeys(ordered))


def refinements(
    measured: list[int],
    allowed: list[int],
    estimates: dict[float, Windows],
    layers: dict[str, slice],
    precision: float,
) -> list[int]:
    """A duration in the middle of each gap that is too wide for the windows in it.

    A curve may have a corner, which no interpolation can find across a wide gap.
    """
    widest = np.full(len(measured) - 1, np.inf)
    for units in layers.values():
        for windows in estimates.values():
            own = windows.window[units]
            counts, _ = np.histogram(own[~np.isnan(own)], windows.durations)
            widest[counts >= REFINING * len(own)] = UNITS_GAP * precision
    natural, around_median = estimates[1], min(MEDIAN_GAP * precision, WIDEST_MEDIAN_GAP)
    for units in layers.values():
        if np.isfinite(middle := median(natural.ranked[units])):
            # A curve may flatten just past a duration, so a gap that is all but reached counts.
            near, _ = np.histogram(middle * np.exp([-NEARLY, 0, NEARLY]), natural.durations)
            widest[near > 0] = around_median

    added = []
    for gap in np.flatnonzero(np.diff(np.log(measured)) > widest):
        low, high = measured[gap : gap + 2]
        between = np.array([each for each in allowed if low < each < high])
        if len(between):
            added.append(int(between[np.abs(np.log(between / (low * high) ** 0.5)).argmin()]))
    return added


def needs(
    estimates: dict[float, Windows], layers: dict[str, slice], precision: float
) -> Iterator[Need]:
    """For each layer and stretch factor: its typical unit, its median, and its adaptation."""
    for name, units in layers.items():
        for stretch, windows in estimates.items():
            status = windows.status[units]
            pending = (status == "ok") | (status == "sparse")
            if not pending.any():
                continue
            demand = _demands(windows, units)[:, pending].mean(1)
            # A unit that still lacks events counts as unresolved.
            widths = np.where(status == "sparse", np.inf, windows.half_width[units])[pending]
            fixed = 1.96 * np.nan_to_num(
                median(np.hypot(windows.method_error, windows.top_error)[units])
            )
            wanted = _from_segments(UNIT * precision, fixed)
            if name.endswith(DIRECTIONS):  # each one matters, and their median does not
                widest = float(np.quantile(widths, 0.9, method="nearest"))
                yield Need(name, _from_segments(widest, fixed) / wanted, demand)
                continue
            yield Need(name, _from_segments(float(np.median(widths)), fixed) / wanted, demand)

            middle = window_median(windows, units)
            if np.isfinite(middle.value):
                width = middle.sampling_half_width / middle.value
                yield Need(name, width / (LAYER * precision), demand)
                if stretch != 1:
                    index = adaptation_median(windows, estimates[1], units, stretch)
                    excess = np.nan_to_num(index.sampling_half_width) / (ADAPTATION * precision)
                    yield Need(name, float(excess), demand)


def _demands(windows: Windows, units: slice) -> Array:
    """[duration, unit]: each one's share of a unit's variance, if all had the same segments.

    Noise at one side of a crossing can push it to the other, and would then seem not to matter. So
    both sides always have a share.
    """
    shares, upper = np.square(windows.leverage[:, units]), windows.upper[units]
    shares /= shares.sum(0).clip(min=1e-300)
    rows = np.arange(len(shares))[:, None]
    shares += LEAST_SHARE * ((rows == upper) | (rows == upper - 1))
    return shares / shares.sum(0)


def _from_segments(half_width: float, fixed: float) -> float:
    """The part of a unit's half-width that more segments can narrow, taken as half at least."""
    return max(half_width**2 - fixed**2, (half_width / 2) ** 2) ** 0.5


def patience(precision: float, layer: str, *, outlying: bool, costly: bool) -> float:
    """The segments, at the durations that decide a layer, after which no run waits for it.

    Past the usual limit, what keeps an interval wide is a flat curve. A layer with `outlying`
    frames does go on gaining, but so slowly that it would be nearly all of a `costly` model's run.
    So would the slowest of its directions, which need the longest segments.
    """
    if costly and layer.endswith(DIRECTIONS):
        return COSTLY_DIRECTIONS_LIMIT * (0.1 / precision) ** 2
    outlying_limit = COSTLY_OUTLYING_LIMIT if costly else OUTLYING_LIMIT
    return (outlying_limit if outlying else USUAL_LIMIT) * max(0.1 / precision, 1) ** 2


def segments_for(
    wanted: list[Need], have: Counts, cost: Array, limits: dict[str, float], precision: float
) -> Counts:
    """The segments by duration at which every need is met, or has reached its layer's limit.

    A variance is about the sum of demand / segments over durations, so its cheapest split gives
    each duration segments in proportion to the root of demand / cost.
    """
    want, fewest = have.astype(float), FEWEST_DECIDING * min(0.1 / precision, 1)
    for layer, excess, demand in wanted:
        want = np.maximum(want, fewest * (demand > 0.05))
        variance, least = (demand / have).sum(), 1 / limits[layer]
        if excess > 1 and variance > least:
            # Aim a little past the mark, or the last stages would creep up to it.
            goal = 0.9 * max(variance / min(excess, 10) ** 2, least)
            tries = np.maximum(np.geomspace(1, 1e8, 400)[:, None] * np.sqrt(demand / cost), have)
            enough = (demand / tries).sum(1) <= goal
            want = np.maximum(want, tries[enough.argmax()])
    return np.ceil(want).astype(np.int64)


def next_stage(have: Counts, want: Counts, smallest: Counts, cost: Array) -> Counts:
    """The part of what is wanted that the next stage runs, given the least that each can run."""
    more = want - have
    if not more.any():
        return more
    part = more * np.minimum((GROWTH - 1) * (have @ cost) / (more @ cost), 1)
    rounds = part / smallest
    return np.ceil(part * (rounds >= min(rounds.max(), 0.5))).astype(np.int64)
