"""The fit of all channels to the sequences of one speech rate."""

import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from earspan.analyses.neural.comparisons import Comparison
from earspan.analyses.neural.correlations import Sums, correlations_of, sums_of
from earspan.analyses.neural.curves import Correlations
from earspan.analyses.neural.gamma import Array
from earspan.analyses.neural.grid import ALL_SHIFTS, CAUSAL_SHIFTS, Grid
from earspan.analyses.neural.options import FitOptions
from earspan.analyses.neural.reading.experiment import Experiment
from earspan.analyses.neural.refinement import refine
from earspan.analyses.neural.tables import Fit, kept_curves, with_status
from earspan.analyses.neural.trends import without_trends
from earspan.analyses.neural.uncertainty import (
    Jackknife,
    interval_ends,
    responds_early,
    significance,
)
from earspan.stats.resampling import false_discovery_rate

CHANNELS_AT_ONCE = 100

log = logging.getLogger(__name__)


class _Fitted(NamedTuple):
    """Some channels' windows, with what they were fitted to."""

    windows: pd.DataFrame
    data: Correlations
    precision: Tensor
    predicted: Tensor
    deviations: Array
    """[group, channel, 2]."""


def fit_rate(
    experiment: Experiment,
    comparisons: list[Comparison],
    clocks: Array,
    options: FitOptions,
    advance: Callable[[int], None],
) -> Fit:
    """`clocks` has each channel's. `advance` is told how many more channels are done."""
    shifts = CAUSAL_SHIFTS if options.causal else ALL_SHIFTS
    grid = Grid([each.curve for each in comparisons], experiment.stimuli.crossfade, shifts)
    batches, parts = _batches(experiment, clocks), []
    for channels in batches:
        responses = experiment.of_channels(channels, clocks[channels[0]])
        steady = without_trends(experiment.stimuli.sequences, responses)
        parts.append(_fit_some(grid, sums_of(comparisons, steady)))
        advance(len(channels))
    fitted = _joined(parts, order=np.concatenate(batches).argsort())

    table, tested = fitted.windows, bool(options.resamples)
    if tested:
        widths, centres = table.width_ms.to_numpy(), table.center_ms.to_numpy()
        table = table.assign(**interval_ends(widths, centres, fitted.deviations, grid.crossfade))
    return Fit(
        _judged(table, grid, fitted, options, experiment.shortest_ms),
        fitted.deviations[..., 0] if tested else None,
        kept_curves(grid, fitted.data, fitted.predicted, np.arange(len(table))),
    )


def _batches(experiment: Experiment, clocks: Array) -> list[NDArray[np.intp]]:
    """A few channels at a time, which bounds the memory. Those of a batch share their clock."""
    alike = experiment.sets_alike_in(clocks)
    return [some for x in alike for some in np.array_split(x, -(-len(x) // CHANNELS_AT_ONCE))]


def _fit_some(grid: Grid, sums: list[Sums]) -> _Fitted:
    data, jackknife = correlations_of(sums), Jackknife.of(sums, grid.curves)
    precision = jackknife.precision(grid.curves)
    refined = refine(grid, data, precision, grid.best_windows(data, precision))
    deviations = jackknife.deviations(refined)
    return _Fitted(refined.windows, data, precision, refined.predicted, deviations)


def _joined(parts: list[_Fitted], order: NDArray[np.intp]) -> _Fitted:
    return _Fitted(
        pd.concat(each.windows for each in parts).iloc[order].reset_index(drop=True),
        Correlations.joined([each.data for each in parts]).of_rows(order),
        torch.cat([each.precision for each in parts])[order],
        torch.cat([each.predicted for each in parts])[order],
        np.concatenate([each.deviations for each in parts], axis=1)[:, order],
    )


def _judged(
    table: pd.DataFrame, grid: Grid, fitted: _Fitted, options: FitOptions, shortest_ms: float
) -> pd.DataFrame:
    """With each channel's ceiling, test and status."""
    data, precision, measured = fitted.data, fitted.precision, fitted.data.has_ceiling().numpy()
    by_duration = pd.DataFrame(measured.T).groupby([each.duration for each in grid.curves]).any()
    faults = {
        "no_data": ~data.observed.any(1).numpy(),
        "no_ceiling": by_duration.sum().to_numpy() < 2,
    }
    random = np.array([curve.natural is None for curve in grid.curves])
    ceilings = np.ma.array(data.mean_ceilings().numpy(), mask=~measured)
    ceiling = ceilings[:, random if random.any() else ~random].mean(1).filled(np.nan)

    p, rows = np.full(len(table), np.nan), np.flatnonzero(~faults["no_ceiling"])
    if options.resamples and len(rows):
        rng = np.random.default_rng(options.seed)
        p[rows] = significance(grid, data.of_rows(rows), precision[rows], options.resamples, rng)
    elif options.resamples:
        log.info("Nothing is resampled, since no channel has a noise ceiling.")
    table = table.assign(ceiling=ceiling, p=p, p_adjusted=false_discovery_rate(p))
    early = responds_early(grid, data, precision) & options.causal
    return with_status(table, grid, shortest_ms, faults, early)
