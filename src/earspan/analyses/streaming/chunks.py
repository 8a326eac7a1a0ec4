"""Word errors when a CTC recogniser decodes in chunks."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from earspan.analyses.streaming.cutting import Cut, Cutter
from earspan.analyses.streaming.result import NONE_IS_ENOUGH, Recommendation, least
from earspan.inputs.audio.recordings import Samples
from earspan.inputs.corpus.normalising import Normaliser
from earspan.inputs.corpus.scoring import edits
from earspan.stats.ratios import LOOKS, UNMEASURED, Estimate, ratio, ratio_at_a_look

WHOLE = Recommendation(math.inf, math.inf)
COLUMNS = ["look_ahead_ms", "history_ms", "wer", "increase", "low", "high"]
MOST_TIMES = 2 ** (LOOKS - 1)  # the table's speech, which doubles with each look


class Confirmed(NamedTuple):
    """The recommended pair's increase in word errors, on all the speech that it was given."""

    increase: Estimate
    words: int


UNCONFIRMED = Confirmed(UNMEASURED, 0)


class Utterance(NamedTuple):
    samples: Samples
    said: str


class Part(NamedTuple):
    """A `Cut` of the utterance with this index."""

    utterance: int
    start: int
    stop: int
    kept: range


@dataclass
class Chunks:
    cutter: Cutter
    """For the layer of log-probabilities alone."""
    spell: Callable[[list[int]], str]
    utterances: list[Utterance]
    normaliser: Normaliser
    ticks: int
    """In a chunk."""
    first_look: float
    """The samples of speech that every pair is given."""
    _pairs: set[Recommendation] = field(default_factory=set)
    """Those that have been decoded."""
    _paths: dict[Part, list[int]] = field(default_factory=dict)
    """Near an utterance's ends, many pairs give the model the same part of it."""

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
        return pair

    def confirm(
        self, pair: Recommendation, amounts: list[float], tolerance: float
    ) -> tuple[Recommendation, Confirmed]:
        """Double the speech until the pair's interval is on one side of the tolerance, or it is
        used up. A pair that proves too small gives way to the next, with history growing first."""
        if math.isnan(sum(pair)):
            return pair, UNCONFIRMED
        for times in (2**look for look in range(LOOKS)):
            (wrong, words), (when_whole, _) = (self._decode(each, times) for each in (pair, WHOLE))
            increase = ratio_at_a_look(wrong - when_whole, words)
            if increase.high <= tolerance or increase.low > tolerance:
                break
        if not increase.low > tolerance:
            return pair, Confirmed(increase, int(words.sum()))
        larger = [pair._replace(history_ms=ms) for ms in amounts if ms > pair.history_ms]
        larger += [pair._replace(look_ahead_ms=ms) for ms in amounts if ms > pair.look_ahead_ms]
        return self.confirm(next(iter(larger), NONE_IS_ENOUGH), amounts, tolerance)

    @property
    def words(self) -> int:
        """In the table."""
        return int(self._decode(WHOLE)[1].sum())

    def table(self) -> pd.DataFrame:
        """`increase` is over whole utterances, which are the row of infinite amounts."""
        rows = [
            (*pair, ratio(*self._decode(pair)).value, *self._increase(pair))
            for pair in sorted(self._pairs)
        ]
        return pd.DataFrame(rows, columns=COLUMNS)

    def _increase(self, pair: Recommendation) -> Estimate:
        (wrong, words), (wrong_when_whole, _) = self._decode(pair), self._decode(WHOLE)
        return ratio(wrong - wrong_when_whole, words)

    def _decode(self, pair: Recommendation, times: int = 1) -> NDArray[np.int64]:
        """[2, utterance]: the edits and the words, over this many times the first look's speech."""
        self._pairs.add(pair)
        ends = np.cumsum([len(samples) for samples, _ in self.utterances])
        chosen = self.utterances[: 1 + ends.searchsorted(times * self.first_look)]
        parts = [self._parts(index, pair) for index in range(len(chosen))]
        self._find_paths([part for chunks in parts for part in chunks])
        counts = []
        for (_, said), chunks in zip(chosen, parts, strict=True):
            heard = self.spell([label for part in chunks for label in self._paths[part]])
            counts.append(edits(*self.normaliser.pair(said, heard)))
        return np.transpose(counts)

    def _parts(self, utterance: int, pair: Recommendation) -> list[Part]:
        """An utterance's chunks, each with the look-ahead and history of `pair`."""
        runner, stamp = self.cutter.runner, self.cutter.stamp
        length = len(self.utterances[utterance].samples)
        count = length // runner.framing.tick + 1
        per_ms = runner.model.sample_rate / 1000
        ahead, back = (round(min(ms * per_ms, 2 * length)) for ms in pair)
        size = count if pair == WHOLE else self.ticks
        chunks = [range(first, min(first + size, count)) for first in range(0, count, size)]
        return [
            Part(utterance, max(stamp(c[0]) - back, 0), min(stamp(c[-1]) + ahead + 1, length), c)
            for c in chunks
        ]

    def _find_paths(self, parts: list[Part], at_once: int = 512) -> None:
        """The best label in each frame, for the parts that have not been heard yet."""
        new = [part for part in parts if part not in self._paths]
        for some in (new[first : first + at_once] for first in range(0, len(new), at_once)):
            cuts = [
                Cut(self.utterances[p.utterance].samples, p.start, p.stop, p.kept) for p in some
            ]
            for part, layers in zip(some, self.cutter.respond(cuts), strict=True):
                (frames,) = layers.values()
                given = frames.any(1)  # zeros stand where no frame exists
                self._paths[part] = frames[given].argmax(1).tolist()
