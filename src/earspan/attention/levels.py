"""From weights to the ten levels, and what can be said of a head without a forest."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from earspan.attention.maps import Matrix

Levels = NDArray[np.uint8]

LEVELS, HIGHEST_LOW = 10, 5
SAMPLE = 1_000_000  # weights, from which a decile is good to 0.05 of a percentile


def are_shares(matrices: list[Matrix]) -> bool:
    """Whether each row shares out a total of at most 1."""
    return all(each.min() >= 0 and each.sum(1).max() <= 1.01 for each in matrices)


def over_uniform(matrices: list[Matrix]) -> list[Matrix]:
    """Shares as multiples of an even share.

    Otherwise a short utterance is high all over, and any earlier row gives its length away.
    """
    return [each * each.shape[1] for each in matrices] if are_shares(matrices) else matrices


def deciles(matrices: list[Matrix], rng: np.random.Generator) -> Matrix:
    weights = np.concatenate([each.ravel() for each in matrices])
    if len(weights) > SAMPLE:
        weights = weights[rng.integers(len(weights), size=SAMPLE)]
    weights.sort()
    return weights[(np.arange(1, LEVELS) * len(weights) - 1) // LEVELS]


def levels_of(weights: Matrix, edges: Matrix) -> Levels:
    """1 to 10. Equal weights that span several levels all get the middle one."""
    twice = np.zeros(weights.shape, np.uint8)
    for edge in edges:
        twice += weights > edge
        twice += weights >= edge
    return 1 + twice // 2


def entropy(matrices: list[Matrix]) -> float:
    """The mean over rows, from 0 for one frame to 1 for all alike."""
    if any(each.min() < 0 for each in matrices):
        return np.nan
    rows = []
    for each in matrices:
        shares = each / each.sum(1, keepdims=True).clip(min=1e-30)
        rows.append(entr(shares).sum(1) / np.log(max(each.shape[1], 2)))
    return float(np.concatenate(rows).mean())


def monotonicity(matrices: list[Matrix]) -> float:
    """The share of steps on which the greatest weight moves on, less that on which it goes back."""
    return float(np.concatenate([np.sign(np.diff(each.argmax(1))) for each in matrices]).mean())
