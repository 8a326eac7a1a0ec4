"""A model's correlation curves, in the form that a fit takes."""

import numpy as np
import torch
import xarray as xr
from numpy.typing import NDArray

from earspan.analyses.neural.curves import Correlations, Curve

LAG_STEP = 0.01  # seconds. Finer frames are thinned to about this
LAGS_AROUND_SEGMENT = 0.95  # seconds


def shared_curves(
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


def unit_correlations(layers: list[xr.DataArray], curves: list[Curve]) -> Correlations:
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
