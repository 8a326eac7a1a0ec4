"""The cross-context correlation that a window predicts, at a noise ceiling of 1.

A response is the window's weighted sum of some feature of the sound. Segments are independent.
Within one, a part of the feature lasts, and the rest has a correlation of exp(-gap / memory). If
all of it lasts, the prediction for random contexts is that of Norman-Haignere et al. (2022).

Times here are ages. At a lag L from its onset, a segment of duration d has the ages L - d to L.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import convolve1d
from scipy.sparse import csr_array

from earspan.analyses.neural.curves import Contexts, Curve
from earspan.analyses.neural.gamma import Array, Windows

Singles = NDArray[np.float32]

STEP, LONGEST = 0.002, 9.0  # seconds: the ages at which windows are worked out
MOST_PHASES = 2500
WINDOWS_AT_ONCE = 64
MARGIN_BINS = 0.3  # natural margins whose logarithms are this near count as one


class Prediction(NamedTuple):
    """Correlations along curves, with each time worked out only once."""

    values: Singles
    """[time, window, boundary weight]."""
    nearest: NDArray[np.intp]
    """[delay, point]: the place among those times of each lag less each delay."""


class _Margins(NamedTuple):
    """How far longer segments reach past one end of a shorter one."""

    seconds: Array
    shares: Array


NO_MARGINS = _Margins(np.zeros(1), np.ones(1))


def predict(
    windows: Windows, boundaries: Array, curves: list[Curve], crossfade: float, delays: Array
) -> Prediction:
    """`boundaries` is [window or 1, weight]: the weights of the term for segments' boundaries."""
    steps: list[NDArray[np.int64]] = []
    nearest = []
    for curve in curves:
        asked = np.round((curve.lags - delays[:, None]) / curve.duration * _phases(curve.duration))
        own, places = np.unique(asked.astype(int), return_inverse=True)
        nearest.append(places.reshape(asked.shape) + sum(map(len, steps)))
        steps.append(own)

    count = len(windows.width)
    weights = np.broadcast_to(boundaries, (count, boundaries.shape[1])).astype(np.float32)
    values = np.empty((sum(map(len, steps)), *weights.shape), np.float32)
    # Windows that end together go together, since only their own ages are worked out.
    for some in np.array_split(windows.end.argsort(), math.ceil(count / WINDOWS_AT_ONCE)):
        parts = _Parts(windows.at(some), weights[some], crossfade)
        pairs = zip(curves, steps, strict=True)
        values[:, some] = np.concatenate([parts.correlation(*pair) for pair in pairs])
    return Prediction(values, np.concatenate(nearest, axis=1))


class _Parts:
    """Windows cut at every age by a ramp. A segment's part lies between two cuts.

    The covariance of what is newer than an age a with what is older than an age b is
    newer(a) * older(b) * exp(-(b - a) / memory), so every covariance follows from a few tables.
    """

    def __init__(self, windows: Windows, boundaries: Singles, crossfade: float) -> None:
        self.memory, self.boundaries = windows.memory, boundaries
        self.lasting = windows.lasting.astype(np.float32)
        first = math.floor((windows.shift.min() - crossfade) / STEP - 1) * STEP
        self.ages = np.arange(first, min(windows.end.max(), LONGEST) + crossfade + 2 * STEP, STEP)
        mass = np.diff(windows.mass_before(self.ages), axis=0)
        growth = np.exp((self.ages[:, None] - first) / self.memory)
        between = np.sqrt(growth[1:] * growth[:-1])
        newer, older = _before(mass * between), _after(mass / between)
        with_whole = (newer[1:] + newer[:-1]) / between + (older[1:] + older[:-1]) * between

        def ramped(table: Array) -> Array:
            return convolve1d(table, _ramp_slope(crossfade), axis=0, mode="nearest")

        self.newer = (ramped(newer) / growth).astype(np.float32)
        self.older = (ramped(older) * growth).astype(np.float32)
        self.older_with_whole = ramped(_after(mass * with_whole / 2)).astype(np.float32)
        self.older_mass = ramped(_after(mass)).astype(np.float32)
        self._variances: dict[float, Singles] = {}

    def correlation(self, curve: Curve, steps: NDArray[np.int64]) -> Singles:
        """[step, window, boundary weight], where a step is a phase's share of the duration."""
        duration, phases = curve.duration, _phases(curve.duration)
        lags = steps * duration / phases
        heard = (lags > self.ages[0]) & (lags - duration < self.ages[-1])
        variance = self._variance(duration)[steps[heard] % phases]
        if curve.natural:
            variance = np.sqrt(variance * self._natural_variance(lags[heard], curve.natural))
        values = np.zeros((len(steps), *self.boundaries.shape), np.float32)
        values[heard] = self._covariance(duration, lags[heard], curve.natural)[..., None] / variance
        return values

    def _covariance(self, duration: float, lags: Array, natural: Contexts | None) -> Singles:
        """[lag, window]: of the response to a segment with that to it, or to the longer one."""
        end, onset, after, before = lags - duration, lags, NO_MARGINS, NO_MARGINS
        if natural:
            after = _binned(natural.outer - natural.offset - duration, natural.share, duration)
            before = _binned(natural.offset, natural.share, duration)
        mass = outer_mass = self._mass_between(end, onset)
        if natural:
            up_to_end = self._beyond(self.older_mass, end, -1, after)
            outer_mass = up_to_end - self._beyond(self.older_mass, onset, 1, before)
        lasting = self.lasting * mass * outer_mass
        if (self.lasting == 1).all():
            return lasting

        # The segment's covariance with the whole window, less that with what the other lacks.
        with_whole = self._at(self.older_with_whole, end) - self._at(self.older_with_whole, onset)
        fading = self._fading(np.array(duration))
        own_older = self._at(self.older, end) - fading * self._at(self.older, onset)
        own_newer = self._at(self.newer, onset) - fading * self._at(self.newer, end)
        with_newer = own_older * self._beyond(self.newer, end, -1, after, faded=True)
        with_older = own_newer * self._beyond(self.older, onset, 1, before, faded=True)
        passing = (1 - self.lasting) * (with_whole - with_newer - with_older)
        return np.asarray(lasting + passing)

    def _beyond(
        self, table: Singles, ages: Array, side: int, margins: _Margins, *, faded: bool = False
    ) -> Singles:
        """The mean of a table at the margins' far ends, which lie to one `side` of these ages."""
        seconds, shares = margins.seconds[:, None], margins.shares[:, None].astype(np.float32)
        weights = shares * self._fading(seconds) if faded else shares
        return (weights[:, None] * self._at(table, ages + side * seconds)).sum(0)

    def _variance(self, duration: float) -> Singles:
        """[phase, window, boundary weight]: of the response to a whole sequence."""
        if duration not in self._variances:
            phases = _phases(duration)
            first, last = math.floor(self.ages[0] / duration), int(self.ages[-1] / duration) + 2
            lags = np.arange(first * phases, last * phases) * duration / phases
            by_segment = (last - first, phases, -1)
            variance = self._covariance(duration, lags, None).reshape(by_segment).sum(0)
            share = np.zeros_like(variance)
            if self.boundaries.any():
                overlaps = self._mass_between(lags - duration, lags).clip(0)
                share = _boundaries_share(overlaps.reshape(by_segment))
            with_boundaries = 1 + share[..., None] * self.boundaries
            self._variances[duration] = variance[..., None] * with_boundaries
        return self._variances[duration]

    def _natural_variance(self, lags: Array, natural: Contexts) -> Singles:
        """[lag, window, boundary weight]: its mean over the longer sequences and places in them."""
        total = np.zeros((len(lags), self.boundaries.size), np.float32)
        for outer in np.unique(natural.outer).tolist():
            own, count = natural.outer == outer, _phases(outer)
            phases = np.round((lags[:, None] + natural.offset[own]) / outer * count).astype(int)
            shares = np.tile(natural.share[own].astype(np.float32), len(lags))
            rows = np.arange(len(lags) + 1) * own.sum()
            mixing = csr_array((shares, phases.ravel() % count, rows), shape=(len(lags), count))
            total += mixing @ self._variance(outer).reshape(count, -1)
        return total.reshape(len(lags), *self.boundaries.shape)

    def _mass_between(self, newer: Array, older: Array) -> Singles:
        return self._at(self.older_mass, newer) - self._at(self.older_mass, older)

    def _fading(self, gaps: Array) -> Singles:
        return np.exp(-gaps / self.memory).astype(np.float32)

    def _at(self, table: Singles, ages: Array) -> Singles:
        """[..., window], by linear interpolation."""
        places = ((ages - self.ages[0]) / STEP).clip(0, len(self.ages) - 1.001)
        before, fraction = places.astype(int), (places % 1).astype(np.float32)[..., None]
        return table[before] * (1 - fraction) + table[before + 1] * fraction


def _binned(seconds: Array, shares: Array, duration: float) -> _Margins:
    bins = np.round(np.log1p(seconds.clip(0) / duration) / MARGIN_BINS).astype(int)
    weights, totals = np.bincount(bins, shares), np.bincount(bins, shares * seconds)
    return _Margins(totals[weights > 0] / weights[weights > 0], weights[weights > 0].astype(float))


def _phases(duration: float) -> int:
    return min(math.ceil(round(duration / STEP, 2)), MOST_PHASES)


def _before(parts: Array) -> Array:
    """At each age, the sum of the parts between ages that are newer."""
    return np.pad(parts.cumsum(0), ((1, 0), (0, 0)))


def _after(parts: Array) -> Array:
    return _before(parts[::-1])[::-1]


def _ramp_slope(crossfade: float) -> Array:
    """How much a raised-cosine ramp rises in each step around its middle. These add up to 1."""
    half = int(crossfade / 2 / STEP + 1)
    edges = (np.arange(-half, half + 2) - 0.5) * STEP / max(crossfade, 1e-9)
    return np.diff(np.sin(np.pi * edges.clip(-0.5, 0.5)) / 2)


def _boundaries_share(overlaps: Singles) -> Singles:
    """The boundaries' squared terms over the segments' squared overlaps [segment, phase, window].

    A boundary's term is the sum of its two overlaps if they are equal, and 0 if either is 0.
    """
    both = overlaps[1:] + overlaps[:-1]
    share = overlaps[1:] / np.maximum(both, 1e-12)
    terms = both * (1 - np.cos(np.float32(2 * np.pi) * share)) / 2
    return np.square(terms).sum(0) / np.square(overlaps).sum(0)
