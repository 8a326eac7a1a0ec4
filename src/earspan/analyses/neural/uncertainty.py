"""The noise, the test and the intervals of a fit: the methods of `stats`, applied to a grid."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from earspan.analyses.neural.correlations import Sums, correlations_of
from earspan.analyses.neural.curves import Correlations, at_each_point, segment_counts
from earspan.analyses.neural.grid import Grid
from earspan.stats.noise import split_half_variance, surely_positive
from earspan.stats.resampling import (
    batch_sizes,
    bootstrap_counts,
    percentile_interval,
    phase_scrambling_test,
)


def noise_of(sums: list[Sums]) -> Tensor:
    """For each channel, the variance of r times its segment count, from odd and even groups."""
    odd_and_even = [torch.eye(2).repeat(1, each.groups)[:, : each.groups] for each in sums]
    first, second = correlations_of(sums, odd_and_even).observed.chunk(2)
    curves = [each.curve for each in sums]
    return split_half_variance(first, second, at_each_point(segment_counts(curves), curves))


def responds_early(grid: Grid, data: Correlations, noise: Tensor) -> NDArray[np.bool_]:
    """Whether r at a segment's onset is surely over half the ceiling, as no causal window's is."""
    at_onset = torch.stack([each[:, 0] for each in data.by_duration(grid.curves)], dim=1)
    long_beside_ramps = torch.tensor([each.duration > 3 * grid.crossfade for each in grid.curves])
    segments = segment_counts(grid.curves) * long_beside_ramps
    return surely_positive(at_onset - data.mean_ceilings() / 2, segments, noise).numpy()


def significance(
    grid: Grid, data: Correlations, resamples: int, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Each channel's p, for the hypothesis that no window fits it better than noise would."""

    def loss(copies: Tensor) -> Tensor:
        ceilings = [each.repeat(len(copies), 1) for each in data.ceilings]
        return grid.rough_loss(Correlations(copies.flatten(0, 1), ceilings)).view(len(copies), -1)

    return phase_scrambling_test(data.by_duration(grid.curves), loss, resamples=resamples, rng=rng)


def intervals(
    grid: Grid,
    sums: list[Sums],
    noise: Tensor,
    windows: pd.DataFrame,
    resamples: int,
    rng: np.random.Generator,
    report: Callable[[float, float], None],
) -> pd.DataFrame:
    """The ends of intervals around the fitted `windows`, from refits to resampled groups."""
    channels, refits = len(windows), []
    for size in batch_sizes(resamples, channels):
        counts = [bootstrap_counts(each.groups, size, rng) for each in sums]
        # A resample has the noise of the data and as much again.
        refits.append(grid.best_windows(correlations_of(sums, counts), 2 * noise.repeat(size)))
        report(sum(map(len, refits)), resamples * channels)

    refitted, ends = pd.concat(refits), {}
    for name in ("width", "center"):
        resampled = refitted[f"{name}_ms"].to_numpy().reshape(resamples, channels)
        interval = percentile_interval(windows[f"{name}_ms"].to_numpy(), resampled)
        ends[f"{name}_low_ms"], ends[f"{name}_high_ms"] = interval
    return pd.DataFrame(ends)
