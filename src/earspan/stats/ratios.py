"""95% intervals for totals over utterances, whose cells or words are not independent."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

LOOKS = 4
REPEATED_LOOKS = 1.25  # widens an interval so that it holds at all of those looks together


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def clipped(self, low: float = 0, high: float = np.inf) -> "Estimate":
        return Estimate(*np.clip(self, low, high).tolist())


UNMEASURED = Estimate(np.nan, np.nan, np.nan)


def ratio(tops: ArrayLike, bottoms: ArrayLike) -> Estimate:
    """The sum of `tops` over that of `bottoms`, which have a value for each utterance."""
    tops, bottoms = np.asarray(tops, float), np.asarray(bottoms, float)
    count, value = np.count_nonzero(bottoms), float(tops.sum() / bottoms.sum())
    if count < 2:
        return Estimate(value, np.nan, np.nan)
    error = np.sqrt(np.square(tops - value * bottoms).sum() * count / (count - 1)) / bottoms.sum()
    half_width = float(stdtrit(count - 1, 0.975) * error)
    return Estimate(value, value - half_width, value + half_width)


def ratio_at_a_look(differences: ArrayLike, words: ArrayLike) -> Estimate:
    """A difference in errors for each word, at one of `LOOKS` that each double the speech.

    Utterances that all agree show no spread, so three errors either way are always allowed for.
    """
    value, _, high = ratio(differences, words)
    half_width = float(np.maximum(REPEATED_LOOKS * (high - value), 3 / np.sum(words)))
    return Estimate(value, value - half_width, value + half_width)


def mean_by(values: ArrayLike, utterances: NDArray[np.integer]) -> Estimate:
    """The mean of `values`, each of which comes from one of `utterances`."""
    return ratio(np.bincount(utterances, np.asarray(values, float)), np.bincount(utterances))
