"""A windows result in words and in tables for people to read."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from earspan.analyses.windows.dataset import DIRECTIONS, carried_by_few
from earspan.results.result import SIGNIFICANT, milliseconds, number, p_value, with_interval
from earspan.stats.windows import STATUSES

Bounds = tuple[float, float]
Row = dict[Hashable, Any]


def describe(data: xr.Dataset) -> str:
    fewest, most = int(data.segments.min()), int(data.segments.max())
    return (
        f"Integration windows of {data.attrs['model']} at a correlation of {data.threshold:g}, on "
        f"{data.attrs['audio']} ({data.audio_seconds / 60:.1f} min, at {data.sample_rate:,} Hz): "
        f"{data.sizes['duration']} durations from {1000 * data.duration[0]:.0f} to "
        f"{1000 * data.duration[-1]:.0f} ms, with {fewest:,} to {most:,} segments each. In "
        "brackets are the 95% intervals of the layers' medians."
    )


def finding(summary: pd.DataFrame, stretch_tests: pd.DataFrame, bounds: Bounds) -> str:
    summary = summary[~summary.layer.str.endswith(DIRECTIONS)].dropna(subset="median_ms")
    natural = summary[summary.stretch == 1].to_dict("records")
    if not natural:
        return "No unit has a window: the table gives their statuses."
    ends = [natural[index] for index in sorted({0, len(natural) - 1})]
    places = [f"{_window(row, bounds, ' ms')} in {row['layer']}" for row in ends]
    sentence = f"The median unit integrates {' and '.join(places)}"
    adapted = summary[summary.layer == ends[-1]["layer"]].dropna(subset="adaptation")
    if len(adapted):
        last = adapted.to_dict("records")[-1]
        sentence += (
            f", where its adaptation index at a stretch of {last['stretch']:g} is "
            f"{_adaptation(last)}; 0 follows the clock, and 1 the speech"
        )
    differing = stretch_tests[stretch_tests.p_adjusted < SIGNIFICANT].layer.unique()
    if len(differing):
        sentence += f". Stretched and compressed speech differ in {', '.join(differing)}"
    return f"{sentence}."


def tables(
    summary: pd.DataFrame, stretch_tests: pd.DataFrame, bounds: Bounds
) -> list[pd.DataFrame]:
    natural = summary[summary.stretch == 1].to_dict("records")
    carried = [r for r in natural if carried_by_few(r["outlier_frames"], r["outlier_variance"])]
    found = [
        pd.DataFrame(_windows_row(row, bounds) for row in natural),
        pd.DataFrame(_outlier_row(r, bounds) for r in carried),
        _adaptation_table(summary[summary.stretch != 1], bounds),
        pd.DataFrame(map(_test_row, stretch_tests.to_dict("records"))),
        pd.DataFrame(_reach_row(row, bounds) for row in natural),
    ]
    return [table for table in found if len(table)]


def spectra(summary: pd.DataFrame, units: pd.DataFrame, bounds: Bounds) -> list[pd.DataFrame]:
    """A table of the layers that have directions, if any do."""
    natural, rows = units[units.stretch == 1], []
    for layer in summary[summary.stretch == 1].to_dict("records"):
        directions = natural[natural.layer == layer["layer"] + DIRECTIONS]
        # They were learned in an order, but one that is merely late comes too far down it.
        directions = directions.dropna(subset="window_ms").sort_values("window_ms", kind="stable")
        directions = directions.assign(low_ms=directions.low_ms.replace(0, -np.inf))
        if len(directions):
            row = {"layer": layer["layer"], "as a whole (ms)": _window(layer, bounds, name="whole")}
            for name, place in {"fastest": 0, "slowest": -1}.items():
                ends = directions.iloc[place][["window_ms", "low_ms", "high_ms"]]
                shown = with_interval(*ends, form=lambda ms: milliseconds(ms, bounds))
                row[f"{name} direction (ms)"] = shown
            rows.append(row)
    return [pd.DataFrame(rows)] if rows else []


def _window(row: Row, bounds: Bounds, unit: str = "", name: str = "median") -> str:
    ends = (row[f"{name}{end}_ms"] for end in ("", "_low", "_high"))
    return with_interval(*ends, form=lambda ms: milliseconds(ms, bounds), unit=unit)


def _adaptation(row: Row) -> str:
    ends = (row[f"adaptation{end}"] for end in ("", "_low", "_high"))
    return with_interval(*ends, form=lambda index: number(index, "z.2f"))


def _windows_row(row: Row, bounds: Bounds) -> dict[str, Any]:
    return {
        "layer": row["layer"],
        "units": row["units"],
        "median window (ms)": _window(row, bounds),
        "quartiles": " to ".join(milliseconds(row[name], bounds) for name in ("q1_ms", "q3_ms")),
        "one unit's interval": number(row["half_width"], ".0%", "±").replace("±inf%", "open"),
        "plateau": number(row["plateau"], ".2f"),
        "not ok": ", ".join(f"{row[each]} {each}" for each in STATUSES[1:] if row[each]),
    }


def _outlier_row(row: Row, bounds: Bounds) -> dict[str, Any]:
    return {
        "layer": row["layer"],
        "outlying frames": f"{row['outlier_frames']:.1%}",
        "their variance": f"{row['outlier_variance']:.0%}",
        "median (ms)": _window(row, bounds),
        "without them (ms)": _window(row, bounds, name="trimmed"),
    }


def _adaptation_table(stretched: pd.DataFrame, bounds: Bounds) -> pd.DataFrame:
    columns = {"layer": stretched.layer.unique().tolist()}
    for factor, table in stretched.groupby("stretch"):
        rows = table.to_dict("records")
        columns[f"window at stretch {factor:g} (ms)"] = [_window(row, bounds) for row in rows]
        columns[f"adaptation at {factor:g}"] = [_adaptation(row) for row in rows]
    return pd.DataFrame(columns)


def _test_row(test: Row) -> dict[str, Any]:
    ends = test["difference"], test["low"], test["high"]
    return {
        "layer": test["layer"],
        "adaptation at stretch": f"{test['stretched']:g} against {test['compressed']:g}",
        "difference": with_interval(*ends, form=lambda index: number(index, "+z.2f")),
        "adjusted p": p_value(test["p_adjusted"]),
    }


def _reach_row(row: Row, bounds: Bounds) -> dict[str, Any]:
    def reach(side: str) -> str:
        ends = [row[f"{side}{end}_ms"] for end in ("", "_low", "_high")]
        shown = with_interval(*ends, form=lambda ms: number(ms, "z.0f").replace("inf", "more"))
        return shown if np.isfinite(ends[0]) else "-"

    return {
        "layer": row["layer"],
        "past reach (ms)": reach("past"),
        "future reach (ms)": reach("future"),
        f"units with no plateau by {bounds[1]:.0f} ms": row["no_plateau"],
    }
