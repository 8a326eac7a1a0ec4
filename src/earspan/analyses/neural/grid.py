"""The search for the best of all windows, as a few matrix products."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from earspan.analyses.neural.curves import Correlations, Curve, at_each_point, segment_counts
from earspan.analyses.neural.gamma import (
    BOUNDARY_WEIGHTS,
    SHAPES,
    Array,
    Prediction,
    Predictor,
    Singles,
    medians,
)
from earspan.analyses.neural.result import WIDTHS
from earspan.analyses.neural.subspaces import factorise, principal_axes

Indices = NDArray[np.intp]

CAUSAL_SHIFTS, ALL_SHIFTS = np.arange(51) / 100, np.arange(-120, 51) / 100
# A candidate is an unshifted window with a boundary weight. The grid has each at every shift.
CANDIDATES = np.arange(len(SHAPES) * len(WIDTHS) * len(BOUNDARY_WEIGHTS)).reshape(
    len(SHAPES), len(WIDTHS), len(BOUNDARY_WEIGHTS)
)
LEAST_WEIGHT = 1e-3  # of a mean ceiling
BOUNDARY_EVIDENCE = 6  # the chi-square that a boundary term must gain

SAMPLED_CURVES = 3000
LEFT_BY_BASIS = 1e-5  # shares of the predictions' sum of squares
LEFT_BY_FACTORS = 1e-10
ROWS_AT_ONCE = 512


class _Tables(NamedTuple):
    """The predictions p of every candidate at every shift, in the two forms that the loss needs.

    They are smooth from one candidate to the next, so each candidate is a mixture of a few hundred
    factors: p [point, candidate] is factors[nearest[shift]] @ mixtures. They are smooth along
    lags too, so r counts only by its part in a basis of a few hundred curves.
    """

    basis: Singles
    """[point, basis curve]."""
    nearest: Indices
    """[shift, point]: the time at which an unshifted window predicts the same."""
    factors: Singles
    """[time, factor]."""
    mixtures: Singles
    """[factor, candidate]."""
    squares: Singles
    """[shift, phase, candidate]: the sum of p² in each phase of each duration."""


class _Best(NamedTuple):
    """For each row, the least loss and where it is in the grid."""

    loss: Singles
    candidate: Indices
    shift: Indices


@dataclass(frozen=True)
class Grid:
    """The loss is the sum of w (c p² - 2 r p) over durations and lags, least where r = c p.

    The published loss has the ceiling c for its weight w, and c shares its noise with r, so that
    widths shrink as noise grows. Here w is the segment count times the duration's mean ceiling,
    whose noise is all but independent of any one r.

    A boundary term can only be positive and trades against width, so noise that it absorbs also
    shrinks widths. It is used only where it gains more than noise would.
    """

    curves: list[Curve]
    crossfade: float
    shifts: Array

    def best_windows(self, data: Correlations, noise: Tensor) -> pd.DataFrame:
        """Each row's window. `noise` [row] is the variance of r times its segment count."""
        boundary_cost = BOUNDARY_EVIDENCE * noise.numpy()
        best = self._search(data, boundary_cost, CANDIDATES.ravel(), shift_step=1)
        shape, width, boundary = np.unravel_index(best.candidate, CANDIDATES.shape)
        shifts = self.shifts[best.shift]
        return pd.DataFrame(
            {
                "width_ms": 1000 * WIDTHS[width],
                "center_ms": 1000 * (shifts + medians(SHAPES[shape], WIDTHS[width])),
                "shift_ms": 1000 * shifts,
                "shape": SHAPES[shape].astype(float),
                "boundary": BOUNDARY_WEIGHTS[boundary],
            }
        )

    def rough_loss(self, data: Correlations) -> Tensor:
        """Each row's least loss on a coarse grid, which tells how good a fit is, not which."""
        free = np.zeros(len(data.observed), np.float32)
        best = self._search(data, free, CANDIDATES[::2, ::4, ::2].ravel(), shift_step=2)
        return torch.from_numpy(best.loss)

    def predict(self, windows: pd.DataFrame) -> Array:
        """What some rows from `best_windows` predict at a ceiling of 1, [window, point]."""
        widths, shifts = windows[["width_ms", "shift_ms"]].to_numpy().T / 1000
        predictor = Predictor(windows["shape"].to_numpy(int), widths, self.crossfade)
        rows = np.arange(len(windows))[:, None]
        boundaries = BOUNDARY_WEIGHTS.searchsorted(windows.boundary)[:, None]
        parts = []
        for curve in self.curves:
            values, nearest = predictor.curves(curve.duration, curve.lags - shifts[:, None])
            parts.append(values[nearest, rows, boundaries])
        return np.concatenate(parts, axis=1, dtype=float)

    def _search(
        self, data: Correlations, boundary_cost: Singles, candidates: Indices, shift_step: int
    ) -> _Best:
        tables = self._tables
        weights = data.mean_ceilings().clamp(min=LEAST_WEIGHT) * data.has_ceiling()
        weights *= segment_counts(self.curves)
        times_p = (-2 * data.observed * at_each_point(weights, self.curves)).numpy() @ tables.basis
        weighted_ceilings = [c * w[:, None] for c, w in zip(data.ceilings, weights.T, strict=True)]
        times_squares = torch.cat(weighted_ceilings, dim=1).numpy()

        mixtures = tables.mixtures.take(candidates, axis=1)
        has_boundary = BOUNDARY_WEIGHTS[np.unravel_index(candidates, CANDIDATES.shape)[2]] > 0
        rows, shifts = len(times_p), np.arange(0, len(self.shifts), shift_step)
        least = np.empty((len(shifts), rows), np.float32)
        chosen = np.empty((len(shifts), rows), np.intp)
        for number, shift in enumerate(shifts):
            # The cheaper order of these products depends on the number of rows.
            factors = tables.factors[tables.nearest[shift]]
            times_mixtures = np.linalg.multi_dot([times_p, tables.basis.T, factors])
            # All three terms of the loss in one product, [row, term] @ [term, candidate].
            of_rows = np.column_stack([times_mixtures, times_squares, boundary_cost])
            squares = tables.squares[shift].take(candidates, axis=1)
            of_candidates = np.vstack([mixtures, squares, has_boundary])
            for start in range(0, rows, ROWS_AT_ONCE):
                part = slice(start, start + ROWS_AT_ONCE)
                losses = of_rows[part] @ of_candidates
                chosen[number, part] = losses.argmin(axis=1)
                least[number, part] = losses[np.arange(len(losses)), chosen[number, part]]

        best_shift, each_row = least.argmin(axis=0), np.arange(rows)
        return _Best(
            loss=least[best_shift, each_row],
            candidate=candidates[chosen[best_shift, each_row]],
            shift=shifts[best_shift],
        )

    @cached_property
    def _tables(self) -> _Tables:
        values, nearest = self._all_predictions()
        rng = np.random.default_rng(0)
        shifts = rng.integers(len(self.shifts), size=SAMPLED_CURVES)
        candidates = rng.integers(CANDIDATES.size, size=SAMPLED_CURVES)
        sample = values[nearest[shifts], candidates[:, None]]
        factors, mixtures = factorise(values, LEFT_BY_FACTORS)
        return _Tables(
            basis=principal_axes(sample, LEFT_BY_BASIS),
            nearest=nearest,
            factors=factors,
            mixtures=mixtures,
            squares=self._sums_by_phase(np.square(values), nearest),
        )

    def _all_predictions(self) -> Prediction:
        """With `values` as [time, candidate] for all durations, and `nearest` as [shift, point].

        So a shift only chooses other rows of the same values.
        """
        shapes, widths = SHAPES.repeat(len(WIDTHS)), np.tile(WIDTHS, len(SHAPES))
        predictor = Predictor(shapes, widths, self.crossfade)
        values: list[Singles] = []
        nearest = []
        for curve in self.curves:
            prediction = predictor.curves(curve.duration, curve.lags - self.shifts[:, None])
            nearest.append(prediction.nearest + sum(map(len, values)))
            values.append(prediction.values.reshape(-1, CANDIDATES.size))
        return Prediction(np.concatenate(values), np.concatenate(nearest, axis=1))

    def _sums_by_phase(self, values: Singles, nearest: Indices) -> Singles:
        """[shift, phase, candidate]: `values` summed over the points in each duration's phases."""
        phase_of_point, phases = [], 0
        for curve in self.curves:
            phase_of_point.append(phases + curve.phases)
            phases += curve.phases.max() + 1
        shifts = len(self.shifts)
        sum_of_point = np.arange(shifts)[:, None] * phases + np.concatenate(phase_of_point)
        summing = csr_array(
            (np.ones(nearest.size, np.float32), (sum_of_point.ravel(), nearest.ravel())),
            shape=(shifts * phases, len(values)),
        )
        return (summing @ values).reshape(shifts, phases, -1)
