"""From weights to the ten levels."""

import numpy as np
from numpy.typing import NDArray

from earspan.analyses.attention.maps import Matrix

Levels = NDArray[np.uint8]

LEVELS, HIGHEST_LOW = 10, 5
SAMPLED_ROWS = 2000
SAMPLED_WEIGHTS = 1_000_000  # from which a decile is good to 0.05 of a percentile


def length_evens_rows(matrices: list[Matrix], fitted: list[int]) -> bool:
    """Whether rows become more alike when multiplied by their length, in the `fitted` matrices.

    Where a row's weights add up to 1, a short row is high all over, and any earlier row gives
    that away.
    """
    rng = np.random.default_rng(0)
    drawn = [rng.choice(matrices[index]) for index in rng.choice(fitted, SAMPLED_ROWS)]
    rows = [row[~np.isnan(row)] for row in drawn if not np.isnan(row).all()]
    return _unevenness([row * len(row) for row in rows]) < _unevenness(rows)


def _unevenness(rows: list[Matrix]) -> float:
    """How much rows differ in their share of high weights, as a standard deviation."""
    median = np.median(np.concatenate(rows))
    return float(np.std([np.count_nonzero(row > median) / len(row) for row in rows]))


def times_length(matrix: Matrix) -> Matrix:
    """Each row multiplied by its count of unmasked frames."""
    return matrix * _row_lengths(matrix)[:, None]


def _row_lengths(matrix: Matrix) -> Matrix:
    return (~np.isnan(matrix)).sum(axis=1, dtype=np.float32)


def deciles(matrices: list[Matrix], rng: np.random.Generator) -> Matrix:
    """The nine edges between the levels."""
    weights = np.concatenate([each.ravel() for each in matrices])
    if len(weights) > SAMPLED_WEIGHTS:
        weights = weights[rng.integers(len(weights), size=SAMPLED_WEIGHTS)]
    weights = np.sort(weights[~np.isnan(weights)])
    return weights[(np.arange(1, LEVELS) * len(weights) - 1) // LEVELS]


def levels_of(weights: Matrix, edges: Matrix) -> Levels:
    """1 to 10, and 0 if masked. Equal weights that span several levels all get the middle one."""
    halves = np.zeros(weights.shape, np.uint8)  # an edge counts twice if passed, and once if met
    for edge in edges:
        halves += weights > edge
        halves += weights >= edge
    return halves // 2 + ~np.isnan(weights)
