"""The cross-context correlation and its noise ceiling, from repeated and incomplete responses."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from earspan.analyses.neural.curves import Correlations, Curve
from earspan.analyses.neural.events import Pair
from earspan.analyses.neural.responses import FORM, Response
from earspan.errors import EarspanError
from earspan.stats.correlations import lagged_products, pearson
from earspan.stats.noise import noise_ceiling

LEAST_LAG_RATE = 100  # Hz. It is raised until a segment holds a whole number of lags
LAGS_PAST_SEGMENT = 1.0  # seconds
MOST_GROUPS, MOST_PHASES = 30, 25
SETTLING = 2.0  # seconds, or a tenth of the sequence
SPARE_SECONDS = 10  # by which a response may outlast its sequence


class Sums(NamedTuple):
    """One duration's centred sums, by group of segments. Their first axis is ab, aa, bb."""

    curve: Curve
    across: Tensor
    """[3, group, lag, channel], over all pairs of a repetition of each order."""
    within: Tensor
    """[3, group, order, phase, channel], over all pairs of repetitions of one order."""
    repetitions: int
    """The most that either order has."""

    @property
    def groups(self) -> int:
        return self.across.shape[1]


class _Totals(NamedTuple):
    """Over the repetitions of one order that are not NaN. Each is [frame, channel]."""

    values: Tensor
    squares: Tensor
    present: Tensor
    """How many repetitions that is."""


def sums_of(pair: Pair, responses: list[Response]) -> Sums:
    """The sums of the responses to the two orders of one duration."""
    segments = pair.places.shape[1]
    frames = math.ceil(round(pair.duration * LEAST_LAG_RATE, 3))  # in a segment
    hop = pair.duration / frames
    lags = range(frames + round(LAGS_PAST_SEGMENT / hop) + 1)
    phases = np.arange(frames) * min(frames, MOST_PHASES) // frames

    totals = []
    for stem, response in zip(pair.stems, responses, strict=True):
        values = torch.from_numpy(_at_frames(stem, response, hop, segments * frames))
        # The start from silence repeats in every repetition, but belongs to no segment.
        values[:, : round(min(SETTLING / hop, segments * frames / 10))] = torch.nan
        _centre(values, frames)
        totals.append(
            _Totals(values.nansum(0), values.square().nansum(0), values.isfinite().sum(0))
        )
    first, second = _at_unit_power(totals)

    # Neighbours share their context, so a group is a run of segments in the first order.
    in_first_order = pair.places[:, pair.places[0].argsort()]
    groups = np.array_split(in_first_order, min(MOST_GROUPS, segments), axis=1)
    curve = Curve(pair.duration, np.array(lags) * hop, segments, phases[np.array(lags) % frames])
    return Sums(
        curve,
        across=_across_orders(first, second, [places * frames for places in groups], lags),
        within=torch.stack(
            [
                _within_order(order, [places[number] for places in groups], phases)
                for number, order in enumerate([first, second])
            ],
            dim=2,
        ),
        repetitions=int(max(first.present.max(), second.present.max())),
    )


def correlations_of(sums: list[Sums], counts: list[Tensor] | None = None) -> Correlations:
    """Each channel's correlations and ceilings.

    `counts` holds [resample, group] for each duration: how often each group counts, if not once.
    The rows are then all channels of the first resample, all of the second, and so on.
    """
    counts = counts or [torch.ones(1, each.groups) for each in sums]
    observed, ceilings = [], []
    for each, count in zip(sums, counts, strict=True):
        across = pearson(torch.einsum("rg,sg...->sr...", count, each.across))
        retests = pearson(torch.einsum("rg,sg...->sr...", count, each.within))
        # Where one order is lost there is no correlation, so the duration must not count.
        ceiling = noise_ceiling(retests) * across.any(1, keepdim=True)
        observed.append(across.mT.flatten(0, 1))
        ceilings.append(ceiling.mT.flatten(0, 1))
    return Correlations(torch.cat(observed, dim=1), ceilings)


def _at_frames(stem: str, response: Response, hop: float, frames: int) -> NDArray[np.float64]:
    """The response [repetition, frame, channel] from the sequence's onset, and NaN outside it."""
    values, sample_rate, start = response.values, response.sample_rate, response.start
    repetitions, samples, channels = values.shape
    end, expected = start + samples / sample_rate, frames * hop
    if not 0.9 * expected <= end <= expected + min(SPARE_SECONDS, expected / 4):
        raise EarspanError(
            f"The sequence {stem} lasts {expected:.4g} s, but its response of shape "
            f"{values.shape} ends at {end:.4g} s at {sample_rate:g} Hz. Check the rate, and that "
            f"the axes are {FORM}."
        )

    # A frame is the mean of `width` samples around its time, so that none is wasted. Where that
    # run falls between samples, it takes a part of the sample at either end.
    width = max(round(hop * sample_rate), 1)
    run_starts = ((np.arange(frames) * hop - start) * sample_rate - (width - 1) / 2).round(4)
    fraction = (run_starts % 1)[:, None]
    weights = [1 - fraction, *[np.ones_like(fraction)] * (width - 1)]
    if fraction.any():
        weights.append(fraction)

    padded = np.pad(values, ((0, 0), (1, 1), (0, 0)), constant_values=np.nan)
    first_samples = np.floor(run_starts).astype(int) + 1
    total = np.zeros((repetitions, frames, channels))
    for offset, weight in enumerate(weights):
        taken = padded.take(first_samples + offset, axis=1, mode="clip")
        total += np.where(weight > 0, weight * taken, 0)
    return total / width


def _centre(values: Tensor, frames_in_segment: int) -> None:
    """Take the mean over segments out of [repetition, frame, channel], in place."""
    energy = values.square().nansum(1, keepdim=True)
    by_segment = values.unflatten(1, (-1, frames_in_segment))
    by_segment -= by_segment.nanmean(1, keepdim=True)
    # What is left of a flat line is rounding, which would repeat perfectly.
    flat = values.square().nansum(1, keepdim=True) <= 1e-24 * energy
    values.masked_fill_(flat, torch.nan)


def _at_unit_power(orders: list[_Totals]) -> list[_Totals]:
    """In single precision, where responses in volts or tesla would vanish once squared."""
    first, second = orders
    power = (first.squares.sum(0) + second.squares.sum(0)) / len(first.squares)
    power = power.clamp(min=1e-300)
    return [
        _Totals((values / power.sqrt()).float(), (squares / power).float(), present.float())
        for values, squares, present in orders
    ]


def _across_orders(
    first: _Totals, second: _Totals, groups: list[NDArray[np.int64]], lags: range
) -> Tensor:
    """[3, group, lag, channel]. Each group is its segments' first frames, [order, segment]."""
    # A product of totals over repetitions is the total over all their pairs, less any with a NaN.
    left = torch.stack([first.values, first.squares, first.present], dim=1)
    right = torch.stack([second.values, second.present, second.squares], dim=1)
    silence_after = (0, 0, 0, 0, 0, len(lags))
    left, right = pad(left, silence_after), pad(right, silence_after)
    by_group = torch.stack([lagged_products(left, right, onsets, lags) for onsets in groups])
    return by_group.permute(2, 0, 1, 3).contiguous()


def _within_order(
    order: _Totals, groups: list[NDArray[np.int64]], phases: NDArray[np.int64]
) -> Tensor:
    """[3, group, phase, channel]. Each group is its segments' places in this order."""
    products = order.values * order.values - order.squares  # of two different repetitions
    squares = order.squares * (order.present - 1)
    by_frame = torch.stack([products, squares, squares]).unflatten(1, (-1, len(phases)))
    _, segments, _, channels = by_frame.shape
    by_phase = by_frame.new_zeros(3, segments, phases[-1] + 1, channels)
    by_phase.index_add_(2, torch.from_numpy(phases), by_frame)
    return torch.stack([by_phase[:, places].sum(1) for places in groups], dim=1)
