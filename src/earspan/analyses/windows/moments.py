"""A round's responses reduced to sums that can be added up."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import one_hot

from earspan.analyses.windows.design import Design
from earspan.analyses.windows.stimuli import GROUPS, Layout
from earspan.runtime.bands import Band
from earspan.runtime.scratch import Scratch
from earspan.stats.correlations import at_lags, lagged_products, pearson
from earspan.stats.peaks import Top, box_centres, box_weights, box_width, boxed, find_top

CACHED_VALUES = 2**20


class Lags(NamedTuple):
    """One band's lags at one duration. Each frame's lag has `phases` - 1 finer ones before it."""

    frames: range
    phases: int
    box: int
    """How many neighbouring lags are read together."""
    duration: float
    """In lags."""

    @classmethod
    def of(cls, design: Design, duration: int, band: Band) -> "Lags":
        phases = design.phases(duration, band)
        in_lags = duration * band.frames * phases / design.tick
        return cls(design.lags(duration, band), phases, box_width(phases, in_lags), in_lags)


class Powers(NamedTuple):
    """The rows of `Moments.powers`, each [unit], from the first order."""

    segments: Tensor
    frames: Tensor
    squared_means: Tensor
    squares: Tensor
    fourth_powers: Tensor

    @property
    def events(self) -> Tensor:
        """How many segments in effect carry each unit's variance: a third of them if Gaussian."""
        return (self.segments * self.squares**2 / (self.frames * self.fourth_powers)).nan_to_num(0)


@dataclass
class Moments:
    """Centred sums for some units at one duration, on the processor."""

    by_lag: Tensor
    """[3, lag, unit], for ab, aa and bb."""
    by_group: Tensor
    """[3, box, group, unit], at each unit's best lag only, for the jackknife."""
    powers: Tensor
    """[5, unit]. See `Powers`."""

    @classmethod
    def zeros(cls, lags: Lags, units: int, scratch: Scratch) -> "Moments":
        return cls(
            scratch.zeros((3, len(lags.frames) * lags.phases, units), torch.float32),
            torch.zeros(3, len(box_centres(lags.box)), GROUPS, units, dtype=torch.float32),
            torch.zeros(len(Powers._fields), units, dtype=torch.float64),
        )

    def __iter__(self) -> Iterator[Tensor]:
        return (getattr(self, each.name) for each in fields(self))

    def add(self, other: "Moments") -> None:
        for mine, theirs in zip(self, other, strict=True):
            mine += theirs

    def summed(self, groups: list[slice]) -> "Moments":
        """With each of these groups of units as one vector, whose sums no rotation changes."""

        def total(sums: Tensor) -> Tensor:
            return torch.stack([sums[..., each].nan_to_num(0, 0, 0).sum(-1) for each in groups], -1)

        # Its count of events is its units' mean, by their variance.
        own, powers = Powers(*self.powers), Powers(*total(self.powers))
        events = total(own.events * own.squares) / powers.squares
        powers.segments.fill_(own.segments[0])
        powers.frames.fill_(own.frames[0])
        powers.fourth_powers.copy_(powers.segments * powers.squares**2 / powers.frames / events)
        return Moments(total(self.by_lag), total(self.by_group), torch.stack(powers))

    def curves(self, lags: Lags) -> Tensor:
        """The correlation in the box around each lag, [lag, unit]."""
        return pearson(boxed(self.by_lag, lags.box))

    def top(self, curves: Tensor, lags: Lags) -> Top:
        return find_top(curves, self.segments_in_box(lags), lags.box, lags.duration)

    def segments_in_box(self, lags: Lags) -> Tensor:
        """[unit]: how many a box has, counting fewer for a unit with heavy tails."""
        powers = Powers(*self.powers)
        segments = torch.minimum(3 * powers.events, powers.segments) * lags.box / lags.phases
        return segments.clamp(min=1)


@dataclass(frozen=True)
class Onsets:
    """A round's segments among the frames of one band."""

    frames: NDArray[np.int64]
    """[order, segment]: the last frame at or before each onset."""
    phase: NDArray[np.int64]
    """[segment]: the place, among a frame's lags, of those that the segment gives."""
    groups: NDArray[np.int64]
    """[segment]."""
    first_row: NDArray[np.bool_]
    """[segment]: those of one row, which stand for all the places in a period."""
    rows: int
    teams: int
    period: int
    """Frames."""
    duration: int
    """Frames, rounded up."""

    @classmethod
    def of(cls, layout: Layout, tick: int, band: Band, phases: int) -> "Onsets":
        nearest_lag = (2 * layout.onsets * band.frames * phases + tick) // (2 * tick)
        frames, late = np.divmod(nearest_lag, phases)
        first_row = np.zeros(layout.onsets.shape[1], bool)
        first_row[np.unique(layout.onsets[0] % layout.period, return_index=True)[1]] = True
        period, duration = (-(-n * band.frames // tick) for n in (layout.period, layout.duration))
        phase = phases - 1 - late[0]
        return cls(
            frames, phase, layout.groups, first_row, layout.rows, layout.teams, period, duration
        )

    def by_row(self, response: Tensor) -> Tensor:
        """A round's response [2 x blocks, frame, ...] as [order, row, place, ...]."""
        orders = response.view(2, -1, *response.shape[2:])[:, : self.rows * self.period]
        return orders.unflatten(1, (self.rows, self.period))


def reduce(
    rows: Tensor, onsets: Onsets, lags: Lags, best: Tensor | None, kept: Tensor | None = None
) -> Moments:
    """The moments of a round's response [order, row, place, unit], which is centred in place.

    With a fifth axis each unit is a vector, and its sums are over that axis too.

    Groups are kept at the lag indices `best`, or at this round's own. With `kept`, which is 1 or 0
    for each [order, row, place, 1], a pair of frames counts only if both are kept.
    """
    dimensions, rows = math.prod(rows.shape[4:]), rows.flatten(3)

    def by_unit(sums: Tensor) -> Tensor:
        return sums.unflatten(-1, (-1, dimensions)).sum(-1) if dimensions > 1 else sums

    places = onsets.frames[0] % onsets.period
    scored = range(places.min(), min(places.max() + onsets.duration, onsets.period))
    squares, powers = _centre(rows, onsets.teams, scored, kept)
    powers = by_unit(powers)
    Powers(*powers).segments.fill_(len(places))
    Powers(*powers).frames.div_(dimensions)
    orders = rows.flatten(1, 2)
    masks = None if kept is None else kept.flatten(1, 2)

    by_lag = rows.new_zeros(3, len(lags.frames), lags.phases, rows.shape[-1])
    # Place by place, since segments at one place read the same stretch of every row.
    in_turn = np.argsort(places, kind="stable")
    for phase in np.unique(onsets.phase).tolist():
        pairs = onsets.frames[:, in_turn[onsets.phase[in_turn] == phase]]
        products, *both_squares = by_lag[:, :, phase]
        products += lagged_products(orders[0], orders[1], pairs, lags.frames)
        for order, total in enumerate(both_squares):
            if masks is None:
                for place in places[onsets.first_row & (onsets.phase == phase)].tolist():
                    total += at_lags(squares[order], place, lags.frames)
            else:
                own_first = pairs[[order, 1 - order]]
                total += lagged_products(
                    orders[order] ** 2, masks[1 - order], own_first, lags.frames
                )

    moments = Moments(by_unit(by_lag.flatten(1, 2)).float().cpu(), torch.empty(0), powers)
    if best is None:
        best = moments.top(moments.curves(lags), lags).lag
    best = best.repeat_interleave(dimensions).to(rows.device)
    moments.by_group = by_unit(_by_group(orders, masks, onsets, lags, best))
    return moments


def _centre(rows: Tensor, teams: int, scored: range, kept: Tensor | None) -> tuple[Tensor, Tensor]:
    """Take each team's mean at each place out of [order, row, place, unit], and so any position.

    Gives the sums of squares [order, place, unit], and `Moments.powers` over the places `scored`.
    """
    _, count, period, units = rows.shape
    squares = rows.new_empty(2, period, units)
    powers = Powers(*(both := torch.zeros(len(Powers._fields), units, dtype=torch.float64)))
    powers.frames.fill_(count * len(scored))
    # A processor does all of this for a few places at a time while they are in its cache.
    step = max(CACHED_VALUES // (count * units), 1) if rows.is_cpu else period
    for order, start in product(range(2), range(0, period, step)):
        places = slice(start, start + step)
        part = rows[order, :, places]
        by_team = part.unflatten(0, (teams, -1))
        if kept is None:
            mean = by_team.mean(1, keepdim=True)
            by_team.sub_(mean)
        else:
            mask = kept[order, :, places].unflatten(0, (teams, -1))
            mean = (by_team * mask).sum(1, keepdim=True) / mask.sum(1, keepdim=True).clamp(min=1)
            by_team.sub_(mean).mul_(mask)
        square = part.square()
        squares[order, places] = square.sum(0)
        if order == 0:
            inside = slice(max(scored.start - start, 0), max(scored.stop - start, 0))
            total = squares[0, places][inside].sum(0)
            # Fourth powers of the raw values could overflow or vanish.
            shares = square[:, inside].div_(total.clamp(min=1e-30)).square_().sum((0, 1))
            powers.squared_means.add_(count * mean[:, 0, inside].square_().mean(0).sum(0).cpu())
            powers.squares.add_(total.cpu())
            powers.fourth_powers.add_(shares.cpu() * total.cpu().double() ** 2)
    return squares, both


def _by_group(
    orders: Tensor, masks: Tensor | None, onsets: Onsets, lags: Lags, best: Tensor
) -> Tensor:
    """`Moments.by_group`, from centred responses [order, frame, unit].

    A segment has only the lags of its own phase, so it gives a few frames, its taps, to the boxes.
    """
    device, units = orders.device, len(best)
    centres = torch.tensor(box_centres(lags.box), device=device)
    extent = max(box_centres(lags.box)) + lags.box // 2
    phases = torch.arange(lags.phases, device=device)[:, None, None]
    taps = torch.arange(2 * extent // lags.phases + 1, device=device)[:, None]
    # [phase, tap, unit]: each tap's frame, and how many lags that is from the unit's best.
    frames = -((phases + extent - best) // lags.phases) + taps
    offsets = frames * lags.phases + phases - best
    # [box, phase, tap, unit]
    weights = box_weights(offsets - centres[:, None, None, None], lags.box).to(orders)

    count = len(onsets.phase)
    group = torch.from_numpy(onsets.groups).to(device)
    starts = torch.from_numpy(onsets.frames).to(device) + lags.frames.start
    total = orders.new_zeros(3, len(centres), GROUPS, units)
    step = max(CACHED_VALUES // (len(taps) * units), 1) if orders.is_cpu else count
    for phase in np.unique(onsets.phase).tolist():
        members = torch.from_numpy(np.flatnonzero(onsets.phase == phase)).to(device)
        for some in members.split(step):
            # [order, segment, tap, unit]
            at = (starts[:, some, None, None] + frames[phase]).remainder_(orders.shape[1])
            pair = orders.gather(1, at.flatten(1, 2))
            if masks is not None:
                pair = pair * masks.expand_as(orders).gather(1, at.flatten(1, 2)).prod(0)
            a, b = pair.view(2, len(some), -1)
            membership = one_hot(group[some], GROUPS).T.to(orders)
            sums = torch.stack([membership @ each for each in (a * b, a * a, b * b)])
            sums = sums.view(3, 1, GROUPS, len(taps), units)
            total += (sums * weights[:, phase, None]).sum(3)
    return total.float().cpu()
