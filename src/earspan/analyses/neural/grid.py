"""The search for the best of all windows, as a few matrix products."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import one_hot

from earspan.analyses.neural.gamma import BOUNDARY_WEIGHTS, SHAPES, Array, Predictor, medians
from earspan.analyses.neural.result import WIDTHS

CAUSAL_SHIFTS, ALL_SHIFTS = np.arange(51) / 100, np.arange(-120, 51) / 100
SAMPLE, UNEXPLAINED = 3000, 1e-5
FLOOR = 1e-3  # of a ceiling as a weight
EVIDENCE = 6  # the chi-square that a boundary term must gain
BLOCK = 2**21  # losses at a time, which stay in the cache


class Curve(NamedTuple):
    """The points that one duration gives."""

    duration: float
    lags: Array
    segments: int
    phases: NDArray[np.int64]
    """For each lag, the part of the segment that it falls in, which has one noise ceiling."""


@dataclass(frozen=True)
class Grid:
    """The loss is the sum of w (c p² - 2 r p) over durations and lags, least where r = c p.

    The published loss has the ceiling c for its weight w, and c shares its noise with r, so that
    widths shrink as noise grows. Here w is the segment count times the duration's mean ceiling,
    whose noise is all but independent of any one r.

    A boundary term can only be positive and trades against width, so noise that it absorbs also
    shrinks widths. It is used only where it gains more than noise would.

    Predictions p are smooth, so the products are taken in a basis of a few hundred curves.
    """

    curves: list[Curve]
    crossfade: float
    shifts: Array

    def best(
        self, observed: Tensor, ceilings: list[Tensor], noise: Tensor, *, coarse: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The least loss and its window's index, for each row of r [row, point].

        `ceilings` holds c [row, phase] for each duration, and `noise` [row] is the variance of r
        times its segment count. A `coarse` search tells how good the best fit is, not which it is.
        """
        basis, table = self._table
        if coarse:
            table = table.view(*self._shape, -1)[::2, ::4, ::2, ::2].flatten(0, -2)
        counts = torch.tensor([curve.segments for curve in self.curves])
        means = torch.stack([c.mean(1).clamp(min=FLOOR) * c.any(1) for c in ceilings], 1)
        weights = means * counts
        sizes = torch.tensor([len(curve.lags) for curve in self.curves])
        products = -2 * observed * weights.repeat_interleave(sizes, 1)
        squares = [c * weight[:, None] for c, weight in zip(ceilings, weights.T, strict=True)]
        rows = torch.cat([products @ basis, *squares, EVIDENCE * noise[:, None]], 1)
        found = []
        for part in rows.split(512):
            pieces = table.split(BLOCK // 512)
            least = torch.stack([(part @ piece.T).amin(1) for piece in pieces], 1)
            losses, owners = least.min(1)
            indices = owners * (BLOCK // 512)
            for owner in owners.unique().tolist():
                indices[owners == owner] += (part[owners == owner] @ pieces[owner].T).argmin(1)
            found.append((losses, indices))
        return torch.cat([each[0] for each in found]), torch.cat([each[1] for each in found])

    def windows(self, indices: Tensor) -> pd.DataFrame:
        shape, width, boundary, shift = np.unravel_index(indices.numpy(), self._shape)
        return pd.DataFrame(
            {
                "width_ms": 1000 * WIDTHS[width],
                "center_ms": 1000 * (self.shifts[shift] + medians(SHAPES[shape], WIDTHS[width])),
                "shift_ms": 1000 * self.shifts[shift],
                "shape": SHAPES[shape].astype(float),
                "boundary": BOUNDARY_WEIGHTS[boundary],
            }
        )

    def predict(self, windows: pd.DataFrame) -> Array:
        """What some rows from `windows` predict at a ceiling of 1, [window, point]."""
        widths, shifts = windows[["width_ms", "shift_ms"]].to_numpy().T / 1000
        predictor, parts = Predictor(windows["shape"].to_numpy(int), widths, self.crossfade), []
        rows, weights = np.arange(len(widths)), BOUNDARY_WEIGHTS.searchsorted(windows.boundary)
        for duration, lags, *_ in self.curves:
            values, nearest = predictor.curves(duration, lags - shifts[:, None])
            parts.append(np.take_along_axis(values[rows, weights], nearest, 1))
        return np.concatenate(parts, 1, dtype=float)

    @property
    def _shape(self) -> tuple[int, ...]:
        return len(SHAPES), len(WIDTHS), len(BOUNDARY_WEIGHTS), len(self.shifts)

    @cached_property
    def _table(self) -> tuple[Tensor, Tensor]:
        """The basis [point, curve], and for each window what multiplies a row of `best`."""
        predictor = Predictor(
            SHAPES.repeat(len(WIDTHS)), np.tile(WIDTHS, len(SHAPES)), self.crossfade
        )
        parts = []
        for duration, lags, *_ in self.curves:
            values, nearest = predictor.curves(duration, lags - self.shifts[:, None])
            # By point, so that a shifted curve is a choice of whole rows.
            parts.append(
                (torch.from_numpy(values).flatten(0, 1).T.contiguous(), torch.from_numpy(nearest))
            )

        rng, count = np.random.default_rng(0), parts[0][0].shape[1]
        shifts, windows = (
            torch.from_numpy(rng.integers(n, size=SAMPLE)) for n in (len(self.shifts), count)
        )
        sample = torch.cat(
            [values[nearest[shifts], windows[:, None]] for values, nearest in parts], 1
        )
        energies, vectors = torch.linalg.eigh((sample @ sample.T).double())
        kept = energies.cumsum(0) > UNEXPLAINED * energies.sum()
        basis = (sample.T.double() @ (vectors[:, kept] / energies[kept].sqrt())).float()

        bins = [one_hot(torch.from_numpy(curve.phases)).float() for curve in self.curves]
        table = torch.empty(count, len(self.shifts), sum(x.shape[1] for x in [basis, *bins]) + 1)
        bounded = torch.from_numpy(BOUNDARY_WEIGHTS > 0).repeat(count // len(BOUNDARY_WEIGHTS))
        for shift in range(len(self.shifts)):
            each = [values[nearest[shift]] for values, nearest in parts]
            squares = [part.square().T @ phases for part, phases in zip(each, bins, strict=True)]
            table[:, shift] = torch.cat([torch.cat(each).T @ basis, *squares, bounded[:, None]], 1)
        return basis, table.flatten(0, 1)
