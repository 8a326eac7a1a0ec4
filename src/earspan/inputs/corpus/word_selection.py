"""The thresholds by which words are chosen to centre segments on."""

from dataclasses import dataclass

from earspan.options import Choice, Number, Options, option

KINDS = Choice(("frequent", "infrequent"))
COUNT = Number(1, 10**9, whole=True)


@dataclass(frozen=True)
class WordSelection(Options):
    """Which spoken words to centre segments on. The defaults are the paper's."""

    kind: str = option(
        "frequent", KINDS, "Infrequent words are spoken under `min_count` times.", command=False
    )
    min_count: int = option(100, COUNT, "A frequent word is spoken this often.")
    min_variability: float = option(
        2.0, Number(1, 100), "Its 95th percentile duration is this many times its 5th."
    )
    central: float = option(
        0.2, Number(0.001, 1, "a fraction"), "Tokens come from this central share of its durations."
    )
    per_word: int = option(100, COUNT, "The most tokens of one word.")
