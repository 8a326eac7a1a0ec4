"""A layer's hop, the samples from one frame to the next, from how many frames it gives."""

import math
from bisect import bisect_right
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from earspan.errors import EarspanError

FrameCount = Callable[[int], int]
"""From an input's length in samples to the frames that a layer gives for it."""

PADDING_FRAMES = 3  # the most frames that padding adds or costs
SHIFT_FRAMES = 2  # how well a response can be placed
UNUSUAL_HOPS = 5  # the most that are tried


class Shift(NamedTuple):
    """A sound was moved by `samples`, and the response to it moved by `frames`."""

    samples: int
    frames: int


def hop_from_lengths(
    frames: FrameCount, short: int, long: int, sample_rate: int
) -> Fraction | None:
    """The exact hop, from frame counts at lengths up to `long`. None if they fit no one hop."""
    rough_hop = Fraction(long - short, frames(long) - frames(short))
    between = long * 2 // 3
    expected_frames = frames(short) + (between - short) / rough_hop
    plausible = rough_hop.denominator == 1 and abs(frames(between) - expected_frames) < 1
    # Over so many frames, a hop one sample longer or shorter would have changed the count.
    decisive = rough_hop * (rough_hop + 1) < long - short
    if plausible and decisive:
        return rough_hop

    # A count is only good to a frame, or to a chunk of them, but it steps up at an exact length.
    try:
        first_step = _next_step(frames, short // 2, long, rough_hop)
        second_step = _next_step(frames, max(first_step, short), long, rough_hop)
    except EarspanError:
        if plausible:
            return rough_hop  # the model takes only whole frames
        raise
    if second_step >= long:
        return None
    frames_between = frames(second_step) - frames(first_step)
    hop = Fraction(second_step - first_step, frames_between)
    following = first_step + hop  # where the count steps up again, unless frames come in chunks
    if frames(math.floor(following) - 1) == frames(first_step) < frames(math.ceil(following) + 1):
        return hop.limit_denominator(8)
    next_step = _next_step(frames, first_step, long, rough_hop)
    if abs(next_step - first_step - hop * (frames(next_step) - frames(first_step))) <= 1:
        return hop.limit_denominator(8)
    # The input is padded to chunks that are no whole frames, so the count is good only to a frame.
    near = range(math.ceil(hop - hop / frames_between), math.floor(hop + hop / frames_between) + 1)
    roundest = max(near, key=lambda each: math.gcd(each, 1024 * sample_rate), default=None)
    return Fraction(roundest) if roundest else None


def _next_step(frames: FrameCount, start: int, stop: int, rough_hop: Fraction) -> int:
    """The first length after `start` that gives more frames, or `stop` if there is none."""
    width = 2 * int(rough_hop) + 3
    while start + width < stop and frames(start + width) == frames(start):
        width *= 2
    lengths = range(start, min(start + width, stop))
    return start + bisect_right(lengths, frames(start), key=frames)


def likely_hops(frames: int, length: int, sample_rate: int, shift: Shift | None) -> list[int]:
    """The hops that a layer may have, if it gives `frames` for the model's one input `length`.

    Neither the count nor the shift is exact, so they go from the surest evidence to the weakest.
    """

    def count_error(hop: int) -> float:
        return abs(length / hop - frames)

    def shift_error(hop: int) -> float:
        return abs(shift.samples / hop - shift.frames) if shift else math.inf

    def is_usual(hop: int) -> bool:
        whole_milliseconds = 1000 * hop % sample_rate == 0
        return length % hop == 0 or hop.bit_count() == 1 or whole_milliseconds

    hops = range(1, length // max(frames - PADDING_FRAMES, 1) + 1)
    by_count = sorted((hop for hop in hops if count_error(hop) <= PADDING_FRAMES), key=count_error)
    by_shift = sorted((hop for hop in hops if shift_error(hop) <= SHIFT_FRAMES), key=shift_error)

    candidates = [hop for hop in by_count if length % hop == 0]
    # A layer that drops many frames has a misleading count, so the shift comes next.
    candidates += [hop for hop in by_shift if is_usual(hop)] + by_shift[:UNUSUAL_HOPS]
    if not by_shift:
        candidates += [hop for hop in by_count if hop.bit_count() == 1]
    return list(dict.fromkeys(candidates))
