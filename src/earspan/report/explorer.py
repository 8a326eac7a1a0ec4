"""Every unit's curves, packed small enough to go in the page."""

import base64
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from earspan.results.terms import TERMS
from earspan.stats.windows import STATUSES

if TYPE_CHECKING:
    from earspan.analyses.windows.result import WindowsResult

BYTES = 4_500_000  # which base64 makes 6 MB
CURVES, FEWEST_POINTS, MOST_POINTS = 3, 16, 120


def unit_curves(result: "WindowsResult") -> dict[str, Any]:
    """For natural speech: each unit's peaks, and its curves at durations near its layer's window.

    More units leave fewer lags for each, and past about 60,000 only every few units are kept.
    """
    data = result.dataset.isel(stretch=0)
    durations, fixed = data.duration.values, data.sizes["duration"] + 13
    points = int(
        np.clip((BYTES / data.sizes["channel"] - fixed) / CURVES, FEWEST_POINTS, MOST_POINTS)
    )
    every = -(-data.sizes["channel"] * (fixed + CURVES * points) // BYTES)
    medians = result.summary().query("stretch == 1").median_ms.fillna(np.inf).clip(*result.bounds)
    layers = []
    for layer, median in zip(result.layers, medians, strict=True):
        units, curves = np.flatnonzero(data.layer.values == layer)[::every], result.curves(layer)
        near = np.abs(np.log(1000 * durations[:, None] / median / [0.5, 1, 3])).argmin(0)
        shown = []
        for index in np.unique(near):
            values = curves.values[0, index][:, ::every]
            mean = np.nan_to_num(values.mean(1))
            inside = np.flatnonzero(mean >= 0.1 * mean.max()) if mean.max() > 0 else [0]
            margin = max((inside[-1] - inside[0]) // 3, 4)
            last = min(inside[-1] + margin, np.isfinite(values[:, 0]).sum() - 1)
            lags = np.unique(
                np.linspace(max(inside[0] - margin, 0), last, points).round().astype(int)
            )
            milliseconds = (1000 * curves.lag.values[lags]).round(1).tolist()
            shown.append(
                {"ms": 1000 * durations[index], "lags": milliseconds, "r": _bytes(values[lags].T)}
            )
        ends = np.stack(
            [data[name].values[units] for name in ("window_ms", "low_ms", "high_ms")], 1
        )
        statuses = (data.status.values[units, None] == STATUSES).argmax(1)
        layers.append(
            {
                "name": layer,
                "peaks": _bytes(data.peak.values[:, units].T),
                "windows": _packed(ends.astype("<f4")),
                "status": _packed(statuses.astype(np.uint8)),
                "curves": shown,
            }
        )
    return {
        "durations": (1000 * durations).round(2).tolist(),
        "threshold": float(data.threshold),
        "statuses": STATUSES,
        "meanings": {name: TERMS[name] for name in STATUSES[1:]},
        "every": every,
        "layers": layers,
    }


def durations_table(result: "WindowsResult") -> pd.DataFrame:
    data = result.dataset
    columns = {
        "duration (ms)": [f"{1000 * each:.4g}" for each in data.duration.values],
        "segments": data.segments.values,
        "times the audio was used": [f"{each:.2f}" for each in data.reuse.values],
    }
    return pd.DataFrame(columns)


def _bytes(correlations: NDArray[np.floating]) -> str:
    return _packed((127 * np.nan_to_num(correlations)).round().astype(np.int8))


def _packed(values: NDArray[Any]) -> str:
    return base64.b64encode(values.tobytes()).decode()
