"""The result of `compare`: several windows results, layer by layer."""

from collections.abc import Iterator
from itertools import combinations

import pandas as pd

from earspan.results.result import Result, milliseconds, number
from earspan.stats.ranks import median, rank_sum

COLUMNS = ["run", "layer", "unit", "stretch", "window_ms", "adaptation"]
TESTS = ["measure", "stretch", "layer", "first", "second", "first_units", "second_units"]
TESTS += ["first_median", "second_median", "effect", "p"]


class Comparison(Result):
    """The windows and adaptation indices of several runs."""

    kind, rows_file = "comparison", "comparison.csv"

    @property
    def bounds(self) -> tuple[float, float]:
        """The range of windows, in ms, that every run could measure."""
        return self.dataset.attrs["shortest_ms"], self.dataset.attrs["longest_ms"]

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each run, layer, unit and stretch. Windows past `bounds` are -inf or inf."""
        return self.table()

    def measures(self) -> Iterator[tuple[str, float, pd.DataFrame]]:
        """Each column and stretch factor to compare, with its rows."""
        for stretch, rows in self.to_dataframe().groupby("stretch", sort=False):
            factor = float(str(stretch))
            yield "window_ms" if factor == 1 else "adaptation", factor, rows

    def summary(self) -> pd.DataFrame:
        """A Wilcoxon rank-sum test for each measure, layer and pair of runs.

        `effect` is Cliff's delta, which is positive where the second run's values are greater.
        """
        tests = []
        for measure, stretch, rows in self.measures():
            for layer, units in rows.groupby("layer", sort=False):
                runs = {
                    run: x[measure].dropna().to_numpy()
                    for run, x in units.groupby("run", sort=False)
                }
                for (first, a), (second, b) in combinations(runs.items(), 2):
                    p, effect = rank_sum(a, b)
                    sizes, medians = (len(a), len(b)), (median(a), median(b))
                    tests.append(
                        (measure, stretch, layer, first, second, *sizes, *medians, effect, p)
                    )
        return pd.DataFrame(tests, columns=TESTS)

    def finding(self) -> str:
        tests = self.summary().query("stretch == 1").dropna(subset="effect")
        if tests.empty:
            return "No layer has windows in two of the runs."
        most = tests.iloc[tests.effect.abs().argmax()]
        first, second = (
            milliseconds(most[f"{n}_median"], self.bounds) for n in ("first", "second")
        )
        return (
            f"The runs differ most in {most['layer']}, where the median is {first} ms for "
            f"{most['first']} and {second} ms for {most['second']}."
        )

    def describe(self) -> str:
        runs = ", ".join(dict.fromkeys(self.dataset.run.values))
        return (
            f"Medians of {runs}, for windows at a correlation of {self.dataset.threshold:g}. The "
            "effect is Cliff's delta, and p is from a Wilcoxon rank-sum test across units."
        )

    def readable_tables(self) -> list[pd.DataFrame]:
        """A table for each measure, of each run against the first."""
        tables = []
        summary = self.summary()
        against = summary[
            summary["first"] == summary.groupby(["stretch", "layer"])["first"].transform("first")
        ]
        for _, tests in against.groupby(["stretch", "first", "second"], sort=False):
            measure, stretch, _, first, second = tests.iloc[0, :5]
            medians = tests[["first_median", "second_median"]].map(
                (lambda ms: milliseconds(ms, self.bounds))
                if measure == "window_ms"
                else (lambda index: number(index, ".2f"))
            )
            title = "window (ms)" if measure == "window_ms" else f"adaptation at {stretch:g}"
            effects = tests.effect.map(lambda effect: number(effect, "+.2f"))
            table = pd.concat(
                [tests.layer, medians, effects, tests.p.map(lambda p: number(p, ".1g"))], axis=1
            )
            tables.append(table.set_axis([title, first, second, "effect", "p"], axis=1))
        return tables
