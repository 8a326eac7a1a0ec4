"""From a window on the grid to the best of all windows near it, by damped Gauss-Newton steps."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from earspan.analyses.neural.curves import Correlations, at_each_point
from earspan.analyses.neural.gamma import Array, Windows
from earspan.analyses.neural.grid import (
    BOUNDARY_EVIDENCE,
    BOUNDARY_WEIGHTS,
    USUAL_LASTING,
    USUAL_MEMORY,
    Grid,
)
from earspan.analyses.neural.prediction import predict
from earspan.analyses.neural.result import BOUNDS, SHORTEST_MS

# The parameters: three logarithms, the lasting share, the shift in seconds, the boundary's weight.
WIDTH, SHAPE, MEMORY, LASTING, SHIFT, BOUNDARY = range(6)
NUDGES = np.array([0.01, 0.02, 0.05, 0.01, 0.001, 0.02])
MEMORIES = (0.03, 1.0)  # seconds
MOST_STEPS, SMALL_GAIN = 12, 0.02  # and a chi-square


class Refined(NamedTuple):
    windows: pd.DataFrame
    predicted: Tensor
    """[row, point], at a ceiling of 1."""
    leverage: Tensor
    """[row, point, 2]: how far an error there moves the width's logarithm, and the centre."""


@dataclass
class _State:
    """Some rows' parameters, with the loss around them."""

    parameters: Array
    predicted: Array
    slopes: Array
    """[row, point, parameter]."""
    loss: Array
    downhill: Array
    """[row, parameter]: half the loss's slope, with its sign turned."""
    curvature: Array


def refine(grid: Grid, data: Correlations, precision: Tensor, start: pd.DataFrame) -> Refined:
    """`start` is from `Grid.best_windows`. A boundary term is added where it gains enough."""
    problem = _Problem(grid, data, precision)
    parameters = np.zeros((len(start), len(NUDGES)))
    parameters[:, WIDTH] = np.log(start.width_ms / 1000)
    parameters[:, SHAPE], parameters[:, SHIFT] = np.log(start["shape"]), start.shift_ms / 1000
    parameters[:, MEMORY] = np.log(np.clip(USUAL_MEMORY, *problem.memories))
    parameters[:, LASTING] = USUAL_LASTING if grid.has_natural else 1

    free = np.ones(parameters.shape, bool)
    free[:, [MEMORY, LASTING]], free[:, BOUNDARY] = grid.has_natural, False
    state = problem.descend(
        problem.at(parameters, np.arange(len(start))), free, np.ones(len(start), bool)
    )

    with_boundary = free | (np.arange(len(NUDGES)) == BOUNDARY)
    step = problem.step(state, with_boundary, np.zeros(len(start)))
    free[:, BOUNDARY] = (step * state.downhill).sum(1) > BOUNDARY_EVIDENCE
    state = problem.descend(state, free, free[:, BOUNDARY].copy())
    return problem.refined(state, free)


class _Problem:
    def __init__(self, grid: Grid, data: Correlations, precision: Tensor) -> None:
        self.grid, curves = grid, grid.curves
        self.observed = data.observed.numpy()
        self.ceilings = data.ceilings_at_points(curves).numpy()
        weights = data.weights(precision)
        self.weights = at_each_point(weights, curves).numpy()
        self.expected_weights = at_each_point(
            weights * data.mean_ceilings().clamp(min=0), curves
        ).numpy()
        # A memory under the crossfade would break the prediction's tables.
        self.memories = max(MEMORIES[0], grid.crossfade), MEMORIES[1] + grid.crossfade
        widths = np.log([SHORTEST_MS / 1000, BOUNDS[1] / 1000])
        shifts, boundaries = grid.shifts[[0, -1]], BOUNDARY_WEIGHTS[[0, -1]]
        self.low, self.high = np.transpose(
            [widths, np.log([1, 5]), np.log(self.memories), [0, 1], shifts, boundaries]
        )

    def windows(self, parameters: Array) -> Windows:
        width, shape, memory = np.exp(parameters[:, [WIDTH, SHAPE, MEMORY]].T)
        return Windows(shape, width, parameters[:, SHIFT], memory, parameters[:, LASTING])

    def at(self, parameters: Array, rows: NDArray[np.intp]) -> _State:
        nudged = _nudged(parameters)
        grid, boundaries = self.grid, nudged[:, BOUNDARY, None]
        values, nearest = predict(
            self.windows(nudged), boundaries, grid.curves, grid.crossfade, np.zeros(1)
        )
        p, slopes = _with_slopes(values[nearest[0], :, 0].T.astype(float))
        r, c, w = self.observed[rows], self.ceilings[rows], self.weights[rows]
        return _State(
            parameters,
            p,
            slopes,
            loss=(w * p * (c * p - 2 * r)).sum(1),
            downhill=np.einsum("rp,rpk->rk", w * (r - c * p), slopes),
            curvature=slopes.mT @ (self.expected_weights[rows, :, None] * slopes),
        )

    def descend(self, state: _State, free: NDArray[np.bool_], going: NDArray[np.bool_]) -> _State:
        """Move the rows that are `going`, until a step would gain next to nothing."""
        damping = np.zeros(len(going))
        for _ in range(MOST_STEPS):
            step = self.step(state, free, damping)
            going &= (step * state.downhill).sum(1) > SMALL_GAIN
            if not len(rows := np.flatnonzero(going)):
                break
            tried = self.at((state.parameters + step)[rows].clip(self.low, self.high), rows)
            better = tried.loss < state.loss[rows]
            for name, values in vars(tried).items():
                getattr(state, name)[rows[better]] = values[better]
            damping[rows] = np.where(better, damping[rows] / 4, 5 * damping[rows] + 0.02)
        return state

    def step(self, state: _State, free: NDArray[np.bool_], damping: Array) -> Array:
        """A parameter that presses on an end of its range is held there."""
        at_low, at_high = state.parameters <= self.low, state.parameters >= self.high
        moving = free & ~np.where(state.downhill < 0, at_low, at_high)
        for _ in range(2):
            step = np.einsum("rjk,rk->rj", self._inverse(state, moving, damping), state.downhill)
            moving &= ~np.where(step < 0, at_low, at_high)
        return step

    def refined(self, state: _State, free: NDArray[np.bool_]) -> Refined:
        windows = self.windows(state.parameters)
        nudged = self.windows(_nudged(state.parameters))
        _, reported = _with_slopes(np.column_stack([np.log(nudged.width), nudged.centre]))
        inverse = self._inverse(state, free, np.zeros(len(free)))
        leverage = self.weights[..., None] * state.slopes @ inverse @ reported.mT
        table = windows.columns(state.parameters[:, BOUNDARY])
        predicted, leverage = (torch.from_numpy(x).float() for x in (state.predicted, leverage))
        return Refined(pd.DataFrame(table), predicted, leverage)

    def _inverse(self, state: _State, moving: NDArray[np.bool_], damping: Array) -> Array:
        """Of the curvature among the moving parameters, with 0 for the others.

        What the data leave open is still known to within about a third of its range.
        """
        both = moving[:, :, None] & moving[:, None]
        own = np.diagonal(state.curvature, axis1=1, axis2=2)
        added = damping[:, None] * own + (3 / (self.high - self.low)) ** 2
        inverse = np.linalg.inv(both * state.curvature + added[..., None] * np.eye(len(NUDGES)))
        return np.where(both, inverse, 0.0)


def _nudged(parameters: Array) -> Array:
    """Each row, and then each with one parameter a little larger."""
    nudges = np.vstack([np.zeros(len(NUDGES)), np.diag(NUDGES)])
    return (parameters[:, None] + nudges).reshape(-1, len(NUDGES))


def _with_slopes(values: Array) -> tuple[Array, Array]:
    """From values [nudged row, ...] to the rows' own, and their slopes [row, ..., parameter]."""
    own, *others = values.reshape(-1, len(NUDGES) + 1, values.shape[1]).swapaxes(0, 1)
    return own, (np.stack(others, axis=-1) - own[..., None]) / NUDGES
