"""The search for the best of all windows, as a few matrix products."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from earspan.analyses.neural.curves import Correlations, Curve, at_each_point
from earspan.analyses.neural.gamma import SHAPES, Array, Windows
from earspan.analyses.neural.prediction import Prediction, Singles, predict
from earspan.analyses.neural.result import WIDTHS
from earspan.analyses.neural.subspaces import factorise, principal_axes

Indices = NDArray[np.intp]

CAUSAL_SHIFTS, ALL_SHIFTS = np.arange(51) / 100, np.arange(-120, 51) / 100
BOUNDARY_WEIGHTS = np.array([0, 0.25, 0.5, 1, 2])
USUAL_MEMORY, USUAL_LASTING = 0.12, 0.1  # about those of the level of speech
# A candidate is an unshifted window with a boundary weight. The grid has each at every shift.
CANDIDATES = np.arange(len(SHAPES) * len(WIDTHS) * len(BOUNDARY_WEIGHTS)).reshape(
    len(SHAPES), len(WIDTHS), len(BOUNDARY_WEIGHTS)
)
BOUNDARY_EVIDENCE = 6  # the chi-square that a boundary term must gain

SAMPLED_CURVES = 3000
LEFT_BY_BASIS = 1e-5  # shares of the predictions' sum of squares
LEFT_BY_FACTORS = 1e-10
SAMPLED_EVERY, LEFT_BY_ROUGH_BASIS = 7, 1e-3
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
    """[shift, phase, candidate]: the sum of p² in each phase of each curve."""


class _Best(NamedTuple):
    """For each row, where in the grid its loss is least."""

    candidate: Indices
    shift: Indices


@dataclass(frozen=True)
class Grid:
    """The loss is the sum of w (c p² - 2 r p) over curves and lags, least where r = c p.

    A boundary term can only be positive and trades against width, so noise that it absorbs also
    shrinks widths. It is used only where it gains more than noise would.
    """

    curves: list[Curve]
    crossfade: float
    shifts: Array

    @property
    def has_natural(self) -> bool:
        """Random contexts hardly depend on how the sound changes, so alone they take it to last."""
        return any(curve.natural for curve in self.curves)

    def best_windows(self, data: Correlations, precision: Tensor) -> pd.DataFrame:
        """Each row's window. `precision` [row, curve] is 1 over the variance of r."""
        best = self._search(data, precision)
        shape, width, boundary = np.unravel_index(best.candidate, CANDIDATES.shape)
        windows = self._windows(SHAPES[shape], WIDTHS[width], self.shifts[best.shift])
        return pd.DataFrame(windows.columns(BOUNDARY_WEIGHTS[boundary]))

    def rough_loss(self, data: Correlations, precision: Tensor) -> Callable[[Tensor], Tensor]:
        """Gives the least loss on a coarse grid, which tells how good a fit is and not which.

        The function takes other correlations under the same ceilings, [copy, row, point].
        """
        tables, weights = self._tables, data.weights(precision)
        coarse = CANDIDATES[::2, ::4, ::2].ravel()
        by_shift = tables.factors[tables.nearest[::2]] @ tables.mixtures[:, coarse]
        predictions = by_shift.swapaxes(1, 2).reshape(-1, by_shift.shape[1])
        basis = torch.from_numpy(principal_axes(predictions[::SAMPLED_EVERY], LEFT_BY_ROUGH_BASIS))
        in_basis = torch.from_numpy(predictions) @ basis
        squares = np.concatenate(list(tables.squares[::2][..., coarse]), axis=1)
        penalties = _weighted_ceilings(data, weights) @ torch.from_numpy(squares)
        times_p = -2 * at_each_point(weights, self.curves)

        def loss(copies: Tensor) -> Tensor:
            projected = (copies * times_p) @ basis
            return torch.stack([torch.addmm(penalties, x, in_basis.T).amin(1) for x in projected])

        return loss

    def predict(self, table: pd.DataFrame) -> Tensor:
        """What some rows from `best_windows` predict at a ceiling of 1, [window, point]."""
        shapes, widths, shifts = table[["shape", "width_ms", "shift_ms"]].to_numpy().T
        windows = self._windows(shapes, widths / 1000, shifts / 1000)
        boundaries = table[["boundary"]].to_numpy()
        values, nearest = predict(windows, boundaries, self.curves, self.crossfade, np.zeros(1))
        return torch.from_numpy(values[nearest[0], :, 0].T)

    def _windows(self, shapes: NDArray[Any], widths: Array, shifts: Array) -> Windows:
        memory = np.full(len(widths), USUAL_MEMORY)
        lasting = np.full(len(widths), USUAL_LASTING if self.has_natural else 1.0)
        return Windows(shapes.astype(float), widths, shifts, memory, lasting)

    def _search(self, data: Correlations, precision: Tensor) -> _Best:
        tables, weights = self._tables, data.weights(precision)
        times_p = (-2 * data.observed * at_each_point(weights, self.curves)).numpy() @ tables.basis
        times_squares = _weighted_ceilings(data, weights).numpy()
        boundary_cost = np.resize(BOUNDARY_EVIDENCE * (BOUNDARY_WEIGHTS > 0), CANDIDATES.size)

        rows = len(times_p)
        least = np.empty((len(self.shifts), rows), np.float32)
        chosen = np.empty((len(self.shifts), rows), np.intp)
        for shift, nearest in enumerate(tables.nearest):
            # The cheaper order of these products depends on the number of rows.
            times_mixtures = np.linalg.multi_dot([times_p, tables.basis.T, tables.factors[nearest]])
            # All three terms of the loss in one product, [row, term] @ [term, candidate].
            of_rows = np.column_stack([times_mixtures, times_squares, np.ones(rows, np.float32)])
            terms = [tables.mixtures, tables.squares[shift], boundary_cost]
            of_candidates = np.vstack(terms, dtype=np.float32)
            for start in range(0, rows, ROWS_AT_ONCE):
                part = slice(start, start + ROWS_AT_ONCE)
                losses = of_rows[part] @ of_candidates
                chosen[shift, part] = losses.argmin(axis=1)
                least[shift, part] = losses[np.arange(len(losses)), chosen[shift, part]]

        best_shift = least.argmin(axis=0)
        return _Best(candidate=chosen[best_shift, np.arange(rows)], shift=best_shift)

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
        """With `values` as [time, candidate] for all curves, and `nearest` as [shift, point].

        So a shift only chooses other rows of the same values.
        """
        shapes, widths = SHAPES.repeat(len(WIDTHS)), np.tile(WIDTHS, len(SHAPES))
        windows = self._windows(shapes, widths, np.zeros(len(widths)))
        values, nearest = predict(
            windows, BOUNDARY_WEIGHTS[None], self.curves, self.crossfade, self.shifts
        )
        return Prediction(values.reshape(len(values), -1), nearest)

    def _sums_by_phase(self, values: Singles, nearest: Indices) -> Singles:
        """[shift, phase, candidate]: `values` summed over the points in each curve's phases."""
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


def _weighted_ceilings(data: Correlations, weights: Tensor) -> Tensor:
    """What multiplies p² in the loss, [row, phase of each curve]."""
    return torch.cat([c * w[:, None] for c, w in zip(data.ceilings, weights.T, strict=True)], dim=1)
