"""The noise in cross-context correlations: their ceiling, their variance, and what exceeds it."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

LEAST_RETEST = 0.01  # a few times a mean retest's own noise
CORRELATED_LAGS = 5  # over which the noise of real responses is still correlated
SURE_DEVIATIONS = 4


def noise_ceiling(products: Tensor, squares: Tensor) -> Tensor:
    """The most that two contexts could correlate, as [resample, phase, channel].

    The sums are [resample, side, phase, channel], over pairs of repetitions in each context, and 0
    where there are none. Noise is taken to be independent between repetitions.

    The bound is the geometric mean of the two sides' retests. A single phase's is too noisy for a
    root, so each side is scaled by a factor from all its phases, and their plain mean is taken.
    """
    retests = (products / squares).nan_to_num(0, 0, 0)
    by_side = retests.mean(2, keepdim=True).clamp(min=LEAST_RETEST)
    scaled = retests * by_side.prod(1, keepdim=True).sqrt() / by_side
    both_measured = (retests != 0).all(1)
    return torch.where(both_measured, scaled.mean(1), retests.sum(1))


def jackknife_precision(deviations: Tensor) -> Tensor:
    """For each channel, 1 over the variance of a correlation, or 0 where there is none.

    `deviations` is [group, channel, lag], whose squares add up over groups to the variance. That
    is taken to be the same at every lag. It is measured on means of a few neighbouring lags, so
    that it includes the covariance between them.
    """
    variance = CORRELATED_LAGS * avg_pool1d(deviations, CORRELATED_LAGS).square().sum(0).mean(1)
    return torch.where(variance > 1e-12, 1 / variance, 0)


def surely_positive(values: Tensor, precision: Tensor) -> Tensor:
    """For each channel, whether the weighted mean of `values` [channel, curve] is surely over zero.

    Curves are taken to be independent. Sure means four standard errors, a one-sided p of 3e-5.
    """
    return (values * precision).sum(1) > SURE_DEVIATIONS * precision.sum(1).sqrt()
