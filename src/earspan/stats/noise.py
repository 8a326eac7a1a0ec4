"""The noise in cross-context correlations: their ceiling, their variance, and what exceeds it."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

SURE_CEILING = 0.05  # several times a ceiling's own noise
CORRELATED_LAGS = 5  # over which the noise of real responses is still correlated
SURE_DEVIATIONS = 4


def noise_ceiling(retests: Tensor) -> Tensor:
    """The most that two orders could correlate, as [resample, phase, channel].

    `retests` is [resample, order, phase, channel]: the correlation between repetitions of one
    order, or 0 where there is none. Noise is taken to be independent between repetitions.

    The bound is the geometric mean of the two orders' retests. That is biased if either is mostly
    noise, and then their plain mean is used.
    """
    orders_measured = (retests != 0).sum(1).clamp(min=1)
    plain_mean = retests.sum(1) / orders_measured
    by_order = retests.mean(2, keepdim=True)
    geometric_over_plain = by_order.prod(1).abs().sqrt() / by_order.mean(1)
    both_sure = by_order.amin(1) > SURE_CEILING
    return plain_mean * torch.where(both_sure, geometric_over_plain, 1)


def split_half_variance(first: Tensor, second: Tensor, segments: Tensor) -> Tensor:
    """For each channel, the variance of a correlation times its count of segments.

    `first` and `second` are the correlations [channel, point] in two independent halves of the
    segments, and `segments` [point] counts those of both halves. The variance is taken to be
    the same at every lag, and to fall with the count. It is measured on means of a few
    neighbouring lags, so that it includes the covariance between them.
    """
    errors = (first - second) / 2 * segments.sqrt()
    return CORRELATED_LAGS * avg_pool1d(errors, CORRELATED_LAGS).square().mean(1)


def surely_positive(values: Tensor, segments: Tensor, variance: Tensor) -> Tensor:
    """For each channel, whether the mean of `values` [channel, duration] is surely above zero.

    Durations are taken to be independent, and count by their `segments`. `variance` [channel] is
    from `split_half_variance`. Sure means four standard errors, which is a one-sided p of 3e-5.
    """
    return values @ segments > SURE_DEVIATIONS * (variance * segments.sum()).sqrt()
