"""The places in a block at which a round of slots scores segments, and the phases that they meet.

A position embedding would differ between two orders, so a segment keeps its slot and changes its
block. It must not meet its old neighbours there, or a nonlinear unit's correlation would rise.

A full round has two teams of six blocks in each order. Segments in even slots stay in their team,
and those in odd slots go to the other. A small round has one team of four. It scores every other
slot at most, and the slots between hold new sound in each order.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from earspan.analyses.windows.design import FEWEST_AT_A_PHASE, Design

FULL_ROWS, SMALL_ROWS = 12, 4  # blocks in each order
MOST_SCORED = 625  # slots in a block; more would cost more time than the model takes
LONGEST_CYCLE = 64  # rounds


@dataclass(frozen=True)
class Slots:
    design: Design
    duration: int
    small: bool = False

    @property
    def rows(self) -> int:
        """The blocks in each order."""
        return SMALL_ROWS if self.small else FULL_ROWS

    @property
    def teams(self) -> int:
        return 1 if self.small else 2

    @property
    def segments(self) -> int:
        """How many a round can score."""
        return self.rows * sum(map(len, self.runs))

    @cached_property
    def runs(self) -> list[list[int]]:
        """The slots that are scored, in runs that each have a shift, with unscored slots between.

        They have a whole neighbour and all lags inside the block, and are thinned if very many.
        """
        design, duration = self.design, self.duration
        shifts, margin = design.shifts(duration), max(design.margin * design.tick, duration)
        end = design.ticks * design.tick - margin - shifts[-1]
        usable = list(range(math.ceil(margin / duration), end // duration))
        if design.excerpt is not None:
            run, gap = design.natural_run(duration)
            runs = [usable[first : first + run] for first in range(0, len(usable), run + gap)]
        else:
            parts = np.array_split(usable, max(min(len(shifts), len(usable) // 2), 1))
            runs = [part[:-1].tolist() for part in parts[:-1]] + [parts[-1].tolist()]
        stride = max(math.ceil(sum(map(len, runs)) / MOST_SCORED), 2 if self.small else 1)
        while math.gcd(stride, design.columns(duration)) > 1:  # or some phases are never scored
            stride += 1
        return [run[::stride] for run in runs if run]

    def shifts(self, turn: int) -> list[int]:
        """The shift of each run in the round that has this turn.

        In as many turns as there are shifts, every run has each shift once.
        """
        shifts, runs = self.design.shifts(self.duration), len(self.runs)
        lap = len(shifts) // math.gcd(len(shifts), runs)  # turns, after which they would repeat
        first = turn * runs + turn // lap
        return [shifts[(first + run) % len(shifts)] for run in range(runs)]

    def onsets(self, turn: int) -> NDArray[np.int64]:
        """The sample of a block at which each scored slot begins."""
        runs = zip(self.runs, self.shifts(turn), strict=True)
        return np.array([slot * self.duration + shift for run, shift in runs for slot in run])

    def shuffled(self, count: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """[row, slot]: the first order's row of each segment in the second, for `count` slots."""
        rows = np.indices((self.rows, count))[0].reshape(self.teams, -1, count)
        shuffled = rng.permuted(rows, axis=1)
        shuffled[..., 1::2] = shuffled[::-1, :, 1::2].copy()
        return shuffled.reshape(self.rows, count)

    def rounds_for(self, segments: int) -> int:
        """How many score this many, in whole cycles."""
        cycle = self._cycle()
        return math.ceil(segments / self.segments / cycle) * cycle

    def _cycle(self) -> int:
        """After how many rounds every phase has had enough segments."""
        hop, phases = self.design.coarsest_hop, self.design.phases(self.duration)
        if hop is None or phases == 1:
            return 1
        segments = np.zeros(phases, int)
        for turn in range(LONGEST_CYCLE):
            phase = np.round(self.onsets(turn) / hop * phases).astype(int) % phases
            segments += self.rows * np.bincount(phase, minlength=phases)
            if segments.min() >= FEWEST_AT_A_PHASE:
                break
        return turn + 1
