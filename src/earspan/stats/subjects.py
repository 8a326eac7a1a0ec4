"""Inference with subjects as its unit, since the channels of one subject are not independent."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from earspan.stats.crossings import Array
from earspan.stats.medians import DRAWS, Difference, Median
from earspan.stats.ranks import median


def channels_median(
    values: Array,
    deviations: Array,
    subjects: NDArray[np.str_],
    *,
    method_error: float,
    bounds: tuple[float, float] = (-np.inf, np.inf),
) -> Median:
    """The median of channels' `values`, of which those out of range are -inf or inf.

    `deviations` [group, channel] come from one jackknife, so a draw moves the channels together as
    far as they share the error of their stimuli. With several subjects, it draws those again too.
    """
    rng, (groups, _) = np.random.default_rng(0), deviations.shape
    moved = (values + rng.standard_normal((DRAWS, groups)) @ deviations).clip(*bounds)
    members = [np.flatnonzero(subjects == each) for each in np.unique(subjects)]
    count = len(members)
    if count == 1:
        return Median(median(values), np.median(moved, axis=1), groups - 1, method_error, bounds)
    drawn = (np.concatenate([members[i] for i in rng.integers(count, size=count)]) for _ in moved)
    draws = np.array([np.median(row[channels]) for row, channels in zip(moved, drawn, strict=True)])
    # A bootstrap of few subjects spreads too little, by this factor.
    draws = np.median(draws) + (draws - np.median(draws)) * (count / (count - 1)) ** 0.5
    return Median(median(values), draws, count - 1, method_error, bounds)


def subject_difference(
    first: "pd.Series[float] | float", second: "pd.Series[float] | float", shared_error: float
) -> Difference:
    """A two-sided t test of the second mean over subjects less the first.

    Each is a value by subject, or one number that is taken as known. Subjects may be in either or
    both: a jackknife over them is the paired test if all are in both, and about Welch's if none is.
    `shared_error` is a deviation that all subjects share, such as that of their stimuli. A side
    with one subject gives no interval and no p.
    """
    estimate = float(np.mean(second) - np.mean(first))
    sides = [(sign, x) for sign, x in [(-1, first), (1, second)] if isinstance(x, pd.Series)]
    fewest = min((len(values) for _, values in sides), default=0)
    if fewest < 2:
        return Difference(estimate, np.nan, np.nan, np.nan)
    parts = [sign * (x - x.mean()) / np.sqrt(len(x) * (len(x) - 1)) for sign, x in sides]
    sampling = float(pd.concat(parts).groupby(level=0).sum().pow(2).sum())
    variance = sampling + shared_error**2
    freedom = (fewest - 1) * (variance / sampling) ** 2 if sampling else np.inf
    # Subjects that agree by chance must not pass for certainty, so the gain in freedom is limited.
    freedom = min(freedom, 2 * fewest - 2)
    half_width = float(stdtrit(freedom, 0.975)) * variance**0.5
    p = 2 * float(stdtr(freedom, -abs(estimate) / variance**0.5))
    return Difference(estimate, estimate - half_width, estimate + half_width, p)
