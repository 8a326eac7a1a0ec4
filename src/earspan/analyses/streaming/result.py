"""The result of `measure_context`."""

import json
import math
from typing import Any, NamedTuple

import pandas as pd

from earspan.results.result import Result, number, percent

SIDES = ("future", "past")
HOPELESS = 0.9  # a word error rate that no loss of context could raise


def least(contexts: pd.Series, changes: pd.Series, tolerance: float) -> float:
    """The least context from which on every change is within `tolerance`, or NaN."""
    failing = contexts[~(changes <= tolerance)]
    return float(contexts[contexts > failing.max()].min() if len(failing) else contexts.min())


class Recommendation(NamedTuple):
    """In ms from a frame's time stamp. NaN where no tested amount was enough."""

    look_ahead_ms: float
    history_ms: float


class ContextResult(Result):
    """How a model's layers, and its word errors, change with the context that it is given."""

    kind, rows_file = "context", "context.csv"
    more_tables = ("summary", "word_errors")

    @property
    def settings(self) -> dict[str, Any]:
        return json.loads(self.dataset.attrs["settings"])

    @property
    def layers(self) -> list[str]:
        return self.table("far").layer.tolist()

    @property
    def recommendation(self) -> Recommendation:
        """The least context that keeps the last layer within the tolerance, with both sides cut."""
        return Recommendation(*map(float, self.dataset.attrs["recommended_ms"]))

    @property
    def decoding_recommendation(self) -> Recommendation:
        """The least context around each chunk that keeps word errors within their tolerance."""
        return Recommendation(*map(float, self.dataset.attrs["decoding_ms"]))

    @property
    def whole_input_layer(self) -> str | None:
        """The first layer that depends on sound far ahead, so that no stream can match it."""
        return next(iter(self.table("far").query("far_change > 0").layer), None)

    def to_dataframe(self) -> pd.DataFrame:
        """For each layer, side and `context_ms`: the `change`, over the layer's deviation."""
        return self.table()

    def word_errors(self) -> pd.DataFrame:
        """For each pair of contexts: `wer`, and its `increase` over the row of infinite ones."""
        return self.table("words")

    def summary(self) -> pd.DataFrame:
        """For each layer, the least context on each side alone that is within the tolerance."""
        curves, table = self.to_dataframe().groupby(["layer", "side"]), self.table("far")
        for place, (side, column) in enumerate(zip(SIDES, Recommendation._fields, strict=True), 1):
            rows = (curves.get_group((layer, side)) for layer in table.layer)
            found = [least(r.context_ms, r.change, self.settings["tolerance"]) for r in rows]
            table.insert(place, column, found)
        return table.assign(whole_input=table.far_change > 0)

    def finding(self) -> str:
        settings, output, sentences = self.settings, self.layers[-1], []
        if len(words := self.word_errors()) and words.wer.iloc[-1] >= HOPELESS:
            sentences.append(f"With {words.wer.iloc[-1]:.0%} word errors, decoding tells nothing.")
        elif len(words):
            pair, tolerance = self.decoding_recommendation, 100 * settings["wer_tolerance"]
            chunks = f"chunks of {1000 * settings['chunk']:.0f} ms"
            plain = f"{tolerance:.1f} points of the {words.wer.iloc[-1]:.1%} on whole utterances"
            sentences.append(
                f"No context that was tested keeps word errors in {chunks} within {plain}."
                if math.isnan(pair.look_ahead_ms)
                else f"To keep word errors within {plain}, decode {chunks} with {_both(pair)}."
            )
        within = f"'{output}' within {100 * settings['tolerance']:g}% of its uncut response"
        pair, longest = self.recommendation, self.to_dataframe().context_ms.max()
        if self.to_dataframe().query("layer == @output").change.isna().all():
            sentences.append(f"'{output}' is constant, so it needs no context.")
        elif math.isnan(sum(pair)):
            sides = zip(("look-ahead", "history"), pair, strict=True)
            lacking = " or ".join(name for name, ms in sides if math.isnan(ms))
            sentences.append(f"No {lacking} of up to {longest:.0f} ms can keep {within}.")
        else:
            sentences.append(f"To keep {within}, give it {_both(pair)}.")
        if layer := self.whole_input_layer:
            sentences.append(
                f"The model depends on its whole input from '{layer}' on, so it cannot stream "
                "exactly."
            )
        return " ".join(sentences)

    def describe(self) -> str:
        run, settings = self.dataset.attrs, self.settings
        return (
            f"The context that {run['model']} needs, from {settings['excerpts']} excerpts of "
            f"{settings['excerpt']:.3g} s in {run['audio']} with the past "
            + ("dropped" if run["past"] == "drop" else "silenced")
            + (f", and from decoding {run['words']:,} words." if run["words"] else ".")
        )

    def readable_tables(self) -> list[pd.DataFrame]:
        summary, words = self.summary(), self.word_errors()
        curves = self.to_dataframe().groupby("layer", sort=False)
        beyond = curves.context_ms.max().map(">{:.0f}".format).where(curves.change.count() > 0, "-")
        layers = {"layer": summary.layer}
        for title, column in [("look-ahead (ms)", "look_ahead_ms"), ("history (ms)", "history_ms")]:
            shown = summary[column].map(lambda ms: number(ms, ".0f"))
            layers[title] = shown.where(summary[column].notna(), beyond.to_numpy())
        layers["whole input"] = summary.whole_input.map({True: "yes", False: "no"})
        errors = {
            "look-ahead (ms)": [f"{ms:.0f}".replace("inf", "all") for ms in words.look_ahead_ms],
            "history (ms)": [f"{ms:.0f}".replace("inf", "all") for ms in words.history_ms],
            "word error (%)": [f"{100 * wer:.1f}" for wer in words.wer],
            "increase (points)": [percent(*row) for row in words.to_numpy()[:, 3:]],
        }
        return [pd.DataFrame(layers), *([pd.DataFrame(errors)] if len(words) else [])]


def _both(pair: Recommendation) -> str:
    ahead, back = (f"{ms:.0f} ms of" if ms else "no" for ms in pair)
    return f"{ahead} look-ahead and {back} history"
