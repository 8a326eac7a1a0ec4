"""The blocks of a run, and the phases and lags of the segments in them.

Durations are in samples. A segment meets the frames at the same phase in both orders, but
different segments meet them at different phases, so that some frame falls on every unit's peak.
A shift delays a whole free round, or one run of a block's slots, to bring it to another phase.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from earspan.runtime.bands import FINEST_HOP, Band

LAG_SECONDS = 1.0  # on either side of a segment
LAGS_IN_A_DURATION = 32  # at least, down to the finest hop
MOST_PHASES = 16
ROUNDING = 0.025  # by which a duration may move to be whole frames
FEWEST_AT_A_PHASE = 32  # with fewer, the greatest of the many lags' noise passes for a peak
JOIN_SECONDS = 1  # natural context extends at least this far on either side of a segment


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
