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

NEIGHBOURS = 5  # frames on either side of a cell's own
HELD_OUT = 0.2
COLUMNS = 12  # of the published grid, each with a forest of its own
MOST_GRID_CELLS = 2**29
FEWEST_ROWS = 300


@dataclass(frozen=True)
class Cells:
    """Cells of attention maps, in a random order. Every array has a row for each."""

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
        """The levels in this many rows before each cell, as [cell, feature]."""
        return self.past[:, :steps].reshape(len(self.past), -1)

    def position(self) -> Matrix:
        """Features [cell, feature] that say where a cell lies, and nothing of any weight."""
        steps, frames = self.size.T
        share_of_steps, share_of_frames = self.step / steps, self.frame / frames
        off_diagonal = share_of_frames - share_of_steps
        places = [self.step, self.frame, share_of_steps, share_of_frames]
        return np.stack([*places, off_diagonal, off_diagonal * frames], axis=1, dtype=np.float32)

    def first(self, count: int) -> "Cells":
        """Cells come in a random order, so these are a random sample."""
        arrays = {name: each[:count] for name, each in vars(self).items() if name != "centre"}
        return replace(self, **arrays)


class Task(NamedTuple):
    """What one forest is trained and tested on."""

    train: Cells
    test: Cells


def held_out(utterances: Indices, rng: np.random.Generator) -> Indices:
    """The utterances to test on: a random fifth, and at least two."""
    shuffled = rng.permutation(np.unique(utterances))
    return shuffled[: max(round(HELD_OUT * len(shuffled)), 2)]


def shuffled_rows(levels: Levels, rng: np.random.Generator, first: int) -> Levels:
    """The rows from `first` on in a random order, under the same mask.

    Masked cells that move into view take levels drawn from the rest of the matrix.
    """
    unmasked = levels > 0
    moved = np.concatenate([levels[:first], rng.permutation(levels[first:])])
    gaps = moved == 0
    moved[gaps] = rng.choice(levels[unmasked], np.count_nonzero(gaps))
    return moved * unmasked


def neighbourhoods(
    levels: list[Levels],
    tested: NDArray[np.bool_],
    lags: int,
    most: int,
    rng: np.random.Generator,
) -> list[Task]:
    """The default examples: one task, with up to `most` unmasked cells to train and to test on.

    `tested` says which matrices are held out. A cell needs `lags` rows before it, and an unmasked
    cell above it, so that copying and every history have something to go on.
    """
    packed = _PackedLevels(levels, lags)
    train = packed.draw(~tested, most, rng)
    test = packed.draw(tested, most, rng)
    return [Task(train, test)]


class _PackedLevels:
    """Matrices end to end in one array, so that one look-up gathers the past of every cell.

    Each has `NEIGHBOURS` zeros between its rows.
    """

    def __init__(self, levels: list[Levels], lags: int) -> None:
        self._lags = lags
        self._sizes = np.array([each.shape for each in levels])
        steps, frames = self._sizes.T
        self._row_lengths = frames + NEIGHBOURS
        ends = NEIGHBOURS + np.cumsum(steps * self._row_lengths)
        self._starts = ends - steps * self._row_lengths
        self._values = np.zeros(ends[-1], np.uint8)
        for matrix, start, end in zip(levels, self._starts, ends, strict=True):
            self._values[start:end].reshape(len(matrix), -1)[:, :-NEIGHBOURS] = matrix
        self._share_unmasked = np.count_nonzero(self._values) / (steps * frames).sum()

    def draw(self, included: NDArray[np.bool_], most: int, rng: np.random.Generator) -> Cells:
        """Unmasked cells of the included matrices, drawn without replacement."""
        steps, frames = self._sizes.T
        counts = (steps - self._lags).clip(min=0) * frames * included
        wanted = int(most / self._share_unmasked)  # with some to spare for the masked ones
        drawn = rng.choice(counts.sum(), min(wanted, counts.sum()), replace=False)

        index = counts.cumsum().searchsorted(drawn, side="right")
        within_matrix = drawn - (counts.cumsum() - counts)[index]
        step, frame = np.divmod(within_matrix, frames[index])
        step += self._lags
        places = self._starts[index] + step * self._row_lengths[index] + frame

        has_history = self._values[places - self._row_lengths[index]] > 0
        kept = np.flatnonzero((self._values[places] > 0) & has_history)[:most]
        index, step, frame, places = index[kept], step[kept], frame[kept], places[kept]
        above = places[:, None] - np.arange(1, self._lags + 1) * self._row_lengths[index, None]
        runs = sliding_window_view(self._values, 2 * NEIGHBOURS + 1)
        return Cells(
            past=runs[above - NEIGHBOURS],
            centre=NEIGHBOURS,
            level=self._values[places],
            index=index,
            step=step,
            frame=frame,
            size=self._sizes[index],
        )


def whole_rows(levels: list[Levels], lags: int, most: int, rng: np.random.Generator) -> list[Task]:
    """The paper's examples: the rows of a zero-padded grid, shuffled and then split.

    There is a task for each of a few evenly spaced columns, and they share `most` cells.
    """
    sizes = np.array([each.shape for each in levels])
    steps, frames = sizes.max(axis=0)
    if len(levels) * (steps + lags) * frames > MOST_GRID_CELLS:
        raise EarspanError(
            f"The published grid of {len(levels)} x {steps} x {frames} cells is too large. Keep "
            "fewer utterances with --best (best= in Python)."
        )
    grid = np.zeros((len(levels), lags + steps, frames), np.uint8)
    for padded, matrix in zip(grid, levels, strict=True):
        padded[lags : lags + len(matrix), : matrix.shape[1]] = matrix
    columns = np.unique(((np.arange(COLUMNS) + 0.5) / COLUMNS * frames).astype(int))
    most_rows = most // len(columns)

    def by_column(rows: Indices) -> list[Cells]:
        index, step = np.divmod(rows[:most_rows], steps)
        past = grid[index[:, None], step[:, None] + lags - np.arange(1, lags + 1)]
        return [
            Cells(
                past=past,
                centre=column,
                level=grid[index, step + lags, column],
                index=index,
                step=step,
                frame=np.full_like(step, column),
                size=sizes[index],
            )
            for column in columns.tolist()
        ]

    rows = rng.permutation(len(levels) * steps)
    test_rows, train_rows = np.split(rows, [round(HELD_OUT * len(rows))])
    trained_on = min(len(train_rows), most_rows)
    if trained_on < FEWEST_ROWS:
        raise EarspanError(
            f"The published protocol would train each column's forest on {trained_on} rows, too "
            "few for a tree to split. Give more utterances or more cells."
        )
    return list(map(Task, by_column(train_rows), by_column(test_rows)))
