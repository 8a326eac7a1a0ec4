"""Gamma windows, and the cross-context correlation that each predicts.

The formulas are those of Norman-Haignere et al. (2022).
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.signal import fftconvolve
from scipy.special import gammainc, gammaincinv

Array = NDArray[np.float64]

SHAPES = np.arange(1, 6)
BOUNDARY_WEIGHTS = np.array([0, 0.25, 0.5, 1, 2])
MASS = 0.75
STEP, LONGEST = 0.002, 9.0  # seconds: the grid on which windows are worked out


@cache
def unit_width(shape: int) -> float:
    """The shortest interval that holds 75% of a Gamma density of this shape and a scale of 1."""
    starts = np.linspace(0, 1 - MASS, 2000, endpoint=False)
    return float((gammaincinv(shape, starts + MASS) - gammaincinv(shape, starts)).min())


def scales(shapes: NDArray[np.int64], widths: Array) -> Array:
    return widths / np.array([unit_width(int(shape)) for shape in SHAPES])[shapes - 1]


def medians(shapes: NDArray[np.int64], widths: Array) -> Array:
    return gammaincinv(shapes, 0.5) * scales(shapes, widths)


class Predictor:
    """For unshifted windows, each given by a shape and a width in seconds."""

    def __init__(self, shapes: NDArray[np.int64], widths: Array, crossfade: float) -> None:
        self._times = np.arange(-crossfade - STEP, LONGEST, STEP)
        mass = gammainc(shapes[:, None], self._times.clip(0) / scales(shapes, widths)[:, None])
        half = int(crossfade / 2 / STEP + 1)
        edges = (np.arange(-half, half + 2) - 0.5) * STEP / max(crossfade, 1e-9)
        ramp = np.diff(np.sin(np.pi * edges.clip(-0.5, 0.5)) / 2)
        padded = np.pad(mass, ((0, 0), (half, half)), mode="edge")
        self._past_onset = fftconvolve(padded, ramp[None], "valid", axes=1).astype(np.float32)
        """[window, time]: how much of the window lies after a segment's onset, ramp included."""

    def curves(self, duration: float, times: Array) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
        """Predictions [window, boundary weight, point], and the point nearest to each time."""
        steps = int(np.ceil(duration / STEP))
        first = int(np.floor(min(times.min(), self._times[0]) / duration)) - 1
        last = int(max(times.max(), LONGEST) / duration) + 2
        grid = np.arange(first * steps, last * steps) * duration / steps
        place = ((grid - self._times[0]) / STEP).clip(0, len(self._times) - 1.001)
        before, fraction = place.astype(int), (place % 1).astype(np.float32)
        risen = (
            self._past_onset[:, before] * (1 - fraction)
            + self._past_onset[:, before + 1] * fraction
        )
        # [window, neighbour, phase]: the overlap with every segment, at each phase within one.
        overlaps = np.diff(
            risen.reshape(len(risen), -1, steps), axis=1, prepend=np.float32(0)
        ).clip(0)
        both = overlaps[:, :-1] + overlaps[:, 1:]
        shares = overlaps[:, :-1] / both.clip(1e-12)
        boundary = np.square(both * (1 - np.cos(np.float32(2 * np.pi) * shares)) / 2).sum(1)
        weights = BOUNDARY_WEIGHTS.astype(np.float32)[:, None]
        totals = np.square(overlaps).sum(1)[:, None] + weights * boundary[:, None]

        points, nearest = np.unique(
            np.round(times / duration * steps).astype(int), return_inverse=True
        )
        own = np.square(overlaps.reshape(len(risen), 1, -1)[..., points - first * steps])
        return own / totals[..., points % steps], nearest.reshape(times.shape)
