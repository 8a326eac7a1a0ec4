"""Fitted widths of electrodes and of layers, on one axis."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from earspan.analyses.neural.result import BOUNDS, WidthsResult
from earspan.errors import EarspanError
from earspan.results.result import Result, milliseconds, number
from earspan.stats.ranks import median, rank_sum

TESTS = ["first", "first_group", "second", "second_group", "first_median", "second_median"]


class WidthComparison(Result):
    """The fitted widths and centres of several runs."""

    kind, rows_file = "width_comparison", "comparison.csv"

    @property
    def bounds(self) -> tuple[float, float]:
        """The range of widths, in ms, that every run could measure."""
        return self.dataset.attrs["shortest_ms"], BOUNDS[1]

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each channel or unit with a window. Widths past the grid are -inf or inf."""
        return self.table()

    def summary(self) -> pd.DataFrame:
        """A rank-sum test of widths between each group and each group of every later run."""
        groups = self.table().groupby(["run", "group"], sort=False).width_ms
        rows = [
            (*first, *second, median(a), median(b), *reversed(rank_sum(a, b)))
            for (first, a), (second, b) in combinations([(k, x.to_numpy()) for k, x in groups], 2)
            if first[0] != second[0]
        ]
        return pd.DataFrame(rows, columns=[*TESTS, "effect", "p"])

    def nearest(self) -> pd.DataFrame:
        """For each group of the first run, the test with the nearest median in each other run."""
        tests = self.summary()
        tests = tests[tests["first"] == tests["first"].iloc[0]]
        ratios = tests.second_median.clip(*self.bounds) / tests.first_median.clip(*self.bounds)
        distances = pd.Series(np.abs(np.log(ratios)))
        return tests.loc[distances.groupby([tests.first_group, tests.second], sort=False).idxmin()]

    def finding(self) -> str:
        row = self.nearest().iloc[0]
        first, second = (milliseconds(row[name], self.bounds) for name in TESTS[-2:])
        return (
            f"The median width of {row.first_group} in {row['first']}, {first} ms, is nearest to "
            f"that of {row.second_group} in {row.second}, {second} ms."
        )

    def describe(self) -> str:
        runs = ", ".join(self.table().run.unique())
        return f"Widths of Gamma windows fitted to {runs}. The effect is Cliff's delta."

    def readable_tables(self) -> list[pd.DataFrame]:
        tests = self.nearest()
        shown = tests[["first_group", "first_median", "second", "second_group", "second_median"]]
        shown = shown.map(lambda x: x if isinstance(x, str) else milliseconds(x, self.bounds))
        shown["effect"] = tests.effect.map(lambda effect: number(effect, "+.2f"))
        titles = [
            tests["first"].iloc[0],
            "width (ms)",
            "run",
            "nearest",
            "its width (ms)",
            "effect",
        ]
        return [shown.set_axis(titles, axis=1)]


def compare_widths(runs: Mapping[str, WidthsResult]) -> WidthComparison:
    tables = {str(name): run.ranked().assign(run=str(name)) for name, run in runs.items()}
    if empty := [name for name, table in tables.items() if table.empty]:
        raise EarspanError(f"No channel of '{empty[0]}' has a window to compare.")
    notes = [f"{name}: {note}" for name, run in runs.items() for note in run.notes]
    columns = ["run", "group", "channel", "width_ms", "center_ms"]
    # One run's "below the range" must rank with another's widths below that range.
    table, shortest = pd.concat(tables.values())[columns], max(r.bounds[0] for r in runs.values())
    table["width_ms"] = table.width_ms.mask(table.width_ms <= shortest, -np.inf)
    return WidthComparison.of(table, notes, {"shortest_ms": shortest})
