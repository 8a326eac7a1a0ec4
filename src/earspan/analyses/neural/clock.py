"""How far a recording's true sample rate is from the stated one, read from the responses.

A segment comes early in one order and late in another, so its two responses line up only on the
right clock.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import avg_pool2d

from earspan.analyses.neural.comparisons import Comparison, Placed
from earspan.analyses.neural.sampling import at_frames
from earspan.analyses.neural.sequences import MOST_CLOCK_ERROR, Responses

HOP, SMOOTHING = 0.01, 3  # seconds, and frames
SHORTEST = 0.1  # seconds: briefer segments share too little to be worth their time
BEFORE, AFTER = 0.15, 0.55  # seconds around a segment, within which any latency lies
MOST_CHANNELS = 12
COARSE_STEP = 0.025  # seconds at the end of a sequence
# Standard errors. Near a peak, a gain of 1.75 of them is a slope of 3.5.
SURE_PEAK, SURE_GAIN = 4.5, 1.75


class _Pair(NamedTuple):
    """Two sets of responses to the same segments."""

    responses: list[Tensor]
    """Each [frame, channel]."""
    onsets: list[NDArray[np.float64]]
    """Each [segment], in seconds."""
    duration: float


def clock_factor(comparisons: list[Comparison], responses: Responses) -> float:
    """The true sample rate over the stated one. It is 1 unless the data clearly say otherwise."""
    pairs = _pairs(comparisons, responses)
    longest = max(each.times[-1] for each in responses.values())
    step = COARSE_STEP / longest
    reach, best = int(MOST_CLOCK_ERROR / step), 1.0
    for steps in (np.arange(-reach, reach + 1), np.arange(-3, 4) / 3, np.arange(-3, 4) / 12):
        near = best + step * steps
        best = float(near[np.argmax([_agreements(pairs, each).sum() for each in near])])
    found, stated = _agreements(pairs, best), _agreements(pairs, 1.0)
    return best if _sure(found, SURE_PEAK) and _sure(found - stated, SURE_GAIN) else 1.0


def _sure(values: Tensor, errors: float) -> bool:
    """Whether their mean is over zero by this many standard errors."""
    return bool(values.mean() > errors * values.std() / len(values) ** 0.5)


def _pairs(comparisons: list[Comparison], responses: Responses) -> list[_Pair]:
    longest = sorted({each.curve.duration for each in comparisons})[-2]
    used = [each for each in comparisons if each.curve.duration >= min(SHORTEST, longest)]
    used = [each for each in used if each.curve.natural is None] or used
    sides = [(left[0], right[0]) for each in used for left, right in each.pairs]
    means = _weighted_means({x.sequence.name for both in sides for x in both}, responses)

    def seconds(placed: Placed) -> NDArray[np.float64]:
        return placed.onsets * placed.sequence.duration / placed.frames

    pairs = []
    for both in sides:
        shared = (both[0].onsets >= 0) & (both[1].onsets >= 0)
        heard = [means[each.sequence.name] for each in both]
        pairs.append(_Pair(heard, [seconds(x)[shared] for x in both], both[0].sequence.duration))
    return pairs


def _weighted_means(names: set[str], responses: Responses) -> dict[str, Tensor]:
    """The most reliable channels' means over repetitions, [frame, channel], and zero outside."""
    means, reliability = {}, torch.zeros(1)
    for name in sorted(names):
        frames = at_frames(responses[name], HOP, int(responses[name].times[-1] / HOP) + 9)
        frames = avg_pool2d(frames, (SMOOTHING, 1), 1, (SMOOTHING // 2, 0)).nan_to_num()
        means[name] = frames.mean(0)
        shared = frames.sum(0).square() - frames.square().sum(0)
        reliability = reliability + shared.mean(0) / frames.square().mean((0, 1)).clamp(min=1e-9)
    top = reliability.topk(min(MOST_CHANNELS, len(reliability)))
    weights = top.values.clamp(min=1e-6).sqrt()
    return {name: each[:, top.indices] * weights for name, each in means.items()}


def _agreements(pairs: list[_Pair], factor: float) -> Tensor:
    """For each segment, the sum of products of its two responses on this clock."""
    products = []
    for responses, onsets, duration in pairs:
        steps = torch.arange(round(-BEFORE / HOP), round((duration + AFTER) / HOP))
        aligned = []
        for response, seconds in zip(responses, onsets, strict=True):
            places = torch.from_numpy(seconds * factor / HOP)
            frames = (places.long()[:, None] + steps).clamp(0, len(response) - 1)
            part = places.frac().float()[:, None, None]
            later = response[(frames + 1).clamp(max=len(response) - 1)]
            aligned.append(response[frames].lerp_(later, part))
        products.append((aligned[0] * aligned[1]).sum((1, 2)))
    return torch.cat(products)
