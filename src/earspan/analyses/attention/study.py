"""The study of one head: forests, baselines and controls, scored on the same held-out cells."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from earspan.analyses.attention.examples import (
    Cells,
    Indices,
    Task,
    neighbourhoods,
    shuffled_rows,
    whole_rows,
)
from earspan.analyses.attention.forest import ForestSettings
from earspan.analyses.attention.growers import Grower, Growers
from earspan.analyses.attention.influence import measure_influence
from earspan.analyses.attention.levels import (
    HIGHEST_LOW,
    LEVELS,
    Levels,
    deciles,
    length_evens_rows,
    levels_of,
    times_length,
)
from earspan.analyses.attention.maps import Head, Matrix
from earspan.analyses.attention.rules import Frames, small_tree
from earspan.analyses.attention.states import States
from earspan.analyses.attention.verdicts import ORDER
from earspan.stats.ratios import Estimate, mean_by

log = logging.getLogger(__name__)

Hits = NDArray[np.bool_]
"""Whether a prediction is right, for each test cell of each task in turn."""
Features = Callable[[Cells], NDArray[Any]]
Tables = dict[str, pd.DataFrame]
"""By the names of their dimensions in the result."""


@dataclass(frozen=True)
class Plan:
    """The size of a study. The result stores these fields as its settings."""

    history: tuple[int, ...]
    """The values of p, from least to greatest."""
    lags: int
    """The rows that every example has before it."""
    cells: int
    trees: int
    """In a forest on the states."""
    level_trees: int
    """In any other."""
    as_published: bool
    seed: int


class Split(NamedTuple):
    """For each map, its utterance and whether that is held out."""

    utterances: Indices
    tested: NDArray[np.bool_]


class _Learner(NamedTuple):
    features: Features
    forest: ForestSettings


class _Scores(NamedTuple):
    history: dict[int, Hits]
    """By p."""
    baselines: dict[str, Hits]


class Study:
    def __init__(
        self,
        head: Head,
        matrices: list[Matrix],
        *,
        frames: Frames,
        split: Split,
        states: States | None,
        plan: Plan,
        growers: Growers,
        advance: Callable[[int], None],
    ) -> None:
        """`advance` is told how many sets of forests have been grown since its last call."""
        self._matrices, self._split, self._states = matrices, split, states
        self._plan, self._growers, self._advance = plan, growers, advance
        self._frames = frames
        self._forest = ForestSettings(plan.level_trees, plan.seed)

        # The paper fits the levels to all weights as they are.
        fitted = np.flatnonzero(~split.tested | plan.as_published).tolist()
        self._times_length = not plan.as_published and length_evens_rows(matrices, fitted)
        if self._times_length:
            log.info("Weights of %s are multiplied by their row's length: it evens rows.", head)
            matrices = [times_length(each) for each in matrices]
        else:
            reason = "as published" if plan.as_published else "since that would not even rows"
            log.info("Weights of %s are not multiplied by their row's length, %s.", head, reason)
        edges = deciles([matrices[index] for index in fitted], np.random.default_rng(plan.seed))
        self._levels = [levels_of(each, edges) for each in matrices]
        self._tasks = self._draw_tasks(self._levels)

    def screen(self) -> Tables:
        """Only the accuracies by which heads are compared, with no states."""
        scores, longest = self._score(self._plan.history, above=HIGHEST_LOW), self._plan.history[-1]
        learner = _Learner(partial(Cells.history, steps=longest), self._forest)
        (shuffled,) = self._forest_hits([learner], HIGHEST_LOW, self._shuffled_tasks())
        order_gain = self._mean(scores.history[longest].astype(np.int8) - shuffled)
        return {
            "row": self._accuracies(scores),
            "contrast": _contrast_table(self._contrasts(scores) | {ORDER: order_gain}),
            "head": self._overview(studied=False, shuffled_accuracy=shuffled.mean()),
        }

    def full(self) -> Tables:
        scores = self._score(self._plan.history, above=HIGHEST_LOW)
        influence = measure_influence(
            self._tasks, self._shuffled_tasks(), self._split.utterances, self._forest, self._growers
        )
        self._advance(2)
        top_scores = self._score(self._plan.history[-1:], above=LEVELS - 1)
        most_balanced = max(self._tasks, key=lambda task: (task.train.level > HIGHEST_LOW).std())
        contrasts = self._contrasts(scores) | influence.contrasts()
        return {
            "row": self._accuracies(scores),
            "contrast": _contrast_table(contrasts | {ORDER: influence.order_gain()}),
            "top": self._accuracies(top_scores),
            "step": self._by_step(scores),
            "level": self._by_level().assign(conditions=influence.conditions()),
            "influence": influence.by_lag(),
            "head": self._overview(studied=True, shuffled_accuracy=influence.control.hits.mean()),
            "tree": small_tree(most_balanced, self._plan.seed, self._growers, self._frames),
        }

    def _draw_tasks(self, levels: list[Levels]) -> list[Task]:
        """Examples, which come from the same places whatever the levels are."""
        plan, rng = self._plan, np.random.default_rng(self._plan.seed)
        if plan.as_published:
            return whole_rows(levels, plan.lags, plan.cells, rng)
        return neighbourhoods(levels, self._split.tested, plan.lags, plan.cells, rng)

    def _shuffled_tasks(self) -> list[Task]:
        """Rows that are never predicted stay in front, so the control predicts the same rows."""
        rng = np.random.default_rng(self._plan.seed)
        first = 0 if self._plan.as_published else self._plan.lags
        return self._draw_tasks([shuffled_rows(each, rng, first) for each in self._levels])

    def _score(self, history: tuple[int, ...], *, above: int) -> _Scores:
        """How well each value of p, and each baseline, tells whether a level is over `above`."""
        # The slowest come first, so that the workers finish together.
        learners: dict[int | str, _Learner] = {}
        if self._states:
            larger = replace(self._forest, trees=self._plan.trees)
            learners["states"] = _Learner(self._states.features, larger)
        for steps in reversed(history):
            learners[steps] = _Learner(partial(Cells.history, steps=steps), self._forest)
        learners["position"] = _Learner(Cells.position, self._forest)
        found = self._forest_hits(list(learners.values()), above, self._tasks)
        hits = dict(zip(learners, found, strict=True))

        baselines = {
            "majority": np.concatenate([_majority_hits(task, above) for task in self._tasks]),
            "copy": np.concatenate([_copy_hits(task.test, above) for task in self._tasks]),
            "position": hits["position"],
        }
        if self._states:
            baselines["states"] = hits["states"]
        return _Scores({steps: hits[steps] for steps in history}, baselines)

    def _forest_hits(self, learners: list[_Learner], above: int, tasks: list[Task]) -> list[Hits]:
        """For each learner, the hits of a forest for each task."""

        def grow_and_test(grower: Grower, job: tuple[_Learner, Task]) -> Hits:
            (features, forest), (train, test) = job
            grower.grow(features(train), train.level > above, forest)
            return grower.predict(features(test)) == (test.level > above)

        outcomes = self._growers.map(grow_and_test, product(learners, tasks))
        hits = []
        for _ in learners:
            hits.append(np.concatenate(list(islice(outcomes, len(tasks)))))
            self._advance(1)
        return hits

    def _mean(self, values: NDArray[Any]) -> Estimate:
        """The mean of a value for each test cell, with an interval by utterance."""
        matrices = np.concatenate([task.test.index for task in self._tasks])
        return mean_by(values, self._split.utterances[matrices])

    def _accuracies(self, scores: _Scores) -> pd.DataFrame:
        rows = []
        for steps, history_hits in scores.history.items():
            for features, hits in ({"history": history_hits} | scores.baselines).items():
                rows.append((features, steps, *self._mean(hits).clipped(0, 1)))
        return pd.DataFrame(rows, columns=["features", "history", "accuracy", "low", "high"])

    def _contrasts(self, scores: _Scores) -> dict[tuple[str, str], Estimate]:
        """The gain in accuracy of each p over each baseline, and over each lesser p."""
        history = scores.history
        hits = {f"p={steps}": each for steps, each in history.items()} | scores.baselines
        pairs = [(f"p={steps}", baseline) for steps in history for baseline in scores.baselines]
        pairs += [(f"p={more}", f"p={less}") for more in history for less in history if less < more]
        return {
            (first, second): self._mean(hits[first].astype(np.int8) - hits[second])
            for first, second in pairs
        }

    def _by_step(self, scores: _Scores) -> pd.DataFrame:
        """The accuracy of the longest history, and of copying, at each step."""
        steps = np.concatenate([task.test.step for task in self._tasks])
        hits = {"history": scores.history[self._plan.history[-1]], "copy": scores.baselines["copy"]}
        groups = pd.DataFrame(hits).groupby(steps)
        return groups.mean().assign(cells=groups.size()).rename_axis("step").reset_index()

    def _by_level(self) -> pd.DataFrame:
        """Each level's share of the unmasked cells and of their weight."""
        levels = np.concatenate([each.ravel() for each in self._levels])
        weights = np.concatenate([np.abs(np.nan_to_num(each)).ravel() for each in self._matrices])
        cells = np.bincount(levels, minlength=LEVELS + 1)[1:]
        mass = np.bincount(levels, weights, minlength=LEVELS + 1)[1:]
        shares = {"cells": cells / cells.sum(), "mass": mass / max(mass.sum(), 1e-30)}
        return pd.DataFrame({"level": np.arange(1, LEVELS + 1)} | shares)

    def _overview(self, *, studied: bool, shuffled_accuracy: float) -> pd.DataFrame:
        row = {
            "studied": int(studied),
            "times_length": int(self._times_length),
            "shuffled": shuffled_accuracy,
        }
        return pd.DataFrame([row])


def _majority_hits(task: Task, above: int) -> Hits:
    mostly_high = (task.train.level > above).mean() > 0.5
    return (task.test.level > above) == mostly_high


def _copy_hits(cells: Cells, above: int) -> Hits:
    step_before = cells.past[:, 0, cells.centre]
    return (step_before > above) == (cells.level > above)


def _contrast_table(contrasts: dict[tuple[str, str], Estimate]) -> pd.DataFrame:
    rows = [(*pair, *estimate) for pair, estimate in contrasts.items()]
    return pd.DataFrame(rows, columns=["first", "second", "difference", "low", "high"])
