"""A response at other times than those of its samples."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from earspan.analyses.neural.sequences import Response


def at_frames(response: Response, hop: float, count: int) -> Tensor:
    """[repetition, frame, channel] from the sequence's onset, and NaN where there are no data.

    A frame is the mean of the samples around its time, so that none is wasted.
    """
    width = max(round(hop * response.sample_rate), 1)
    values = torch.from_numpy(response.values)
    means = values.unfold(1, width, 1).mean(-1) if width > 1 else values
    places = (np.arange(count) * hop - response.start) * response.sample_rate - (width - 1) / 2
    return interpolated(means, places.round(4))


def interpolated(values: Tensor, places: NDArray[np.float64]) -> Tensor:
    """[..., sample, channel] between its samples, and NaN outside them.

    The curve is Catmull and Rom's cubic. A straight line would blur, and so widen windows.
    """
    padded = pad(values, (0, 0, 1, 1), value=torch.nan)
    before = np.floor(places).astype(int)

    def taken(offset: int) -> Tensor:
        indices = (before + offset + 1).clip(0, padded.shape[-2] - 1)
        return padded.index_select(-2, torch.from_numpy(indices))

    x = torch.from_numpy(places - before).to(values)[:, None]
    if not x.any():
        return taken(0)
    total = taken(-1) * (-x * (1 - x) ** 2 / 2)
    total.addcmul_(taken(0), 1 - x**2 * (5 - 3 * x) / 2)
    total.addcmul_(taken(1), x * (1 + x * (4 - 3 * x)) / 2)
    return total.addcmul_(taken(2), -(x**2) * (1 - x) / 2)
