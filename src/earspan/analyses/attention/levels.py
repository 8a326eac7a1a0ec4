"""From weights to the ten levels, and what can be said of a head without a forest."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from earspan.analyses.attention.maps import Matrix

Levels = NDArray[np.uint8]

LEVELS, HIGHEST_LOW = 10, 5
ROWS = 2000
SAMPLE = 1_000_000  # weights, from which a decile is good to 0.05 of a percentile


def comparable(matrices: list[Matrix], fitted: list[int]) -> tuple[list[Matrix], bool]:
    """The weights times their row's length, if that makes the rows of the `fitted` more alike.

    Where a row shares out 1, a short one is otherwise high all over, and any earlier row
    gives that away. Also says whether they were multiplied.
    """

    def spread(rows: list[Matrix]) -> float:
        middle = np.median(np.concatenate(rows))
        return float(np.std([(row > middle).mean() for row in rows]))

    rng = np.random.default_rng(0)
    drawn = [rng.choice(matrices[index]) for index in rng.choice(fitted, ROWS)]
    plain = [row[~np.isnan(row)] for row in drawn if not np.isnan(row).all()]
    if spread([row * len(row) for row in plain]) < spread(plain):
        return [each * _lengths(each) for each in matrices], True
    return matrices, False


def _lengths(matrix: Matrix) -> Matrix:
    return (~np.isnan(matrix)).sum(1, np.float32, keepdims=True)


def deciles(matrices: list[Matrix], rng: np.random.Generator) -> Matrix:
    weights = np.concatenate([each.ravel() for each in matrices])
    if len(weights) > SAMPLE:
        weights = weights[rng.integers(len(weights), size=SAMPLE)]
    weights = np.sort(weights[~np.isnan(weights)])
    return weights[(np.arange(1, LEVELS) * len(weights) - 1) // LEVELS]


def levels_of(weights: Matrix, edges: Matrix) -> Levels:
    """1 to 10, and 0 if masked. Equal weights that span several levels all get the middle one."""
    twice = np.zeros(weights.shape, np.uint8)
    for edge in edges:
        twice += weights > edge
        twice += weights >= edge
    return twice // 2 + ~np.isnan(weights)


def entropy(matrices: list[Matrix]) -> float:
    """The mean over rows, from 0 for one frame to 1 for all alike."""
    if any((each < 0).any() for each in matrices):
        return np.nan
    rows = []
    for matrix in matrices:
        each = np.nan_to_num(matrix)
        shares = each / each.sum(1, keepdims=True).clip(min=1e-30)
        rows.append(entr(shares).sum(1) / np.log(_lengths(matrix)[:, 0].clip(min=2)))
    return float(np.concatenate(rows).mean())


def monotonicity(matrices: list[Matrix]) -> float:
    """The share of steps on which the greatest weight moves on, less that on which it goes back."""
    places = (np.nan_to_num(each, nan=-np.inf).argmax(1) for each in matrices)
    return float(np.concatenate([np.sign(np.diff(each)) for each in places]).mean())
