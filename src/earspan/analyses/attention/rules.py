"""One small tree that a person can read, and its leaves as rules."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from earspan.analyses.attention.examples import Task
from earspan.analyses.attention.forest import Forest
from earspan.analyses.attention.levels import HIGHEST_LOW, LEVELS

DEPTH = 3


def small_tree(task: Task, seed: int) -> pd.DataFrame:
    """A row for each node, numbered from 1 with 2n and 2n + 1 below n for no and yes.

    `support` is the share of held-out cells that reach a node, and `precision` the share of those
    for which it `predicts` rightly. The prediction comes from the training cells.
    """
    train, test = (cells.past.reshape(len(cells.past), -1) for cells in task)
    high, truth = (cells.level > HIGHEST_LOW for cells in task)
    whole = {"subsample": 1, "colsample_bynode": 1, "max_depth": DEPTH}
    nodes = Forest(train, high, trees=1, seed=seed, **whole).nodes().to_dict("records")

    def below(
        at: int, number: int, parts: list[NDArray[np.bool_]], bounds: dict[int, tuple[int, int]]
    ) -> Iterator[dict[str, Any]]:
        node, predicts = nodes[at], high[parts[0]].mean() > 0.5
        feature, level = int(node["feature"]), int(np.ceil(node["threshold"]))
        right = truth[parts[1]] == predicts
        yield {
            "node": number,
            "question": "" if node["left"] < 0 else f"{_cell(task, feature)} ≥ {level}",
            "rule": " and ".join(_between(_cell(task, f), *ends) for f, ends in bounds.items()),
            "predicts": "high" if predicts else "low",
            "support": parts[1].mean(),
            "precision": right.mean() if len(right) else np.nan,
        }
        least, most = bounds.get(feature, (0, LEVELS))
        sides = [("left", (least, level - 1)), ("right", (level, most))]
        for yes, (side, ends) in enumerate(sides if node["left"] >= 0 else []):
            answers = [(each[:, feature] >= level) == yes for each in (train, test)]
            reached = [part & answer for part, answer in zip(parts, answers, strict=True)]
            yield from below(node[side], 2 * number + yes, reached, bounds | {feature: ends})

    return pd.DataFrame(below(0, 1, [np.ones(len(each), bool) for each in (train, test)], {}))


def _cell(task: Task, feature: int) -> str:
    lag, place = divmod(feature, task.train.past.shape[2])
    offset = place - task.train.centre
    frame = f"{abs(offset)} frame{'s' * (abs(offset) > 1)} {'later' if offset > 0 else 'earlier'}"
    return f"the level {lag + 1} step{'s' * (lag > 0)} back, {frame if offset else 'same frame'},"


def _between(cell: str, least: int, most: int) -> str:
    if least == most:
        return f"{cell} is {least or 'outside the map'}"
    if least and most < LEVELS:
        return f"{cell} is {least} to {most}"
    return f"{cell} is at least {least}" if least else f"{cell} is at most {most}"
