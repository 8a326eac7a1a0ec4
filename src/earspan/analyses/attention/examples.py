"""The examples that forests learn from: a cell's level, and the rows before it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from earspan.analyses.attention.levels import Levels
from earspan.analyses.attention.maps import Matrix
from earspan.errors import EarspanError

Indices = NDArray[np.int64]

NEIGHBOURS = 5
HELD_OUT = 0.2
COLUMNS = 12  # of the published grid, each with a forest of its own
GRID_VALUES, FEWEST_ROWS = 2**29, 300


@dataclass(frozen=True)
class Cells:
    past: Levels
    """[cell, lag, width], with lag 1 first and 0 outside the matrix."""
    centre: int
    """The cell's own frame, along the width."""
    level: Levels
    index: Indices
    """Of the matrix."""
    step: Indices
    frame: Indices
    size: Indices
    """[cell, 2]: the matrix's steps and frames."""

    def history(self, steps: int) -> Levels:
        return self.past[:, :steps].reshape(len(self.past), -1)

    def position(self) -> Matrix:
        """Where the cell lies, by itself and against the diagonal, and nothing of any weight."""
        along, across = (np.stack([self.step, self.frame], 1) / self.size).T
        places = [self.step, self.frame, along, across, across - along]
        return np.stack([*places, (across - along) * self.size[:, 1]], 1, dtype=np.float32)

    def first(self, count: int) -> "Cells":
        """Cells come in a random order, so these are a random sample."""
        arrays = {name: each[:count] for name, each in vars(self).items() if name != "centre"}
        return replace(self, **arrays)


class Task(NamedTuple):
    """What one forest is trained and tested on."""

    train: Cells
    test: Cells


def held_out(recordings: Indices, rng: np.random.Generator) -> Indices:
    """Those of the recordings that make the test part."""
    each = rng.permutation(np.unique(recordings))
    return each[: max(round(HELD_OUT * len(each)), 2)]


def shuffled_rows(levels: Levels, rng: np.random.Generator) -> Levels:
    """The rows in a random order. A mask stays in place, and what it left takes random levels."""
    moved = rng.permutation(levels)
    moved[moved == 0] = rng.choice(levels[levels > 0], np.count_nonzero(moved == 0))
    return moved * (levels > 0)


def neighbourhoods(
    levels: list[Levels],
    tested: NDArray[np.bool_],
    lags: int,
    most: int,
    rng: np.random.Generator,
    first: int = 0,
) -> list[Task]:
    """Up to `most` real cells of each part, from the step `first` on."""
    sizes = np.array([each.shape for each in levels])
    strides = sizes[:, 1] + NEIGHBOURS
    ends = NEIGHBOURS + np.cumsum((lags + sizes[:, 0]) * strides)
    starts, flat = ends - sizes[:, 0] * strides, np.zeros(ends[-1], np.uint8)
    for each, start, end in zip(levels, starts, ends, strict=True):
        flat[start:end].reshape(len(each), -1)[:, :-NEIGHBOURS] = each
    around = sliding_window_view(flat, 2 * NEIGHBOURS + 1)
    real = np.count_nonzero(flat) / sizes.prod(1).sum()

    def draw(part: NDArray[np.bool_]) -> Cells:
        counts = (sizes[:, 0] - first).clip(min=0) * sizes[:, 1] * part
        drawn = rng.choice(counts.sum(), min(int(most / real), counts.sum()), replace=False)
        index = counts.cumsum().searchsorted(drawn, side="right")
        step, frame = np.divmod(drawn - (counts.cumsum() - counts)[index], sizes[index, 1])
        places = starts[index] + (step + first) * strides[index] + frame
        unmasked = np.flatnonzero(flat[places])[:most]
        index, step, frame, places = (each[unmasked] for each in (index, step, frame, places))
        before = places[:, None] - np.arange(1, lags + 1) * strides[index, None] - NEIGHBOURS
        level = flat[places]
        return Cells(around[before], NEIGHBOURS, level, index, step + first, frame, sizes[index])

    return [Task(draw(~tested), draw(tested))]


def whole_rows(levels: list[Levels], lags: int, most: int, rng: np.random.Generator) -> list[Task]:
    """The paper's examples: the rows of a zero-padded grid, shuffled and then split.

    There is a task for each of a few evenly spaced columns, and they share `most` cells.
    """
    sizes = np.array([each.shape for each in levels])
    steps, frames = sizes.max(0)
    if len(levels) * (steps + lags) * frames > GRID_VALUES:
        raise EarspanError(
            f"The published grid of {len(levels)} x {steps} x {frames} cells is too large. Keep "
            "fewer utterances with --best (best= in Python)."
        )
    grid = np.zeros((len(levels), lags + steps, frames), np.uint8)
    for padded, each in zip(grid, levels, strict=True):
        padded[lags : lags + len(each), : each.shape[1]] = each
    columns = np.unique(((np.arange(COLUMNS) + 0.5) / COLUMNS * frames).astype(int))
    rows = rng.permutation(len(levels) * steps)

    def draw(part: Indices) -> list[Cells]:
        index, step = np.divmod(part[: most // len(columns)], steps)
        past = grid[index[:, None], step[:, None] + lags - np.arange(1, lags + 1)]
        return [
            Cells(past, at, grid[index, step + lags, at], index, step, 0 * step + at, sizes[index])
            for at in columns.tolist()
        ]

    test, train = np.split(rows, [round(HELD_OUT * len(rows))])
    if (each_has := min(len(train), most // len(columns))) < FEWEST_ROWS:
        raise EarspanError(
            f"The published protocol would train each column's forest on {each_has} rows, too few "
            "for a tree to split. Give more utterances or more cells."
        )
    return list(map(Task, draw(train), draw(test)))
