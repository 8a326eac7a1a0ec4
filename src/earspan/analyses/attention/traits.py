"""What a head does, in a few numbers that need no forest."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from earspan.analyses.attention.maps import Matrix

FIXED_FRAMES = 5
SPAN = 0.75  # of the weight, as in a window's width


def traits_of(
    matrices: list[Matrix], own_frames: Sequence[NDArray[np.float64]], frame_ms: float
) -> dict[str, float]:
    """`own_frames` has, for each map, the frame at which each step itself lies."""
    weights = [np.nan_to_num(each).clip(0) for each in matrices]
    moving = [_without_fixed_frames(*each) for each in zip(weights, matrices, strict=True)]
    whole = max(sum(float(each.sum()) for each in weights), 1e-30)
    back, ahead = _reach(moving, own_frames)
    return {
        "entropy": entropy(matrices),
        "monotonicity": monotonicity(matrices),
        "fixed_share": 1 - sum(float(each.sum()) for each in moving) / whole,
        "back_frames": back,
        "ahead_frames": ahead,
        "back_ms": back * frame_ms,
        "ahead_ms": ahead * frame_ms,
        "span_ms": (back + ahead + 1) * frame_ms,
    }


def _without_fixed_frames(weights: Matrix, masked: Matrix) -> Matrix:
    """A frame is fixed as far as most of the steps that see it give it weight."""
    # Masked cells sort last, so a column's median is at half of its own count.
    seen = np.count_nonzero(~np.isnan(masked), axis=0)
    usual = np.take_along_axis(np.sort(masked, axis=0), (seen[None] - 1) // 2, axis=0)[0]
    usual = np.nan_to_num(usual).clip(0)
    fixed = (usual * seen).argsort()[-FIXED_FRAMES:]
    moving = weights.copy()
    # Its weight varies about the usual, and what little exceeds that is no less fixed.
    moving[:, fixed] *= moving[:, fixed] > 4 * usual[fixed]
    return moving


def _reach(weights: list[Matrix], own_frames: Sequence[NDArray[np.float64]]) -> tuple[float, float]:
    """The frames back and ahead, between which the middle `SPAN` of all the weight lies."""
    longest = max(each.shape[1] for each in weights)
    by_offset = np.zeros(2 * longest + 1)
    for each, own in zip(weights, own_frames, strict=True):
        offsets = np.arange(each.shape[1]) - own.round().astype(int)[:, None] + longest
        by_offset += np.bincount(offsets.ravel().clip(0, 2 * longest), each.ravel(), len(by_offset))
    if not by_offset.any():
        return np.nan, np.nan
    ends = by_offset.cumsum().searchsorted(by_offset.sum() * np.array([1 - SPAN, 1 + SPAN]) / 2)
    return float(longest - ends[0]), float(ends[1] - longest)


def entropy(matrices: list[Matrix]) -> float:
    """The mean entropy of a row, from 0 if one frame has all the weight to 1 if all are alike.

    It is NaN if any weight is negative.
    """
    if any((each < 0).any() for each in matrices):
        return np.nan
    by_row = []
    for matrix in matrices:
        weights = np.nan_to_num(matrix)
        shares = weights / weights.sum(axis=1, keepdims=True).clip(min=1e-30)
        greatest = np.log(np.count_nonzero(~np.isnan(matrix), axis=1).clip(min=2))
        by_row.append(entr(shares).sum(axis=1) / greatest)
    return float(np.concatenate(by_row).mean())


def monotonicity(matrices: list[Matrix]) -> float:
    """The share of steps on which the greatest weight moves on, less that on which it goes back."""
    peaks = (np.nan_to_num(each, nan=-np.inf).argmax(axis=1) for each in matrices)
    return float(np.concatenate([np.sign(np.diff(each)) for each in peaks]).mean())
