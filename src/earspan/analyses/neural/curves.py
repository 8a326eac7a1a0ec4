"""The data of a fit: curves of correlation against lag, and their ceilings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

LEAST_WEIGHT = 1e-3  # of a mean ceiling


class Contexts(NamedTuple):
    """Where the segments of a natural comparison lie in longer ones. Each is [kind of place]."""

    outer: NDArray[np.float64]
    """The longer segment's duration."""
    offset: NDArray[np.float64]
    """From its onset to the shorter one's."""
    share: NDArray[np.float64]


class Curve(NamedTuple):
    """The points at which one duration is measured. A fit has all curves' points end to end."""

    duration: float
    lags: NDArray[np.float64]
    """In seconds from the segment's onset."""
    segments: int
    phases: NDArray[np.int64]
    """For each lag, the part of the segment that it falls in, which has one noise ceiling."""
    natural: Contexts | None = None
    """None where both contexts are random."""


class Correlations(NamedTuple):
    """A row is a channel, or one resample of a channel."""

    observed: Tensor
    """The cross-context correlation r, [row, point]."""
    ceilings: list[Tensor]
    """For each curve the noise ceiling c, [row, phase]. It is 0 where it was not measured."""

    @classmethod
    def joined(cls, parts: Sequence["Correlations"]) -> "Correlations":
        by_curve = zip(*(each.ceilings for each in parts), strict=True)
        return cls(torch.cat([each.observed for each in parts]), [*map(torch.cat, by_curve)])

    def by_curve(self, curves: list[Curve]) -> list[Tensor]:
        """r as [row, lag] for each curve."""
        return list(self.observed.split([len(curve.lags) for curve in curves], dim=1))

    def of_rows(self, rows: NDArray[np.intp]) -> "Correlations":
        return Correlations(self.observed[rows], [each[rows] for each in self.ceilings])

    def ceilings_at_points(self, curves: list[Curve]) -> Tensor:
        """[row, point]."""
        pairs = zip(self.ceilings, curves, strict=True)
        return torch.cat([each[:, curve.phases] for each, curve in pairs], dim=1)

    def mean_ceilings(self) -> Tensor:
        """[row, curve]."""
        return torch.stack([ceiling.mean(1) for ceiling in self.ceilings], dim=1)

    def has_ceiling(self) -> Tensor:
        """[row, curve]."""
        return torch.stack([ceiling.any(1) for ceiling in self.ceilings], dim=1)

    def weights(self, precision: Tensor) -> Tensor:
        """Each curve's weight in the loss, [row, curve], given 1 over the variance of its r.

        The published loss has the ceiling at each lag for a weight. That shares its noise with r,
        so that widths shrink as noise grows. A curve's mean ceiling is all but independent of r.
        """
        return precision * self.mean_ceilings().clamp(min=LEAST_WEIGHT) * self.has_ceiling()


def at_each_point(values: Tensor, curves: list[Curve]) -> Tensor:
    """From [..., curve] to [..., point]."""
    return values.repeat_interleave(torch.tensor([len(curve.lags) for curve in curves]), dim=-1)
