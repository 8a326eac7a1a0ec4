"""The result of `measure_context`."""

import json
import math
from typing import Any, NamedTuple

import pandas as pd

from earspan.results.result import Result, number, percent
from earspan.stats.ratios import Estimate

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


NONE_IS_ENOUGH = Recommendation(math.nan, math.nan)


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
    def decided(self) -> bool:
        """Whether the interval of that pair's word errors lies within their tolerance."""
        return bool(self._confirmed[0].high <= self.settings["wer_tolerance"])

    @property
    def delay_ms(self) -> float:
        """From a sound to its output, before computing: a chunk and its look-ahead for a
        recogniser that was decoded, and else the look-ahead alone. NaN if nothing is enough."""
        if self._was_decoded:
            return float(1000 * self.settings["chunk"] + self.decoding_recommendation.look_ahead_ms)
        return self.recommendation.look_ahead_ms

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
        """For each layer, the least context on each side alone that is within the tolerance.

        The last row is the recommendation, which holds with both sides cut.
        """
        curves, table = self.to_dataframe().groupby(["layer", "side"]), self.table("far")
        for place, (side, column) in enumerate(zip(SIDES, Recommendation._fields, strict=True), 1):
            rows = (curves.get_group((layer, side)) for layer in table.layer)
            found = [least(r.context_ms, r.change, self.settings["tolerance"]) for r in rows]
            found[-1] = self.recommendation[place - 1]
            table.insert(place, column, found)
        return table.assign(whole_input=table.far_change > 0)

    def finding(self) -> str:
        sentences = [self._of_output()]
        if self._was_decoded:
            sentences = [
                *self._of_words(),
                "Follow that if you need only the words, and the next if you use the layers.",
                *sentences,
            ]
        elif len(words := self.word_errors()):
            sentences.append(f"With {words.wer.iloc[-1]:.0%} word errors, decoding tells nothing.")
        if layer := self.whole_input_layer:
            sentences.append(
                f"The model depends on its whole input from '{layer}' on, so it cannot stream "
                "exactly."
            )
        elif self.recommendation.look_ahead_ms == 0:
            sentences.insert(0, "The model needs no look-ahead.")
        return " ".join(sentences)

    @property
    def _was_decoded(self) -> bool:
        words = self.word_errors()
        return bool(len(words) and words.wer.iloc[-1] < HOPELESS)

    @property
    def _confirmed(self) -> tuple[Estimate, int]:
        """The increase in word errors at the recommendation, and the words that it rests on."""
        run = self.dataset.attrs
        if "confirmed" in run:
            return Estimate(*run["confirmed"][:3]), int(run["confirmed"][3])
        rows = self.word_errors().set_index(list(Recommendation._fields))
        row = rows.reindex([self.decoding_recommendation]).iloc[0]
        return Estimate(row.increase, row.low, row.high), run["words"]

    def _of_words(self) -> list[str]:
        pair, settings = self.decoding_recommendation, self.settings
        chunks = f"chunks of {1000 * settings['chunk']:.0f} ms"
        whole = self.word_errors().wer.iloc[-1]
        plain = (
            f"{100 * settings['wer_tolerance']:.1f} points of the {whole:.1%} on whole utterances"
        )
        if math.isnan(pair.look_ahead_ms):
            return [f"No context that was tested keeps word errors in {chunks} within {plain}."]
        increase, words = self._confirmed
        verdict = (
            "." if self.decided else ", so it is undecided. Give more speech, or raise wer_seconds."
        )
        return [
            f"To keep word errors within {plain}, decode {chunks} with {_both(pair)}: a delay of "
            f"{self.delay_ms:.0f} ms.",
            f"On {words:,} words that adds {percent(*increase)} points{verdict}",
        ]

    def _of_output(self) -> str:
        output, pair, curves = self.layers[-1], self.recommendation, self.to_dataframe()
        within = f"'{output}' within {100 * self.settings['tolerance']:g}% of its uncut response"
        if curves.query("layer == @output").change.isna().all():
            return f"'{output}' is constant, so it needs no context."
        if math.isnan(sum(pair)):
            sides = zip(("look-ahead", "history"), pair, strict=True)
            lacking = " or ".join(name for name, ms in sides if math.isnan(ms))
            longest = curves.context_ms.max()
            return f"No {lacking} of up to {longest:.0f} ms, the most tested, can keep {within}."
        return f"To keep {within}, give it {_both(pair)}: a delay of {pair.look_ahead_ms:.0f} ms."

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
