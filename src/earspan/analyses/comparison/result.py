"""The result of `compare`: several windows results, layer by layer."""

import json
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr

from earspan.results.result import SIGNIFICANT, Result, milliseconds, number, p_value, with_interval
from earspan.stats.medians import holm
from earspan.stats.ranks import median, rank_sum

COLUMNS = ["run", "layer", "unit", "stretch", "window_ms", "adaptation"]
MEDIANS = ["measure", "stretch", "layer", "run", "step", "median", "low", "high"]
TESTS = ["measure", "stretch", "layer", "first", "second", "difference", "low", "high", "p"]
SUMMARY = [*TESTS[:5], "first_units", "second_units", "first_median", "second_median", "effect"]
SUMMARY += ["p", "difference", "low", "high", "p_adjusted"]


class Comparison(Result):
    """The windows and adaptation indices of several runs."""

    kind, rows_file = "comparison", "comparison.csv"
    more_tables = ("summary", "medians")

    @classmethod
    def opened(cls, dataset: xr.Dataset) -> "Comparison":
        """A file from before medians were tested has only units, and so only the paper's test."""
        stored = cls(dataset)
        if "as_published" in dataset.attrs:
            return stored
        medians, tests = [], []
        for measure, stretch, rows in stored.measures():
            for layer, units in rows.groupby("layer", sort=False):
                key, by_run = (measure, stretch, layer), units.groupby("run", sort=False)[measure]
                values = {run: median(each.to_numpy()) for run, each in by_run}
                medians += [(*key, run, np.nan, x, np.nan, np.nan) for run, x in values.items()]
                for first, second in combinations(values, 2):
                    change = values[second] - values[first]
                    tests.append((*key, first, second, change, np.nan, np.nan, np.nan))
        note = "This comparison holds only the paper's test. Compare its runs again for intervals."
        notes = [*stored.notes, note]
        return cls.of(
            stored.table(),
            notes,
            dataset.attrs | {"as_published": 1, "notes": json.dumps(notes)},
            median=pd.DataFrame(medians, columns=MEDIANS),
            test=pd.DataFrame(tests, columns=TESTS),
        )

    @property
    def bounds(self) -> tuple[float, float]:
        """The range of windows, in ms, that every run could measure."""
        return self.dataset.attrs["shortest_ms"], self.dataset.attrs["longest_ms"]

    @property
    def runs(self) -> list[str]:
        return list(dict.fromkeys(self.dataset.run.values.tolist()))

    @property
    def is_series(self) -> bool:
        return bool(self.medians().step.notna().any())

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each run, layer, unit and stretch. Windows past `bounds` are -inf or inf."""
        return self.table()

    def medians(self) -> pd.DataFrame:
        """A row for each measure, layer and run, with its `step` and the median's 95% interval."""
        return self.table("median")

    def measures(self) -> Iterator[tuple[str, float, pd.DataFrame]]:
        """Each column and stretch factor to compare, with its rows."""
        for stretch, rows in self.to_dataframe().groupby("stretch", sort=False):
            factor = float(str(stretch))
            yield "window_ms" if factor == 1 else "adaptation", factor, rows

    def summary(self) -> pd.DataFrame:
        """A test of the medians for each measure, layer and pair of runs.

        `difference` is the second's less the first's, with its 95% interval from `low` to `high`.
        `p_adjusted` is Holm's over the table. `effect` is Cliff's delta between the units.
        """
        return self._summary.copy()

    @cached_property
    def _summary(self) -> pd.DataFrame:
        groups = self.to_dataframe().groupby(["stretch", "layer", "run"])
        rows = []
        for test in self.table("test").to_dict("records"):
            first, second = (
                groups.get_group((test["stretch"], test["layer"], test[run]))[test["measure"]]
                for run in ("first", "second")
            )
            ranks = rank_sum(first.to_numpy(), second.to_numpy())
            for name, values in [("first", first), ("second", second)]:
                test |= {
                    f"{name}_units": values.count(),
                    f"{name}_median": median(values.to_numpy()),
                }
            p = ranks.p if self.dataset.attrs["as_published"] else test["p"]
            rows.append(test | {"effect": ranks.effect, "p": p})
        table = pd.DataFrame(rows, columns=SUMMARY)
        return table.assign(p_adjusted=holm(table.p.to_numpy(float)))

    def finding(self) -> str:
        tests = self.summary().dropna(subset="p")
        if tests.empty:
            return "No layer has a median within the range of durations in two of the runs."
        opening = ""
        if self.dataset.attrs["as_published"]:
            opening = "This is the paper's test, which overstates the evidence. "
        found = tests[tests.p_adjusted < SIGNIFICANT]
        if found.empty:
            count = f"{len(tests)} test{'s' * (len(tests) > 1)}"
            return f"{opening}No difference between the runs is significant, adjusted for {count}."

        # Windows come before adaptation. The largest is by ratio for them, and by size for it.
        found = found[found.measure == found.measure.iloc[0]]
        windows = found.measure.iloc[0] == "window_ms"
        sizes = found.difference
        if windows:
            ratios = found.second_median.clip(*self.bounds) / found.first_median.clip(*self.bounds)
            sizes = pd.Series(np.log(ratios))
        most = found.iloc[sizes.abs().argmax()]
        form, unit = self._form(most["measure"]), " ms" * windows
        what = "window" if windows else f"adaptation at a stretch of {most['stretch']:g}"
        return (
            f"{opening}The {'windows differ' if windows else 'adaptation differs'} in "
            f"{found.layer.nunique()} of {tests.layer.nunique()} layers, most in {most['layer']}. "
            f"Its median {what} is {form(most['first_median'])}{unit} for {most['first']} and "
            f"{form(most['second_median'])}{unit} for {most['second']}: a difference of "
            f"{_difference(most, unit)}, with an adjusted p of {p_value(most['p_adjusted'])}."
        )

    def describe(self) -> str:
        test = "tests the layers' medians"
        if self.dataset.attrs["as_published"]:
            test = "is from the paper's rank-sum test across units"
        return (
            f"Medians of {', '.join(self.runs)}, for windows at a correlation of "
            f"{self.dataset.threshold:g}, with 95% intervals in brackets. p {test}, and is "
            "adjusted over all pairs by Holm's method."
        )

    def readable_tables(self) -> list[pd.DataFrame]:
        """For each measure: the medians, and each run's tests against the first, or a series'."""
        tables, summary = [], self.summary()
        for _, rows in self.medians().groupby("stretch", sort=False):
            measure, stretch = rows.measure.iloc[0], rows.stretch.iloc[0]
            title = "window (ms)" if measure == "window_ms" else f"adaptation at {stretch:g}"
            form, ends = self._form(measure), rows[["median", "low", "high"]].to_numpy()
            shown = rows.assign(text=[with_interval(*each, form=form) for each in ends])
            down, across = ("step", "layer") if self.is_series else ("layer", "run")
            wide = shown.pivot(index=down, columns=across, values="text")
            wide = wide.reindex(index=rows[down].unique(), columns=rows[across].unique()).fillna(
                "-"
            )
            if self.is_series:
                wide.index, title = wide.index.map("{:.15g}".format), f"{title}, by step"
            tables.append(wide.rename_axis(index=title, columns=None).reset_index())

            tests = summary[summary.stretch == stretch]
            if not self.is_series:
                reference = tests.groupby("layer")["first"].transform(lambda runs: runs.iloc[0])
                tests = tests[tests["first"] == reference]
            if len(tests):
                tables.append(
                    _readable_tests(
                        tests.sort_values("second", key=self._order, kind="stable"), title
                    )
                )
        return tables

    def _order(self, runs: pd.Series) -> pd.Series:
        return runs.map(self.runs.index)

    def _form(self, measure: str) -> Callable[[float], str]:
        if measure == "window_ms":
            return lambda ms: milliseconds(ms, self.bounds)
        return lambda index: number(index, "z.2f")


def _readable_tests(tests: pd.DataFrame, title: str) -> pd.DataFrame:
    return pd.DataFrame(
        {
            title.removesuffix(", by step"): tests.layer,
            "runs": tests["second"] + " less " + tests["first"],
            "difference": [_difference(test) for _, test in tests.iterrows()],
            "effect": [number(effect, "+.2f") for effect in tests.effect],
            "adjusted p": [p_value(p) for p in tests.p_adjusted],
        }
    )


def _difference(test: pd.Series, unit: str = "") -> str:
    """With its interval. Against a median out of range, only its least size is known."""
    digits = "+z.1f" if test["measure"] == "window_ms" else "+z.2f"
    value, low, high = test["difference"], test["low"], test["high"]
    if np.isinf(value):
        side, end = ("more", low) if value > 0 else ("less", high)
        return f"{number(end, digits)}{unit} or {side}"
    return with_interval(value, low, high, form=lambda each: number(each, digits), unit=unit)
