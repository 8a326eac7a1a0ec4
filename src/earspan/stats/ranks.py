"""Summaries and tests of values that may be out of range, and so -inf or inf."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class RankSum(NamedTuple):
    p: float
    effect: float
    """Cliff's delta: how much more often the second sample is the greater, from -1 to 1."""


def quantiles(values: NDArray[np.float64], levels: list[float]) -> NDArray[np.float64]:
    """Linear quantiles, which are infinite where either neighbour is, and NaN of nothing."""
    if not len(values):
        return np.full(len(levels), np.nan)
    lower, higher = (np.quantile(values, levels, method=each) for each in ("lower", "higher"))
    between = np.quantile(np.nan_to_num(values, posinf=1e300, neginf=-1e300), levels)
    return np.where(np.isinf(higher), higher, np.where(np.isinf(lower), lower, between))


def median(values: NDArray[np.float64]) -> float:
    return float(quantiles(values[~np.isnan(values)], [0.5])[0])


def rank_sum(first: NDArray[np.float64], second: NDArray[np.float64]) -> RankSum:
    """Wilcoxon's two-sided rank-sum test, corrected for ties. NaNs are left out."""
    from scipy.stats import mannwhitneyu  # slow to import

    first, second = first[~np.isnan(first)], second[~np.isnan(second)]
    if not len(first) or not len(second):
        return RankSum(np.nan, np.nan)
    test = mannwhitneyu(second, first)
    return RankSum(float(test.pvalue), float(2 * test.statistic / len(first) / len(second) - 1))
