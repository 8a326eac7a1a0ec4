"""How many segments a round holds, and where in the blocks they go.

Lengths are in ticks unless named otherwise. A tick is the shortest time that is a whole number
of frames in every layer, so a segment meets each frame grid at the same phase wherever it lies.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from earspan.runtime.bands import Band

LAG_SECONDS = 1.0
SLOT_BLOCKS = 12  # with fewer, a segment too often meets the same neighbours twice
MOST_SCORED = 2_500  # in one round of slots; more would cost time and add nothing
FREE_ROUND_SECONDS = 92
FEWEST_FREE = 32
JOIN_SECONDS = 1  # natural context reaches at least this far on either side of a segment


def lag_frames(band: Band) -> int:
    """Frames of lag on either side of a segment."""
    return math.ceil(round(LAG_SECONDS / band.hop, 6))


def lags_of(band: Band, duration: int) -> range:
    return range(-lag_frames(band), duration * band.frames + lag_frames(band) + 1)


class Round(NamedTuple):
    """A small, self-contained experiment at one duration."""

    duration: int
    earlier: int
    """Segments scored at this duration before it. That seeds this round."""
    segments: int
    """How many it scores."""


@dataclass(frozen=True)
class Design:
    sample_rate: int
    tick: int
    """Samples."""
    block: int
    """Samples."""
    crossfade: int
    """Samples."""
    margin: int
    slots: bool
    """Whether a segment keeps its place in the block. Otherwise both orders are free."""
    excerpt: int | None = None
    """For natural context: the unbroken speech that the first order aims to be made of."""

    @property
    def span(self) -> int:
        return self.block // self.tick

    @property
    def kept(self) -> range:
        """The part of each block's response that is used."""
        return range(self.span) if self.slots else range(self.margin, self.span - self.margin)

    def natural_run(self, duration: int) -> tuple[int, int]:
        """The slots in one excerpt of natural speech: those scored, and those around its joins."""
        gap = math.ceil(2 * JOIN_SECONDS * self.sample_rate / self.tick / duration)
        return max((self.excerpt or 0) // duration - gap, 1), gap

    def source(self, duration: int) -> int:
        """The samples of unbroken audio that are read at a time."""
        slots = 1 if self.excerpt is None else sum(self.natural_run(duration))
        return slots * duration * self.tick + self.crossfade

    def scored_slots(self, duration: int) -> list[int]:
        """Slots with a whole neighbour and all lags inside the block, thinned if very many."""
        margin = max(self.margin, duration)
        slots = list(range(math.ceil(margin / duration), (self.span - margin) // duration))
        if self.excerpt is not None:
            run, gap = self.natural_run(duration)
            slots = [slot for index, slot in enumerate(slots) if index % (run + gap) < run]
        return slots[:: max(math.ceil(len(slots) * SLOT_BLOCKS / MOST_SCORED), 1)]

    def per_block(self, duration: int) -> float:
        """How many segments a block can score."""
        return len(self.scored_slots(duration)) if self.slots else len(self.kept) / duration

    def blocks(self, round_: Round) -> int:
        """The blocks in each of a round's two orders."""
        return (
            SLOT_BLOCKS if self.slots else -(-round_.segments * round_.duration // len(self.kept))
        )

    def rounds(self, duration: int, have: int, more: int, limit: float = math.inf) -> list[Round]:
        """Rounds that score at least `more` segments, unless that takes `have` past `limit`."""
        if more <= 0:
            return []
        if self.slots:
            size = SLOT_BLOCKS * len(self.scored_slots(duration))
        else:
            most = max(FREE_ROUND_SECONDS * self.sample_rate // (duration * self.tick), FEWEST_FREE)
            size = max(math.ceil(more / math.ceil(more / most)), FEWEST_FREE)
            size = self.blocks(Round(duration, 0, size)) * len(self.kept) // duration
        rounds = []
        for earlier in range(have, have + more, size):
            count = int(min(size, limit - earlier))
            if count >= SLOT_BLOCKS:
                rounds.append(Round(duration, earlier, count - count % SLOT_BLOCKS * self.slots))
        return rounds


def round_durations(
    seconds: Sequence[float], sample_rate: int, tick: int, crossfade: int
) -> list[int]:
    """Durations as distinct whole numbers of ticks, none shorter than the crossfade."""
    shortest = max(math.ceil(crossfade / tick), 1)
    return sorted({max(round(each * sample_rate / tick), shortest) for each in seconds})
