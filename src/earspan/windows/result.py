"""The result of `measure_windows`: tables, curves, figures and files."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from earspan.errors import EarspanError
from earspan.storage import StrPath, atomic, check_writable, write_table
from earspan.windows.estimate import STATUSES, Peaks, estimate_windows
from earspan.windows.settings import check_threshold

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
FILES = ("windows.csv", "result.nc")
COLUMNS = ["layer", "unit", "stretch", "window_ms", "low_ms", "high_ms", "status", "plateau"]
PEAK_DIMENSIONS = {
    "peak": ("duration", "channel"),
    "deviation": ("group", "duration", "channel"),
    "events": ("duration", "channel"),
    "at_edge": ("duration", "channel"),
    "constant": ("channel",),
    "not_finite": ("channel",),
    "delayed": ("channel",),
}


@dataclass(frozen=True, eq=False, repr=False)
class WindowsResult:
    """Integration windows, with the correlation curves that they come from."""

    dataset: xr.Dataset

    @property
    def layers(self) -> list[str]:
        return list(dict.fromkeys(self.dataset.layer.values.tolist()))

    @property
    def notes(self) -> list[str]:
        """What a reader must know before relying on the numbers."""
        return list(json.loads(self.dataset.attrs["notes"]))

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each layer, unit and stretch factor."""
        table = self.dataset[COLUMNS[3:]].to_dataframe(dim_order=["stretch", "channel"])
        return table.reset_index()[COLUMNS]

    def summary(self) -> pd.DataFrame:
        """A row for each layer: quartiles of its windows, and its units by status.

        Units out of range count as such. A quartile among them is -inf or inf.
        """
        rows = []
        for (layer, stretch), units in self.to_dataframe().groupby(["layer", "stretch"], sort=False):
            q1, median, q3 = quantiles(ranked_windows(units), [0.25, 0.5, 0.75])
            widths = ((units.high_ms - units.low_ms) / 2 / units.window_ms).dropna()
            rows.append(
                {"layer": layer, "stretch": stretch, "units": len(units)}
                | {"median_ms": median, "q1_ms": q1, "q3_ms": q3, "half_width": widths.median()}
                | {"plateau": units.plateau.dropna().median()}
                | {status: int((units.status == status).sum()) for status in STATUSES}
            )
        return pd.DataFrame(rows)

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
        check_threshold(threshold)
        return WindowsResult(with_windows(self.dataset, threshold))

    def plot(self) -> "Figure":
        """The distribution of windows in each layer."""
        from earspan.windows.figures import plot_windows

        return plot_windows(self)

    def save(self, folder: StrPath, *, overwrite: bool = False) -> None:
        """Write `result.nc` and `windows.csv`, whole or not at all."""
        paths = [Path(folder, name) for name in FILES]
        check_writable(paths, overwrite=overwrite)
        with atomic(*paths) as (table, data):
            write_table(self.to_dataframe(), table)
            self.dataset.to_netcdf(data, engine="h5netcdf")

    def __repr__(self) -> str:
        from earspan.windows.tables import describe, summary_table

        return "\n".join([describe(self), summary_table(self).to_string(index=False), *self.notes])


def load_result(path: StrPath) -> WindowsResult:
    """Open a saved result, by its folder or its `result.nc`."""
    file = Path(path, "result.nc") if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise EarspanError(f"There is no result at {file}.")
    try:
        dataset = xr.load_dataset(file, engine="h5netcdf", decode_timedelta=False)
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise EarspanError(f"{file} is damaged or is no earspan result: {error}") from error
    if dataset.attrs.get("kind") != "windows":
        raise EarspanError(f"{file} is no earspan result.")
    if dataset.attrs["format_version"] > FORMAT_VERSION:
        raise EarspanError(f"{file} was written by a later earspan. Upgrade to open it.")
    return WindowsResult(dataset)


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
    columns = {
        "window_ms": [1000 * each.window for each in estimates],
        "low_ms": [1000 * each.low for each in estimates],
        "high_ms": [1000 * each.high for each in estimates],
        "status": [each.status for each in estimates],
        "plateau": np.where(measured, dataset.peak.values[:, -1].astype(float), np.nan),
    }
    return dataset.assign(
        {name: (("stretch", "channel"), np.array(values)) for name, values in columns.items()}
    ).assign_attrs(threshold=float(threshold))


def ranked_windows(units: pd.DataFrame) -> np.ndarray:
    """The windows of a table in ms, with -inf and inf for those out of range."""
    outside = units.status.map({"below_range": -np.inf, "above_range": np.inf})
    return units.window_ms.fillna(outside.astype(float)).dropna().to_numpy()


def quantiles(values: np.ndarray, levels: list[float]) -> np.ndarray:
    """Linear quantiles that stay infinite where either neighbour is, and are NaN of nothing."""
    if not len(values):
        return np.full(len(levels), np.nan)
    lower, higher = (np.quantile(values, levels, method=each) for each in ("lower", "higher"))
    between = np.quantile(np.nan_to_num(values, posinf=0, neginf=0), levels)
    return np.where(np.isinf(higher), higher, np.where(np.isinf(lower), lower, between))
