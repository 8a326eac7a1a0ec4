"""Reading the table of events back, as the sequences that were played."""

from collections import defaultdict
from pathlib import Path, PureWindowsPath

import numpy as np
from numpy.typing import NDArray

from earspan.analyses.neural.sequences import Sequence, Stimuli
from earspan.errors import EarspanError
from earspan.inputs.corpus.tables import read_table
from earspan.inputs.corpus.text import read_number

NEEDED = {
    "onset": "onset",
    "duration": "duration",
    "stim_file": "stimfile",
    "segment": "segment",
    "crossfade": "crossfade",
}
OPTIONAL = {
    "source": "source",
    "source_onset": "sourceonset",
    "stretch": "stretch",
    "trigger": "trigger",
}
ROUNDING = 0.0051  # seconds: a spreadsheet may have kept only two decimals

Rows = list[tuple[int, dict[str, str]]]


def read_events(path: Path) -> Stimuli:
    columns, rows = read_table(path, NEEDED | OPTIONAL)
    if lacking := [name for name in NEEDED if name not in columns]:
        raise EarspanError(
            f"{path} lacks the columns {', '.join(lacking)}. Give the events.tsv that "
            "`earspan stimuli` wrote."
        )
    by_stem: dict[str, Rows] = defaultdict(list)
    for line, row in rows:
        stem = PureWindowsPath(row.get("stim_file", "")).stem  # which takes either kind of slash
        by_stem[stem].append((line, row))
    crossfades = set(_numbers(path, rows, "crossfade").tolist())
    if len(crossfades) != 1:
        raise EarspanError(f"{path} must hold two or more durations, with one crossfade.")
    return Stimuli([_sequence(path, s, by_stem[s]) for s in sorted(by_stem)], crossfades.pop())


def _sequence(path: Path, stem: str, rows: Rows) -> Sequence:
    rows = [rows[index] for index in _numbers(path, rows, "onset").argsort()]
    onsets, durations = _numbers(path, rows, "onset"), _numbers(path, rows, "duration")
    # Rounding matters least in the last onset.
    duration = onsets[-1] / (len(onsets) - 1) if len(onsets) > 1 else durations[0]
    regular = np.allclose(onsets, duration * np.arange(len(onsets)), rtol=0, atol=2 * ROUNDING)
    equally_long = np.allclose(durations, duration, rtol=0, atol=ROUNDING)
    if not (regular and equally_long and duration > 0):
        raise EarspanError(
            f"In {path}, the segments of {stem} do not follow one another from 0 s at one "
            "duration. Keep every row, and mark lost data as NaN in the responses."
        )
    segments = _numbers(path, rows, "segment")
    if len(set(segments)) < len(segments):
        raise EarspanError(f"In {path}, {stem} has a segment's number twice.")
    (stretch,), (trigger,) = (_numbers(path, rows[:1], name) for name in ("stretch", "trigger"))
    return Sequence(
        stem,
        float(duration),
        segments,
        sources=np.array([row.get("source", "") for _, row in rows]),
        source_onsets=_numbers(path, rows, "source_onset"),
        stretch=1.0 if np.isnan(stretch) else float(stretch),
        trigger=None if np.isnan(trigger) else int(trigger),
    )


def _numbers(path: Path, rows: Rows, column: str) -> NDArray[np.float64]:
    """NaN for an empty cell of a column that may be left out."""
    empty = "nan" if column in OPTIONAL else ""
    return np.array(
        [read_number(f"{path}, line {line},", row.get(column) or empty) for line, row in rows]
    )
