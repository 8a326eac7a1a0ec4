"""Inference by drawing again: a test against scrambled phases, and the jackknife over groups."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

ROWS_AT_ONCE = 2048  # resamples times channels, which bounds the memory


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
    the others, after Norman-Haignere et al. (2022). Each channel's losses are standardised, and
    its own is ranked among those of all channels. So p can be as small as a correction needs.
    """
    losses = [loss(torch.cat(list(curves), dim=1)[None])]
    for count in batch_sizes(resamples, len(curves[0])):
        losses.append(loss(torch.cat([scrambled_phases(x, count, rng) for x in curves], dim=2)))
    # The root of a gain in fit is about normal, and so alike in all channels.
    gains = (-torch.cat(losses)).clamp(min=0).sqrt().numpy()
    scrambled = gains[1:]
    varied = scrambled.std(0) > 0
    scores = (gains - scrambled.mean(0)) / np.where(varied, scrambled.std(0), 1)
    pooled = np.sort(scores[1:, varied], axis=None)
    as_good = len(pooled) - pooled.searchsorted(scores[0])
    return np.where(varied, (as_good + 1) / (len(pooled) + 1), 1)


def false_discovery_rate(p: NDArray[np.float64]) -> NDArray[np.float64]:
    """The adjustment of Benjamini and Hochberg (1995). NaN stays."""
    from scipy.stats import false_discovery_control  # slow to import

    adjusted, tested = np.full(len(p), np.nan), ~np.isnan(p)
    adjusted[tested] = false_discovery_control(p[tested]) if tested.any() else []
    return adjusted


def jackknife_deviations(left_out: Tensor) -> Tensor:
    """From estimates [group, ...] that each lack one group, terms whose squares sum to a variance.

    This assumes that the groups are independent, though their members need not be.
    """
    groups = len(left_out)
    return (left_out.mean(0) - left_out) * ((groups - 1) / groups) ** 0.5
