"""The noise, the test and the intervals of a fit: the methods of `stats`, applied to its curves."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import stdtrit
from torch import Tensor

from earspan.analyses.neural.comparisons import GROUPS
from earspan.analyses.neural.correlations import Sums, correlations_of
from earspan.analyses.neural.curves import Correlations, Curve
from earspan.analyses.neural.gamma import Array
from earspan.analyses.neural.grid import Grid
from earspan.analyses.neural.group_tests import width_error
from earspan.analyses.neural.refinement import Refined
from earspan.stats.noise import jackknife_precision, surely_positive
from earspan.stats.resampling import jackknife_deviations, phase_scrambling_test

# The deviation that the formula leaves in a centre: in seconds, and as a share of the width.
CENTRE_ERROR = 0.0015, 0.02


class Jackknife(NamedTuple):
    """How the data move as each group of segments is left out. Each is [group, channel, point]."""

    observed: Tensor
    ceilings: Tensor

    @classmethod
    def of(cls, sums: list[Sums], curves: list[Curve]) -> "Jackknife":
        left_out = correlations_of(sums, 1 - torch.eye(GROUPS))
        both = left_out.observed, left_out.ceilings_at_points(curves)
        return cls(*(jackknife_deviations(each.unflatten(0, (GROUPS, -1))) for each in both))

    def precision(self, curves: list[Curve]) -> Tensor:
        """[channel, curve]: 1 over the variance of r."""
        by_curve = self.observed.split([len(curve.lags) for curve in curves], dim=2)
        return torch.stack([jackknife_precision(each) for each in by_curve], dim=1)

    def deviations(self, fit: Refined) -> Array:
        """[group, channel, 2]: of the width's logarithm, and of the centre in seconds."""
        residuals = self.observed - self.ceilings * fit.predicted
        return torch.einsum("gcp,cpk->gck", residuals, fit.leverage).double().numpy()


def half_widths(deviations: Array, method_error: float | Array) -> Array:
    """Of 95% intervals, from deviations [group, channel] and an error that no data remove."""
    sampling = stdtrit(GROUPS - 1, 0.975) * np.linalg.norm(deviations, axis=0)
    return np.hypot(sampling, 1.96 * method_error)


def interval_ends(
    widths_ms: Array, centres_ms: Array, deviations: Array, crossfade: float
) -> dict[str, Array]:
    factors = np.exp(half_widths(deviations[..., 0], width_error(widths_ms, crossfade)).clip(max=5))
    fixed, share = CENTRE_ERROR
    centre_ms = 1000 * half_widths(deviations[..., 1], np.hypot(fixed, share * widths_ms / 1000))
    return {
        "width_low_ms": widths_ms / factors,
        "width_high_ms": widths_ms * factors,
        "center_low_ms": centres_ms - centre_ms,
        "center_high_ms": centres_ms + centre_ms,
    }


def responds_early(grid: Grid, data: Correlations, precision: Tensor) -> NDArray[np.bool_]:
    """Whether r at a segment's onset is surely over half the ceiling, as no causal window's is."""
    at_onset = torch.stack([each[:, 0] for each in data.by_curve(grid.curves)], dim=1)
    long_beside_ramps = torch.tensor([each.duration > 3 * grid.crossfade for each in grid.curves])
    excess = at_onset - data.mean_ceilings() / 2
    return surely_positive(excess, precision * long_beside_ramps).numpy()


def significance(
    grid: Grid, data: Correlations, precision: Tensor, resamples: int, rng: np.random.Generator
) -> Array:
    """Each channel's p, for the hypothesis that no window fits it better than noise would."""
    loss = grid.rough_loss(data, precision)
    return phase_scrambling_test(data.by_curve(grid.curves), loss, resamples=resamples, rng=rng)
