"""Word and phone times from TextGrid, CTM and TIMIT files."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from earspan.errors import EarspanError
from earspan.inputs.corpus.text import read_number, read_text
from earspan.inputs.corpus.textgrids import read_tiers

TIMIT_RATE = 16_000
ROUNDING_SECONDS = 0.001  # arithmetic on times can leave a start just under 0
TIERS = {
    "words": r"words?|ort(?:-mau)?",
    "phones": r"phones?|phonemes?|mau",
}
PAUSES = {"sil", "sp", "spn", "nsn", "pau", "epi", "h#", "!sil", "#", "_"}


class Span(NamedTuple):
    start: float
    end: float
    label: str


class Word(NamedTuple):
    start: float
    end: float
    label: str
    phones: tuple[Span, ...]


Tiers = dict[tuple[str, str], list[Span]]
"""Spans by level ("words" or "phones") and speaker."""


@dataclass(frozen=True)
class Alignment:
    """Words and phones in order of time, in seconds, without pauses and noises."""

    words: list[Word]
    phones: list[Span]
    complete: bool = True
    """False if the aligner met a word that it had no phones for."""

    @classmethod
    def of(cls, tiers: Tiers) -> "Alignment":
        spoken = {key: sorted(filter(_is_speech, spans)) for key, spans in tiers.items()}
        words = [
            Word(
                start, end, label.lower(), _within(spoken.get(("phones", speaker), []), start, end)
            )
            for (level, speaker), spans in spoken.items()
            for start, end, label in spans
            if level == "words"
        ]
        phones = [span for key, spans in spoken.items() for span in spans if key[0] == "phones"]
        labels = {span.label.lower() for spans in tiers.values() for span in spans}
        return cls(sorted(words), sorted(phones), not labels & {"spn", "<unk>"})


def read_textgrid(path: Path) -> Tiers:
    found = read_tiers(path)
    names, tiers = [name for name, _ in found], Tiers()
    for name, intervals in found:
        for level, pattern in TIERS.items():
            match = re.fullmatch(
                rf"(?:(.*?)[\W_]+)?(?:{pattern})(?:@(.*))?", name.strip('" ').lower()
            )
            if match and intervals is not None:
                tiers[level, match[1] or match[2] or ""] = [
                    _span(path, start, end, label.strip().splitlines()[0].strip('" '))
                    for start, end, label in intervals
                    if label.strip()
                ]
    if not tiers:
        raise EarspanError(
            f"{path} has no interval tier of words or phones. Its tiers are {names}. Name them "
            "'words' and 'phones', or align whole utterances first with `earspan align`."
        )
    # Beside a plain "words", a tier such as "function words" is no other speaker.
    return {key: spans for key, spans in tiers.items() if not key[1] or (key[0], "") not in tiers}


def read_ctm(path: Path) -> dict[str, Tiers]:
    """By recording. The file holds phones if its name says so, and otherwise words."""
    level = "phones" if re.fullmatch(r"(?!.*word)(.*[\W_])?phon.*", path.name.lower()) else "words"
    by_recording: dict[str, Tiers] = {}
    for place, fields in _lines(path, "recording channel start duration label"):
        recording, channel, start, duration, label = fields[:5]
        if level == "phones":
            label = re.sub(r"_[BEIS]$", "", label)  # Kaldi marks a phone's place in its word
        begin = read_number(place, start)
        span = _span(place, begin, begin + read_number(place, duration), label)
        by_recording.setdefault(recording, {}).setdefault((level, channel), []).append(span)
    return by_recording


def read_timit(path: Path) -> Tiers:
    """A .WRD or .PHN file. A stop's closure and release become one phone."""
    level = "words" if path.suffix.lower() == ".wrd" else "phones"
    spans: list[Span] = []
    closure = ""
    for place, (start, end, label, *_) in _lines(path, "start end label"):
        begin, finish = (read_number(place, each) / TIMIT_RATE for each in (start, end))
        span = _span(place, begin, finish, label)
        if closure and closure == {"jh": "d", "ch": "t"}.get(label, label):
            span = span._replace(start=spans.pop().start)
        closure = label[0] if level == "phones" and re.fullmatch("[bdgptk]cl", label) else ""
        spans.append(span._replace(label=closure or label))
    return {(level, ""): spans}


def timit_labels(path: Path) -> list[str]:
    """The labels of a .PHN file as they stand, closures and pauses included."""
    return [fields[2].lower() for _, fields in _lines(path, "start end label")]


def cropped(tiers: Tiers, start: float, end: float) -> Tiers:
    """The spans whose middle lies between two times, counted from the first."""
    return {
        key: [
            Span(max(begin, start) - start, min(finish, end) - start, label)
            for begin, finish, label in spans
            if 2 * start <= begin + finish < 2 * end
        ]
        for key, spans in tiers.items()
    }


def _lines(path: Path, form: str) -> Iterator[tuple[str, list[str]]]:
    for number, line in enumerate(read_text(path).splitlines(), 1):
        fields = line.split()
        if fields and not fields[0].startswith((";;", "#")):
            if len(fields) < len(form.split()):
                raise EarspanError(f"{path}, line {number}, is not '{form}': {line[:80]!r}.")
            yield f"{path}, line {number},", fields


def _span(place: Path | str, start: str | float, end: str | float, label: str) -> Span:
    span = Span(read_number(place, start), read_number(place, end), label)
    if -ROUNDING_SECONDS < span.start < 0:
        span = span._replace(start=0.0)
    if not 0 <= span.start <= span.end < math.inf:
        raise EarspanError(f"{place} has '{label}' from {span.start} s to {span.end} s.")
    return span


def _is_speech(span: Span) -> bool:
    marked = not span.label or span.label[0] + span.label[-1] in ("<>", "[]", "{}")
    return span.end > span.start and not marked and span.label.lower() not in PAUSES


def _within(phones: Sequence[Span], start: float, end: float) -> tuple[Span, ...]:
    """The phones whose middle lies between two times."""
    first, last = (bisect_left(phones, 2 * t, key=lambda p: p.start + p.end) for t in (start, end))
    return tuple(phones[first:last])
