"""Correlations across segments, from sums that can be added up."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def pearson(sums: Tensor) -> Tensor:
    """The correlation from the centred sums of ab, aa and bb, [3, ...]. 0 where it is undefined."""
    products, first_squares, second_squares = sums
    correlation = products * first_squares.rsqrt() * second_squares.rsqrt()
    return correlation.nan_to_num_(0, 0, 0).clamp_(-1, 1)


def lagged_products(
    first: Tensor, second: Tensor, onsets: NDArray[np.int64], lags: range
) -> Tensor:
    """The sum over segments of two responses [frame, ...] multiplied, as [lag, ...].

    `onsets` is [2, segment]: the frame at which each segment begins in either response.
    """
    products = first.new_zeros(len(lags), *first.shape[1:])
    for one, other in onsets.T.tolist():
        products.addcmul_(at_lags(first, one, lags), at_lags(second, other, lags))
    return products


def at_lags(response: Tensor, onset: int, lags: range) -> Tensor:
    """The frames at these lags from an onset, in a response that loops."""
    start, stop = onset + lags.start, onset + lags.stop
    if start >= 0 and stop <= len(response):
        return response[start:stop]
    return response[torch.arange(start, stop, device=response.device) % len(response)]
