"""Word errors when a CTC recogniser decodes in chunks."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from earspan.analyses.streaming.cutting import Cutter
from earspan.analyses.streaming.result import least
from earspan.inputs.audio.recordings import Samples
from earspan.inputs.corpus.scoring import edits
from earspan.inputs.corpus.text import words_of
from earspan.stats.ratios import ratio

WHOLE = (math.inf, math.inf)
COLUMNS = ["look_ahead_ms", "history_ms", "wer", "increase", "low", "high"]


@dataclass
class Chunks:
    cutter: Cutter
    """For the layer of log-probabilities alone."""
    spell: Callable[[list[int]], str]
    utterances: list[tuple[Samples, str]]
    ticks: int
    """In a chunk."""
    errors: dict[tuple[float, float], NDArray[np.int64]] = field(default_factory=dict)
    """By look-ahead and history in ms: the edits and the words of each utterance."""

    def search(
        self, contexts: list[float], tolerance: float, report: Callable[[float, float], None]
    ) -> tuple[float, float]:
        """Vary each side with the other at its longest. Gives the least pair that holds, or NaN."""
        longest = contexts[-1]
        series = [[(ms, longest) for ms in contexts], [(longest, ms) for ms in contexts]]
        for done, pair in enumerate([WHOLE, *series[0], *series[1]], 1):
            self._decode(pair)
            report(done, 2 * len(contexts) + 2)
        increases = (pd.Series([self._row(pair)[3] for pair in pairs]) for pairs in series)
        ahead, back = (least(pd.Series(contexts), each, tolerance) for each in increases)
        # Two cuts that each do little harm can do more together. History costs no delay, so it
        # grows first, and at its longest the pair is one that has passed.
        while not math.isnan(ahead) and self._row((ahead, back))[3] > tolerance:
            back = next(ms for ms in contexts if ms > back)
        report(1, 1)
        return ahead, back

    def table(self) -> pd.DataFrame:
        """`increase` is over whole utterances, which are the row with infinite context."""
        return pd.DataFrame(map(self._row, sorted(self.errors)), columns=COLUMNS)

    def _row(self, pair: tuple[float, float]) -> tuple[float, ...]:
        (wrong, words), (plain, _) = self._decode(pair), self._decode(WHOLE)
        return (*pair, ratio(wrong, words).value, *ratio(wrong - plain, words))

    def _decode(self, pair: tuple[float, float]) -> NDArray[np.int64]:
        if pair not in self.errors:
            heard = ((said, self._hear(samples, pair)) for samples, said in self.utterances)
            self.errors[pair] = np.transpose([edits(*map(words_of, each)) for each in heard])
        return self.errors[pair]

    def _hear(self, samples: Samples, pair: tuple[float, float]) -> str:
        cutter, rate = self.cutter, self.cutter.recorder.model.sample_rate
        count = len(samples) // cutter.recorder.tick + 1
        ahead, back = (round(min(ms * rate / 1000, 2 * len(samples))) for ms in pair)
        size, path = count if pair == WHOLE else self.ticks, []
        for first in range(0, count, size):
            kept = range(first, min(first + size, count))
            start, stop = cutter.stamp(first) - back, cutter.stamp(kept[-1]) + ahead + 1
            frames = cutter.respond(samples[None], start, stop, kept)[0][0]
            path += frames[frames.any(1)].argmax(1).tolist()  # zeros stand where no frame exists
        return self.spell(path)
