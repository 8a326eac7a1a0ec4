"""How many segments a round holds, and where in the blocks they go.

Durations are in samples. A segment meets the frames at the same phase in both orders, but
different segments meet them at different phases, so that some frame falls on every unit's peak.
A shift delays a whole free round, or one run of a block's slots, to bring it to another phase.
Rounds are planned in cycles, after each of which every phase has `FEWEST_AT_A_PHASE` more segments.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earspan.runtime.bands import FINEST_HOP, Band

LAG_SECONDS = 1.0  # on either side of a segment
LAGS_IN_A_DURATION = 32  # at least, down to the finest hop
MOST_PHASES = 16
ROUNDING = 0.025  # by which a duration may move to be whole frames
SLOT_BLOCKS = 12  # with fewer, a segment too often meets the same neighbours twice
MOST_SCORED = 2_500  # in one round of slots; more would cost time and add nothing
FREE_ROUND_SECONDS = 92
FEWEST_AT_A_PHASE = 32  # with fewer, the greatest of the many lags' noise passes for a peak
LONGEST_CYCLE = 64  # rounds
JOIN_SECONDS = 1  # natural context extends at least this far on either side of a segment


class Round(NamedTuple):
    """A small, self-contained experiment at one duration."""

    duration: int
    earlier: int
    """Segments scored at this duration before it. That seeds this round."""
    segments: int
    """How many it scores."""
    turn: int = 0
    """Its place among the rounds at its duration, which decides the phases of its segments."""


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
    most_segments: int | None = None
    """At one duration, if the supply is limited, as that of words is."""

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
        while phases > 1 and phases * FEWEST_AT_A_PHASE > (self.most_segments or math.inf):
            phases //= 2
        if band is None:
            return phases
        return max(round(phases * self.tick / band.frames / self.coarsest_hop), 1)

    def columns(self, duration: int) -> int:
        """After how many segments one begins at the same phase of a tick again."""
        return self.tick // math.gcd(self.tick, duration)

    def shifts(self, duration: int) -> list[int]:
        """The delays, in samples, that bring segments to the phases that they would not meet."""
        phases = self.phases(duration)
        count = phases if self.slots else phases // math.gcd(phases, self.columns(duration))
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

    def run_shifts(self, duration: int, turn: int) -> list[int]:
        """The shift of each of `slot_runs` in the round that has this turn.

        In as many turns as there are shifts, every run has each shift once.
        """
        shifts, runs = self.shifts(duration), len(self.slot_runs(duration))
        lap = len(shifts) // math.gcd(len(shifts), runs)  # turns, after which they would repeat
        first = turn * runs + turn // lap
        return [shifts[(first + run) % len(shifts)] for run in range(runs)]

    def slot_onsets(self, duration: int, turn: int) -> NDArray[np.int64]:
        """The sample of a block at which each scored slot begins."""
        runs = zip(self.slot_runs(duration), self.run_shifts(duration, turn), strict=True)
        return np.array([slot * duration + shift for run, shift in runs for slot in run])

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

    def rounds(self, duration: int, have: int, more: int) -> list[Round]:
        """Whole cycles that score at least `more` segments after `have`, while there are any."""
        if more <= 0:
            return []
        left = (self.most_segments or math.inf) - have
        if self.slots:
            multiple, fewest = SLOT_BLOCKS, SLOT_BLOCKS
            size, cycle = SLOT_BLOCKS * int(self.per_block(duration)), self._slot_cycle(duration)
            count, first_turn = math.ceil(more / size / cycle) * cycle, have // size
        else:
            multiple = self.columns(duration)
            fewest, first_turn = max(SLOT_BLOCKS, 2 * multiple), 0
            count, size = self._free_rounds(duration, more)
        if count * size > left:  # smaller rounds, so that every shift still gets its share
            shifts = len(self.shifts(duration))
            count = math.ceil(count / shifts) * shifts
            share = int(left / count) // multiple * multiple
            size = max(share, math.ceil(fewest / multiple) * multiple)
        earlier = range(0, int(min(count * size, left - size + 1)), size)
        return [Round(duration, have + n, size, first_turn + n // size) for n in earlier]

    def _slot_cycle(self, duration: int) -> int:
        """After how many rounds every phase has had enough segments."""
        phases = self.phases(duration)
        if self.coarsest_hop is None or phases == 1:
            return 1
        segments = np.zeros(phases, int)
        for turn in range(LONGEST_CYCLE):
            phase = np.round(self.slot_onsets(duration, turn) / self.coarsest_hop * phases)
            segments += SLOT_BLOCKS * np.bincount(phase.astype(int) % phases, minlength=phases)
            if segments.min() >= FEWEST_AT_A_PHASE:
                break
        return turn + 1

    def _free_rounds(self, duration: int, more: int) -> tuple[int, int]:
        """How many rounds, as many at each shift, and the segments that fill the blocks of each."""
        shifts, columns = len(self.shifts(duration)), self.columns(duration)
        fewest = FEWEST_AT_A_PHASE * columns
        most = max(FREE_ROUND_SECONDS * self.sample_rate // duration, fewest)
        count = math.ceil(more / most / shifts) * shifts
        wanted = math.ceil(max(more / count, fewest) / columns) * columns
        filling = self.blocks(Round(duration, 0, wanted)) * len(self.kept) * self.tick // duration
        return count, filling // columns * columns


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
