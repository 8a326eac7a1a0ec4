"""Fitted widths of electrodes and of layers, on one axis."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from earspan.analyses.neural.group_tests import Group, width_difference
from earspan.analyses.neural.result import BOUNDS, WidthsResult, readable_tests
from earspan.errors import EarspanError
from earspan.results.result import Result, milliseconds, number
from earspan.stats.medians import Difference, holm
from earspan.stats.ranks import median, rank_sum

TESTS = ["first", "first_group", "second", "second_group", "first_median", "second_median"]
MOST_SHOWN = 30  # tests: more are only in summary.csv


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
        """A test of widths between each group and each group of every later run.

        Subjects are the unit of inference, as in `group_tests`, and a model's layer is taken as
        known. So `p` is NaN between two models, and for recordings without two or more subjects.
        With `as_published` it is from a rank-sum test, which takes channels to be independent.
        """
        rows, published = [], self.dataset.attrs.get("as_published", 1)
        groups = list(self.table().groupby(["run", "group"], sort=False))
        for (first, one), (second, other) in combinations(groups, 2):
            if first[0] != second[0]:
                widths = one.width_ms.to_numpy(), other.width_ms.to_numpy()
                ranks = rank_sum(*widths)
                *interval, p = width_difference(self._group(one), self._group(other))
                p = ranks.p if published else p
                rows.append((*first, *second, *map(median, widths), ranks.effect, p, *interval))
        table = pd.DataFrame(rows, columns=[*TESTS, "effect", "p", *Difference._fields[:3]])
        return table.assign(p_adjusted=holm(table.p.to_numpy(float)))

    def _group(self, rows: pd.DataFrame) -> Group:
        """A file from before subjects were kept gets no interval."""
        rows = rows if "subject" in rows else rows.assign(subject="", stimulus_error=0.0)
        widths = rows.width_ms.clip(*self.bounds).set_axis(pd.Index(rows.subject))
        return Group(widths, float(rows.stimulus_error.iloc[0]))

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
        tested = self.summary().dropna(subset="p")
        nearest = shown.set_axis(titles, axis=1)
        return [
            nearest,
            *([readable_tests(tested, TESTS[:4])] if 0 < len(tested) <= MOST_SHOWN else []),
        ]


def compare_widths(runs: Mapping[str, WidthsResult], *, as_published: bool) -> WidthComparison:
    tables = {}
    for name, run in runs.items():
        errors = {group: each.stimulus_error for group, each in run.groups().items()}
        ranked = run.ranked().assign(run=str(name), subject=lambda x: x.get("subject", ""))
        tables[str(name)] = ranked.assign(stimulus_error=ranked.group.map(errors))
    if empty := [name for name, table in tables.items() if table.empty]:
        raise EarspanError(f"No channel of '{empty[0]}' has a window to compare.")
    notes = [f"{name}: {note}" for name, run in runs.items() for note in run.notes]
    columns = ["run", "group", "channel", "width_ms", "center_ms", "subject", "stimulus_error"]
    # One run's "below the range" must rank with another's widths below that range.
    table, shortest = pd.concat(tables.values()), max(r.bounds[0] for r in runs.values())
    table = table.filter([*columns, "yoking"])
    table["width_ms"] = table.width_ms.mask(table.width_ms <= shortest, -np.inf)
    return WidthComparison.of(
        table, notes, {"shortest_ms": shortest, "as_published": int(as_published)}
    )
