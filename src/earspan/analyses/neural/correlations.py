"""The cross-context correlation and its noise ceiling, from repeated and incomplete responses."""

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


class Sums(NamedTuple):
    """One comparison's centred sums, by group of segments."""

    across: Tensor
    """[3, group, lag, channel]: ab, aa and bb, over all pairs of a repetition in each context."""
    within: Tensor
    """[2, group, side, phase, channel]: ab and aa, over all pairs of repetitions in one."""


class _Totals(NamedTuple):
    """One sequence's totals over the repetitions that are not NaN."""

    across: Tensor
    """[frame, 3, channel]: of the values, of their squares, and of ones."""
    within: Tensor
    """[frame, 2, channel]: of products of two different repetitions, and of the first's square."""
    restored: float
    """The inverse of the share of a covariance that centring leaves."""


def sums_of(comparisons: list[Comparison], responses: Responses) -> list[Sums]:
    totals: dict[tuple[str, int], _Totals] = {}
    sums = []
    for comparison in comparisons:
        sides = [each for pair in comparison.pairs for side in pair for each in side]
        wanted = {(each.sequence.name, each.frames): each for each in sides}
        totals = {
            key: totals.get(key) or _totals(each, responses[key[0]]) for key, each in wanted.items()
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


def _totals(placed: Placed, response: Response) -> _Totals:
    """Less the mean over segments, which holds any response to a boundary as such."""
    sequence, segments = placed.sequence, len(placed.sequence.segments)
    values = at_frames(response, sequence.duration / placed.frames, segments * placed.frames)
    restored = 1.0
    if segments >= FEWEST_SEGMENTS:
        by_segment = values.unflatten(1, (segments, -1))
        by_segment -= by_segment.nanmean(1, keepdim=True)
        restored = segments / (segments - 1)
    total, squares, present = values.nansum(0), values.square().nansum(0), values.isfinite().sum(0)
    within = torch.stack([total * total - squares, squares * (present - 1)], dim=1)
    return _Totals(torch.stack([total, squares * restored, present], dim=1), within, restored)


def _sums(comparison: Comparison, totals: dict[tuple[str, int], _Totals]) -> Sums:
    curve, channels = comparison.curve, next(iter(totals.values())).across.shape[-1]
    across = torch.zeros(3, GROUPS, len(curve.lags), channels)
    by_frame = torch.zeros(2, GROUPS, 2, comparison.frames, channels)
    for pair in comparison.pairs:
        own = [[totals[each.sequence.name, each.frames] for each in side] for side in pair]
        # The right's segments are the fewer, so its centring is all that a product loses.
        right = [each.across * torch.tensor([[each.restored], [1], [1]]) for each in own[1]]
        contexts = [
            _Side(pair[0], [each.across for each in own[0]], len(curve.lags)),
            _Side(pair[1], right, len(curve.lags)),
        ]
        retests = [
            _Side(side, [each.within for each in theirs], comparison.frames)
            for side, theirs in zip(pair, own, strict=True)
        ]
        for group in np.unique(comparison.groups).tolist():
            members = np.flatnonzero(comparison.groups == group)
            # A product of totals over repetitions is the total over all their pairs.
            (a, aa, a_count), (b, bb, b_count) = (each.at(members) for each in contexts)
            across[:, group] += torch.stack([a * b, aa * b_count, a_count * bb]).sum(1)
            by_frame[:, group] += torch.stack([x.at(members).sum(1) for x in retests], dim=1)
    phases = torch.from_numpy(curve.phases[: comparison.frames])
    within = torch.zeros(2, GROUPS, 2, int(phases[-1]) + 1, channels)
    return Sums(across, within.index_add_(3, phases, by_frame))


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
