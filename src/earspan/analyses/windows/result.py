"""The result of `measure_windows`: tables, curves, figures and files."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from earspan.analyses.windows import reach, tables
from earspan.analyses.windows.adaptation import adaptation, adaptation_index
from earspan.analyses.windows.estimate import STATUSES, Peaks, estimate_windows
from earspan.analyses.windows.options import THRESHOLD
from earspan.errors import EarspanError
from earspan.results.result import Result
from earspan.stats.ranks import median, quantiles, rank_sum

COLUMNS = ["layer", "unit", "stretch", "window_ms", "low_ms", "high_ms", "status", "plateau"]
ADAPTATION = ["adaptation", "adaptation_low", "adaptation_high"]
COLUMNS += [*ADAPTATION, *reach.COLUMNS]
PEAK_DIMENSIONS = {
    "peak": ("duration", "channel"),
    "deviation": ("group", "duration", "channel"),
    "events": ("duration", "channel"),
    "at_edge": ("duration", "channel"),
    "constant": ("channel",),
    "not_finite": ("channel",),
    "delayed": ("channel",),
    "lag_step": ("channel",),
}


class WindowsResult(Result):
    """Integration windows, with the correlation curves that they come from."""

    kind, rows_file = "windows", "windows.csv"

    @classmethod
    def opened(cls, dataset: xr.Dataset) -> "WindowsResult":
        """A file from before reach was measured has the curves that it follows from."""
        return cls(dataset if "past_ms" in dataset else reach.with_reach(dataset))

    @property
    def layers(self) -> list[str]:
        return list(dict.fromkeys(self.dataset.layer.values.tolist()))

    @property
    def bounds(self) -> tuple[float, float]:
        """The shortest and the longest duration, in ms."""
        shortest, longest = 1000 * self.dataset.duration.values[[0, -1]]
        return float(shortest), float(longest)

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each layer, unit and stretch factor."""
        table = self.dataset[COLUMNS[3:]].to_dataframe(dim_order=["stretch", "channel"])
        return table.reset_index()[COLUMNS]

    def ranked(self) -> pd.DataFrame:
        """The same table, with values for units out of range, so that they count in medians.

        Their windows are -inf or inf. If one of a unit's two windows is out of range, its
        adaptation is worked out with that window at the end of the range.
        """
        table, factors = self.to_dataframe(), self.dataset.stretch.values[1:, None]
        outside = table.status.map({"below_range": -np.inf, "above_range": np.inf})
        table["window_ms"] = table.window_ms.fillna(outside.astype(float))
        windows = table.window_ms.to_numpy().reshape(len(factors) + 1, -1)
        capped = windows.clip(*self.bounds)
        indices = adaptation_index(capped[1:], capped[0], stretch=factors)
        indices[np.isinf(windows[1:]) & np.isinf(windows[0])] = np.nan
        table.loc[table.stretch != 1, "adaptation"] = indices.ravel()
        return table

    def summary(self) -> pd.DataFrame:
        """A row for each layer and stretch factor, with medians over units and counts by status.

        Units out of range count as such, since dropping them would bias a median.
        """
        rows = []
        for (layer, stretch), units in self.ranked().groupby(["layer", "stretch"], sort=False):
            q1, middle, q3 = quantiles(units.window_ms.dropna().to_numpy(), [0.25, 0.5, 0.75])
            widths = (units.high_ms - units.low_ms) / 2 / units.window_ms
            medians = {
                "half_width": widths,
                "plateau": units.plateau,
                "adaptation": units.adaptation,
            }
            rows.append(
                {"layer": layer, "stretch": stretch, "units": len(units)}
                | {"median_ms": middle, "q1_ms": q1, "q3_ms": q3}
                | {name: median(values.to_numpy()) for name, values in medians.items()}
                | {status: int((units.status == status).sum()) for status in STATUSES}
                | _median_reach(units)
            )
        return pd.DataFrame(rows)

    def stretch_tests(self) -> pd.DataFrame:
        """Rank-sum tests of adaptation to stretched against compressed speech, by layer.

        `effect` is Cliff's delta, which is positive where stretching gives more adaptation.
        """
        factors = self.dataset.stretch.values
        indices = self.ranked().groupby(["layer", "stretch"]).adaptation
        rows = []
        for slow, fast, layer in product(factors[factors > 1], factors[factors < 1], self.layers):
            pair = (indices.get_group((layer, each)).to_numpy() for each in (fast, slow))
            rows.append((layer, slow, fast, *rank_sum(*pair)))
        return pd.DataFrame(rows, columns=["layer", "stretched", "compressed", "p", "effect"])

    def curves(self, layer: str) -> xr.DataArray:
        """A layer's cross-context correlations, [stretch, duration, lag, unit].

        Lag is the frame's time stamp less the segment's onset, in seconds.
        """
        if layer not in self.layers:
            raise EarspanError(f"There is no layer '{layer}' among {', '.join(self.layers)}.")
        index = self.layers.index(layer)
        names = {f"lag_{index}": "lag", f"unit_{index}": "unit"}
        return self.dataset[f"correlation_{index}"].rename(names).rename("correlation")

    def at_threshold(self, threshold: float) -> "WindowsResult":
        """The windows at another correlation, from the same run."""
        THRESHOLD.checked("threshold", threshold)
        return type(self)(with_windows(self.dataset, threshold))

    def finding(self) -> str:
        return tables.finding(self)

    def describe(self) -> str:
        return tables.describe(self)

    def readable_tables(self) -> list[pd.DataFrame]:
        stretched = self.dataset.sizes["stretch"] > 1
        adaptation = [tables.adaptation_table(self)] if stretched else []
        return [tables.windows_table(self), *adaptation, tables.reach_table(self)]


def _median_reach(units: pd.DataFrame) -> dict[str, Any]:
    """Units without a plateau reach further than the rest, and count as inf."""
    lacking = units.reach_status == "no_plateau"
    ranked = units[["past_ms", "future_ms"]].mask(lacking, np.inf, axis=0)
    medians = {str(name): median(values.to_numpy()) for name, values in ranked.items()}
    return medians | {"no_plateau": int(lacking.sum())}


def with_windows(dataset: xr.Dataset, threshold: float) -> xr.Dataset:
    """The dataset with the table's columns worked out at `threshold`."""
    estimates = [
        estimate_windows(
            Peaks(
                dataset.duration.values,
                dataset.segments.values,
                **{name: dataset[name].values[index] for name in PEAK_DIMENSIONS},
            ),
            threshold,
            pooled=bool(dataset.attrs["pooled"]),
        )
        for index in range(dataset.sizes["stretch"])
    ]
    measured = ~(dataset.constant | dataset.not_finite).values
    columns: dict[str, Any] = {
        "window_ms": [1000 * each.window for each in estimates],
        "low_ms": [1000 * each.low for each in estimates],
        "high_ms": [1000 * each.high for each in estimates],
        "status": [each.status for each in estimates],
        "plateau": np.where(measured, dataset.peak.values[:, -1].astype(float), np.nan),
    }
    indices = [
        adaptation(each, estimates[0], stretch=factor)
        for each, factor in zip(estimates, dataset.stretch.values, strict=True)
    ]
    columns |= dict(zip(ADAPTATION, zip(*indices, strict=True), strict=True))
    return dataset.assign(
        {name: (("stretch", "channel"), np.array(values)) for name, values in columns.items()}
    ).assign_attrs(threshold=float(threshold))
