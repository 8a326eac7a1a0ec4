"""The result of `fit_recordings` and of `fit_windows`."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from earspan.analyses.neural.group_tests import WIDTH_ERROR, Group, width_difference, width_error
from earspan.errors import EarspanError
from earspan.results.result import Result, milliseconds, number, p_value, with_interval
from earspan.stats.medians import Difference, Median, holm
from earspan.stats.ranks import median, quantiles
from earspan.stats.subjects import channels_median

COLUMNS = [
    *("group", "channel", "name"),
    *("width_ms", "width_low_ms", "width_high_ms"),
    *("center_ms", "center_low_ms", "center_high_ms"),
    *("status", "p", "ceiling", "shape", "shift_ms", "boundary", "p_adjusted"),
]
# The published 100 widths from 1/32 to 1 s, continued at their spacing to 16 ms and 1.4 s.
WIDTHS = 2 ** (-5 + np.arange(-20, 110) * 5 / 99)
BOUNDS = (1000 * float(WIDTHS[0]), 1000 * float(WIDTHS[-1]))
SHORTEST_MS = 10.0  # to which a recording's window is refined


class WidthsResult(Result):
    """The widths and centres of fitted Gamma windows. A model's groups are its layers."""

    kind, rows_file = "widths", "widths.csv"
    more_tables = ("summary", "group_tests", "by_stretch")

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

    def by_stretch(self) -> pd.DataFrame:
        """The same table with a row for each channel at each `stretch`."""
        return (
            self.table("rate")
            if "rate_row" in self.dataset.dims
            else self.table().assign(stretch=1.0)
        )

    def summary(self) -> pd.DataFrame:
        """A row for each group, with medians over the channels that have a window.

        With several subjects, an interval is for their population. Otherwise it is for these
        channels.
        """
        ranked, rows = self.ranked(), []
        for group, channels in self.table().groupby("group", sort=False):
            fitted = ranked[ranked.group == group]
            width, q1, q3 = quantiles(fitted.width_ms.to_numpy(), [0.5, 0.25, 0.75])
            row = {"group": group, "channels": len(channels), "fitted": len(fitted)}
            row |= {"width_ms": width, "q1_ms": q1, "q3_ms": q3}
            row["center_ms"] = median(fitted.center_ms.to_numpy())
            row["width_low_ms"], row["width_high_ms"] = _exp(_ends(self._log_median(fitted)))
            if "yoking" in channels:
                row["yoking"] = median(channels.yoking.to_numpy())
                row["yoking_low"], row["yoking_high"] = _ends(self._yoking_median(channels))
            rows.append(row)
        return pd.DataFrame(rows)

    def group_tests(self) -> pd.DataFrame:
        """Each pair of groups' widths, tested with subjects as the unit of inference.

        `first_ms` and `second_ms` are geometric means of the subjects' medians. `difference` is
        the second less the first, with its 95% interval from `low` to `high`, and `p_adjusted` is
        Holm's over the table. Those are NaN unless both groups have two or more subjects.
        """
        rows = [
            (first, second, *width_difference(one, other), one.typical_ms, other.typical_ms)
            for (first, one), (second, other) in combinations(self.groups().items(), 2)
        ]
        columns = ["first", "second", *Difference._fields, "first_ms", "second_ms"]
        table = pd.DataFrame(rows, columns=columns)
        return table.assign(p_adjusted=holm(table.p.to_numpy(float)))

    def groups(self) -> dict[str, Group]:
        """What a test needs of each group that has windows."""
        found = {}
        for name, rows in self.ranked().groupby("group", sort=False):
            widths = rows.width_ms.clip(*self.bounds).set_axis(pd.Index(_subjects(rows)))
            measured = self._log_median(rows.assign(subject=""))
            error = float(measured.draws.std()) if measured else 0.0
            found[str(name)] = Group(widths, error if "rate" in self.dataset.attrs else np.nan)
        return found

    def curves(self, row: int, *, natural: bool = False) -> xr.Dataset:
        """A row's `correlation`, `noise_ceiling` and `fit`, along points of `duration` and `lag`.

        They compare two random contexts, or with `natural` a random and a natural one. A model's
        fit keeps them for one unit of each layer.
        """
        if row not in self.dataset.curve:
            raise EarspanError(f"Row {row} has no curves. `result.dataset.curve` lists those kept.")
        curves = self.dataset[["correlation", "noise_ceiling", "fit"]].sel(curve=row)
        kinds = curves.natural.values if "natural" in curves.coords else 0 * curves.lag.values
        return curves.isel(point=kinds == natural)

    def finding(self) -> str:
        ranked, count = self.ranked(), self.dataset.sizes["row"]
        if ranked.empty:
            return "No channel has a window: the table gives their statuses."
        width, center = (median(ranked[name].to_numpy()) for name in ("width_ms", "center_ms"))
        low, high = _exp(_ends(self._log_median(ranked)))
        outside = np.isinf(ranked.width_ms).sum()
        sentences = [
            f"{len(ranked):,} of {count:,} channels have a window"
            + (f", {outside:,} of them out of range" if outside else "")
            + f". The median width is {self._width(width, low, high, ' ms')}, and the median "
            f"centre {center:z.0f} ms in the past."
        ]
        if "yoking" in ranked and (table := self.table()).yoking.notna().any():
            index = _index(median(table.yoking.to_numpy()), *_ends(self._yoking_median(table)))
            sentences.append(
                f"Their median yoking is {index}, where 0 follows the clock and 1 the speech."
            )
        return " ".join(sentences)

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
            row = {
                "group": group["group"],
                "channels": group["channels"],
                "width (ms)": self._width(*(group[f"width{x}_ms"] for x in ("", "_low", "_high"))),
                "quartiles": " to ".join(quartiles),
                "centre (ms)": number(group["center_ms"], "z.0f"),
            }
            if "yoking" in group:
                row["yoking"] = _index(*(group[f"yoking{end}"] for end in ("", "_low", "_high")))
            row["not ok"] = ", ".join(f"{count} {status}" for status, count in statuses.items())
            rows.append(row)
        tests = self.group_tests().dropna(subset="p")
        return [
            pd.DataFrame(rows),
            *([readable_tests(tests, ["first", "second"])] if len(tests) else []),
        ]

    def _width(self, value: float, low: float, high: float, unit: str = "") -> str:
        return with_interval(
            value, low, high, form=lambda x: milliseconds(x, self.bounds), unit=unit
        )

    def _log_median(self, rows: pd.DataFrame) -> Median | None:
        """Of the widths in these rows of `ranked`, if they have intervals."""
        if rows.empty or "width_deviation" not in self.dataset:
            return None
        widths, (low, high) = rows.width_ms.to_numpy(), np.log(self.bounds).tolist()
        logarithms = np.where(np.isinf(widths), widths, np.log(np.abs(widths)))
        moved = self.dataset.width_deviation.values[:, rows.index]
        error = float(width_error(np.clip(median(widths), *self.bounds), self.dataset.crossfade))
        return channels_median(
            logarithms, moved, _subjects(rows), method_error=error, bounds=(low, high)
        )

    def _yoking_median(self, rows: pd.DataFrame) -> Median | None:
        rows = rows.dropna(subset="yoking")
        if rows.empty or "yoking_deviation" not in self.dataset:
            return None
        moved = self.dataset.yoking_deviation.values[:, rows.index]
        error = WIDTH_ERROR / float(np.ptp(np.log(self.dataset.rate_stretch.values)))
        return channels_median(rows.yoking.to_numpy(), moved, _subjects(rows), method_error=error)


def readable_tests(tests: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The columns `names`, and then each test as text."""
    ends = tests[["difference", "low", "high"]].to_numpy()
    differences = [with_interval(*each, form=lambda x: number(x, "+z.0f")) for each in ends]
    shown: dict[str, Any] = {
        "difference (ms)": differences,
        "p, adjusted": tests.p_adjusted.map(p_value),
    }
    return tests[names].assign(**shown)


def _subjects(rows: pd.DataFrame) -> NDArray[np.str_]:
    return rows.subject.to_numpy(str) if "subject" in rows else np.full(len(rows), "")


def _ends(of: Median | None) -> tuple[float, float]:
    return of.interval()[1:] if of else (np.nan, np.nan)


def _exp(logarithms: tuple[float, float]) -> list[float]:
    """Out of range stays -inf or inf."""
    return [each if np.isinf(each) else float(np.exp(each)) for each in logarithms]


def _index(value: float, low: float, high: float) -> str:
    return with_interval(value, low, high, form=lambda each: number(each, "z.2f"))
