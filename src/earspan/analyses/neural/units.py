"""`fit_windows`: the same Gamma windows, fitted to a model's correlation curves."""

import json

import numpy as np
import pandas as pd
import torch
import xarray as xr
from numpy.typing import NDArray

from earspan.analyses.neural.curves import Correlations, Curve
from earspan.analyses.neural.grid import ALL_SHIFTS, Grid
from earspan.analyses.neural.result import BOUNDS, WidthsResult
from earspan.analyses.neural.tables import Fit, kept_curves, result_of, with_status
from earspan.analyses.windows.result import WindowsResult
from earspan.errors import EarspanError

UNIT_FAULTS = ("constant", "sparse", "delayed", "not_finite")
LAG_STEP = 0.01  # seconds. Finer frames are thinned to about this
LAGS_AROUND_SEGMENT = 0.95  # seconds


def fit_windows(result: WindowsResult) -> WidthsResult:
    """Fit the same Gamma windows to a model's units, from a result of `measure_windows`.

    Windows may reach into the future. A model has no noise, so the ceiling is 1 and there is
    no test and no interval. A run with `stretch` also gives each unit's yoking.
    """
    if not isinstance(result, WindowsResult):
        raise EarspanError("fit_windows takes a result of measure_windows.")
    dataset = result.dataset
    crossfade, units = json.loads(dataset.settings)["crossfade"], dataset.unit.values
    # The stretch factors share their points, and so the grid, which takes a while to prepare.
    layers = [result.curves(layer) for layer in result.layers]
    curves = _shared_curves(
        layers, dataset.duration.values, dataset.isel(stretch=0).segments.values
    )
    grid = Grid(curves, crossfade, ALL_SHIFTS)
    fits = {
        stretch: _fit(grid, [x.sel(stretch=stretch) for x in layers], dataset.sel(stretch=stretch))
        for stretch in dataset.stretch.values.tolist()
    }
    labels = {"group": dataset.layer.values, "channel": units, "name": units.astype(str)}
    facts = {
        "source": dataset.attrs["model"],
        "shortest_ms": BOUNDS[0],
        "settings": json.dumps({"causal": False, "resamples": 0}),
        "crossfade": crossfade,
    }
    return result_of(fits, pd.DataFrame(labels), result.notes, facts)


def _fit(grid: Grid, layers: list[xr.DataArray], dataset: xr.Dataset) -> Fit:
    """It keeps the curves of each layer's median unit."""
    data = _unit_correlations(layers, grid.curves)
    segments = torch.tensor([float(curve.segments) for curve in grid.curves])
    table = grid.best_windows(data, segments.expand(len(data.observed), -1)).assign(ceiling=1.0)
    by_layer = table.assign(layer=dataset.layer.values).sort_values("width_ms").groupby("layer")
    rows = np.sort([units.index[len(units) // 2] for _, units in by_layer])
    curves = kept_curves(grid, data.of_rows(rows), grid.predict(table.loc[rows]), rows)
    faults = {name: dataset.status.values == name for name in UNIT_FAULTS}
    return Fit(
        with_status(table, grid, BOUNDS[0], faults, np.zeros(len(table), bool)), None, curves
    )


def _shared_curves(
    layers: list[xr.DataArray], durations: NDArray[np.float64], segments: NDArray[np.int64]
) -> list[Curve]:
    """The points at which all layers are fitted: the lags of the one with the finest frames."""
    finest = min(layers, key=lambda layer: layer.frame_seconds)
    stride = max(int(round(LAG_STEP / finest.frame_seconds, 6)), 1)
    all_lags = finest.lag.values[::stride]
    curves = []
    for duration, count in zip(durations.tolist(), segments.tolist(), strict=True):
        near = (all_lags >= -LAGS_AROUND_SEGMENT) & (all_lags <= duration + LAGS_AROUND_SEGMENT)
        lags = all_lags[near]
        curves.append(Curve(duration, lags, count, phases=np.zeros(len(lags), np.int64)))
    return curves


def _unit_correlations(layers: list[xr.DataArray], curves: list[Curve]) -> Correlations:
    """A row for each unit of each layer [duration, lag, unit]. Every ceiling is 1."""
    observed = torch.from_numpy(np.concatenate([_at_points(layer, curves) for layer in layers]))
    return Correlations(observed, ceilings=[torch.ones(len(observed), 1)] * len(curves))


def _at_points(layer: xr.DataArray, curves: list[Curve]) -> NDArray[np.float32]:
    """A layer's correlations [unit, point], interpolated between its own lags."""
    parts = []
    for values, curve in zip(np.nan_to_num(layer.values), curves, strict=True):
        places = np.interp(curve.lags, layer.lag.values, np.arange(len(values)))
        before, fraction = places.astype(int), (places % 1).astype(np.float32)[:, None]
        after = np.minimum(before + 1, len(values) - 1)
        parts.append(values[before] * (1 - fraction) + values[after] * fraction)
    return np.concatenate(parts).T
