"""A windows result in words and in a table for people to read."""

from typing import Any

import pandas as pd

from earspan.analyses.windows.estimate import STATUSES
from earspan.results.result import milliseconds, number


def describe(result: Any) -> str:
    data = result.dataset
    fewest, most = int(data.segments.min()), int(data.segments.max())
    return (
        f"Integration windows of {data.attrs['model']} at a correlation of {data.threshold:g}, on "
        f"{data.attrs['audio']} ({data.audio_seconds / 60:.1f} min, at {data.sample_rate:,} Hz): "
        f"{data.sizes['duration']} durations from {1000 * data.duration[0]:.0f} to "
        f"{1000 * data.duration[-1]:.0f} ms, with {fewest:,} to {most:,} segments each."
    )


def finding(result: Any) -> str:
    summary = result.summary().dropna(subset="median_ms")
    natural = summary[summary.stretch == 1]
    if natural.empty:
        return "No unit has a window: the table gives their statuses."
    ends = natural.iloc[sorted({0, len(natural) - 1})]
    places = [
        f"{milliseconds(ms, result.bounds)} ms in {layer}"
        for ms, layer in zip(ends.median_ms, ends.layer, strict=True)
    ]
    sentence = f"The median unit integrates {' and '.join(places)}"
    adapted = summary[summary.layer == ends.layer.iloc[-1]].dropna(subset="adaptation")
    if len(adapted):
        last = adapted.iloc[-1]
        sentence += (
            f", where its adaptation index at a stretch of {last.stretch:g} is "
            f"{last.adaptation:.2f} (0 follows the clock, and 1 the speech)"
        )
    return f"{sentence}."


def windows_table(result: Any) -> pd.DataFrame:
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


def reach_table(result: Any) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "layer": row["layer"],
            "past reach (ms)": number(row["past_ms"], "z.0f").replace("inf", "-"),
            "future reach (ms)": number(row["future_ms"], "z.0f").replace("inf", "-"),
            f"units with no plateau by {result.bounds[1]:.0f} ms": row["no_plateau"],
        }
        for row in result.summary().query("stretch == 1").to_dict("records")
    )


def adaptation_table(result: Any) -> pd.DataFrame:
    columns = {"layer": result.layers}
    for factor, rows in result.summary().query("stretch != 1").groupby("stretch"):
        columns[f"ms at {factor:g}"] = [milliseconds(ms, result.bounds) for ms in rows.median_ms]
        columns[f"adaptation at {factor:g}"] = [number(each, ".2f") for each in rows.adaptation]
    for (slow, fast), rows in result.stretch_tests().groupby(["stretched", "compressed"]):
        columns[f"p, {slow:g} against {fast:g}"] = [number(p, ".1g") for p in rows.p]
    return pd.DataFrame(columns)
