"""Responses reduced to sums that can be added up, and the correlations that follow from them."""

from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor

from earspan.windows.stimuli import Layout

GROUPS = 12
HIGHEST = 0.9999  # keeps Fisher's z finite
ROUNDING_STEPS = 5  # a unit that varies by fewer steps of its number format is constant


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
            torch.zeros(3, GROUPS, units, dtype=torch.float64, device=device),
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
        rest = self.by_group.sum(1, keepdim=True) - self.by_group
        z = pearson(rest).clamp(-HIGHEST, HIGHEST).atanh()
        # The usual factor (G - 1) / G is left out: centring on 12 rows has already taken it.
        return z - z.mean(0)


def pearson(sums: Tensor) -> Tensor:
    """The correlation from centred sums [3, ...], and 0 where it is undefined."""
    return (sums[0] * sums[1].rsqrt() * sums[2].rsqrt()).nan_to_num_(0, 0, 0).clamp_(-1, 1)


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
    rows = orders.view(2, layout.rows, period, units)
    # Taking out the mean at each place takes a position code with it.
    means = rows.mean(1, keepdim=True)
    rows -= means

    onsets = layout.onsets * frames
    total = Moments.zeros(len(lags), units, response.device)
    products = total.by_lag[0].to(response.dtype)
    for first, second in onsets.T.tolist():
        products.addcmul_(_around(orders[0], first, lags), _around(orders[1], second, lags))
    total.by_lag[0] = products

    squares = torch.zeros_like(means[:, 0])
    for row in rows.unbind(1):
        squares.addcmul_(row, row)
    places = np.unique(onsets[0] % period).tolist()
    for place in places:
        for order in range(2):
            total.by_lag[1 + order] += _around(squares[order], place, lags)

    scored = slice(places[0], places[-1] + layout.duration * frames)
    total.powers = _powers(rows[0, :, scored], means[0, 0, scored], squares[0, scored])
    total.powers[0] = onsets.shape[1]
    if best is None:
        best = total.best_lag(pearson(total.by_lag))
    total.by_group = _by_group(orders, torch.as_tensor(onsets).to(best), best + lags.start)
    return total


def _around(response: Tensor, onset: int, lags: range) -> Tensor:
    """The frames at these lags from an onset, in a response that loops."""
    start, stop = onset + lags.start, onset + lags.stop
    if start >= 0 and stop <= len(response):
        return response[start:stop]
    return response[torch.arange(start, stop, device=response.device) % len(response)]


def _powers(rows: Tensor, means: Tensor, squares: Tensor) -> Tensor:
    count = rows.shape[0] * rows.shape[1]
    total = squares.sum(0).double()
    variance = (total / count).clamp(min=1e-30)
    scale = variance.rsqrt().to(rows)  # fourth powers of raw values can overflow or vanish
    fourths = sum((row * scale).square_().square_().sum(0) for row in rows) * variance**2
    level = torch.linalg.vector_norm(means, dim=0).double() ** 2 * len(rows)
    return torch.stack(
        [torch.zeros_like(total), torch.full_like(total, count), level, total, fourths]
    )


def _by_group(orders: Tensor, onsets: Tensor, lag: Tensor) -> Tensor:
    """Neighbours share their context, so a group is a run of segments in the first order."""
    groups = []
    for part in onsets.tensor_split(GROUPS, dim=1):
        a, b = orders.gather(1, (part[..., None] + lag).remainder_(orders.shape[1]))
        groups.append(torch.stack([(a * b).sum(0), (a * a).sum(0), (b * b).sum(0)]))
    return torch.stack(groups, 1).double()
