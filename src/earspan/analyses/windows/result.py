"""The result of `measure_windows`: tables, curves and tests."""

from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import safetensors.numpy
import xarray as xr
from numpy.typing import NDArray

from earspan.analyses.windows import wording
from earspan.analyses.windows.dataset import (
    ADAPTATION_COLUMNS,
    DIRECTIONS,
    REACH_COLUMNS,
    WHOLE,
    estimates,
    with_reach,
    with_windows,
)
from earspan.analyses.windows.layers import LayerMedians, layer_medians
from earspan.analyses.windows.options import THRESHOLD
from earspan.errors import EarspanError, check_number
from earspan.registry import ANALYSES, load
from earspan.results.result import Result
from earspan.stats.adaptation import ranked_index, yoking_index
from earspan.stats.medians import Difference, Median, difference, holm
from earspan.stats.ranks import median, quantiles, rank_sum
from earspan.stats.windows import STATUSES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLUMNS = ["layer", "unit", "stretch", "window_ms", "low_ms", "high_ms", "status", "plateau"]
COLUMNS += [*ADAPTATION_COLUMNS, *REACH_COLUMNS, "reach_status"]


class WindowsResult(Result):
    """Integration windows, with the correlation curves that they come from."""

    kind, rows_file = "windows", "windows.csv"

    @classmethod
    def opened(cls, dataset: xr.Dataset) -> "WindowsResult":
        """A file from before reach was measured has the curves that it follows from."""
        return cls(dataset if "past_ms" in dataset else with_reach(dataset))

    @property
    def layers(self) -> list[str]:
        return list(dict.fromkeys(self.dataset.layer.values.tolist()))

    @property
    def bounds(self) -> tuple[float, float]:
        """The shortest and the longest duration, in ms."""
        shortest, longest = 1000 * self.dataset.duration.values[[0, -1]]
        return float(shortest), float(longest)

    @cached_property
    def layer_medians(self) -> dict[tuple[str, float], LayerMedians]:
        return layer_medians(self.dataset)

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each layer, unit and stretch factor."""
        table = self.dataset[COLUMNS[3:]].to_dataframe(dim_order=["stretch", "channel"])
        return _with_yoking(table.reset_index()[COLUMNS])

    def ranked(self) -> pd.DataFrame:
        """The same table, with values for units out of range, so that they count in medians.

        Their windows are -inf or inf. If one of a unit's two windows is out of range, its
        adaptation is worked out with that window at the end of the range.
        """
        table, factors = self.to_dataframe(), self.dataset.stretch.values[1:, None]
        outside = table.status.map({"below_range": -np.inf, "above_range": np.inf})
        table["window_ms"] = table.window_ms.fillna(outside.astype(float))
        windows = table.window_ms.to_numpy().reshape(len(factors) + 1, -1)
        indices = ranked_index(windows[1:], windows[0], stretch=factors, bounds=self.bounds)
        table.loc[table.stretch != 1, "adaptation"] = indices.ravel()
        return _with_yoking(table)

    def summary(self) -> pd.DataFrame:
        """A row for each layer and stretch factor: medians over units, and counts by status.

        Units out of range count as such, since dropping them would bias a median. Each median has
        a 95% interval that allows for the noise that the units share. `whole_ms` is the window
        of all the layer's units as one vector, which no rotation of them changes.
        """
        groups = self.ranked().groupby(["layer", "stretch"], sort=False)
        table = _with_yoking(pd.DataFrame(self._summary_row(units) for _, units in groups))
        return table.assign(**self._whole_windows())

    def stretch_tests(self, *, as_published: bool = False) -> pd.DataFrame:
        """Each layer's median adaptation to stretched speech, tested against that to compressed.

        `difference` is stretched less compressed, with its 95% interval from `low` to `high`, and
        `p_adjusted` is Holm's over the table. `effect` is Cliff's delta. With `as_published`, `p`
        is from the paper's rank-sum test, which takes units to be independent.
        """
        factors = self.dataset.stretch.values
        indices = self.ranked().groupby(["layer", "stretch"]).adaptation
        rows = []
        for slow, fast, layer in product(factors[factors > 1], factors[factors < 1], self.layers):
            ranks = rank_sum(*(indices.get_group((layer, x)).to_numpy() for x in (fast, slow)))
            first, second = (self.layer_medians[layer, x].adaptation for x in (fast, slow))
            assert first
            assert second
            *interval, p = difference(first, second)
            rows.append(
                (layer, slow, fast, ranks.p if as_published else p, ranks.effect, *interval)
            )
        columns = ["layer", "stretched", "compressed", "p", "effect", *Difference._fields[:3]]
        table = pd.DataFrame(rows, columns=columns)
        return table.assign(p_adjusted=holm(table.p.to_numpy(float)))

    def curves(self, layer: str) -> xr.DataArray:
        """A layer's cross-context correlations, [stretch, duration, lag, unit].

        Lag is the frame's time stamp less the segment's onset, in seconds.
        """
        if layer not in self.layers:
            raise EarspanError(f"There is no layer '{layer}' among {', '.join(self.layers)}.")
        index = self.layers.index(layer)
        names = {f"lag_{index}": "lag", f"unit_{index}": "unit"}
        return self.dataset[f"correlation_{index}"].rename(names).rename("correlation")

    def plot_unit(self, layer: str, unit: int, *, stretch: float = 1.0) -> "Figure":
        """One unit's correlation curves at every duration, and the peaks that give its window."""
        check_number("unit", unit, 0, self.curves(layer).sizes["unit"] - 1, whole=True)
        if stretch not in (factors := self.dataset.stretch.values.tolist()):
            raise EarspanError(f"stretch must be one of this run's, {factors}, not {stretch}.")
        return load(ANALYSES[self.kind].figures).plot_unit(self, layer, unit, stretch)

    def directions(self, layer: str) -> NDArray[np.float32]:
        """A layer's directions [unit, direction], from a run with `directions`, fastest first.

        They are what `with_readout` takes. Each has a length of 1, and its sign means nothing.
        """
        layer = layer.removesuffix(DIRECTIONS)
        if layer + DIRECTIONS not in self.layers:
            raise EarspanError(
                f"This run has no directions of '{layer}'. They need directions=True, and a layer "
                "of 2 to 4,096 units that are not codes."
            )
        return self.dataset[f"directions_{self.layers.index(layer)}"].values

    def other_files(self) -> dict[str, bytes | None]:
        variables = {x: self.dataset.get(f"directions_{i}") for i, x in enumerate(self.layers)}
        found = {name: each.values.copy() for name, each in variables.items() if each is not None}
        return {"directions.safetensors": safetensors.numpy.save(found) if found else None}

    def at_threshold(self, threshold: float) -> Self:
        """The windows at another correlation, from the same run."""
        return type(self)(with_windows(self.dataset, THRESHOLD.checked("threshold", threshold)))

    def finding(self) -> str:
        return wording.finding(self.summary(), self.stretch_tests(), self.bounds)

    def describe(self) -> str:
        return wording.describe(self.dataset)

    def readable_tables(self) -> list[pd.DataFrame]:
        tables = wording.tables(self.summary(), self.stretch_tests(), self.bounds)
        return [
            *tables[:1],
            *wording.spectra(self.summary(), self.ranked(), self.bounds),
            *tables[1:],
        ]

    def _whole_windows(self) -> dict[str, Any]:
        """Columns in the summary's order. A file from before they were measured has NaN."""
        columns = {"whole_ms": "ranked", "whole_low_ms": "low", "whole_high_ms": "high"}
        if f"{WHOLE}peak" not in self.dataset:
            return dict.fromkeys(columns, np.nan)
        by_stretch = estimates(self.dataset, float(self.dataset.threshold), WHOLE)
        return {
            name: 1000 * np.concatenate([getattr(each, field) for each in by_stretch])
            for name, field in columns.items()
        }

    def _summary_row(self, units: pd.DataFrame) -> dict[str, Any]:
        layer, stretch = units.layer.iloc[0], units.stretch.iloc[0]
        medians = self.layer_medians[layer, stretch]
        q1, middle, q3 = quantiles(units.window_ms.dropna().to_numpy(), [0.25, 0.5, 0.75])
        half_widths = (units.high_ms - units.low_ms) / 2 / units.window_ms
        data = self.dataset.sel(stretch=stretch)
        outliers = {
            name: float(data[name][self.layers.index(layer)]) if name in data else np.nan
            for name in ("outlier_frames", "outlier_variance")
        }
        return {
            "layer": layer,
            "stretch": stretch,
            "units": len(units),
            "median_ms": middle,
            "q1_ms": q1,
            "q3_ms": q3,
            "half_width": median(half_widths.to_numpy()),
            "plateau": median(units.plateau.to_numpy()),
            "adaptation": median(units.adaptation.to_numpy()),
            **{status: int((units.status == status).sum()) for status in STATUSES},
            "past_ms": medians.past.value,
            "future_ms": medians.future.value,
            "no_plateau": int((units.reach_status == "no_plateau").sum()),
            **_ends("median_{}_ms", medians.window),
            **_ends("adaptation_{}", medians.adaptation),
            **_ends("past_{}_ms", medians.past),
            **_ends("future_{}_ms", medians.future),
            **outliers,
            "trimmed_ms": medians.trimmed.value if medians.trimmed else np.nan,
            **_ends("trimmed_{}_ms", medians.trimmed),
        }


def _with_yoking(table: pd.DataFrame) -> pd.DataFrame:
    """The index that recordings have, beside the adaptation index and its interval."""
    stretch, ends = table.stretch.to_numpy(), ("", "_low", "_high")
    indices = {end: table[f"adaptation{end}"].to_numpy(float) for end in ends}
    return table.assign(
        **{f"yoking{end}": yoking_index(x, stretch=stretch) for end, x in indices.items()}
    )


def _ends(name: str, of: Median | None) -> dict[str, float]:
    """The two columns of an interval, named by putting "low" and "high" into `name`."""
    _, low, high = of.interval() if of else (np.nan,) * 3
    return {name.format("low"): low, name.format("high"): high}
