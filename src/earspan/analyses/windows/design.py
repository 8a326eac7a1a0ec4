"""How many segments a round holds, and where in the blocks they go.

Durations are in samples. A segment meets the frames at the same phase in both orders, but
different segments meet them at different phases, so that some frame falls on every unit's peak.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from earspan.runtime.bands import FINEST_HOP, Band

LAG_SECONDS = 1.0  # on either side of a segment
LAGS_IN_A_DURATION = 32  # at least, down to the finest hop
MOST_PHASES = 16
ROUNDING = 0.025  # by which a duration may move to be whole frames
SLOT_BLOCKS = 12  # with fewer, a segment too often meets the same neighbours twice
MOST_SCORED = 2_500  # in one round of slots; more would cost time and add nothing
FREE_ROUND_SECONDS = 92
FEWEST_FREE, FEWEST_ROWS = 32, 8  # segments in a free round, and at each of its phases
JOIN_SECONDS = 1  # natural context extends at least this far on either side of a segment


class Round(NamedTuple):
    """A small, self-contained experiment at one duration."""

    duration: int
    earlier: int
    """Segments scored at this duration before it. That seeds this round."""
    segments: int
    """How many it scores."""
    number: int = 0
    """Its turn among the rounds at its duration, which decides the phases of its segments."""


@dataclass(frozen=True)
class Design:
    sample_rate: int
    tick: int
    """Samples that are a whole number of frames in every layer."""
    block: int
    """Samples."""
    crossfade: int
    """Samples."""
    margin: int
    """Ticks."""
    slots: bool
    """Whether a segment keeps its place in the block. Otherwise both orders are free."""
    excerpt: int | None = None
    """For natural context: the ticks of unbroken speech that the first order aims at."""
    coarsest_hop: float | None = None
    """In samples. Without it, all segments are whole ticks and begin on one."""

    @property
    def ticks(self) -> int:
        """In a block."""
        return self.block // self.tick

    @property
    def kept(self) -> range:
        """The ticks of each block's response that are used."""
        return range(self.ticks) if self.slots else range(self.margin, self.ticks - self.margin)

    def phases(self, duration: int, band: Band | None = None) -> int:
        """Into how many lags a frame of this band, or of the coarsest, is divided."""
        if self.coarsest_hop is None:
            return 1
        step = max(FINEST_HOP * self.sample_rate, duration / LAGS_IN_A_DURATION)
        halvings = max(math.ceil(math.log2(self.coarsest_hop / step) - 1e-9), 0)
        phases = min(2**halvings, MOST_PHASES)
        if band is None:
            return phases
        return max(round(phases * self.tick / band.frames / self.coarsest_hop), 1)

    def columns(self, duration: int) -> int:
        """After how many segments one begins at the same phase of a tick again."""
        return self.tick // math.gcd(self.tick, duration)

    def shifts(self, duration: int) -> list[int]:
        """The delays, in samples, that bring segments to the phases that they would not meet."""
        phases = self.phases(duration)
        count = phases // math.gcd(phases, self.columns(duration))
        return [round(index * (self.coarsest_hop or 0) / phases) for index in range(count)]

    def lags(self, duration: int, band: Band) -> range:
        """In frames from a segment's onset."""
        around = lag_frames(band)
        return range(-around, math.ceil(duration * band.frames / self.tick) + around + 1)

    def natural_run(self, duration: int) -> tuple[int, int]:
        """The slots in one excerpt of natural speech: those scored, and those around its joins."""
        gap = math.ceil(2 * JOIN_SECONDS * self.sample_rate / duration)
        return max((self.excerpt or 0) * self.tick // duration - gap, 1), gap

    def source(self, duration: int) -> int:
        """The samples of unbroken audio that are read at a time."""
        slots = 1 if self.excerpt is None else sum(self.natural_run(duration))
        return slots * duration + self.crossfade

    def slot_runs(self, duration: int) -> list[list[int]]:
        """The slots that are scored, in runs that each have a shift, with unscored slots between.

        They have a whole neighbour and all lags inside the block, and are thinned if very many.
        """
        shifts, margin = self.shifts(duration), max(self.margin * self.tick, duration)
        end = self.ticks * self.tick - margin - shifts[-1]
        usable = list(range(math.ceil(margin / duration), end // duration))
        if self.excerpt is not None:
            run, gap = self.natural_run(duration)
            runs = [usable[first : first + run] for first in range(0, len(usable), run + gap)]
        else:
            parts = np.array_split(usable, max(min(len(shifts), len(usable) // 2), 1))
            runs = [part[:-1].tolist() for part in parts[:-1]] + [parts[-1].tolist()]
        stride = max(math.ceil(sum(map(len, runs)) * SLOT_BLOCKS / MOST_SCORED), 1)
        while math.gcd(stride, self.columns(duration)) > 1:  # or some phases would never be scored
            stride += 1
        return [run[::stride] for run in runs if run]

    def per_block(self, duration: int) -> float:
        """How many segments a block can score."""
        if self.slots:
            return sum(map(len, self.slot_runs(duration)))
        return len(self.kept) * self.tick / duration

    def blocks(self, round_: Round) -> int:
        """The blocks in each of a round's two orders."""
        if self.slots:
            return SLOT_BLOCKS
        return -(-round_.segments * round_.duration // (len(self.kept) * self.tick))

    def rounds(self, duration: int, have: int, more: int, limit: float = math.inf) -> list[Round]:
        """Rounds that score at least `more` segments, unless that takes `have` past `limit`."""
        if more <= 0:
            return []
        if self.slots:
            size, multiple = SLOT_BLOCKS * int(self.per_block(duration)), SLOT_BLOCKS
            count = math.ceil(more / size)
        else:
            multiple = self.columns(duration)
            count, size = self._free_rounds(duration, more, limit - have)
        rounds = []
        for number in range(count):
            earlier = have + number * size
            segments = int(min(size, limit - earlier)) // multiple * multiple
            if segments >= max(SLOT_BLOCKS, 0 if self.slots else 2 * multiple):
                turn = earlier // size if self.slots else number
                rounds.append(Round(duration, earlier, segments, turn))
        return rounds

    def _free_rounds(self, duration: int, more: int, left: float) -> tuple[int, int]:
        """How many rounds, as many at each shift, and the segments that fill the blocks of each."""
        shifts, columns = len(self.shifts(duration)), self.columns(duration)
        fewest = max(FEWEST_FREE, FEWEST_ROWS * columns)
        most = max(FREE_ROUND_SECONDS * self.sample_rate // duration, fewest)
        count = math.ceil(more / most / shifts) * shifts
        wanted = math.ceil(max(more / count, fewest) / columns) * columns
        filling = self.blocks(Round(duration, 0, wanted)) * len(self.kept) * self.tick // duration
        size = min(filling, max(left / count, SLOT_BLOCKS, 2 * columns))
        return count, int(size) // columns * columns


def lag_frames(band: Band) -> int:
    """Frames of lag on either side of a segment."""
    return math.ceil(round(LAG_SECONDS / band.hop, 6))


def round_durations(
    seconds: Sequence[float], sample_rate: int, tick: int, crossfade: int, *, whole_ticks: bool
) -> list[int]:
    """Distinct durations in samples, none shorter than the crossfade.

    Each is whole ticks where that moves it little, and otherwise whole parts of a tick.
    """
    most = 1 if whole_ticks else MOST_PHASES
    steps = [tick // parts for parts in range(1, most + 1) if tick % parts == 0]

    def rounded(samples: float) -> int:
        choices = [step * max(round(samples / step), -(-crossfade // step), 1) for step in steps]
        near = (each for each in choices if abs(each - samples) <= ROUNDING * samples)
        return next(near, min(choices, key=lambda each: abs(each - samples)))

    return sorted({rounded(each * sample_rate) for each in seconds})
