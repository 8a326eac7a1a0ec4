"""The study of one head: forests, baselines and controls, scored on the same held-out cells."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from operator import methodcaller
from typing import Any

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
from earspan.analyses.attention.forest import Forest
from earspan.analyses.attention.levels import (
    HIGHEST_LOW,
    LEVELS,
    Levels,
    comparable,
    deciles,
    entropy,
    levels_of,
    monotonicity,
)
from earspan.analyses.attention.maps import Matrix
from earspan.analyses.attention.rules import small_tree
from earspan.analyses.attention.states import States
from earspan.stats.ratios import Estimate, mean_by

Hits = NDArray[np.bool_]
Features = Callable[[Cells], NDArray[Any]]

PERMUTED = 40_000  # cells
ESTIMATE = ["accuracy", "low", "high"]


@dataclass(frozen=True)
class Plan:
    history: tuple[int, ...]
    cells: int
    trees: int
    as_published: bool
    seed: int


@dataclass(frozen=True)
class Study:
    matrices: list[Matrix]
    recordings: Indices
    tested: NDArray[np.bool_]
    states: States | None
    plan: Plan
    tick: Callable[[], None]
    """Called after each forest, or after each set of them."""

    def screen(self) -> dict[str, pd.DataFrame]:
        return self._accuracies(self._histories()) | {"head": self._overview(0, np.nan)}

    def full(self) -> dict[str, pd.DataFrame]:
        hits, longest, tasks = self._histories(), self.plan.history[-1], self._tasks
        influence, conditions, contrasts, shuffled = self._influence()
        top = {longest: self._hits(methodcaller("history", longest), LEVELS - 1)}
        tables = self._accuracies(hits)
        steps = np.concatenate([task.test.step for task in tasks])
        correct = pd.DataFrame({"history": hits[longest], "copy": self._copied(HIGHEST_LOW)})
        by_step = correct.groupby(steps).mean().assign(cells=correct.groupby(steps).size())
        busiest = max(tasks, key=lambda task: (task.train.level > HIGHEST_LOW).std())
        return tables | {
            "contrast": pd.concat([tables["contrast"], contrasts]),
            "top": self._table(top, self._baselines(LEVELS - 1)),
            "step": by_step.rename_axis("step").reset_index(),
            "level": self._distribution().assign(conditions=conditions),
            "influence": influence,
            "head": self._overview(1, shuffled),
            "tree": small_tree(busiest, self.plan.seed),
        }

    def _overview(self, studied: int, shuffled: float) -> pd.DataFrame:
        shape = {"entropy": entropy(self.matrices), "monotonicity": monotonicity(self.matrices)}
        row = {"studied": studied, "times_length": int(self._scaled[1]), "shuffled": shuffled}
        return pd.DataFrame([row | shape])

    @cached_property
    def _scaled(self) -> tuple[list[Matrix], bool]:
        if self.plan.as_published:
            return self.matrices, False
        return comparable(self.matrices, np.flatnonzero(~self.tested).tolist())

    @cached_property
    def _levels(self) -> list[Levels]:
        scaled, everything = self._scaled[0], self.plan.as_published
        fitted = [x for x, out in zip(scaled, self.tested, strict=True) if everything or not out]
        edges = deciles(fitted, np.random.default_rng(self.plan.seed))
        return [levels_of(each, edges) for each in scaled]

    @cached_property
    def _tasks(self) -> list[Task]:
        return self._examples(self._levels)

    def _examples(self, levels: list[Levels], first: int = 0) -> list[Task]:
        """The same places every time."""
        plan, rng = self.plan, np.random.default_rng(self.plan.seed)
        if plan.as_published:
            return whole_rows(levels, plan.history[-1], plan.cells, rng)
        return neighbourhoods(levels, self.tested, plan.history[-1], plan.cells, rng, first)

    def _fit(self, train: Cells, features: Features, above: int = HIGHEST_LOW) -> Forest:
        plan = self.plan
        return Forest(features(train), train.level > above, trees=plan.trees, seed=plan.seed)

    def _hits(self, features: Features, above: int = HIGHEST_LOW) -> Hits:
        """Whether a forest is right about each test cell's level being over `above`."""
        hits = [
            self._fit(train, features, above).predict(features(test)) == (test.level > above)
            for train, test in self._tasks
        ]
        self.tick()
        return np.concatenate(hits)

    def _histories(self) -> dict[int, Hits]:
        return {p: self._hits(methodcaller("history", p)) for p in self.plan.history}

    def _copied(self, above: int) -> Hits:
        tests = [task.test for task in self._tasks]
        return np.concatenate(
            [(c.past[:, 0, c.centre] > above) == (c.level > above) for c in tests]
        )

    def _baselines(self, above: int) -> dict[str, Hits]:
        tasks = self._tasks
        usual = [
            (test.level > above) == ((train.level > above).mean() > 0.5) for train, test in tasks
        ]
        baselines = {"majority": np.concatenate(usual), "copy": self._copied(above)}
        baselines["position"] = self._hits(Cells.position, above)
        if self.states:
            baselines["states"] = self._hits(self.states.features, above)
        return baselines

    def _mean(self, values: NDArray[Any], tasks: list[Task] | None = None) -> Estimate:
        """Of a value for each test cell, or for as many of each task's first cells."""
        tasks = tasks or self._tasks
        indices = np.concatenate([task.test.index[: len(values) // len(tasks)] for task in tasks])
        return mean_by(values, self.recordings[indices])

    def _table(self, hits: dict[int, Hits], baselines: dict[str, Hits]) -> pd.DataFrame:
        rows = [
            (features, steps, *self._mean(correct).clipped(0, 1))
            for steps, history in hits.items()
            for features, correct in ({"history": history} | baselines).items()
        ]
        return pd.DataFrame(rows, columns=["features", "history", *ESTIMATE])

    def _accuracies(self, hits: dict[int, Hits]) -> dict[str, pd.DataFrame]:
        baselines = self._baselines(HIGHEST_LOW)
        named = {f"p={steps}": correct for steps, correct in hits.items()} | baselines
        pairs = [(f"p={steps}", baseline) for steps in hits for baseline in baselines]
        pairs += [(f"p={more}", f"p={fewer}") for more in hits for fewer in hits if fewer < more]
        differences = {pair: named[pair[0]].astype(np.int8) - named[pair[1]] for pair in pairs}
        return {"row": self._table(hits, baselines), "contrast": self._contrasts(differences)}

    def _contrasts(
        self, differences: dict[tuple[str, str], NDArray[Any]], tasks: list[Task] | None = None
    ) -> pd.DataFrame:
        rows = [(*pair, *self._mean(values, tasks)) for pair, values in differences.items()]
        return pd.DataFrame(rows, columns=["first", "second", "difference", "low", "high"])

    def _influence(self) -> tuple[pd.DataFrame, NDArray[np.float64], pd.DataFrame, float]:
        """The table by lag, the levels of the conditions, contrasts, and the control's accuracy.

        Only rows with a full history count: zeros in place of missing rows would make distant
        lags look weaker than near ones.
        """
        lags, rng = self.plan.history[-1], np.random.default_rng(self.plan.seed)
        shuffled = [shuffled_rows(each, rng) for each in self._levels]
        table, drops, splits = pd.DataFrame({"lag": np.arange(1, lags + 1)}), [], []
        for prefix, levels in {"": self._levels, "control_": shuffled}.items():
            tasks = self._examples(levels, first=lags)
            forests = [self._fit(task.train, methodcaller("history", lags)) for task in tasks]
            hits = np.concatenate(list(map(self._permuted, tasks, forests)), axis=1)
            drops.append(hits[0] - hits[1:])
            names = [f"{prefix}{name}" for name in ("permutation", "low", "high")]
            table[names] = [self._mean(each, tasks) for each in drops[-1]]
            splits.append(pd.concat([forest.nodes() for forest in forests]).query("left >= 0"))
            width = tasks[0].train.past.shape[2]
            gains = np.bincount(splits[-1].feature // width, splits[-1].gain, lags)
            table[f"{prefix}impurity"] = gains / max(gains.sum(), 1e-30)
            self.tick()

        asked = np.ceil(splits[0].threshold.clip(1, LEVELS + 1)).astype(int)
        asked[asked > LEVELS] = 1  # present against missing
        conditions = np.bincount(asked, minlength=LEVELS + 1)[1:] / max(len(asked), 1)
        net = drops[0] - drops[1]
        pairs = {*pairwise(range(lags)), (0, lags - 1)} if lags > 1 else set()
        differences = {(f"lag {a + 1}", f"lag {b + 1}"): net[a] - net[b] for a, b in sorted(pairs)}
        return table, conditions, self._contrasts(differences, tasks), float(hits[0].mean())

    def _permuted(self, task: Task, forest: Forest) -> NDArray[np.int8]:
        """[1 + lag, cell]: the hits as they are, and when a whole lag comes from another cell."""
        cells, lags = task.test.first(PERMUTED // len(self._tasks)), self.plan.history[-1]

        def hits(lag: int | None) -> NDArray[np.int8]:
            past = cells.past[:, :lags].copy()
            if lag is not None:
                past[:, lag] = np.roll(past[:, lag], 1, axis=0)  # the cells are in a random order
            predicted = forest.predict(past.reshape(len(past), -1))
            return (predicted == (cells.level > HIGHEST_LOW)).astype(np.int8)

        return np.stack([hits(lag) for lag in [None, *range(lags)]])

    def _distribution(self) -> pd.DataFrame:
        """Each level's share of the real cells and of their weight."""
        levels = np.concatenate([each.ravel() for each in self._levels])
        weights = np.concatenate([np.abs(np.nan_to_num(each)).ravel() for each in self.matrices])
        cells, mass = (np.bincount(levels, each, LEVELS + 1)[1:] for each in (None, weights))
        shares = {"cells": cells / cells.sum(), "mass": mass / max(mass.sum(), 1e-30)}
        return pd.DataFrame({"level": np.arange(1, LEVELS + 1)} | shares)
