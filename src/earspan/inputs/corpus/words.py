"""The paper's choice of words to centre segments on."""

import numpy as np
import pandas as pd

from earspan.errors import EarspanError
from earspan.inputs.corpus.corpus import Corpus
from earspan.inputs.corpus.word_selection import WordSelection

FEWEST_TOKENS = 48
MOST_TOKENS = 20_000  # over three times the paper's; each takes up to 2.48 s at every stretch


def word_tokens(corpus: Corpus) -> pd.DataFrame:
    """A row for each spoken word: `recording` (an index), `label`, `centre`, `duration` (s)."""
    rows = [
        (index, word.label, (word.start + word.end) / 2, round(word.end - word.start, 6))
        for index, alignment in enumerate(corpus.alignments)
        for word in (alignment.words if alignment else [])
    ]
    if not rows:
        raise EarspanError("The alignments hold no words: they lack a tier or file of words.")
    return pd.DataFrame(rows, columns=["recording", "label", "centre", "duration"])


def variability(tokens: pd.DataFrame) -> pd.DataFrame:
    """For each word, its `count` and the `ratio` of its 95th to its 5th percentile duration."""
    durations = tokens.groupby("label").duration
    ratio = durations.quantile(0.95) / durations.quantile(0.05)
    return pd.DataFrame({"count": durations.size(), "ratio": ratio.round(9)})


def select_words(
    corpus: Corpus, selection: WordSelection, *, room: float, needed: int, seed: int
) -> list[tuple[int, float]]:
    """The centres (recording, seconds) of the chosen tokens, in random order.

    Each has `room` seconds of its recording around it. With fewer than `needed`, the error says
    which threshold stands in the way.
    """
    tokens = word_tokens(corpus).sample(frac=1, random_state=seed)
    tokens = tokens.join(variability(tokens), on="label")
    by_word = tokens.groupby("label").duration
    rank = (by_word.rank(method="first") - 0.5) / tokens["count"]
    ends = np.array([recording.seconds for recording in corpus.recordings])[tokens.recording]
    tokens = tokens.assign(off_centre=2 * (rank - 0.5).abs())
    tokens = tokens[(tokens.centre >= room / 2) & (tokens.centre <= ends - room / 2)]

    def chosen(rule: dict[str, float]) -> pd.DataFrame:
        frequent = tokens["count"] >= rule["min_count"]
        typical = (tokens.ratio >= rule["min_variability"]) & (tokens.off_centre <= rule["central"])
        fitting = tokens[frequent & typical if selection.kind == "frequent" else ~frequent]
        return fitting.groupby("label").head(int(rule["per_word"]))

    rule = {name: value for name, value in vars(selection).items() if name != "kind"}
    found = chosen(rule)
    if len(found) >= needed:
        found = found.head(max(MOST_TOKENS, needed))
        return list(zip(found.recording, found.centre, strict=True))

    counts = [1000, 500, 200, 100, 50, 30, 20, 10, 5, 2, 1]
    looser: dict[str, list[float]] = {
        "min_count": [*(counts if selection.kind == "frequent" else reversed(counts))],
        "min_variability": [1.8, 1.6, 1.4, 1.2, 1],
        "central": [0.3, 0.4, 0.6, 0.8, 1],
        "per_word": [200, 500, 1000, 10_000],
    }
    remedies = []
    for name, values in looser.items():
        sizes = ((value, len(chosen(rule | {name: value}))) for value in values)
        if enough := next((each for each in sizes if each[1] >= needed), None):
            remedies.append(f"{name}={enough[0]} (now {rule[name]:.10g}) would give {enough[1]}")
    advice = "; ".join(remedies) or (
        f"No one threshold is enough to loosen: in all, {len(tokens)} tokens have the "
        f"{room:.3g} s of audio around them that the longest duration needs"
    )
    raise EarspanError(
        f"The corpus has {len(found)} tokens of {selection.kind} words that pass the thresholds, "
        f"and {needed} are needed. {advice}."
    )
