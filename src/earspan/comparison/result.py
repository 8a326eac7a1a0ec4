"""`compare` and its result: several windows results, layer by layer."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from earspan.comparison.widths import WidthComparison, compare_widths
from earspan.errors import EarspanError
from earspan.ranks import median, rank_sum
from earspan.recordings.result import WidthsResult
from earspan.results import Result, milliseconds, number
from earspan.windows.result import WindowsResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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

    def plot(self) -> "Figure":
        from earspan.comparison.figures import plot_violins

        return plot_violins(self)


def compare(
    runs: Mapping[str, Any], *, threshold: float | None = None, by_position: bool = False
) -> Comparison | WidthComparison:
    """Set runs side by side, such as trained and untrained, or architectures, epochs or contexts.

    Layers are matched by name. They are matched by position with `by_position`, or if no name is
    in all runs. `threshold` brings all runs to one threshold.

    Fitted widths, from `fit_recordings` and `fit_windows`, go on one axis with each other only.
    """
    if not isinstance(runs, Mapping) or len(runs) < 2:
        raise EarspanError("A comparison needs two or more results, as a dict by name.")
    for name, run in runs.items():
        if not isinstance(run, WindowsResult | WidthsResult):
            raise EarspanError(f"'{name}' is not a result of `earspan windows`, nor of a fit.")
    if fitted := [name for name, run in runs.items() if isinstance(run, WidthsResult)]:
        if len(fitted) < len(runs):
            raise EarspanError(
                f"'{fitted[0]}' holds fitted widths, which are not the same measure as windows at "
                "a threshold. Fit the others too, with `earspan fit` (fit_windows in Python)."
            )
        if threshold is not None or by_position:
            raise EarspanError("Fitted widths have no threshold, and are not matched by position.")
        return compare_widths(runs)
    if threshold is not None:
        runs = {name: run.at_threshold(threshold) for name, run in runs.items()}
    thresholds = {name: float(run.dataset.threshold) for name, run in runs.items()}
    if len(set(thresholds.values())) > 1:
        raise EarspanError(
            f"The runs have different thresholds, {thresholds}. Bring them to one with "
            "--threshold (threshold= in Python)."
        )
    # One run's "above the range" must rank with another's windows above that range.
    shortest = max(run.bounds[0] for run in runs.values())
    longest = min(run.bounds[1] for run in runs.values())
    if shortest >= longest:
        raise EarspanError("The runs have no range of durations in common.")

    notes = [f"{name}: {note}" for name, run in runs.items() for note in run.notes]
    if by_position or not set.intersection(*(set(run.layers) for run in runs.values())):
        by_position = True
        notes.append("Layers are matched by their position in each run.")
    tables = []
    for name, run in runs.items():
        table = run.ranked().assign(run=str(name))
        table["window_ms"] = table.window_ms.mask(table.window_ms < shortest, -np.inf)
        table["window_ms"] = table.window_ms.mask(table.window_ms > longest, np.inf)
        if by_position:
            table["layer"] = table.layer.map({n: f"layer {i}" for i, n in enumerate(run.layers, 1)})
        tables.append(table[COLUMNS])
    facts = {"threshold": max(thresholds.values()), "shortest_ms": shortest, "longest_ms": longest}
    return Comparison.of(pd.concat(tables), notes, facts)
