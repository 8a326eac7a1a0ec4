"""The cross-context correlation and its noise ceiling, from repeated and incomplete responses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from earspan.analyses.neural.comparisons import GROUPS, Comparison, Indices, Placed
from earspan.analyses.neural.curves import Correlations
from earspan.analyses.neural.options import FEWEST_SEGMENTS
from earspan.analyses.neural.sampling import at_frames
from earspan.analyses.neural.sequences import Response, Responses
from earspan.stats.correlations import pearson
from earspan.stats.noise import noise_ceiling

MOST_SETS = 4  # into which repetitions are dealt


class Sums(NamedTuple):
    """One comparison's centred sums, by group of segments."""

    across: Tensor
    """[3, group, lag, channel]: ab, aa and bb, over pairs of a repetition in each context."""
    within: Tensor
    """[2, group, side, phase, channel]: ab and aa, over pairs of repetitions in one."""


class _Totals(NamedTuple):
    """One sequence's totals over the repetitions that are not NaN."""

    values: Tensor
    """[frame, set, channel]: over the repetitions of each set."""
    counts: Tensor
    """[frame, set, channel]."""
    squares: Tensor
    """[frame, 1, channel], as they were before centring."""
    within: Tensor
    """[frame, 2, channel]: of products between two sets, and of the first one's square."""
    restored: float
    """The inverse of the share of a covariance that centring leaves."""


def sums_of(comparisons: list[Comparison], responses: Responses) -> list[Sums]:
    totals: dict[tuple[str, int], _Totals] = {}
    sets, sums = min(max(len(each.values) for each in responses.values()), MOST_SETS), []
    for comparison in comparisons:
        sides = [each for pair in comparison.pairs for side in pair for each in side]
        wanted = {(each.sequence.name, each.frames): each for each in sides}
        totals = {
            key: totals.get(key) or _totals(each, responses[key[0]], sets)
            for key, each in wanted.items()
        }
        sums.append(_sums(comparison, totals))
    return sums


def correlations_of(sums: list[Sums], counts: Tensor | None = None) -> Correlations:
    """Each channel's correlations and ceilings.

    `counts` is [resample, group]: how often each group counts, if not once. The rows are then all
    channels of the first resample, all of the second, and so on.
    """
    counts = torch.ones(1, GROUPS) if counts is None else counts
    observed, ceilings = [], []
    for each in sums:
        across = pearson(torch.einsum("rg,sg...->sr...", counts, each.across))
        products, squares = torch.einsum("rg,sg...->sr...", counts, each.within)
        # Where one context is lost there is no correlation, so the curve must not count.
        ceiling = noise_ceiling(products, squares) * across.any(1, keepdim=True)
        observed.append(across.mT.flatten(0, 1))
        ceilings.append(ceiling.mT.flatten(0, 1))
    return Correlations(torch.cat(observed, dim=1), ceilings)


def _totals(placed: Placed, response: Response, sets: int) -> _Totals:
    """Less the mean over segments, which holds any response to a boundary as such."""
    sequence, segments = placed.sequence, len(placed.sequence.segments)
    values = at_frames(response, sequence.duration / placed.frames, segments * placed.frames)
    restored = 1.0
    if segments >= FEWEST_SEGMENTS:
        by_segment = values.unflatten(1, (segments, -1))
        by_segment -= by_segment.nanmean(1, keepdim=True)
        restored = segments / (segments - 1)
    by_set = [values[first::sets] for first in range(sets)]
    totals = torch.stack([each.nansum(0) for each in by_set], dim=1)
    squares = torch.stack([each.square().nansum(0) for each in by_set], dim=1)
    counts = torch.stack([each.isfinite().sum(0) for each in by_set], dim=1).float()
    within = [_between_sets(totals, totals, 1), _between_sets(squares, counts, 1)]
    all_squares = squares.sum(1, keepdim=True) * restored
    return _Totals(totals, counts, all_squares, torch.stack(within, dim=1), restored)


def _between_sets(first: Tensor, second: Tensor, axis: int) -> Tensor:
    """The sum of the products of each set in the first with every other set in the second."""
    return first.sum(axis) * second.sum(axis) - (first * second).sum(axis)


def _sums(comparison: Comparison, totals: dict[tuple[str, int], _Totals]) -> Sums:
    curve, (_, sets, channels) = comparison.curve, next(iter(totals.values())).values.shape
    across = torch.zeros(3, GROUPS, len(curve.lags), channels)
    by_frame = torch.zeros(2, GROUPS, 2, comparison.frames, channels)
    for pair in comparison.pairs:
        left, right = ([totals[x.sequence.name, x.frames] for x in side] for side in pair)
        # The right's segments are the fewer, so its centring is all that a product loses.
        right = [each._replace(values=each.values * each.restored) for each in right]
        contexts, retests = [], []
        for side, own in zip(pair, (left, right), strict=True):
            rows = [torch.cat([each.values, each.counts, each.squares], dim=1) for each in own]
            contexts.append(_Side(side, rows, len(curve.lags)))
            retests.append(_Side(side, [each.within for each in own], comparison.frames))
        for group in np.unique(comparison.groups).tolist():
            members = np.flatnonzero(comparison.groups == group)
            across[:, group] += _across(*(each.at(members).split(sets) for each in contexts))
            by_frame[:, group] += torch.stack([x.at(members).sum(1) for x in retests], dim=1)
    phases = torch.from_numpy(curve.phases[: comparison.frames])
    within = torch.zeros(2, GROUPS, 2, int(phases[-1]) + 1, channels)
    return Sums(across, within.index_add_(3, phases, by_frame))


def _across(left: Sequence[Tensor], right: Sequence[Tensor]) -> Tensor:
    """[3, lag, channel], from each side's values, counts and squares [set, segment, lag, channel].

    As in the ceiling, a set is not paired with its own number. Otherwise one poor run would lower
    the ceiling more than the correlation, and windows would read too short.
    """
    (a, a_counts, (aa,)), (b, b_counts, (bb,)) = left, right
    if len(a) == 1:
        return torch.stack([a[0] * b[0], aa * b_counts[0], a_counts[0] * bb]).sum(1)
    pairs = _between_sets(a_counts, b_counts, 0)
    squares = [x * pairs / n.sum(0).clamp(min=1) for x, n in [(aa, a_counts), (bb, b_counts)]]
    return torch.stack([_between_sets(a, b, 0), *squares]).sum(1)


class _Side:
    """The totals of several sequences, added up at each lag from the segments that they share."""

    def __init__(self, placed: list[Placed], totals: list[Tensor], lags: int) -> None:
        self.kinds, self.lags = totals[0].shape[1], lags
        rows = [pad(each.flatten(1), (0, 0, 0, lags)) for each in totals]  # with silence after
        self.table = torch.cat(rows)
        starts = np.cumsum([0, *map(len, rows[:-1])])
        onsets = np.column_stack([each.onsets for each in placed])
        self.onsets = np.where(onsets >= 0, starts + onsets, len(self.table) - lags)

    def at(self, segments: Indices) -> Tensor:
        """[kind of total, segment, lag, channel]."""
        rows = self.onsets[segments, None] + np.arange(self.lags)[:, None]
        added = embedding_bag(torch.from_numpy(rows).flatten(0, 1), self.table, mode="sum")
        return added.view(len(segments), self.lags, self.kinds, -1).permute(2, 0, 1, 3)
