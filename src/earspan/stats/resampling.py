"""Inference by drawing again: a test against scrambled phases, and the bootstrap over groups."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

ROWS_AT_ONCE = 2048  # resamples times channels, which bounds the memory


class Interval(NamedTuple):
    low: NDArray[np.float64]
    high: NDArray[np.float64]


def batch_sizes(resamples: int, channels: int) -> list[int]:
    """How many resamples of all channels to draw at a time. The sizes add up to `resamples`."""
    size = max(ROWS_AT_ONCE // channels, 1)
    return [min(size, resamples - done) for done in range(0, resamples, size)]


def scrambled_phases(curves: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    """Copies [count, channel, lag] of `curves` [channel, lag], with random phases.

    Each keeps the amplitude spectrum of its original.
    """
    white_noise = torch.from_numpy(rng.standard_normal((count, *curves.shape), np.float32))
    random_phases = torch.fft.rfft(white_noise).sgn()
    return torch.fft.irfft(torch.fft.rfft(curves) * random_phases, curves.shape[1])


def phase_scrambling_test(
    curves: Sequence[Tensor],
    loss: Callable[[Tensor], Tensor],
    *,
    resamples: int,
    rng: np.random.Generator,
) -> NDArray[np.float64]:
    """Each channel's p: how often its curves fit as well once their phases are scrambled.

    `curves` are each [channel, lag], and are scrambled one by one. `loss` takes copies of them
    end to end, [copy, channel, point], and gives the loss of the best fit, [copy, channel].

    The null hypothesis is that each curve is stationary noise, of any spectrum, and independent of
    the others. The data count as one draw, so p is at least 1 / (resamples + 1). It is not
    corrected for the number of channels. After Norman-Haignere et al. (2022).
    """
    real = loss(torch.cat(list(curves), dim=1)[None])[0]
    as_good = np.ones(len(real))
    for count in batch_sizes(resamples, len(real)):
        scrambled = torch.cat([scrambled_phases(each, count, rng) for each in curves], dim=2)
        as_good += (loss(scrambled) <= real).sum(0).numpy()
    return as_good / (resamples + 1)


def bootstrap_counts(groups: int, resamples: int, rng: np.random.Generator) -> Tensor:
    """How often each group is drawn, [resample, group], when as many are drawn with replacement.

    This assumes that the groups are independent and alike, though their members need not be.
    """
    return torch.tensor(rng.multinomial(groups, np.ones(groups) / groups, resamples)).float()


def percentile_interval(estimate: NDArray[np.float64], resampled: NDArray[np.float64]) -> Interval:
    """The central 95% of bootstrap estimates [resample, channel], widened to hold `estimate`.

    It covers the sampling noise, and assumes that the estimate has no bias.
    """
    low, high = np.quantile(resampled, [0.025, 0.975], axis=0)
    return Interval(np.minimum(low, estimate), np.maximum(high, estimate))
