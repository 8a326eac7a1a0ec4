"""The cross-context correlation and its noise ceiling, from repeated and incomplete responses."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from earspan.analyses.neural.events import Pair
from earspan.analyses.neural.grid import Curve
from earspan.analyses.neural.responses import FORM, Response
from earspan.analyses.windows.moments import lagged_products
from earspan.analyses.windows.responses import LAG_SECONDS
from earspan.errors import EarspanError

RATE = 100  # Hz, at least, for the lags
GROUPS, PHASES = 30, 25
SETTLING = 2.0  # seconds, or a tenth of the sequence
SPARE_SECONDS = 10


class Sums(NamedTuple):
    """One duration's centred sums, by group of segments. Their first axis is ab, aa, bb."""

    curve: Curve
    across: Tensor
    """[3, group, lag, channel], over all pairs of a repetition of each order."""
    within: Tensor
    """[3, group, order, phase, channel], over all pairs of repetitions of one order."""
    repetitions: int
    """The most that either order has."""


def sums_of(pair: Pair, responses: list[Response]) -> Sums:
    count, frames = pair.places.shape[1], math.ceil(round(pair.duration * RATE, 3))
    hop = pair.duration / frames
    lags = range(frames + round(LAG_SECONDS / hop) + 1)
    orders = []
    for stem, response in zip(pair.stems, responses, strict=True):
        values = torch.from_numpy(_on_grid(stem, response, hop, count * frames))
        # The start from silence repeats in every repetition, but belongs to no segment.
        values[:, : round(min(SETTLING / hop, count * frames / 10))] = torch.nan
        rows = values.unflatten(1, (count, frames))
        size = values.square().nansum(1, keepdim=True)
        rows -= rows.nanmean(1, keepdim=True)
        # What is left of a flat line is rounding, which would repeat perfectly.
        values.masked_fill_(values.square().nansum(1, keepdim=True) <= 1e-24 * size, torch.nan)
        orders.append((values.nansum(0), values.square().nansum(0), values.isfinite().sum(0)))
    # Recordings in volts or tesla would vanish in single precision once squared.
    power = sum(squares.sum(0) for _, squares, _ in orders) / (count * frames)
    scale = torch.as_tensor(power).clamp(min=1e-300)
    (total_a, squares_a, count_a), (total_b, squares_b, count_b) = scaled = [
        ((total / scale.sqrt()).float(), (squares / scale).float(), present.float())
        for total, squares, present in orders
    ]

    # A product of sums over repetitions is the sum over all their pairs, less any with a NaN.
    first, second = (
        torch.nn.functional.pad(torch.stack(each, 1), (0, 0, 0, 0, 0, len(lags)))
        for each in ([total_a, squares_a, count_a], [total_b, count_b, squares_b])
    )
    retests = torch.stack(
        [torch.stack([t * t - s, s * (n - 1), s * (n - 1)]) for t, s, n in scaled], 1
    )
    phases = torch.arange(frames) * min(frames, PHASES) // frames
    binned = retests.new_zeros(3, 2, count, min(frames, PHASES), retests.shape[-1])
    retests = binned.index_add_(3, phases, retests.unflatten(2, (count, frames)))
    # Neighbours share their context, so a group is a run of segments in the first order.
    groups = np.array_split(pair.places[:, pair.places[0].argsort()], min(GROUPS, count), axis=1)
    across = [lagged_products(first, second, places * frames, lags) for places in groups]
    within = [
        torch.stack([retests[:, order, places[order]].sum(1) for order in range(2)], 1)
        for places in groups
    ]
    return Sums(
        Curve(pair.duration, np.array(lags) * hop, count, phases.numpy()[np.array(lags) % frames]),
        across=torch.stack(across).permute(2, 0, 1, 3).contiguous(),
        within=torch.stack(within, 1),
        repetitions=int(max(count_a.max(), count_b.max())),
    )


def _on_grid(stem: str, response: Response, hop: float, count: int) -> NDArray[np.float64]:
    """The response at `count` times from the sequence's onset, and NaN where there is none."""
    values, rate, start, _ = response
    seconds, expected = start + values.shape[1] / rate, count * hop
    if not 0.9 * expected <= seconds <= expected + min(SPARE_SECONDS, expected / 4):
        raise EarspanError(
            f"The sequence {stem} lasts {expected:.4g} s, but its response of shape "
            f"{values.shape} ends at {seconds:.4g} s at {rate:g} Hz. Check the rate, and that "
            f"the axes are {FORM}."
        )
    # Faster recordings are averaged over each step, so that none of their samples is wasted.
    width = max(round(hop * rate), 1)
    places = ((np.arange(count) * hop - start) * rate - (width - 1) / 2).round(4)
    padded = np.pad(values, ((0, 0), (1, 1), (0, 0)), constant_values=np.nan)
    total = np.zeros((len(values), count, values.shape[2]))
    before, fraction = np.floor(places).astype(int) + 1, (places % 1)[:, None]
    for step in range(width + bool(fraction.any())):
        weight = 1 - fraction if step == 0 else fraction if step == width else 1 + 0 * fraction
        samples = padded.take(before + step, axis=1, mode="clip")
        total += np.where(weight > 0, weight * samples, 0)
    return total / width
