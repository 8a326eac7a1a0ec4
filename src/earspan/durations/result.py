"""`measure_durations` and its result: the temporal-integration paper's figure 1."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from earspan.corpus.alignments import Alignment
from earspan.corpus.corpus import load_corpus
from earspan.corpus.syllables import syllabify
from earspan.corpus.words import variability
from earspan.errors import EarspanError, check_number
from earspan.results import Result, number
from earspan.storage import StrPath

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLUMNS = ["recording", "level", "label", "start_s", "duration_ms", "parts"]
GROUPS = {
    "phones": "level == 'phone'",
    "syllables": "level == 'syllable'",
    "syllables of several phones": "level == 'syllable' and parts > 1",
    "words": "level == 'word'",
    "words of several syllables": "level == 'word' and parts > 1",
}


class DurationsResult(Result):
    """How long each phone, syllable and word of a corpus lasts."""

    kind, rows_file = "durations", "durations.csv"

    def to_dataframe(self) -> pd.DataFrame:
        """`parts` counts a syllable's phones or a word's syllables, and is 0 if unknown."""
        return self.table()

    def groups(self) -> dict[str, pd.Series]:
        """Durations in ms of each level, and of its members with several parts."""
        table = self.to_dataframe()
        groups = {name: table.query(rule).duration_ms for name, rule in GROUPS.items()}
        return {name: values for name, values in groups.items() if len(values)}

    def summary(self) -> pd.DataFrame:
        return pd.DataFrame(
            [
                (name, len(ms), *ms.quantile([0.5, 0.05, 0.95]))
                for name, ms in self.groups().items()
            ],
            columns=["group", "count", "median_ms", "p5_ms", "p95_ms"],
        )

    def variability(self) -> pd.DataFrame:
        """For each word spoken `min_count` times: the `ratio` of its 95th to 5th percentile."""
        words = self.to_dataframe().query("level == 'word'")
        table = variability(words.rename(columns={"duration_ms": "duration"}))
        return table[table["count"] >= self.dataset.attrs["min_count"]]

    def describe(self) -> str:
        return f"Durations in {self.dataset.attrs['recordings']:,} aligned recordings."

    def finding(self) -> str:
        run, frequent = self.dataset.attrs, self.variability()
        medians = self.to_dataframe().groupby("level").duration_ms.median()
        sentence = f"The median {', '.join(f'{k} lasts {ms:.0f} ms' for k, ms in medians.items())}."
        if len(frequent):
            sentence += (
                f" Among the {len(frequent):,} words spoken {run['min_count']} times or more, the "
                f"95th percentile is a median of {frequent.ratio.median():.2f} times the 5th."
            )
        return sentence

    def readable_tables(self) -> list[pd.DataFrame]:
        table = self.summary()
        table.columns = pd.Index(["group", "count", "median (ms)", "5th (ms)", "95th (ms)"])
        return [table.map(lambda cell: cell if isinstance(cell, str) else number(cell, ",.0f"))]

    def plot(self) -> "Figure":
        from earspan.durations.figures import plot_durations

        return plot_durations(self)


def measure_durations(
    audio: Any, *, alignments: StrPath | None = None, word: str | None = None, min_count: int = 20
) -> DurationsResult:
    """Measure the phones, syllables and words in the alignments of `audio`.

    `word` is the example to draw: by default the paper's "before" if it is common, or else the
    commonest word of several syllables. Variability is given for words spoken `min_count` times.
    """
    check_number("min_count", min_count, 2, 10**9, whole=True)
    corpus = load_corpus(audio, alignments=alignments)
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
