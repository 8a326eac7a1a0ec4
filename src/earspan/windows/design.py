"""How segments are ordered and cut into the blocks that the model hears.

Lengths are in ticks unless named otherwise. A tick is the shortest time that is a whole number
of frames in every layer, so a segment meets each frame grid at the same phase wherever it lies.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from earspan.audio.pool import Pool
from earspan.audio.recordings import Samples

Indices = NDArray[np.int64]

SLOT_BLOCKS = 12  # with fewer, a segment too often meets the same neighbours twice
MOST_SCORED = 2_500  # in one round of slots; more would cost time and add nothing
FREE_ROUND_SECONDS = 192
FEWEST_FREE_SEGMENTS = 32


class Round(NamedTuple):
    """A small, self-contained experiment at one duration."""

    duration: int
    number: int
    """Counts the rounds at this duration, and seeds this one."""
    blocks: int
    """In each of the two orders."""


@dataclass(frozen=True)
class Layout:
    """Where a round's segments lie in the responses that are kept, laid end to end."""

    duration: int
    onsets: Indices
    """[order, segment], for the segments that are scored."""
    rows: int
    period: int
    """Each order's response is `rows` repeats of `period` ticks, alike but for the audio."""


@dataclass(frozen=True)
class Design:
    tick: int
    """Samples."""
    block: int
    """Samples."""
    crossfade: int
    """Samples."""
    margin: int
    slots: bool
    """Whether a segment keeps its place in the block. Otherwise both orders are free."""

    @property
    def span(self) -> int:
        return self.block // self.tick

    @property
    def kept(self) -> range:
        """The part of each block's response that is used."""
        return range(self.span) if self.slots else range(self.margin, self.span - self.margin)

    def scored_slots(self, duration: int) -> range:
        """Slots with a whole neighbour and all lags inside the block, thinned if very many."""
        margin = max(self.margin, duration)
        slots = range(math.ceil(margin / duration), (self.span - margin) // duration)
        return slots[:: max(math.ceil(len(slots) * SLOT_BLOCKS / MOST_SCORED), 1)]

    def segments(self, duration: int, blocks: int) -> int:
        """How many segments a round of so many blocks scores."""
        if self.slots:
            return blocks * len(self.scored_slots(duration))
        return blocks * len(self.kept) // duration

    def drawn(self, duration: int, blocks: int) -> int:
        """How many segments it holds, scored or not."""
        if self.slots:
            return blocks * math.ceil(self.block / (duration * self.tick))
        return self.segments(duration, blocks)

    def round_sizes(self, duration: int, segments: int, rate: int) -> list[int]:
        """The blocks in each of the rounds that together score at least `segments`."""
        if self.slots:
            return [SLOT_BLOCKS] * math.ceil(segments / self.segments(duration, SLOT_BLOCKS))
        most = max(
            FREE_ROUND_SECONDS * rate // (duration * self.tick), 2 * FEWEST_FREE_SEGMENTS
        )
        rounds = math.ceil(segments / most)
        each = max(math.ceil(segments / rounds), FEWEST_FREE_SEGMENTS)
        return [math.ceil(each * duration / len(self.kept))] * rounds

    def build(self, round_: Round, pool: Pool, seed: int) -> tuple[Samples, Layout]:
        """The blocks of both orders, [2 x blocks, samples], and where the segments went."""
        duration, blocks = round_.duration, round_.blocks
        rng = np.random.default_rng([seed, duration * self.tick, round_.number])
        length = duration * self.tick + self.crossfade
        count = self.drawn(duration, blocks)
        segments = pool.read(pool.draw(rng, count, length), length)
        if self.slots:
            # A position embedding would differ between the two orders, so a segment keeps its
            # slot and changes its block.
            first = np.arange(count).reshape(blocks, -1)
            orders = np.stack([first, rng.permuted(first, axis=0)])
            slots = np.array(self.scored_slots(duration))
            onsets = orders.argsort(axis=1)[..., slots] * self.span + slots * duration
            layout = Layout(duration, onsets.reshape(2, -1), rows=blocks, period=self.span)
        else:
            orders = np.stack([np.arange(count), rng.permutation(count)])[:, None]
            layout = Layout(duration, orders[:, 0].argsort() * duration, count, period=duration)
        sequences = join(segments[orders.reshape(-1, orders.shape[-1])], self.crossfade)
        return self._cut(sequences, 1 if self.slots else blocks), layout

    def _cut(self, sequences: Samples, count: int) -> Samples:
        """`count` overlapping blocks from each looped sequence, whose kept parts abut."""
        before, step = self.kept.start * self.tick, len(self.kept) * self.tick
        after = max((count - 1) * step + self.block - before - sequences.shape[1], 0)
        looped = np.pad(sequences, [(0, 0), (before, after)], mode="wrap")
        blocks = sliding_window_view(looped, self.block, axis=1, writeable=True)[:, ::step]
        return blocks[:, :count].reshape(-1, self.block)


def join(segments: Samples, crossfade: int) -> Samples:
    """Loop each row of [rows, segments, duration + crossfade] into [rows, segments x duration].

    The raised-cosine ramps are centred on the boundaries and add up to one.
    """
    duration = segments.shape[-1] - crossfade
    rise = np.sin(np.pi / 2 * (np.arange(crossfade) + 0.5) / max(crossfade, 1)) ** 2
    rise = rise.astype(np.float32)
    joined = segments[..., :duration].copy()
    joined[..., :crossfade] *= rise
    joined[..., :crossfade] += np.roll(segments[..., duration:], 1, axis=1) * (1 - rise)
    return np.roll(joined.reshape(len(joined), -1), -(crossfade // 2), axis=1)


def round_durations(seconds: tuple[float, ...], rate: int, tick: int, crossfade: int) -> list[int]:
    """Durations as distinct whole numbers of ticks, none shorter than the crossfade."""
    shortest = max(math.ceil(crossfade / tick), 1)
    return sorted({max(round(each * rate / tick), shortest) for each in seconds})
