"""The result of `fit_recordings` and of `fit_windows`."""

import numpy as np
import pandas as pd
import xarray as xr

from earspan.errors import EarspanError
from earspan.results.result import Result, milliseconds, number
from earspan.stats.ranks import median, quantiles

COLUMNS = [
    *("group", "channel", "name"),
    *("width_ms", "width_low_ms", "width_high_ms"),
    *("center_ms", "center_low_ms", "center_high_ms"),
    *("status", "p", "ceiling", "shape", "shift_ms", "boundary"),
]
SIGNIFICANT = 0.05
# The published 100 widths from 1/32 to 1 s, continued at their spacing to 16 ms and 1.4 s.
WIDTHS = 2 ** (-5 + np.arange(-20, 110) * 5 / 99)
BOUNDS = (1000 * float(WIDTHS[0]), 1000 * float(WIDTHS[-1]))


class WidthsResult(Result):
    """The widths and centres of fitted Gamma windows. A model's groups are its layers."""

    kind, rows_file = "widths", "widths.csv"

    @property
    def bounds(self) -> tuple[float, float]:
        """The range of widths, in ms, that could be measured."""
        return float(self.dataset.shortest_ms), BOUNDS[1]

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each channel. Rely on a width only where the status is ok."""
        return self.table()

    def ranked(self) -> pd.DataFrame:
        """The rows that count in medians. Widths at an end of the grid are -inf or inf."""
        table = self.table().query("status in ['ok', 'below_range', 'above_range']")
        outside = table.status.map({"below_range": -np.inf, "above_range": np.inf}).astype(float)
        return table.assign(width_ms=outside.fillna(table.width_ms))

    def summary(self) -> pd.DataFrame:
        """A row for each group, with medians over the channels that have a window."""
        ranked, rows = self.ranked(), []
        for group, channels in self.table().groupby("group", sort=False):
            fitted = ranked[ranked.group == group]
            widths = quantiles(fitted.width_ms.to_numpy(), [0.5, 0.25, 0.75])
            center = median(fitted.center_ms.to_numpy())
            rows.append((group, len(channels), len(fitted), *widths, center))
        names = ["group", "channels", "fitted", "width_ms", "q1_ms", "q3_ms", "center_ms"]
        return pd.DataFrame(rows, columns=names)

    def curves(self, row: int) -> xr.Dataset:
        """A row's `correlation`, `noise_ceiling` and `fit`, along points of `duration` and `lag`.

        A model's fit keeps these for one unit of each layer.
        """
        if row not in self.dataset.curve:
            raise EarspanError(f"Row {row} has no curves. `result.dataset.curve` lists those kept.")
        return self.dataset[["correlation", "noise_ceiling", "fit"]].sel(curve=row)

    def finding(self) -> str:
        ranked, count = self.ranked(), self.dataset.sizes["row"]
        if ranked.empty:
            return "No channel has a window: the table gives their statuses."
        width, center = (median(ranked[name].to_numpy()) for name in ("width_ms", "center_ms"))
        return (
            f"{len(ranked):,} of {count:,} channels have a window. Its median width is "
            f"{milliseconds(width, self.bounds)} ms, and its median centre {center:z.0f} ms "
            "in the past."
        )

    def describe(self) -> str:
        durations = 1000 * np.unique(self.dataset.duration)
        return (
            f"Gamma windows fitted to {self.dataset.source}, from {len(durations)} durations of "
            f"{durations[0]:.0f} to {durations[-1]:.0f} ms."
        )

    def readable_tables(self) -> list[pd.DataFrame]:
        not_ok, rows = self.table().query("status != 'ok'"), []
        for group in self.summary().to_dict("records"):
            statuses = not_ok.status[not_ok.group == group["group"]].value_counts()
            quartiles = [milliseconds(group[name], self.bounds) for name in ("q1_ms", "q3_ms")]
            rows.append(
                {
                    "group": group["group"],
                    "channels": group["channels"],
                    "width (ms)": milliseconds(group["width_ms"], self.bounds),
                    "quartiles": " to ".join(quartiles),
                    "centre (ms)": number(group["center_ms"], "z.0f"),
                    "not ok": ", ".join(f"{count} {status}" for status, count in statuses.items()),
                }
            )
        return [pd.DataFrame(rows)]
