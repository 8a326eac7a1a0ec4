"""Choosing the heads whose attention times words best, with or without alignments."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from earspan.analyses.attention.boundaries import Boundaries
from earspan.analyses.attention.maps import Head, Maps, Matrix
from earspan.analyses.attention.paths import path_starts, sharpened
from earspan.stats.ratios import UNMEASURED, ratio

Times = list[NDArray[np.float64]]
"""For each utterance, the second at which each step starts, [list of heads, step]."""

CANDIDATES, MOST_HEADS, UNGUIDED_HEADS = 24, 8, 3
CHOOSING_UTTERANCES, SCORING_UTTERANCES = 50, 100
FEWEST_BOUNDARIES = 100  # with fewer aligned ones, the choice does without them
FEWEST_LENGTHS = 4  # of tokens. Letters and the names of phones have fewer
WORTH_A_HEAD = 0.005  # the share by which one more must improve the score
TOLERANCE, WORST_ERROR = 0.05, 0.2  # seconds
TOKEN_SECONDS = (0.04, 0.8)  # beyond which a token's duration is a slip or a pause
BY_BOUNDARIES, BY_LENGTHS, BY_CONCENTRATION = "boundaries", "lengths", "concentration"


class Choice(NamedTuple):
    heads: list[Head]
    """In the order in which they were added."""
    basis: str


def choose_heads(maps: Maps, indices: Iterable[int]) -> Choice:
    """From these maps. Heads are added in turn, since early and late ones offset each other."""
    utterances = _Utterances(maps, list(indices)[:CHOOSING_UTTERANCES])
    by_concentration = sorted(maps.heads, key=utterances.concentration, reverse=True)
    candidates = by_concentration[:CANDIDATES]
    if sum(len(each.steps) for each in utterances.boundaries) >= FEWEST_BOUNDARIES:
        return Choice(_added_in_turn(utterances, candidates, utterances.nearness), BY_BOUNDARIES)
    if len(set(np.concatenate(utterances.letters)) - {0}) >= FEWEST_LENGTHS:
        return Choice(_added_in_turn(utterances, candidates, utterances.length_fit), BY_LENGTHS)
    return Choice(candidates[:UNGUIDED_HEADS], BY_CONCENTRATION)


def scores_of(maps: Maps, lists: dict[str, list[Head]], indices: Iterable[int]) -> pd.DataFrame:
    """A row for each named list of heads. What needs alignments is NaN without them."""
    utterances, rows = _Utterances(maps, list(indices)[:SCORING_UTTERANCES]), []
    for name, heads in lists.items():
        times = utterances.times([utterances.summed(heads)])
        errors = [each[0] for each in utterances.errors(times)]
        counts = list(map(len, errors))
        row = {"heads": name, "utterances": len(errors), "boundaries": sum(counts)}
        for column, values in {
            "within_50ms": [(each <= TOLERANCE + 1e-9).sum() for each in errors],
            "error_ms": [1000 * each.sum() for each in errors],
        }.items():
            estimate = ratio(values, counts).clipped() if sum(counts) else UNMEASURED
            row |= dict(zip([column, f"{column}_low", f"{column}_high"], estimate, strict=True))
        rows.append(row | {"length_fit": float(utterances.length_fit(times)[0])})
    return pd.DataFrame(rows)


def middle_frames(maps: Maps, heads: list[Head], indices: list[int]) -> list[NDArray[np.float64]]:
    """For each of these maps, the frame in the middle of each step's part of the path."""
    middles = []
    for summed in _Utterances(maps, indices).summed(heads):
        edges = np.r_[path_starts(summed[None])[0], summed.shape[1]]
        middles.append((edges[:-1] + np.maximum(edges[1:] - 1, edges[:-1])) / 2)
    return middles


class _Utterances:
    def __init__(self, maps: Maps, indices: list[int]) -> None:
        self.maps, self.indices = maps, indices
        heard = [maps.heard[index] for index in indices]
        self.boundaries = [Boundaries.between(each.tokens, each.words) for each in heard]
        self.letters = [np.array([sum(map(str.isalnum, x)) for x in each.tokens]) for each in heard]

    def concentration(self, head: Head) -> float:
        """The norms of a map's rows and columns, after Yeh, Meng and Tang (2025).

        It is high where each step has frames of its own, whichever those are.
        """
        weights = map(np.nan_to_num, self.maps.weights(head, self.indices))
        return sum(
            float(np.linalg.norm(x, axis=0).sum() + np.linalg.norm(x, axis=1).sum()) / len(x)
            for x in weights
        )

    def summed(self, heads: list[Head]) -> list[Matrix]:
        by_head = [map(sharpened, self.maps.weights(head, self.indices)) for head in heads]
        return [np.sum(each, axis=0) for each in zip(*by_head, strict=True)]

    def times(self, alternatives: Iterable[Iterable[Matrix]]) -> Times:
        seconds = self.maps.frame_seconds(self.maps.heads[0].layer)
        starts = (path_starts(np.stack(each)) for each in zip(*alternatives, strict=True))
        return [seconds * each.astype(float) for each in starts]

    def errors(self, times: Times) -> Times:
        return [each.errors(starts) for each, starts in zip(self.boundaries, times, strict=True)]

    def nearness(self, times: Times) -> NDArray[np.float64]:
        """1 if every boundary is met, and 0 if all are far off."""
        return (
            1
            - np.concatenate(self.errors(times), axis=1).clip(max=WORST_ERROR).mean(1) / WORST_ERROR
        )

    def length_fit(self, times: Times) -> NDArray[np.float64]:
        """The correlation of tokens' durations with their counts of letters, both as logarithms.

        A head that runs early or late gives a token a part of its neighbour's time, which lowers
        this. The first and the last token are left out, since they hold silence.
        """
        pairs = list(zip(times, self.letters, strict=True))
        letters = np.concatenate([counts[counts > 0][1:-1] for _, counts in pairs])
        if len(set(letters)) < 2:
            return np.full(len(times[0]), np.nan)
        durations = np.hstack([np.diff(starts[:, counts > 0])[:, 1:] for starts, counts in pairs])
        seconds, sizes = np.log(durations.clip(*TOKEN_SECONDS)), np.log(letters)
        covariance = seconds @ (sizes - sizes.mean()) / len(sizes)
        return covariance / (seconds.std(1) * sizes.std()).clip(min=1e-9)


def _added_in_turn(
    utterances: _Utterances, candidates: list[Head], score: Callable[[Times], NDArray[np.float64]]
) -> list[Head]:
    """It goes on past a head that does not help, since the next one may balance it."""
    waiting = {head: utterances.summed([head]) for head in candidates}
    so_far = [np.zeros_like(each) for each in waiting[candidates[0]]]
    added: list[Head] = []
    kept, best = 1, 0.0
    while waiting and len(added) < min(MOST_HEADS, kept + 2):
        trials = (map(np.add, so_far, each) for each in waiting.values())
        scores = np.nan_to_num(score(utterances.times(trials)))
        added.append(list(waiting)[scores.argmax()])
        so_far = list(map(np.add, so_far, waiting.pop(added[-1])))
        if scores.max() > best * (1 + WORTH_A_HEAD):
            kept, best = len(added), scores.max()
    return added[:kept]
