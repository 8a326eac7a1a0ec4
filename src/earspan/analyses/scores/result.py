"""The result of `evaluate`."""

from typing import Any

import pandas as pd

from earspan.errors import EarspanError, check_choice, check_number
from earspan.results.result import Result, percent
from earspan.stats.ratios import ratio

METRICS = {"wer": "word", "cer": "character", "per": "phone"}
UTTERANCES = ["model", "stretch", "recording"]
UTTERANCES += [f"{metric}_{part}" for metric in METRICS for part in ("errors", "tokens")]
UTTERANCES += ["said", "heard"]


class Scores(Result):
    """Error rates of one or more recognisers, as fractions, with 95% intervals by utterance."""

    kind, rows_file = "scores", "scores.csv"
    more_tables = ("utterances",)

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each model and stretch factor. Rates that do not apply are NaN."""
        rows = []
        for (model, stretch), heard in self.table().groupby(["model", "stretch"], sort=False):
            row: dict[str, Any] = {"model": model, "stretch": stretch, "utterances": len(heard)}
            for metric in METRICS:
                estimate = ratio(heard[f"{metric}_errors"], heard[f"{metric}_tokens"]).clipped()
                row |= dict(zip([metric, f"{metric}_low", f"{metric}_high"], estimate, strict=True))
            rows.append(row)
        return pd.DataFrame(rows)

    summary = to_dataframe

    def utterances(self) -> pd.DataFrame:
        """What was said and heard in each recording, with the counts of errors and tokens."""
        return self.table().dropna(axis="columns", how="all")

    def rates(self) -> list[str]:
        """Those of wer, cer and per that were measured, with the main one first."""
        order = ["cer", "wer"] if self.dataset.attrs.get("unspaced") else METRICS
        return [metric for metric in order if self.dataset[f"{metric}_tokens"].notnull().any()]

    def nearest(self, target: float, rate: str | None = None) -> str:
        """The name of the model whose `rate` on natural speech is nearest to `target`."""
        rate = rate or self.rates()[0]
        check_choice("rate", rate, METRICS)
        check_number("The error rate (a fraction: 0.1 is 10%)", target, 0, 1)
        if rate not in self.rates():
            raise EarspanError(f"These models have no {METRICS[rate]} error rate.")
        natural = self.to_dataframe().query("stretch == 1").set_index("model")
        return str((natural[rate] - target).abs().idxmin())

    def finding(self) -> str:
        metric, natural = self.rates()[0], self.to_dataframe().query("stretch == 1")
        best = natural.sort_values(metric).iloc[0]
        lowest = "the lowest" if len(natural) > 1 else "a"
        shown = percent(*best[[metric, f"{metric}_low", f"{metric}_high"]])
        return f"{best.model} has {lowest} {METRICS[metric]} error rate, in percent, of {shown}."

    def describe(self) -> str:
        count = self.table().recording.nunique()
        audio, source = self.dataset.audio, self.dataset.phones_from
        phones = f", with phones from {source}" if source else ""
        rules = self.dataset.attrs.get("normaliser")
        compared = f" Text is compared {rules}." if rules else ""
        return f"Error rates by greedy search on {count:,} recordings of {audio}{phones}.{compared}"

    def readable_tables(self) -> list[pd.DataFrame]:
        table = self.to_dataframe()
        shown = {"model": table.model, "stretch": table.stretch.map("{:g}".format)}
        for metric in self.rates():
            ends = table[[metric, f"{metric}_low", f"{metric}_high"]].to_numpy()
            shown[f"{METRICS[metric]} error (%)"] = pd.Series([percent(*row) for row in ends])
        return [pd.DataFrame(shown)]
