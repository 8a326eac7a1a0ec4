"""Responses reduced to sums that can be added up, and the correlations that follow from them."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import product

import numpy as np
import torch
from torch import Tensor

from earspan.analyses.windows.stimuli import Layout
from earspan.stats.correlations import at_lags, lagged_products, pearson

GROUPS = 12
CACHED_VALUES = 2**20
HIGHEST = 0.9999  # keeps Fisher's z finite


@dataclass
class Moments:
    """Centred sums for one duration and one band. Their first axis is ab, aa, bb unless said."""

    by_lag: Tensor
    """[3, lag, unit]."""
    by_group: Tensor
    """[3, group, unit], near each unit's best lag only, for the jackknife."""
    powers: Tensor
    """[5, unit]: segments, frames, and the sums of squared means, squares and fourth powers."""

    @classmethod
    def zeros(cls, lags: int, units: int, device: torch.device) -> "Moments":
        return cls(
            torch.zeros(3, lags, units, dtype=torch.float32, device=device),
            torch.zeros(3, GROUPS, units, dtype=torch.float32, device=device),
            torch.zeros(5, units, dtype=torch.float64, device=device),
        )

    def __iter__(self) -> Iterator[Tensor]:
        return (getattr(self, each.name) for each in fields(self))

    def add(self, other: "Moments") -> None:
        for mine, theirs in zip(self, other, strict=True):
            mine += theirs

    def events(self) -> Tensor:
        """How many segments in effect carry each unit's variance: a third of them if Gaussian."""
        segments, frames, _, squares, fourths = self.powers
        return (segments * squares**2 / (frames * fourths)).nan_to_num(0)

    def best_lag(self, correlation: Tensor) -> Tensor:
        return peak_lag(correlation, torch.minimum(3 * self.events(), self.powers[0]).clamp(min=1))

    def deviations(self) -> Tensor:
        """Jackknife deviations of Fisher's z, [group, unit], whose squares sum to its variance."""
        rest = self.by_group.sum(1, keepdim=True, dtype=torch.float64) - self.by_group
        z = pearson(rest).clamp(-HIGHEST, HIGHEST).atanh()
        # The usual factor (G - 1) / G is left out: centring on 12 rows has already taken it.
        return (z - z.mean(0)).float()


def peak_lag(correlation: Tensor, segments: Tensor) -> Tensor:
    """The centre of the lags that noise cannot tell from the top, for [lag, unit].

    The maximum itself picks noise and so shortens windows. Only the top's own hill counts, or
    the centre of two peaks would lie in the valley between them.
    """
    top, at = correlation.max(0)
    z, error = top.clamp(-HIGHEST, HIGHEST).atanh(), segments.to(top).rsqrt()
    hills = (correlation < (z - 5 * error).tanh()).cumsum(0, dtype=torch.int32)
    # Lags count by their height, which keeps the centre near the tip of a lopsided peak.
    weights = (correlation - torch.minimum((z - 2.5 * error).tanh(), top - 1e-6)).clamp_(min=0)
    weights *= hills == hills.gather(0, at[None])
    lags = torch.arange(len(correlation), dtype=torch.float32, device=correlation.device)
    return (lags @ weights / weights.sum(0)).round().long()


def reduce(
    response: Tensor, layout: Layout, frames: int, lags: range, best: Tensor | None = None
) -> Moments:
    """The moments of a round's response [2 x blocks, frame, unit], which is used up.

    `frames` is the count in a tick. Groups are kept at the lag indices `best`, or at this
    round's own.
    """
    units, period = response.shape[-1], layout.period * frames
    orders = response.view(2, -1, units)[:, : layout.rows * period]
    onsets = layout.onsets * frames
    places = np.unique(onsets[0] % period).tolist()
    total = Moments.zeros(len(lags), units, response.device)
    scored = range(places[0], places[-1] + layout.duration * frames)
    squares, total.powers[1:] = _centre(orders.view(2, layout.rows, period, units), scored)
    total.powers[0] = onsets.shape[1]

    # Place by place, since segments at one place read the same stretch of every row.
    pairs = onsets[:, np.argsort(onsets[0] % period, kind="stable")]
    total.by_lag[0] = lagged_products(orders[0], orders[1], pairs, lags)
    for place in places:
        for order in range(2):
            total.by_lag[1 + order] += at_lags(squares[order], place, lags)

    if best is None:
        best = total.best_lag(pearson(total.by_lag))
    total.by_group = _by_group(orders, torch.as_tensor(onsets).to(best), best + lags.start)
    return total


def _centre(rows: Tensor, scored: range) -> tuple[Tensor, Tensor]:
    """Take the mean at each place out of [order, row, place, unit], and a position code with it.

    Gives the sums of squares [order, place, unit], and the first order's powers where `scored`.
    """
    _, count, period, units = rows.shape
    squares = rows.new_empty(2, period, units)
    powers = rows.new_zeros(4, units, dtype=torch.float64)
    powers[0] = count * len(scored)
    # A processor does all of this for a few places at a time while they are in its cache.
    step = max(CACHED_VALUES // (count * units), 1) if rows.is_cpu else period
    for order, start in product(range(2), range(0, period, step)):
        part = rows[order, :, start : start + step]
        mean = part.mean(0)
        square = part.sub_(mean).square()
        torch.sum(square, 0, out=squares[order, start : start + step])
        if order == 0:
            inside = slice(max(scored.start - start, 0), max(scored.stop - start, 0))
            total = squares[0, start : start + step][inside].sum(0)
            powers[1] += count * mean[inside].square_().sum(0)
            powers[2] += total
            # Fourth powers of the raw values could overflow or vanish.
            shares = square[:, inside].div_(total.clamp(min=1e-30)).square_()
            powers[3] += shares.sum((0, 1)) * total.double() ** 2
    return squares, powers


def _by_group(orders: Tensor, onsets: Tensor, lag: Tensor) -> Tensor:
    """Neighbours share their context, so a group is a run of segments in the first order."""
    groups = []
    for part in onsets.tensor_split(GROUPS, dim=1):
        a, b = orders.gather(1, (part[..., None] + lag).remainder_(orders.shape[1]))
        groups.append(torch.stack([(a * b).sum(0), (a * a).sum(0), (b * b).sum(0)]))
    return torch.stack(groups, 1).float()
