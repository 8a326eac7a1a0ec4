"""Praat's text format, long or short. Only its quoted texts and its numbers carry meaning."""

import re
from pathlib import Path

from earspan.errors import EarspanError
from earspan.inputs.corpus.text import read_number, read_text

TOKENS = re.compile(
    r'"(?P<text>(?:[^"]|"")*)"|![^\n]*|\[\s*\d*\s*\]'  # the last two are a comment and an index
    r"|(?<![\w.])(?P<number>[-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
)
TIER_CLASSES = ("IntervalTier", "TextTier")

Interval = tuple[float, float, str]


def read_tiers(path: Path) -> list[tuple[str, list[Interval] | None]]:
    """Each tier's name and intervals. A tier of points has None."""
    tokens: list[str | float] = [
        read_number(path, each["number"]) if each["number"] else each["text"].replace('""', '"')
        for each in TOKENS.finditer(read_text(path))
        if each.lastgroup
    ]
    if "TextGrid" not in tokens[:2]:
        raise EarspanError(f"{path} is not a TextGrid in Praat's text format.")
    # A class is followed by a name, where a label that looks like one is followed by a time.
    starts = [
        at
        for at, token in enumerate(tokens[:-1])
        if token in TIER_CLASSES and isinstance(tokens[at + 1], str)
    ]
    return [
        _tier(path, tokens[start:stop])
        for start, stop in zip(starts, [*starts[1:], None], strict=False)
    ]


def _tier(path: Path, tokens: list[str | float]) -> tuple[str, list[Interval] | None]:
    kind, name, entries = tokens[0], str(tokens[1]), tokens[5:]
    if kind != "IntervalTier":
        return name, None
    count = len(entries) // 3
    in_threes = list(map(type, entries)) == [float, float, str] * count
    if len(tokens) < 5 or not in_threes or count < float(tokens[4]):
        raise EarspanError(
            f"{path} is not a TextGrid that is whole: its tier '{name}' is cut short, or has a "
            "quote that is not doubled."
        )
    rows = zip(entries[::3], entries[1::3], entries[2::3], strict=True)
    return name, [(float(start), float(end), str(label)) for start, end, label in rows]
