"""The result of `find_alignment_heads`, whose tables an attention result holds too."""

import json

import pandas as pd
import xarray as xr

from earspan.analyses.attention.gallery import with_coordinates
from earspan.analyses.attention.maps import Head
from earspan.errors import EarspanError
from earspan.results.result import Result, number, percent, with_interval

BASES = {
    "boundaries": "by their error at aligned word boundaries",
    "lengths": "without labels, by how well tokens' durations follow their letters",
    "concentration": "by how concentrated they are, since there are no tokens of several lengths",
}


class WithAlignmentHeads(Result):
    """What the results of `explain_attention` and `find_alignment_heads` both have."""

    def alignment_heads(self) -> list[list[int]]:
        """The heads that time words best, as `generation_config.alignment_heads` takes them."""
        if "alignment_heads" not in self.dataset.attrs:
            raise EarspanError(
                "This result has no alignment heads. They need a decoder's attention, and a run "
                "with all of its heads."
            )
        return sorted(json.loads(self.dataset.attrs["alignment_heads"]))

    def alignment_scores(self) -> pd.DataFrame:
        """For the chosen heads, and any that the model ships with, on held-out utterances.

        `within_50ms` is the share of word boundaries that are met so nearly, and `error_ms` their
        mean error. Both need alignments. `length_fit` needs none: it is the correlation of tokens'
        durations with their counts of letters.
        """
        return self.table("timing")

    def example_map(self, layer: int, head: int, number: int = 0) -> xr.DataArray:
        """A head's attention to a held-out utterance, [step, frame], with `token` and `seconds`.

        A studied head has a second one. Large maps are reduced by their maxima.
        """
        if (name := f"map_{layer}_{head}_{number}") not in self.dataset:
            raise EarspanError(f"This result has no map {number} of {Head(layer, head)}.")
        return with_coordinates(self.dataset[name])

    def alignment_finding(self) -> str:
        basis = BASES[self.dataset.attrs["alignment_basis"]]
        return f"The alignment heads, chosen {basis}, are {json.dumps(self.alignment_heads())}."

    def readable_alignment_scores(self) -> pd.DataFrame:
        rows = []
        for row in self.alignment_scores().to_dict("records"):
            shown = {"heads": row["heads"], "held-out utterances": row["utterances"]}
            if row["boundaries"]:
                near, error = (
                    [row[f"{name}{end}"] for end in ("", "_low", "_high")]
                    for name in ("within_50ms", "error_ms")
                )
                shown["boundaries within 50 ms (%)"] = percent(*near)
                shown["mean error (ms)"] = with_interval(*error, form=lambda x: number(x, ".0f"))
            rows.append(shown | {"durations follow letters (r)": number(row["length_fit"], ".2f")})
        return pd.DataFrame(rows)


class AlignmentHeads(WithAlignmentHeads):
    """The heads by which a decoder's words are best timed."""

    kind, rows_file = "alignment_heads", "alignment_heads.csv"

    def to_dataframe(self) -> pd.DataFrame:
        """The chosen heads, in the order in which they were added."""
        return self.table()

    def summary(self) -> pd.DataFrame:
        """The same as `alignment_scores`."""
        return self.alignment_scores()

    def finding(self) -> str:
        return self.alignment_finding()

    def describe(self) -> str:
        run = self.dataset.attrs
        return f"Alignment heads of {run['model']} on {run['audio']} ({run['attention']})."

    def readable_tables(self) -> list[pd.DataFrame]:
        return [self.readable_alignment_scores()]
