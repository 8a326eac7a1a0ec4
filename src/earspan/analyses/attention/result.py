"""The result of `explain_attention`."""

import json
import math

import pandas as pd

from earspan.analyses.attention.alignment_result import WithAlignmentHeads
from earspan.analyses.attention.maps import Head
from earspan.analyses.attention.verdicts import CLAIMS, UNTESTED, Contrasts
from earspan.results.result import number, percent

BASELINES = ["majority", "copy", "position", "states"]
RULES = 4


class AttentionResult(WithAlignmentHeads):
    """How well each head's attention is predicted, by its history and by baselines."""

    kind, rows_file = "attention", "accuracy.csv"
    more_tables = ("summary", "influence", "rules", "claims", "top_level")

    @property
    def studied(self) -> list[Head]:
        """The heads that had the full study, the most telling first."""
        return [Head(*each) for each in json.loads(self.dataset.attrs["order"])]

    def rows_of(self, dimension: str, head: Head) -> pd.DataFrame:
        table = self.table(dimension)
        return table[(table.layer == head.layer) & (table["head"] == head.head)]

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each head, p and set of features. The baselines stand beside every p."""
        return self.table()

    def top_level(self) -> pd.DataFrame:
        """The same for level 10 against the rest, at the greatest p."""
        return self.table("top")

    def influence(self) -> pd.DataFrame:
        """By lag: the accuracy lost when it is permuted, and its share of the impurity removed.

        The control columns are the same for matrices whose rows were shuffled.
        """
        return self.table("influence")

    def summary(self) -> pd.DataFrame:
        """A row for each head: what it does, and what its history and the order of its rows add."""
        overview_steps, heads = int(self.dataset.overview_steps), self.table("head")
        contrast_tables = self.table("contrast").groupby(["layer", "head"])
        rows = []
        for (_, table), studied in zip(contrast_tables, heads.studied, strict=True):
            contrasts = Contrasts(table)
            over_copying = contrasts.gain(overview_steps, "copy")
            over_least_p = contrasts.gain(overview_steps, contrasts.history[0])
            rows.append(
                {
                    "gain": over_copying.value,
                    "gain_low": over_copying.low,
                    "gain_high": over_copying.high,
                    "order_gain": contrasts.order_gain.value,
                    "order_gain_low": contrasts.order_gain.low,
                    "order_gain_high": contrasts.order_gain.high,
                    "gain_of_more_steps": over_least_p.value,
                    "steps_that_matter": contrasts.steps_that_matter() if studied else math.nan,
                }
            )
        return heads.join(pd.DataFrame(rows)).astype({"studied": bool, "times_length": bool})

    def rules(self) -> pd.DataFrame:
        """The small tree's strongest leaves, scored on held-out cells."""
        leaves = self.table("tree").query("question == '' and rule != ''")
        strength = leaves.support * (leaves.precision - 0.5)
        ranked = leaves.assign(weakness=-strength).sort_values(["layer", "head", "weakness"])
        columns = ["layer", "head", "rule", "predicts", "support", "precision"]
        return ranked.groupby(["layer", "head"]).head(RULES)[columns].reset_index(drop=True)

    def claims(self) -> pd.DataFrame:
        """The verdict of the intervals on each of the paper's claims, for each studied head."""
        utterances = self.dataset.attrs["utterances"]
        cells = json.loads(self.dataset.settings)["cells"]
        rows = []
        for head in self.studied:
            outcomes = Contrasts(self.rows_of("contrast", head)).verdicts(utterances, cells)
            rows += [(*head, CLAIMS[claim], *outcome) for claim, outcome in outcomes.items()]
        return pd.DataFrame(rows, columns=["layer", "head", "claim", "verdict", "evidence"])

    def finding(self) -> str:
        head = self.studied[0]
        contrasts = Contrasts(self.rows_of("contrast", head))
        steps = contrasts.history[-1]
        scores = self.rows_of("row", head).query(f"history == {steps}").set_index("features")
        rival = str(scores.accuracy.drop("history").idxmax())
        gain = contrasts.gain(steps, rival)
        how = "beats" if gain.low > 0 else "loses to" if gain.high < 0 else "cannot be told from"
        sentences = [
            f"In {head}, a history of {steps} step{'s' * (steps > 1)} tells high weights from low "
            f"ones {scores.accuracy['history']:.1%} of the time. "
            f"That {how} the best baseline, {rival}: {percent(*gain, '+')} points."
        ]
        if not math.isnan(contrasts.order_gain.value):
            sentences.append(f"The order of its rows adds {percent(*contrasts.order_gain)} points.")
        if "alignment_heads" in self.dataset.attrs:
            sentences.append(self.alignment_finding())
        return " ".join(sentences)

    def describe(self) -> str:
        run, count = self.dataset.attrs, len(self.table("head"))
        protocol = ", as published" if json.loads(run["settings"])["as_published"] else ""
        return (
            f"Attention trees{protocol}, for {run['model']}"
            + (f" on {run['audio']} ({run['attention']})" if run["audio"] else "")
            + f": {count} head{'s' * (count > 1)} and {run['utterances']:,} utterances."
        )

    def readable_tables(self) -> list[pd.DataFrame]:
        claims = self.claims().query(f"verdict != '{UNTESTED}'")
        accuracy = self.readable_accuracy("row")
        heads = self.summary().set_index(["layer", "head"]).loc[self.studied]
        accuracy.loc[len(accuracy)] = ["rows shuffled", *(f"{x * 100:.1f}" for x in heads.shuffled)]
        accuracy.loc[len(accuracy)] = [
            "steps that matter",
            *map("{:.0f}".format, heads.steps_that_matter),
        ]
        timing = [self.readable_alignment_scores()] if "timing_row" in self.dataset.dims else []
        timing = [each for each in timing if self.dataset.attrs["audio"]]
        return [accuracy, *([claims.astype(str)] if len(claims) else []), *timing]

    def readable_accuracy(self, dimension: str) -> pd.DataFrame:
        columns = {}
        for head in self.studied:
            baselines_first = self.rows_of(dimension, head).sort_values(
                "features", key=lambda features: features == "history", kind="stable"
            )
            column = {}
            for row in baselines_first.to_dict("records"):
                label = f"p = {row['history']}" if row["features"] == "history" else row["features"]
                column[label] = percent(row["accuracy"], row["low"], row["high"])
            columns[str(head)] = column
        return pd.DataFrame(columns).fillna("-").rename_axis("accuracy (%)").reset_index()

    def readable_rules(self, head: Head) -> pd.DataFrame:
        rules = self.rules()
        rules = rules[(rules.layer == head.layer) & (rules["head"] == head.head)]
        shares = rules[["support", "precision"]].map(lambda share: number(share, ".1%"))
        outcome = rules.predicts.map({"high": "in the upper half", "low": "in the lower half"})
        shares.columns = pd.Index(["share of cells", "right"])
        return pd.DataFrame({"if": rules.rule, "then its weight now is": outcome}).join(shares)
