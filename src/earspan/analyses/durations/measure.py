"""`measure_durations`: the temporal-integration paper's figure 1."""

from collections.abc import Iterator

import pandas as pd

from earspan.analyses.durations.options import DurationsOptions
from earspan.analyses.durations.result import COLUMNS, DurationsResult
from earspan.errors import EarspanError
from earspan.inputs.corpus.alignments import Alignment
from earspan.inputs.corpus.corpus import load_corpus
from earspan.inputs.corpus.syllables import syllabify
from earspan.options import function_of


@function_of(DurationsOptions)
def measure_durations(options: DurationsOptions) -> DurationsResult:
    """Measure the phones, syllables and words in the alignments of `audio`."""
    word, min_count = options.word, options.min_count
    corpus = load_corpus(options.audio, alignments=options.alignments)
    aligned = {i: each for i, each in enumerate(corpus.alignments) if each is not None}
    table = pd.DataFrame(
        [
            (name, level, label, start, round(1000 * (end - start), 3), parts)
            for index, alignment in aligned.items()
            for name in [corpus.relative_path(index).as_posix()]
            for level, label, start, end, parts in _structures(alignment)
        ],
        columns=COLUMNS,
    )
    if table.empty:
        raise EarspanError("The alignments hold only pauses.")

    words, notes = table[table.level == "word"], corpus.left_out()
    counts = words.label.value_counts()
    if word is not None and word.lower() not in counts:
        raise EarspanError(f"The word '{word}' is never spoken in this corpus.")
    if word is None and counts.get("before", 0) >= min_count:
        word = "before"
    if word is None and len(words):
        longer = words[words.parts > 1] if (words.parts > 1).any() else words
        word = str(longer.label.mode()[0])

    if len(aligned) < len(corpus):
        notes.append(f"{len(corpus) - len(aligned)} of {len(corpus)} recordings have no alignment.")
    notes += [
        f"The alignments lack {level}s."
        for level in ("word", "phone")
        if level not in set(table.level)
    ]
    if unsplit := int((words.parts == 0).sum()):
        notes.append(f"{unsplit} of {len(words)} words lack ARPAbet phones, and so syllables.")
    if len(words) and counts.max() < min_count:
        notes.append(
            f"No word is spoken min_count={min_count} times, so there is no variability. The "
            f"commonest is spoken {counts.max()} times."
        )
    run = {"recordings": len(aligned), "word": (word or "").lower(), "min_count": min_count}
    return DurationsResult.of(table, notes, run).announced()


def _structures(alignment: Alignment) -> Iterator[tuple[str, str, float, float, int]]:
    for start, end, label in alignment.phones:
        yield "phone", label, start, end, 1
    for word in alignment.words:
        syllables = syllabify(word.phones)
        yield "word", word.label, word.start, word.end, len(syllables)
        for phones in syllables:
            label = " ".join(phone.label for phone in phones)
            yield "syllable", label, phones[0].start, phones[-1].end, len(phones)
