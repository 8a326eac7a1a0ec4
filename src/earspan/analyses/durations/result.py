"""The result of `measure_durations`."""

import pandas as pd

from earspan.inputs.corpus.words import variability
from earspan.results.result import Result, number

COLUMNS = ["recording", "level", "label", "start_s", "duration_ms", "parts"]
GROUPS = {
    "phones": "level == 'phone'",
    "syllables": "level == 'syllable'",
    "syllables of several phones": "level == 'syllable' and parts > 1",
    "words": "level == 'word'",
    "words of several syllables": "level == 'word' and parts > 1",
}


class DurationsResult(Result):
    """How long each phone, syllable and word of a corpus lasts."""

    kind, rows_file = "durations", "durations.csv"

    def to_dataframe(self) -> pd.DataFrame:
        """`parts` counts a syllable's phones or a word's syllables, and is 0 if unknown."""
        return self.table()

    def groups(self) -> dict[str, pd.Series]:
        """Durations in ms of each level, and of its members with several parts."""
        table = self.to_dataframe()
        groups = {name: table.query(rule).duration_ms for name, rule in GROUPS.items()}
        return {name: values for name, values in groups.items() if len(values)}

    def summary(self) -> pd.DataFrame:
        return pd.DataFrame(
            [
                (name, len(ms), *ms.quantile([0.5, 0.05, 0.95]))
                for name, ms in self.groups().items()
            ],
            columns=["group", "count", "median_ms", "p5_ms", "p95_ms"],
        )

    def variability(self) -> pd.DataFrame:
        """For each word spoken `min_count` times: the `ratio` of its 95th to 5th percentile."""
        words = self.to_dataframe().query("level == 'word'")
        table = variability(words.rename(columns={"duration_ms": "duration"}))
        return table[table["count"] >= self.dataset.attrs["min_count"]]

    def describe(self) -> str:
        return f"Durations in {self.dataset.attrs['recordings']:,} aligned recordings."

    def finding(self) -> str:
        run, frequent = self.dataset.attrs, self.variability()
        medians = self.to_dataframe().groupby("level").duration_ms.median()
        sentence = f"The median {', '.join(f'{k} lasts {ms:.0f} ms' for k, ms in medians.items())}."
        if len(frequent):
            sentence += (
                f" Among the {len(frequent):,} words spoken {run['min_count']} times or more, the "
                f"95th percentile is a median of {frequent.ratio.median():.2f} times the 5th."
            )
        return sentence

    def readable_tables(self) -> list[pd.DataFrame]:
        table = self.summary()
        table.columns = pd.Index(["group", "count", "median (ms)", "5th (ms)", "95th (ms)"])
        return [table.map(lambda cell: cell if isinstance(cell, str) else number(cell, ",.0f"))]
