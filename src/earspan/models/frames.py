"""A layer's frame rate, from how its frame count follows the input's length."""

from bisect import bisect_right
from collections.abc import Callable
from fractions import Fraction

from earspan.errors import EarspanError


def hop_from_lengths(frames: Callable[[int], int], short: int, long: int) -> Fraction | None:
    """Samples per frame, exactly, from the frame counts at lengths up to `long`."""
    rough, between = Fraction(long - short, frames(long) - frames(short)), long * 2 // 3
    expected = frames(short) + (between - short) / rough
    plausible = rough.denominator == 1 and abs(frames(between) - expected) < 1
    if plausible and rough * (rough + 1) < long - short:
        return rough  # a hop one sample longer or shorter would have changed the count

    # A count is only good to a frame, or to a chunk of them, so find where it steps up.
    def next_step(start: int) -> int:
        width = 2 * int(rough) + 3
        while start + width < long and frames(start + width) == frames(start):
            width *= 2
        lengths = range(start, min(start + width, long))
        return start + bisect_right(lengths, frames(start), key=frames)

    try:
        first = next_step(short // 2)
        second = next_step(max(first, short))
    except EarspanError:
        if plausible:
            return rough  # the model takes only whole frames
        raise
    if second >= long:
        return None
    return Fraction(second - first, frames(second) - frames(first)).limit_denominator(8)


def hop_from_count(frames: int, length: int, rate: int, moved: tuple[int, int]) -> Fraction | None:
    """Samples per frame for a model with one input length, or None if that stays in doubt.

    `moved` is by how many samples a sound was moved, and by how many frames its response moved.
    """
    hops = range(1, length // max(frames - 3, 1) + 1)
    # Padding adds or costs a frame or two.
    near = sorted(
        (h for h in hops if abs(length / h - frames) <= 3), key=lambda h: abs(length / h - frames)
    )
    fitting = [hop for hop in hops if abs(moved[0] / hop - moved[1]) <= 2]
    usual = {h for h in hops if length % h == 0 or h.bit_count() == 1 or 1000 * h % rate == 0}
    choices = [
        *(hop for hop in near if length % hop == 0),
        *(hop for hop in near if hop in fitting and hop in usual),
        *(each[0] for each in ([h for h in fitting if h in usual], fitting) if len(each) == 1),
        # A layer that sees its whole input changes everywhere, and shows no move.
        *(hop for hop in near if not fitting and hop.bit_count() == 1),
    ]
    return Fraction(choices[0]) if choices else None
