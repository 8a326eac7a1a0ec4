"""Correlations across segments, from sums that can be added up."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

PRODUCTS_AT_ONCE = 2**18  # so that they stay in the cache
FEWEST_AT_ONCE = 16  # segments: with fewer, copying them costs more than a call for each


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
    at_once = PRODUCTS_AT_ONCE // products.numel()
    if at_once < FEWEST_AT_ONCE:
        for one, other in onsets.T.tolist():
            products.addcmul_(at_lags(first, one, lags), at_lags(second, other, lags))
        return products
    steps = torch.arange(lags.start, lags.stop, device=first.device)
    for some in torch.from_numpy(onsets).to(first.device).split(at_once, dim=1):
        frames = ((some[..., None] + steps) % len(first)).flatten(1)
        both = first.index_select(0, frames[0]) * second.index_select(0, frames[1])
        products += both.unflatten(0, (-1, len(lags))).sum(0)
    return products


def at_lags(response: Tensor, onset: int, lags: range) -> Tensor:
    """The frames at these lags from an onset, in a response that loops."""
    start, stop = onset + lags.start, onset + lags.stop
    if start >= 0 and stop <= len(response):
        return response[start:stop]
    return response[torch.arange(start, stop, device=response.device) % len(response)]
