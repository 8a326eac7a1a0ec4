"""`measure_durations`: the temporal-integration paper's figure 1."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from earspan.analyses.durations.options import DurationsOptions
from earspan.analyses.durations.result import COLUMNS, DurationsResult
from earspan.errors import EarspanError
from earspan.inputs.corpus.alignments import Alignment
from earspan.inputs.corpus.corpus import load_corpus
from earspan.inputs.corpus.syllables import syllabify
from earspan.options import function_of

log = logging.getLogger(__name__)

PAPER_WORD = "before"


class _Structure(NamedTuple):
    """A phone, a syllable or a word, as its level says."""

    level: str
    label: str
    start: float
    end: float
    parts: int


@function_of(DurationsOptions)
def measure_durations(options: DurationsOptions) -> DurationsResult:
    """Measure the phones, syllables and words in the alignments of `audio`."""
    corpus = load_corpus(options.audio, alignments=options.alignments)
    aligned = {index: each for index, each in enumerate(corpus.alignments) if each is not None}
    rows = []
    for index, alignment in aligned.items():
        name = corpus.label(index)
        for level, label, start, end, parts in _structures(alignment):
            rows.append((name, level, label, start, round(1000 * (end - start), 3), parts))
    if not rows:
        raise EarspanError("The alignments hold only pauses.")
    table = pd.DataFrame(rows, columns=COLUMNS)
    word = _example_word(table[table.level == "word"], options)

    notes = corpus.left_out()
    if len(aligned) < len(corpus):
        notes.append(f"{len(corpus) - len(aligned)} of {len(corpus)} recordings have no alignment.")
    notes += _what_is_lacking(table, options.min_count)
    facts = {"recordings": len(aligned), "word": word, "min_count": options.min_count}
    return DurationsResult.of(table, notes, facts).announced()


def _structures(alignment: Alignment) -> Iterator[_Structure]:
    for start, end, label in alignment.phones:
        yield _Structure("phone", label, start, end, parts=1)
    for word in alignment.words:
        syllables = syllabify(word.phones)
        yield _Structure("word", word.label, word.start, word.end, parts=len(syllables))
        for phones in syllables:
            label = " ".join(phone.label for phone in phones)
            yield _Structure("syllable", label, phones[0].start, phones[-1].end, parts=len(phones))


def _example_word(words: pd.DataFrame, options: DurationsOptions) -> str:
    """The word that the figure draws, which is empty if the alignments have none."""
    counts = words.label.value_counts()
    if options.word is not None:
        if options.word.lower() not in counts:
            raise EarspanError(f"The word '{options.word}' is never spoken in this corpus.")
        return options.word.lower()
    if counts.get(PAPER_WORD, 0) >= options.min_count:
        return PAPER_WORD
    if words.empty:
        return ""
    of_several_syllables = words[words.parts > 1]
    candidates = words if of_several_syllables.empty else of_several_syllables
    commonest = str(candidates.label.mode()[0]).lower()
    log.info(
        "The example word is '%s', since the paper's '%s' is rare here.", commonest, PAPER_WORD
    )
    return commonest


def _what_is_lacking(table: pd.DataFrame, min_count: int) -> list[str]:
    levels, words = set(table.level), table[table.level == "word"]
    notes = [f"The alignments lack {level}s." for level in ("word", "phone") if level not in levels]
    if unsplit := int((words.parts == 0).sum()):
        notes.append(f"{unsplit} of {len(words)} words lack ARPAbet phones, and so syllables.")
    counts = words.label.value_counts()
    if len(words) and counts.max() < min_count:
        notes.append(
            f"No word is spoken min_count={min_count} times, so there is no variability. The "
            f"commonest is spoken {counts.max()} times."
        )
    return notes
