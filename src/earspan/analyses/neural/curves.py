"""The data of a fit: a curve of correlation against lag for each duration, and its ceiling."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


class Curve(NamedTuple):
    """The points at which one duration is measured. A fit has all durations' points end to end."""

    duration: float
    lags: NDArray[np.float64]
    """In seconds from the segment's onset."""
    segments: int
    phases: NDArray[np.int64]
    """For each lag, the part of the segment that it falls in, which has one noise ceiling."""


class Correlations(NamedTuple):
    """A row is a channel, or one resample of a channel."""

    observed: Tensor
    """The cross-context correlation r, [row, point]."""
    ceilings: list[Tensor]
    """For each duration the noise ceiling c, [row, phase]. It is 0 where it was not measured."""

    def by_duration(self, curves: list[Curve]) -> list[Tensor]:
        """r as [row, lag] for each duration."""
        return list(self.observed.split([len(curve.lags) for curve in curves], dim=1))

    def mean_ceilings(self) -> Tensor:
        """[row, duration]."""
        return torch.stack([ceiling.mean(1) for ceiling in self.ceilings], dim=1)

    def has_ceiling(self) -> Tensor:
        """[row, duration]."""
        return torch.stack([ceiling.any(1) for ceiling in self.ceilings], dim=1)


def segment_counts(curves: list[Curve]) -> Tensor:
    return torch.tensor([curve.segments for curve in curves], dtype=torch.float32)


def at_each_point(values: Tensor, curves: list[Curve]) -> Tensor:
    """From [..., duration] to [..., point]."""
    return values.repeat_interleave(torch.tensor([len(curve.lags) for curve in curves]), dim=-1)
