"""Gamma windows, and the cross-context correlation that each predicts.

The formulas are those of Norman-Haignere et al. (2022).
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import convolve1d
from scipy.special import gammainc, gammaincinv

Array = NDArray[np.float64]
Singles = NDArray[np.float32]

SHAPES = np.arange(1, 6)
BOUNDARY_WEIGHTS = np.array([0, 0.25, 0.5, 1, 2])
MASS = 0.75
STEP, LONGEST = 0.002, 9.0  # seconds: the times at which windows are worked out
SPENT = 32  # scales, past which less than 1e-9 of any shape's mass is left


class Prediction(NamedTuple):
    """Correlations at one duration and a ceiling of 1, with each time worked out only once."""

    values: Singles
    """[time, window, boundary weight]."""
    nearest: NDArray[np.intp]
    """For each lag that was asked for, its place among those times."""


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
        mass = np.ones((len(shapes), len(self._times)))
        for row, shape, scale in zip(mass, shapes, scales(shapes, widths), strict=True):
            spent = self._times.searchsorted(SPENT * scale)
            row[:spent] = gammainc(shape, self._times[:spent].clip(0) / scale)
        ramped = convolve1d(mass, _ramp_slope(crossfade), axis=1, mode="nearest")
        self._past_onset = np.ascontiguousarray(ramped.T, np.float32)
        """[time, window]: how much of the window lies after a segment's onset, ramp included."""

    def curves(self, duration: float, lags: Array) -> Prediction:
        """The shared segment's squared overlap with a window, over the total of all segments'.

        The total also has a weighted term for the boundaries between them. `lags` are in seconds
        from the shared segment's onset, in an array of any shape.
        """
        phases = math.ceil(duration / STEP)
        first = math.floor(min(lags.min(), self._times[0]) / duration) - 1
        last = int(max(lags.max(), LONGEST) / duration) + 2
        times = np.arange(first * phases, last * phases) * duration / phases

        # Segment by segment, and so in arrays [phase, window] that stay in the processor's cache.
        windows = self._past_onset.shape[1]
        squares = np.empty((last - first, phases, windows), np.float32)
        past_later_onset = later_overlap = boundaries = np.zeros((phases, windows), np.float32)
        for number, segment_times in enumerate(times.reshape(-1, phases)):
            past_onset = self._past_onset_at(segment_times)
            overlap = np.maximum(past_onset - past_later_onset, 0)
            np.square(overlap, out=squares[number])
            boundaries = boundaries + np.square(_boundary_term(later_overlap, overlap))
            past_later_onset, later_overlap = past_onset, overlap

        asked = np.round(lags / duration * phases).astype(int)
        steps, nearest = np.unique(asked, return_inverse=True)
        shared = squares.reshape(-1, windows)[steps - first * phases]
        all_segments = squares.sum(axis=0)
        values = np.empty((*shared.shape, len(BOUNDARY_WEIGHTS)), np.float32)
        for column, weight in enumerate(BOUNDARY_WEIGHTS.tolist()):
            values[..., column] = shared / (all_segments + weight * boundaries)[steps % phases]
        return Prediction(values, nearest.reshape(lags.shape))

    def _past_onset_at(self, times: Array) -> Singles:
        """[time, window], by linear interpolation."""
        places = ((times - self._times[0]) / STEP).clip(0, len(self._times) - 1.001)
        before, fraction = places.astype(int), (places % 1).astype(np.float32)[:, None]
        return self._past_onset[before] * (1 - fraction) + self._past_onset[before + 1] * fraction


def _ramp_slope(crossfade: float) -> Array:
    """How much a raised-cosine ramp rises in each step around its middle. These add up to 1."""
    half = int(crossfade / 2 / STEP + 1)
    edges = (np.arange(-half, half + 2) - 0.5) * STEP / max(crossfade, 1e-9)
    return np.diff(np.sin(np.pi * edges.clip(-0.5, 0.5)) / 2)


def _boundary_term(one: Singles, other: Singles) -> Singles:
    """From a window's overlaps with two neighbours: their sum if equal, and 0 if either is 0."""
    both = one + other
    share = one / np.maximum(both, 1e-12)
    return both * (1 - np.cos(np.float32(2 * np.pi) * share)) / 2
