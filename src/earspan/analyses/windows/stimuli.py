"""The audio of a round: segments drawn, put in two orders, and cut into blocks."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from earspan.analyses.windows.design import Design
from earspan.analyses.windows.rounds import Round
from earspan.analyses.windows.slots import Slots
from earspan.inputs.audio.pool import Places, Pool
from earspan.inputs.audio.recordings import Samples
from earspan.inputs.audio.splicing import delayed_in_parts, join

Indices = NDArray[np.int64]

GROUPS = 12


@dataclass(frozen=True)
class Layout:
    """Where a round's segments lie, in samples, in the kept responses laid end to end."""

    duration: int
    onsets: Indices
    """[order, segment], for the segments that are scored."""
    groups: Indices
    """[segment]: its group in the jackknife."""
    rows: int
    period: int
    """Each order is `rows` repeats of `period` samples, alike but for the audio.

    A segment keeps its place in the period, which is whole ticks, and changes its row.
    """
    teams: int = 1
    """Equal sets of rows, each of which has its own mean."""


@dataclass(frozen=True)
class Stimuli:
    design: Design
    pool: Pool
    seed: int
    words: Places | None = None
    """Where scored segments are centred. By default they are drawn from anywhere."""

    def build(self, round_: Round, factor: float = 1.0) -> tuple[Samples, Layout]:
        """The blocks of both orders, [2 x blocks, samples], and where the segments went.

        The draws do not depend on `factor`, so each stretch has the same moments in the same order.
        """
        rng = np.random.default_rng([self.seed, round_.duration, round_.earlier])
        return (self._slots if self.design.slots else self._free)(round_, factor, rng)

    def _free(
        self, round_: Round, factor: float, rng: np.random.Generator
    ) -> tuple[Samples, Layout]:
        """Each order is one loop of all the segments."""
        design, duration, count = self.design, round_.duration, round_.segments
        columns, shifts = design.columns(duration), design.shifts(duration)
        shift = shifts[round_.turn % len(shifts)]
        segments = self._draw(round_, factor, rng, count, slice(None))
        shuffled = rng.permuted(np.arange(count).reshape(-1, columns), axis=0).ravel()
        orders = np.stack([np.arange(count), shuffled])
        loops = join(segments[orders], design.crossfade)

        # The blocks overlap by their margins, so that their kept parts make up the whole loop.
        step = len(design.kept) * design.tick
        length = (round_.blocks(design) - 1) * step + design.block
        audio = _looped(loops, -design.margin * design.tick - shift, length)
        blocks = sliding_window_view(audio, design.block, axis=1)[:, ::step]
        onsets = orders.argsort() * duration + shift
        groups = np.arange(count) * GROUPS // count  # neighbours share their context
        layout = Layout(duration, onsets, groups, count // columns, columns * duration)
        return np.concatenate(list(blocks)), layout

    def _slots(
        self, round_: Round, factor: float, rng: np.random.Generator
    ) -> tuple[Samples, Layout]:
        design, duration = self.design, round_.duration
        grid = Slots(design, duration, round_.small)
        slots, starts = np.concatenate(grid.runs), grid.onsets(round_.turn)
        chosen = _spread_over_phases(starts % design.tick, round_.segments // grid.rows)
        first_slot, slots, starts = slots[0], slots[chosen], starts[chosen]

        shape = grid.rows, math.ceil(design.block / duration)
        if design.excerpt is None:
            segments = self._draw(round_, factor, rng, shape, np.s_[:, slots])
            first = join(segments, design.crossfade)
        else:
            first, segments = self._natural(
                round_, factor, rng, slots - first_slot, first_slot, shape
            )
        rows, columns = np.indices(shape)
        shuffled = grid.shuffled(shape[1], rng)
        segments = segments[shuffled, columns]
        if grid.small:
            unscored = ~np.isin(columns, slots)
            length = duration + design.crossfade
            centres = self.pool.draw(rng, int(unscored.sum()), length)
            segments[unscored] = self.pool.read(centres, length, factor)
        second = join(segments, design.crossfade)

        between = [(one[-1] + 1 + other[0]) * duration // 2 for one, other in pairwise(grid.runs)]
        blocks = np.concatenate([first[:, : design.block], second[:, : design.block]])
        blocks = delayed_in_parts(blocks, between, grid.shifts(round_.turn), design.crossfade)
        period = design.ticks * design.tick
        onsets = np.stack([rows, shuffled.argsort(axis=0)])[..., slots] * period + starts
        groups = _slot_groups(grid, len(slots), round_.turn)
        return blocks, Layout(
            duration, onsets.reshape(2, -1), groups, grid.rows, period, grid.teams
        )

    def _natural(
        self,
        round_: Round,
        factor: float,
        rng: np.random.Generator,
        slots: Indices,
        first_slot: int,
        shape: tuple[int, int],
    ) -> tuple[Samples, Samples]:
        """Blocks of unbroken excerpts, and the same cut into segments of `shape`, [block, slot].

        `slots` are the scored ones, counted from the first that could be, which is `first_slot`.
        Joins lie at the same places in all blocks, so a slot is scored in all or in none.
        """
        duration, crossfade = round_.duration, self.design.crossfade
        run, gap = self.design.natural_run(duration)
        rows, count = shape
        excerpts = rows, math.ceil(count / (run + gap))
        scored = np.s_[:, slots // (run + gap)]
        speech = join(self._draw(round_, factor, rng, excerpts, scored), crossfade)
        start = gap * duration // 2 - first_slot * duration
        padded = _looped(speech, start - crossfade // 2, count * duration + crossfade)
        segments = sliding_window_view(padded, duration + crossfade, axis=1)[:, ::duration]
        return _looped(speech, start, count * duration), segments

    def _draw(
        self,
        round_: Round,
        factor: float,
        rng: np.random.Generator,
        shape: int | tuple[int, int],
        scored: slice | tuple[slice, Indices],
    ) -> Samples:
        """Excerpts [*shape, samples], of which those `scored` are centred on words if any."""
        length = self.design.source(round_.duration)
        centres = self.pool.draw(rng, int(np.prod(shape)), length).reshape(shape)
        if self.words is not None:
            # A run of format 1 counted in ticks, and must go on through the same order of words.
            unit = 1 if self.design.coarsest_hop else self.design.tick
            order = np.random.default_rng([self.seed, round_.duration // unit])
            unused = order.permutation(self.words)[round_.earlier :]
            centres[scored] = unused[: round_.segments].reshape(centres[scored].shape)
        return self.pool.read(centres.ravel(), length, factor).reshape(*centres.shape, length)


def _slot_groups(grid: Slots, slots: int, turn: int) -> Indices:
    """The jackknife group of each segment, row by row.

    Centring ties a team's segments at one slot together, and neighbours share their context. So
    short stretches of slots are dealt out whole, and each group meets every part of the block.
    """
    count = slots * grid.teams
    stretches = np.arange(count) * min(count, 4 * GROUPS) // count
    groups = (stretches + turn * count) % GROUPS
    return groups.reshape(slots, grid.teams).T.repeat(grid.rows // grid.teams, axis=0).ravel()


def _spread_over_phases(phases: Indices, count: int) -> Indices:
    """`count` indices in order, taken from each of the phases in turn."""
    rank_in_phase = [(phases[:index] == phase).sum() for index, phase in enumerate(phases)]
    return np.sort(np.argsort(rank_in_phase, kind="stable")[:count])


def _looped(sequences: Samples, start: int, length: int) -> Samples:
    """`length` samples from `start` of each row, which repeats without end in both directions."""
    before, after = max(-start, 0), max(start + length - sequences.shape[1], 0)
    looped = np.pad(sequences, [(0, 0), (before, after)], mode="wrap")
    return looped[:, start + before : start + before + length]
