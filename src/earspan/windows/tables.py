"""A windows result in words and in a table for people to read."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from earspan.results import number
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


def windows_table(result: "WindowsResult") -> pd.DataFrame:
    def shown(value: float) -> str:
        return milliseconds(value, result.bounds)

    return pd.DataFrame(
        {
            "layer": row["layer"],
            "units": row["units"],
            "median (ms)": shown(row["median_ms"]),
            "quartiles": f"{shown(row['q1_ms'])} to {shown(row['q3_ms'])}",
            "interval": number(row["half_width"], ".0%", "±").replace("±inf%", "open"),
            "plateau": number(row["plateau"], ".2f"),
            "not ok": ", ".join(f"{row[each]} {each}" for each in STATUSES[1:] if row[each]),
        }
        for row in result.summary().query("stretch == 1").to_dict("records")
    )


def adaptation_table(result: "WindowsResult") -> pd.DataFrame:
    columns = {"layer": result.layers}
    for factor, rows in result.summary().query("stretch != 1").groupby("stretch"):
        columns[f"ms at {factor:g}"] = [milliseconds(ms, result.bounds) for ms in rows.median_ms]
        columns[f"adaptation at {factor:g}"] = [number(each, ".2f") for each in rows.adaptation]
    for (slow, fast), rows in result.stretch_tests().groupby(["stretched", "compressed"]):
        columns[f"p, {slow:g} against {fast:g}"] = [number(p, ".1g") for p in rows.p]
    return pd.DataFrame(columns)


def milliseconds(value: float, bounds: tuple[float, float]) -> str:
    outside = {-np.inf: f"<{bounds[0]:.0f}", np.inf: f">{bounds[1]:.0f}"}
    return outside.get(value) or number(value, ".0f")
