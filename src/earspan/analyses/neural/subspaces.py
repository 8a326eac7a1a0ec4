"""A few orthonormal axes that span the rows of a large, smooth matrix."""

import numpy as np
from numpy.typing import NDArray

Singles = NDArray[np.float32]

AXES_AT_ONCE = 32


def principal_axes(rows: Singles, unexplained: float) -> Singles:
    """The fewest axes [column, axis] that leave at most this share of the rows' sum of squares."""
    is_wide = rows.shape[1] > rows.shape[0]
    products = rows @ rows.T if is_wide else rows.T @ rows  # whichever is smaller
    energies, vectors = np.linalg.eigh(products.astype(float))
    kept = energies.cumsum() > unexplained * energies.sum()
    if is_wide:
        return (rows.T @ (vectors[:, kept] / np.sqrt(energies[kept]))).astype(np.float32)
    return vectors[:, kept].astype(np.float32)


def spanning_axes(rows: Singles, unexplained: float) -> Singles:
    """Axes [column, axis] that leave about this share of the rows' sum of squares, or less.

    They are random mixtures of the rows, added until new mixtures hold nothing new. That takes
    more axes than the principal ones, but far less time, and reaches much smaller shares.
    """
    rng, axes = np.random.default_rng(0), np.zeros((rows.shape[1], 0))
    while axes.shape[1] < min(rows.shape):
        mixtures = (rng.standard_normal((AXES_AT_ONCE, len(rows)), np.float32) @ rows).T
        new = mixtures - axes @ (axes.T @ mixtures)
        if np.square(new).sum() <= unexplained * np.square(mixtures).sum():
            break
        axes = np.concatenate([axes, np.linalg.qr(new).Q], axis=1)
    return axes.astype(np.float32)
