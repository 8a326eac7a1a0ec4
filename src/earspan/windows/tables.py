"""A windows result in words and in a table for people to read."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from earspan.windows.estimate import STATUSES

if TYPE_CHECKING:
    from earspan.windows.result import WindowsResult


def describe(result: "WindowsResult") -> str:
    data = result.dataset
    fewest, most = int(data.segments.min()), int(data.segments.max())
    return (
        f"Integration windows of {data.attrs['model']} at a correlation of {data.threshold:g}, on "
        f"{data.attrs['audio']} ({data.audio_seconds / 60:.1f} min, at {data.sample_rate:,} Hz): "
        f"{data.sizes['duration']} durations from {1000 * data.duration[0]:.0f} to "
        f"{1000 * data.duration[-1]:.0f} ms, with {fewest:,} to {most:,} segments each."
    )


def summary_table(result: "WindowsResult") -> pd.DataFrame:
    summary = result.summary()
    shortest, longest = 1000 * result.dataset.duration.values[[0, -1]]

    def milliseconds(value: float) -> str:
        bounds = {-np.inf: f"<{shortest:.0f}", np.inf: f">{longest:.0f}"}
        return bounds.get(value) or _number(value, ".0f")

    return pd.DataFrame(
        {
            "layer": row["layer"],
            "units": row["units"],
            "median (ms)": milliseconds(row["median_ms"]),
            "quartiles": f"{milliseconds(row['q1_ms'])} to {milliseconds(row['q3_ms'])}",
            "interval": _number(row["half_width"], ".0%", "±"),
            "plateau": _number(row["plateau"], ".2f"),
            "not ok": ", ".join(f"{row[each]} {each}" for each in STATUSES[1:] if row[each]),
        }
        for row in summary.to_dict("records")
    )


def _number(value: float, form: str, prefix: str = "") -> str:
    if np.isfinite(value):
        return f"{prefix}{value:{form}}"
    return "-" if np.isnan(value) else "open"
