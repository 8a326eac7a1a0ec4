"""A layer's frame rate, from how its frame count follows the input's length."""

from bisect import bisect_right
from collections.abc import Callable
from fractions import Fraction


def hop_from_lengths(frames: Callable[[int], int], short: int, long: int) -> Fraction:
    """Samples per frame, exactly, given the frame count at any input length."""
    rough = Fraction(long - short, frames(long) - frames(short))
    if rough.denominator == 1:
        return rough

    # A count is only good to one frame, so find two lengths at which it steps up.
    def next_step(length: int) -> int:
        lengths = range(length, length + 2 * int(rough) + 3)
        return length + bisect_right(lengths, frames(length), key=frames)

    first, second = next_step(short // 2), next_step(short)
    return Fraction(second - first, max(frames(second) - frames(first), 1)).limit_denominator(8)


def hop_from_count(frames: int, length: int, rate: int) -> Fraction | None:
    """Samples per frame for a model with one input length, or None if several hops would fit.

    A hop is taken to divide that length or to be a power of two. Padding adds or costs a frame
    or two, and convolutions without padding up to two seconds' worth.
    """
    usual = [
        hop
        for hop in range(1, length // max(frames - 2, 1) + 1)
        if length % hop == 0 or hop.bit_count() == 1
    ]
    near = [hop for hop in usual if abs(length / hop - frames) <= 3]
    if near:
        return Fraction(min(near, key=lambda hop: abs(length / hop - frames)))
    cropped = [hop for hop in usual if 0 < length - frames * hop <= 2 * rate]
    return Fraction(cropped[0]) if len(cropped) == 1 else None
