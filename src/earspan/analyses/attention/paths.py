"""From attention to the frame at which each token starts, by the steps that transformers takes."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import pad

from earspan.analyses.attention.maps import Matrix

MEDIAN_OF = 7  # frames


def sharpened(weights: Matrix) -> Matrix:
    """A map [step, frame], standardised over steps and then filtered over frames by a median."""
    values = torch.from_numpy(np.nan_to_num(weights))
    scores = ((values - values.mean(0)) / values.std(0, correction=0)).nan_to_num(0, 0, 0)
    if scores.shape[1] <= MEDIAN_OF // 2:
        return scores.numpy()
    padded = pad(scores[None], (MEDIAN_OF // 2,) * 2, mode="reflect")[0]
    return padded.unfold(1, MEDIAN_OF, 1).median(-1).values.numpy()


def path_starts(maps: Matrix) -> NDArray[np.intp]:
    """[map, step]: the frame at which the monotonic path of greatest weight enters each step.

    `maps` is [map, step, frame]. A path runs from the first cell to the last, and moves on by a
    frame, a step, or both.
    """
    count, steps, frames = maps.shape
    # The most that a path can gather before a step, if it enters that step at each frame.
    before = np.full((count, frames), -np.inf)
    before[:, 0] = 0
    entries = np.empty(maps.shape, np.intp)  # of the best path that is at each cell
    diagonal = np.zeros(maps.shape, bool)  # whether the best way into a cell is from its left
    for step in range(steps):
        so_far = maps[:, step].cumsum(1, dtype=float)
        by_entry = before - so_far + maps[:, step]
        best = np.maximum.accumulate(by_entry, axis=1)
        entries[:, step] = np.maximum.accumulate((by_entry == best) * np.arange(frames), axis=1)
        totals = best + so_far
        from_left = np.pad(totals[:, :-1], ((0, 0), (1, 0)), constant_values=-np.inf)
        diagonal[:, step], before = from_left > totals, np.maximum(from_left, totals)

    starts, each, frame = np.empty((count, steps), np.intp), np.arange(count), frames - 1
    for step in reversed(range(steps)):
        starts[:, step] = entries[each, step, frame]
        frame = starts[:, step] - diagonal[each, step - 1, starts[:, step]]
    return starts
