"""The directions in a layer that depend least and most on context."""

import torch
from torch import Tensor

LEAST_VARIANCE = 1e-3  # of one unit's. Directions with less hold mostly rounding
LEAST_DEVIATION = 1e-5  # of the largest unit's. So does a unit with less


def context_directions(total: Tensor, from_context: Tensor, most: int) -> Tensor:
    """[unit, direction], from the fastest to the slowest, and each of variance 1.

    `total` is the responses' covariance C, and `from_context` that of their differences between
    contexts, N. A direction v solves N v = share x C v, where the share is that of its variance
    which context makes. Of more than `most`, evenly spaced ones are given, with both ends.
    """
    deviations = total.diagonal().sqrt()
    scale = torch.where(deviations > LEAST_DEVIATION * deviations.max(), 1 / deviations, 0)
    variances, axes = torch.linalg.eigh(scale[:, None] * total * scale)
    usable = variances > LEAST_VARIANCE
    whitening = scale[:, None] * axes[:, usable] / variances[usable].sqrt()
    directions = whitening @ torch.linalg.eigh(whitening.T @ from_context @ whitening).eigenvectors
    count = directions.shape[1]
    return directions[:, torch.linspace(0, count - 1, min(count, most)).round().long()]
