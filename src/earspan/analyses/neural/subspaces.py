"""A few orthonormal axes that span the rows of a large, smooth matrix."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Singles = NDArray[np.float32]

AXES_AT_ONCE = 32


class Factorised(NamedTuple):
    """A matrix as `factors @ mixtures`."""

    factors: Singles
    """[row, factor]."""
    mixtures: Singles
    """[factor, column]."""


def principal_axes(rows: NDArray[np.floating[Any]], unexplained: float) -> Singles:
    """The fewest axes [column, axis] that leave at most this share of the rows' sum of squares.

    The weakest come first, so that a sum along them loses least to rounding.
    """
    is_wide = rows.shape[1] > rows.shape[0]
    products = rows @ rows.T if is_wide else rows.T @ rows  # whichever is smaller
    energies, vectors = np.linalg.eigh(products.astype(float))
    kept = energies.cumsum() > unexplained * energies.sum()
    if is_wide:
        return (rows.T @ (vectors[:, kept] / np.sqrt(energies[kept]))).astype(np.float32)
    return vectors[:, kept].astype(np.float32)


def factorise(rows: Singles, unexplained: float) -> Factorised:
    """Few factors, whose product misses about this share of the rows' sum of squares.

    The principal axes are sought only within a random span, which is many times quicker.
    """
    span = _random_span(rows, unexplained / 2)
    within_span = (rows @ span).astype(float)
    axes = principal_axes(within_span, unexplained / 2).astype(float)
    return Factorised(
        factors=(within_span @ axes).astype(np.float32),
        mixtures=(axes.T @ span.T).astype(np.float32),
    )


def _random_span(rows: Singles, unexplained: float) -> Singles:
    """Axes [column, axis] from random sums of the rows, added until more hold nothing new."""
    rng, axes = np.random.default_rng(0), np.zeros((rows.shape[1], 0))
    while axes.shape[1] < min(rows.shape):
        sums = (rng.standard_normal((AXES_AT_ONCE, len(rows)), np.float32) @ rows).T
        new = sums - axes @ (axes.T @ sums)
        if np.square(new).sum() <= unexplained * np.square(sums).sum():
            break
        new -= axes @ (axes.T @ new)  # rounding left a trace of the old axes
        axes = np.concatenate([axes, np.linalg.qr(new).Q], axis=1)
    return axes.astype(np.float32)
