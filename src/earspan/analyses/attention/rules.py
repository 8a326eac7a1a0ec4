"""One small tree that a person can read, and its leaves as rules."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from earspan.analyses.attention.examples import Cells, Task
from earspan.analyses.attention.forest import ForestSettings, Nodes
from earspan.analyses.attention.growers import Grower, Growers
from earspan.analyses.attention.levels import HIGHEST_LOW, LEVELS

DEPTH = 3


class Frames(NamedTuple):
    """What a map's axes are, for saying where a cell lies."""

    seconds: float
    """In a frame, or NaN."""
    are_steps: bool
    """As in self-attention."""


class _Range(NamedTuple):
    """Of levels, with both ends. 0 is outside the map."""

    least: int = 0
    most: int = LEVELS


class _Branch(NamedTuple):
    """A node, and what is known of the cells that come to it."""

    node: int
    """Its place in `Nodes`."""
    number: int
    """Its name in the table."""
    train: NDArray[np.bool_]
    test: NDArray[np.bool_]
    ranges: dict[int, _Range]
    """By feature, for those that were asked about on the way."""


def small_tree(task: Task, seed: int, growers: Growers, frames: Frames) -> pd.DataFrame:
    """A row for each node, numbered from 1 with 2n and 2n + 1 below n for no and yes.

    `support` is the share of held-out cells that reach a node, and `precision` the share of those
    for which it `predicts` rightly. The prediction comes from the training cells.
    """
    lags = task.train.past.shape[1]
    train, test = task.train.history(lags), task.test.history(lags)
    train_high, test_high = task.train.level > HIGHEST_LOW, task.test.level > HIGHEST_LOW

    def grow(grower: Grower, settings: ForestSettings) -> Nodes:
        grower.grow(train, train_high, settings)
        return grower.nodes()

    one_tree = ForestSettings(1, seed, depth=DEPTH, share_of_examples=1, share_of_features=1)
    (nodes,) = growers.map(grow, [one_tree])

    def rows_from(branch: _Branch) -> Iterator[dict[str, Any]]:
        node = branch.node
        is_leaf = nodes.left[node] < 0
        feature, level = int(nodes.feature[node]), int(np.ceil(nodes.threshold[node]))
        predicts_high = train_high[branch.train].mean() > 0.5
        hits = test_high[branch.test] == predicts_high
        conditions = [
            _in_words(_cell(task.train, each, frames), levels)
            for each, levels in branch.ranges.items()
        ]
        question = "" if is_leaf else _in_words(_cell(task.train, feature, frames), _Range(level))
        yield {
            "node": branch.number,
            "question": question,
            "rule": ", and ".join(conditions),
            "predicts": "high" if predicts_high else "low",
            "support": branch.test.mean(),
            "precision": hits.mean() if len(hits) else np.nan,
        }
        if is_leaf:
            return
        known = branch.ranges.get(feature, _Range())
        for answer, child, narrowed in [
            (False, nodes.left[node], _Range(known.least, level - 1)),
            (True, nodes.right[node], _Range(level, known.most)),
        ]:
            below = _Branch(
                node=child,
                number=2 * branch.number + answer,
                train=branch.train & ((train[:, feature] >= level) == answer),
                test=branch.test & ((test[:, feature] >= level) == answer),
                ranges=branch.ranges | {feature: narrowed},
            )
            yield from rows_from(below)

    root = _Branch(0, 1, np.ones(len(train), bool), np.ones(len(test), bool), ranges={})
    return pd.DataFrame(rows_from(root))


def _cell(cells: Cells, feature: int, frames: Frames) -> str:
    """Such as "2 steps back, the weight on the sound 20 ms later"."""
    row, column = divmod(feature, cells.past.shape[2])
    offset, ms = column - cells.centre, 1000 * frames.seconds
    when = f"{_counted(row + 1, 'step')} back"
    if frames.are_steps and np.isfinite(ms):
        when += f" ({(row + 1) * ms:.4g} ms)"
    if not offset:
        return f"{when}, the weight on this same sound"
    distance = f"{abs(offset) * ms:.4g} ms" if np.isfinite(ms) else _counted(abs(offset), "frame")
    return f"{when}, the weight on the sound {distance} {'later' if offset > 0 else 'earlier'}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _in_words(cell: str, levels: _Range) -> str:
    """Each level is a tenth of the head's weights."""
    least, most = levels
    if not most:
        return f"{cell} was masked or outside the utterance"
    if most == LEVELS:
        among = f"among the highest {10 * (LEVELS + 1 - least)}%"
        return f"{cell} was {among if least > 1 else 'inside the utterance'}"
    if least <= 1:
        return f"{cell} was among the lowest {10 * most}%"
    return f"{cell} was between the {10 * (least - 1)}th and {10 * most}th percentiles"
