"""The rounds that score a number of segments at one duration.

Rounds are planned in cycles, after each of which every phase has `FEWEST_AT_A_PHASE` more segments.
"""

import math
from typing import NamedTuple

from earspan.analyses.windows.design import FEWEST_AT_A_PHASE, Design
from earspan.analyses.windows.slots import FULL_ROWS, Slots

FREE_ROUND_SECONDS = 92


class Round(NamedTuple):
    """A small, self-contained experiment at one duration."""

    duration: int
    earlier: int
    """Segments scored at this duration before it. That seeds this round."""
    segments: int
    """How many it scores."""
    turn: int = 0
    """Its place among the rounds at its duration, which decides the phases of its segments."""
    small: bool = False
    """Whether it is a small round of slots."""

    def blocks(self, design: Design) -> int:
        """In each of its two orders."""
        if design.slots:
            return Slots(design, self.duration, self.small).rows
        return -(-self.segments * self.duration // (len(design.kept) * design.tick))


def per_block(design: Design, duration: int) -> float:
    """How many segments a block can score."""
    if design.slots:
        return Slots(design, duration).segments / FULL_ROWS
    return len(design.kept) * design.tick / duration


def plan_rounds(design: Design, duration: int, have: int, more: int) -> list[Round]:
    """Whole cycles that score at least `more` segments after `have`, while there are any."""
    if more <= 0:
        return []
    left = (design.most_segments or math.inf) - have
    if design.slots:
        slots = _cheaper_slots(design, duration, more, left)
        multiple, fewest, size, small = slots.rows, slots.rows, slots.segments, slots.small
        count, first_turn = slots.rounds_for(more), have // size
    else:
        multiple, small = design.columns(duration), False
        fewest, first_turn = max(FULL_ROWS, 2 * multiple), 0
        count, size = _free_rounds(design, duration, more)
    if count * size > left:  # smaller rounds, so that every shift still gets its share
        shifts = len(design.shifts(duration))
        count = math.ceil(count / shifts) * shifts
        share = int(left / count) // multiple * multiple
        size = max(share, math.ceil(fewest / multiple) * multiple)
    earlier = range(0, int(min(count * size, left - size + 1)), size)
    return [Round(duration, have + n, size, first_turn + n // size, small) for n in earlier]


def _cheaper_slots(design: Design, duration: int, more: int, left: float) -> Slots:
    """Small rounds where they take less audio, and do not use up the `left` segments."""
    full, small = Slots(design, duration), Slots(design, duration, small=True)
    if small.segments < FEWEST_AT_A_PHASE:
        return full
    count = small.rounds_for(more)
    cheaper = count * small.rows < full.rounds_for(more) * full.rows
    return small if cheaper and count * small.segments <= left else full


def _free_rounds(design: Design, duration: int, more: int) -> tuple[int, int]:
    """How many rounds, as many at each shift, and the segments that fill the blocks of each."""
    shifts, columns = len(design.shifts(duration)), design.columns(duration)
    fewest = FEWEST_AT_A_PHASE * columns
    most = max(FREE_ROUND_SECONDS * design.sample_rate // duration, fewest)
    count = math.ceil(more / most / shifts) * shifts
    wanted = math.ceil(max(more / count, fewest) / columns) * columns
    blocks = Round(duration, 0, wanted).blocks(design)
    filling = blocks * len(design.kept) * design.tick // duration
    return count, filling // columns * columns
