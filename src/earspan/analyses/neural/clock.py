"""How far a recording's true sample rate is from the stated one, read from the responses.

A segment comes early in one order and late in another, so its two responses line up only on the
right clock.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from earspan.analyses.neural.comparisons import Comparison, Placed
from earspan.analyses.neural.sampling import at_frames
from earspan.analyses.neural.sequences import MOST_CLOCK_ERROR, Responses
from earspan.errors import EarspanError

HOP, SMOOTHING = 0.01, 3  # seconds, and frames
SHORTEST = 0.1  # seconds: briefer segments share too little to be worth their time
BEFORE, AFTER = 0.15, 0.55  # seconds around a segment, within which any latency lies
MOST_CHANNELS = 12
COARSE_STEP = 0.06  # seconds at the end of a sequence
# Standard errors. Near a peak, a gain of 1.75 of them is a slope of 3.5.
SURE_PEAK, SURE_GAIN, SUSPECT = 4.5, 1.75, 2.5


class _Pair(NamedTuple):
    """Two sets of responses to the same segments."""

    responses: list[Tensor]
    """Each [frame, channel]."""
    onsets: list[NDArray[np.float64]]
    """Each [segment], in seconds."""
    duration: float

    def of_channels(self, channels: Tensor) -> "_Pair":
        return self._replace(responses=[each[:, channels] for each in self.responses])


def clock_factors(comparisons: list[Comparison], responses: Responses) -> NDArray[np.float64]:
    """Each channel's true sample rate over the stated one. It is 1 unless the data say otherwise.

    Channels share the clock of the most reliable ones, unless one surely has its own.
    """
    pairs, reliability = _pairs(comparisons, responses)
    step = COARSE_STEP / max(each.times[-1] for each in responses.values())
    best = reliability.topk(min(MOST_CHANNELS, len(reliability))).indices
    shared = _sought([each.of_channels(best) for each in pairs], step, otherwise=1.0)
    factors = np.full(len(reliability), shared)
    for channel in _fading_with_distance(pairs, shared).nonzero():
        factors[int(channel)] = _sought([x.of_channels(channel) for x in pairs], step, shared)
    return factors


def _sought(pairs: list[_Pair], step: float, otherwise: float) -> float:
    reach, best = int(MOST_CLOCK_ERROR / step), 1.0
    for steps in (np.arange(-reach, reach + 1), np.arange(-3, 4) / 4, np.arange(-3, 4) / 24):
        near = best + step * steps
        best = float(near[np.argmax([_agreements(pairs, each).sum() for each in near])])
    found, usual = (_agreements(pairs, each).sum(1) for each in (best, otherwise))
    if not (_sure(found, SURE_PEAK) and _sure(found - usual, SURE_GAIN)):
        return otherwise
    if abs(best - 1) > step * (reach - 1):
        raise EarspanError(
            f"The responses line up with the sound only at a rate that is {MOST_CLOCK_ERROR:.0%} "
            f"or more {'over' if best > 1 else 'under'} the stated one. Check the rate."
        )
    return best


def _sure(values: Tensor, errors: float) -> Tensor:
    """Whether their mean is over zero by this many standard errors."""
    return values.mean(0) > errors * values.std(0) / len(values) ** 0.5


def _fading_with_distance(pairs: list[_Pair], factor: float) -> Tensor:
    """[channel]: whether a segment agrees the less, the farther apart its two places are."""
    terms = []
    for pair in pairs:
        nearness = torch.from_numpy(-np.abs(np.subtract(*pair.onsets))).float()
        agreements = _agreements([pair], factor)
        terms.append((nearness - nearness.mean())[:, None] * (agreements - agreements.mean(0)))
    return _sure(torch.cat(terms), SUSPECT)


def _pairs(comparisons: list[Comparison], responses: Responses) -> tuple[list[_Pair], Tensor]:
    """With each channel's reliability."""
    longest = sorted({each.curve.duration for each in comparisons})[-2]
    used = [each for each in comparisons if each.curve.duration >= min(SHORTEST, longest)]
    used = [each for each in used if each.curve.natural is None] or used
    sides = [(left[0], right[0]) for each in used for left, right in each.pairs]
    names = {placed.sequence.name for both in sides for placed in both}
    means, reliability = _weighted_means(names, responses)

    def seconds(placed: Placed) -> NDArray[np.float64]:
        return placed.onsets * placed.sequence.duration / placed.frames

    pairs = []
    for both in sides:
        shared = (both[0].onsets >= 0) & (both[1].onsets >= 0)
        heard = [means[each.sequence.name] for each in both]
        pairs.append(_Pair(heard, [seconds(x)[shared] for x in both], both[0].sequence.duration))
    return pairs, reliability


def _weighted_means(names: set[str], responses: Responses) -> tuple[dict[str, Tensor], Tensor]:
    """Means over repetitions [frame, channel], which are zero outside, and their reliability."""
    means, reliability = {}, torch.zeros(1)
    for name in sorted(names):
        frames = at_frames(responses[name], HOP, int(responses[name].times[-1] / HOP) + 9)
        frames = frames.nan_to_num().unfold(1, SMOOTHING, 1).mean(-1)
        means[name] = frames.mean(0)
        shared = frames.sum(0).square() - frames.square().sum(0)
        reliability = reliability + shared.mean(0) / frames.square().mean((0, 1)).clamp(min=1e-9)
    weights = reliability.clamp(min=1e-6).sqrt()
    return {name: each * weights for name, each in means.items()}, reliability


def _agreements(pairs: list[_Pair], factor: float) -> Tensor:
    """[segment, channel]: the sum of products of its two responses, on this clock."""
    products = []
    for responses, onsets, duration in pairs:
        steps = torch.arange(round(-BEFORE / HOP), round((duration + AFTER) / HOP) + 1)
        aligned = []
        for response, seconds in zip(responses, onsets, strict=True):
            places = torch.from_numpy(seconds * factor / HOP)
            frames = (places.long()[:, None] + steps).clamp(0, len(response) - 1)
            around = response.index_select(0, frames.flatten()).view(*frames.shape, -1)
            aligned.append(around[:, :-1].lerp(around[:, 1:], places.frac().float()[:, None, None]))
        products.append((aligned[0] * aligned[1]).sum(1))
    return torch.cat(products)
