"""Where the same sound was heard in two contexts: in two orders, or within a longer segment."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earspan.analyses.neural.curves import Contexts, Curve
from earspan.analyses.neural.options import FEWEST_SEGMENTS
from earspan.analyses.neural.sequences import Sequence
from earspan.errors import EarspanError

Indices = NDArray[np.int64]

LAGS_PAST_SEGMENT = 1.0  # seconds
GROUPS, MOST_PHASES = 30, 25
OFF_GRID = 0.0013  # seconds, by which a natural context may miss the frames
UNEQUAL_HOPS = 0.002  # the share by which its frames may be longer or shorter


class Placed(NamedTuple):
    """Where the segments of one duration lie in one sequence."""

    sequence: Sequence
    frames: int
    """Into which each of the sequence's own segments is divided."""
    onsets: Indices
    """[segment]: its first frame, or -1 where the sequence lacks it."""


class Comparison(NamedTuple):
    curve: Curve
    frames: int
    """In a segment."""
    pairs: list[tuple[list[Placed], list[Placed]]]
    """Everything on the left of a pair is compared with everything on its right."""
    groups: Indices
    """[segment]: its group in the jackknife, which stands for one part of the sources."""


class _Segments(NamedTuple):
    """Those of one duration, in the order of their sources."""

    sources: NDArray[np.str_]
    source_onsets: NDArray[np.float64]
    orders: list[Placed]


def comparisons_of(
    sequences: list[Sequence], lag_rate: float, excluded: Collection[str] = ()
) -> list[Comparison]:
    """Those of sequences at one speech rate, from short durations to long.

    Lags come at `lag_rate`, raised until a segment holds a whole number of them.
    """
    by_duration: dict[float, list[Sequence]] = defaultdict(list)
    for sequence in sorted(sequences, key=lambda each: each.duration):
        near = [each for each in by_duration if math.isclose(each, sequence.duration, rel_tol=2e-3)]
        by_duration[near[0] if near else sequence.duration].append(sequence)

    found: list[Comparison] = []
    for duration, orders in by_duration.items():
        frames = math.ceil(round(duration * lag_rate, 2))
        segments = _segments(orders, frames, excluded)
        if len(segments.sources) >= FEWEST_SEGMENTS:
            longer = [x for other, each in by_duration.items() if other > duration for x in each]
            found += _compared(segments, duration, frames, longer)
    if len({each.curve.duration for each in found}) < 2:
        raise EarspanError(
            f"A fit needs two or more durations, each with the same {FEWEST_SEGMENTS} or more "
            "segments in two orders, or within longer segments."
        )
    return found


def _segments(orders: list[Sequence], frames: int, excluded: Collection[str]) -> _Segments:
    places = []
    for sequence in orders:
        onsets = np.nan_to_num(sequence.source_onsets).tolist()
        own = zip(sequence.sources.tolist(), onsets, sequence.segments.tolist(), strict=True)
        places.append({key: place for place, key in enumerate(own) if key[0] not in excluded})
    for index, order in enumerate(places):
        if len(order) > 2 and order in places[:index]:
            raise EarspanError(
                f"{orders[index].name} and {orders[places.index(order)].name} have the same order. "
                "Give them as repetitions of one sequence."
            )
    keys = sorted(set().union(*places))
    placed = [
        Placed(sequence, frames, np.array([frames * at[k] if k in at else -1 for k in keys], int))
        for sequence, at in zip(orders, places, strict=True)
    ]
    return _Segments(np.array([k[0] for k in keys]), np.array([k[1] for k in keys]), placed)


def _compared(
    segments: _Segments, duration: float, frames: int, longer: list[Sequence]
) -> Iterator[Comparison]:
    """In random contexts, and then in natural ones, as far as there are any."""
    count, hop, orders = len(segments.sources), duration / frames, segments.orders
    steps = np.arange(frames + round(LAGS_PAST_SEGMENT / hop) + 1)
    phases = steps % frames * min(frames, MOST_PHASES) // frames
    curve, groups = (
        Curve(duration, steps.astype(float) * hop, count, phases),
        np.arange(count) * GROUPS // count,
    )

    if (np.sum([each.onsets >= 0 for each in orders], axis=0) > 1).sum() >= FEWEST_SEGMENTS:
        pairs = [([one], [other]) for one, other in combinations(orders, 2)]
        yield Comparison(curve, frames, pairs, groups)

    within = [_within(segments, duration, hop, sequence) for sequence in longer]
    within = [each for each in within if (each.onsets >= 0).any()]
    # Segments that were drawn on their own lie within a longer one only now and then.
    if within and np.any([each.onsets >= 0 for each in within], axis=0).mean() > 1 / 3:
        natural = curve._replace(natural=_contexts(within))
        yield Comparison(natural, frames, [(orders, within)], groups)


def _within(segments: _Segments, duration: float, hop: float, longer: Sequence) -> Placed:
    """The segments that lie wholly inside one of a sequence's longer ones, and on its frames."""
    frames = round(longer.duration / hop)
    own_hop, onsets = longer.duration / frames, np.full(len(segments.sources), -1)
    if abs(own_hop / hop - 1) > UNEQUAL_HOPS:
        return Placed(longer, frames, onsets)
    outer = zip(longer.sources.tolist(), longer.source_onsets.tolist(), strict=True)
    for place, (source, onset) in enumerate(outer):
        first, stop = (segments.sources.searchsorted(source, side) for side in ("left", "right"))
        offsets = segments.source_onsets[first:stop] - onset
        steps = np.round(offsets / own_hop)
        inside = (offsets > -OFF_GRID) & (offsets + duration < longer.duration + OFF_GRID)
        usable = inside & (np.abs(offsets - steps * own_hop) < OFF_GRID)
        onsets[first:stop][usable] = place * frames + steps[usable]
    return Placed(longer, frames, onsets)


def _contexts(within: list[Placed]) -> Contexts:
    places = []
    for sequence, frames, onsets in within:
        offsets = onsets[onsets >= 0] % frames * sequence.duration / frames
        places.append(np.column_stack([np.full(len(offsets), sequence.duration), offsets]))
    kinds, counts = np.unique(np.concatenate(places).round(6), axis=0, return_counts=True)
    return Contexts(kinds[:, 0], kinds[:, 1], counts / counts.sum())
