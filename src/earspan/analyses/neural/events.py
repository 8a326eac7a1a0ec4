"""Reading the table of events back, as the two orders of each duration."""

from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earspan.analyses.neural.options import FEWEST_SEGMENTS
from earspan.errors import EarspanError
from earspan.inputs.corpus.tables import read_table
from earspan.inputs.corpus.text import read_number

COLUMNS = {
    "onset": "onset",
    "duration": "duration",
    "stim_file": "stimfile",
    "segment": "segment",
    "crossfade": "crossfade",
}
ROUNDING = 0.0051  # seconds: a spreadsheet may have kept only two decimals


class Pair(NamedTuple):
    """The two sequences of one duration."""

    duration: float
    stems: list[str]
    places: NDArray[np.int64]
    """[order, segment]: how many segments come before it."""


class Events(NamedTuple):
    pairs: list[Pair]
    """From short to long."""
    crossfade: float


class _Event(NamedTuple):
    onset: float
    duration: float
    segment: float
    crossfade: float


class _Sequence(NamedTuple):
    stem: str
    duration: float
    segments: NDArray[np.float64]
    """Their numbers, in the order in which they are played."""


def read_events(path: Path) -> Events:
    by_stem = _events_by_stem(path)
    alike: dict[tuple[float, ...], list[_Sequence]] = defaultdict(list)
    for stem in sorted(by_stem):
        sequence = _sequence(path, stem, by_stem[stem])
        alike[round(sequence.duration, 4), *sorted(sequence.segments)].append(sequence)
    pairs = [_pair(path, alike[key]) for key in sorted(alike)]

    crossfades = {event.crossfade for events in by_stem.values() for event in events}
    if len(pairs) < 2 or len(crossfades) != 1:
        raise EarspanError(f"{path} must hold two or more durations, with one crossfade.")
    return Events(pairs, crossfades.pop())


def _events_by_stem(path: Path) -> dict[str, list[_Event]]:
    columns, rows = read_table(path, COLUMNS)
    if lacking := [name for name in COLUMNS if name not in columns]:
        raise EarspanError(
            f"{path} lacks the columns {', '.join(lacking)}. Give the events.tsv that "
            "`earspan stimuli` wrote."
        )
    by_stem = defaultdict(list)
    for line, row in rows:
        numbers = (read_number(f"{path}, line {line},", row.get(n, "")) for n in _Event._fields)
        stem = PureWindowsPath(row.get("stim_file", "")).stem  # which takes either kind of slash
        by_stem[stem].append(_Event(*numbers))
    return by_stem


def _sequence(path: Path, stem: str, events: list[_Event]) -> _Sequence:
    onsets, durations, segments, _ = np.transpose(sorted(events))
    duration = onsets[-1] / max(len(onsets) - 1, 1)  # rounding matters least in the last onset
    regular = np.allclose(onsets, duration * np.arange(len(onsets)), rtol=0, atol=2 * ROUNDING)
    equally_long = np.allclose(durations, duration, rtol=0, atol=ROUNDING)
    if not (regular and equally_long and duration > 0):
        raise EarspanError(
            f"In {path}, the segments of {stem} do not follow one another from 0 s at one "
            "duration. Keep every row, and mark lost data as NaN in the responses."
        )
    return _Sequence(stem, float(duration), segments)


def _pair(path: Path, orders: list[_Sequence]) -> Pair:
    """From the sequences that have one duration and the same segments."""
    stems, segments = [each.stem for each in orders], orders[0].segments
    has_repeats = len(set(segments)) < len(segments)
    if len(orders) != 2 or has_repeats or len(segments) < FEWEST_SEGMENTS:
        raise EarspanError(
            f"In {path}, each duration needs two sequences of the same {FEWEST_SEGMENTS} or "
            f"more segments. That fails for {', '.join(stems)}."
        )
    return Pair(orders[0].duration, stems, np.stack([each.segments.argsort() for each in orders]))
