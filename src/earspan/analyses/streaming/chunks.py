"""Word errors when a CTC recogniser decodes in chunks."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from earspan.analyses.streaming.cutting import Cut, Cutter
from earspan.analyses.streaming.result import Recommendation, least
from earspan.inputs.audio.recordings import Samples
from earspan.inputs.corpus.scoring import edits
from earspan.inputs.corpus.text import words_of
from earspan.stats.ratios import Estimate, ratio

WHOLE = Recommendation(math.inf, math.inf)
COLUMNS = ["look_ahead_ms", "history_ms", "wer", "increase", "low", "high"]


class Utterance(NamedTuple):
    samples: Samples
    said: str


@dataclass
class Chunks:
    cutter: Cutter
    """For the layer of log-probabilities alone."""
    spell: Callable[[list[int]], str]
    utterances: list[Utterance]
    ticks: int
    """In a chunk."""
    _errors: dict[Recommendation, NDArray[np.int64]] = field(default_factory=dict)
    """For each pair that was decoded: the edits and the words of each utterance."""

    def search(
        self, amounts: list[float], tolerance: float, report: Callable[[float, float], None]
    ) -> Recommendation:
        """Vary each side with the other at its longest. Gives the least pair that holds, or NaN."""
        by_look_ahead = [Recommendation(ms, amounts[-1]) for ms in amounts]
        by_history = [Recommendation(amounts[-1], ms) for ms in amounts]
        for done, pair in enumerate([WHOLE, *by_look_ahead, *by_history], 1):
            self._decode(pair)
            report(done, 2 * len(amounts) + 2)

        def least_of(pairs: list[Recommendation]) -> float:
            increases = pd.Series([self._increase(pair).value for pair in pairs])
            return least(pd.Series(amounts), increases, tolerance)

        pair = Recommendation(least_of(by_look_ahead), least_of(by_history))
        # Two cuts that each do little harm can do more together. History costs no delay, so it
        # grows first, and at its longest the pair is one that has passed.
        while not math.isnan(pair.look_ahead_ms) and self._increase(pair).value > tolerance:
            pair = pair._replace(history_ms=next(ms for ms in amounts if ms > pair.history_ms))
        report(1, 1)
        return pair

    def table(self) -> pd.DataFrame:
        """`increase` is over whole utterances, which are the row of infinite amounts."""
        rows = [
            (*pair, ratio(*self._errors[pair]).value, *self._increase(pair))
            for pair in sorted(self._errors)
        ]
        return pd.DataFrame(rows, columns=COLUMNS)

    def _increase(self, pair: Recommendation) -> Estimate:
        (wrong, words), (wrong_when_whole, _) = self._decode(pair), self._decode(WHOLE)
        return ratio(wrong - wrong_when_whole, words)

    def _decode(self, pair: Recommendation) -> NDArray[np.int64]:
        if pair not in self._errors:
            cuts = [self._cuts(samples, pair) for samples, _ in self.utterances]
            paths = iter(self._best_labels([cut for chunks in cuts for cut in chunks]))
            counts = []
            for (_, said), chunks in zip(self.utterances, cuts, strict=True):
                heard = self.spell([label for _ in chunks for label in next(paths)])
                counts.append(edits(words_of(said), words_of(heard)))
            self._errors[pair] = np.transpose(counts)
        return self._errors[pair]

    def _cuts(self, samples: Samples, pair: Recommendation) -> list[Cut]:
        """An utterance's chunks, each with the look-ahead and history of `pair`."""
        runner, stamp = self.cutter.runner, self.cutter.stamp
        count = len(samples) // runner.framing.tick + 1
        per_ms = runner.model.sample_rate / 1000
        ahead, back = (round(min(ms * per_ms, 2 * len(samples))) for ms in pair)
        size = count if pair == WHOLE else self.ticks
        chunks = [range(first, min(first + size, count)) for first in range(0, count, size)]
        return [Cut(samples, stamp(c[0]) - back, stamp(c[-1]) + ahead + 1, c) for c in chunks]

    def _best_labels(self, cuts: list[Cut], at_once: int = 512) -> list[list[int]]:
        paths = []
        for first in range(0, len(cuts), at_once):
            for layers in self.cutter.respond(cuts[first : first + at_once]):
                (frames,) = layers.values()
                given = frames.any(1)  # zeros stand where no frame exists
                paths.append(frames[given].argmax(1).tolist())
        return paths
