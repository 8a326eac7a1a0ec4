"""Reading the table of events back, as the two orders of each duration."""

from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from earspan.analyses.neural.options import FEWEST_SEGMENTS
from earspan.errors import EarspanError
from earspan.inputs.corpus.tables import read_table
from earspan.inputs.corpus.text import read_number

COLUMNS = {"onset": "onset", "duration": "duration", "stim_file": "stimfile"}
COLUMNS |= {"segment": "segment", "crossfade": "crossfade"}
ROUNDING = 0.0051  # seconds: a spreadsheet may have kept only two decimals


class Pair(NamedTuple):
    """The two sequences of one duration."""

    duration: float
    stems: list[str]
    places: NDArray[np.int64]
    """[2, segment]: how many segments come before it in each."""


def read_events(path: Path) -> tuple[list[Pair], float]:
    """The pairs from short to long, and the crossfade."""
    columns, rows = read_table(path, COLUMNS)
    if lacking := [name for name in COLUMNS if name not in columns]:
        raise EarspanError(
            f"{path} lacks the columns {', '.join(lacking)}. Give the events.tsv that "
            "`earspan stimuli` wrote."
        )
    sequences, crossfades = defaultdict(list), set()
    for line, row in rows:
        onset, duration, segment, crossfade = (
            read_number(f"{path}, line {line},", row.get(name, ""))
            for name in ("onset", "duration", "segment", "crossfade")
        )
        sequences[PureWindowsPath(row.get("stim_file", "")).stem].append((onset, duration, segment))
        crossfades.add(crossfade)

    orders: dict[Any, dict[str, Any]] = defaultdict(dict)
    for stem, events in sorted(sequences.items()):
        onsets, durations, segments = np.transpose(sorted(events))
        duration = onsets[-1] / max(len(onsets) - 1, 1)
        regular = np.allclose(onsets, duration * np.arange(len(onsets)), 0, 2 * ROUNDING)
        if not (regular and np.allclose(durations, duration, 0, ROUNDING) and duration > 0):
            raise EarspanError(
                f"In {path}, the segments of {stem} do not follow one another from 0 s at one "
                "duration. Keep every row, and mark lost data as NaN in the responses."
            )
        orders[round(duration, 4), tuple(sorted(segments))][stem] = duration, segments.argsort()

    pairs = []
    for (_, segments), both in sorted(orders.items()):
        if len(both) != 2 or len(set(segments)) < max(len(segments), FEWEST_SEGMENTS):
            raise EarspanError(
                f"In {path}, each duration needs two sequences of the same {FEWEST_SEGMENTS} or "
                f"more segments. That fails for {', '.join(both)}."
            )
        (duration, first), (_, second) = both.values()
        pairs.append(Pair(float(duration), list(both), np.stack([first, second])))
    if len(pairs) < 2 or len(crossfades) != 1:
        raise EarspanError(f"{path} must hold two or more durations, with one crossfade.")
    return pairs, crossfades.pop()
