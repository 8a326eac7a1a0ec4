"""How many more segments each duration gets."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from earspan.analyses.windows.estimate import Array, Windows

Counts = NDArray[np.int64]

PILOT_SEGMENTS = 48  # at every duration, which is enough to draw the whole curve
FEWEST_DECIDING = 200  # no run stops on fewer at a duration that decides windows
GROWTH = 2  # the most by which a stage multiplies the audio, so that plans rest on good estimates


def half_width(windows: Windows, units: slice) -> float:
    """A layer's median relative half-width. Units that still lack events count as unresolved."""
    status = windows.status[units]
    widths = np.where(status == "sparse", np.inf, windows.half_width[units])
    widths = widths[(status == "ok") | (status == "sparse")]
    return float(np.median(widths)) if len(widths) else 0.0


def segments_for_precision(
    rates: list[Windows], layers: list[slice], have: Counts, cost: Array, precision: float
) -> Counts:
    """The segments by duration at which every layer is expected to reach `precision` at every rate.

    A layer's variance is about the sum of demand / segments over durations, so its cheapest
    split gives each duration segments in proportion to the root of demand / cost.
    """
    want = have.astype(float)
    for windows, units in product(rates, layers):
        open_ = np.isin(windows.status[units], ["ok", "sparse"])
        if not open_.any():
            continue
        weights = np.square(windows.weights[:, units][:, open_])
        demand = (weights / weights.sum(0)).mean(1)
        want = np.maximum(want, FEWEST_DECIDING * (demand > 0.05))
        width = half_width(windows, units)
        if width > precision:
            # Aim a little past the mark, or the last stages would creep up to it.
            goal = max(0.95 * precision / width, 0.1) ** 2 * (demand / have).sum()
            tries = np.maximum(np.geomspace(1, 1e8, 400)[:, None] * np.sqrt(demand / cost), have)
            enough = (demand / tries).sum(1) <= goal
            want = np.maximum(want, tries[enough.argmax()])
    # Past this, what keeps an interval wide is a flat curve and not a lack of segments.
    most = max(50 / precision**2, 5_000)
    return np.ceil(np.maximum(np.minimum(want, most), have)).astype(np.int64)


def next_stage(have: Counts, want: Counts, smallest: Counts, cost: Array) -> Counts:
    """The part of what is wanted that the next stage runs, given each duration's smallest round."""
    more = want - have
    if not more.any():
        return more
    part = more * np.minimum((GROWTH - 1) * (have @ cost) / (more @ cost), 1)
    rounds = part / smallest
    return np.ceil(part * (rounds >= min(rounds.max(), 0.5))).astype(np.int64)
