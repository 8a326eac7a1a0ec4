"""A layer's hop, the samples from one frame to the next, from how many frames it gives."""

from bisect import bisect_right
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from earspan.errors import EarspanError

FrameCount = Callable[[int], int]
"""From an input's length in samples to the frames that a layer gives for it."""

PADDING_FRAMES = 3  # the most frames that padding adds or costs
SHIFT_FRAMES = 2  # how well the onset of a response can be placed


class Shift(NamedTuple):
    """A sound was moved by `samples`, and the response to it moved by `frames`."""

    samples: int
    frames: int


def hop_from_lengths(frames: FrameCount, short: int, long: int) -> Fraction | None:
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
    return Fraction(second_step - first_step, frames_between).limit_denominator(8)


def _next_step(frames: FrameCount, start: int, stop: int, rough_hop: Fraction) -> int:
    """The first length after `start` that gives more frames, or `stop` if there is none."""
    width = 2 * int(rough_hop) + 3
    while start + width < stop and frames(start + width) == frames(start):
        width *= 2
    lengths = range(start, min(start + width, stop))
    return start + bisect_right(lengths, frames(start), key=frames)


def hop_from_count(frames: int, length: int, sample_rate: int, shift: Shift) -> Fraction | None:
    """The hop of a layer that gives `frames` for the model's one input `length`.

    Neither the count nor the shift is exact, so the rules below go from the surest evidence to
    the weakest. None if the hop stays in doubt.
    """

    def count_error(hop: int) -> float:
        return abs(length / hop - frames)

    def divides_input(hop: int) -> bool:
        return length % hop == 0

    def is_power_of_two(hop: int) -> bool:
        return hop.bit_count() == 1

    def is_usual(hop: int) -> bool:
        whole_milliseconds = 1000 * hop % sample_rate == 0
        return divides_input(hop) or is_power_of_two(hop) or whole_milliseconds

    hops = range(1, length // max(frames - PADDING_FRAMES, 1) + 1)
    by_count = sorted((hop for hop in hops if count_error(hop) <= PADDING_FRAMES), key=count_error)
    by_shift = [hop for hop in hops if abs(shift.samples / hop - shift.frames) <= SHIFT_FRAMES]
    usual_by_shift = [hop for hop in by_shift if is_usual(hop)]

    candidates = [hop for hop in by_count if divides_input(hop)]
    candidates += [hop for hop in by_count if hop in usual_by_shift]
    # A layer that drops many frames has a misleading count. A shift that leaves one hop decides.
    if len(usual_by_shift) == 1:
        candidates += usual_by_shift
    if len(by_shift) == 1:
        candidates += by_shift
    # A layer that sees its whole input changes everywhere, and shows no shift.
    if not by_shift:
        candidates += [hop for hop in by_count if is_power_of_two(hop)]
    return Fraction(candidates[0]) if candidates else None
