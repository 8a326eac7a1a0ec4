"""The figure of a durations result."""

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from earspan.analyses.durations.result import DurationsResult
from earspan.report.drawing import COLOURS, STYLE, new_figure


@rc_context(STYLE)
def plot(result: DurationsResult) -> Figure:
    figure = new_figure(3.2)
    levels, example, spread = figure.subplots(1, 3, width_ratios=(1.5, 1, 1))
    groups, word = result.groups(), result.dataset.attrs["word"]
    words = "words of several syllables" if "words of several syllables" in groups else "words"
    # Aligners work in steps of 10 ms, so bins are whole steps with their edges between them.
    for name, colour in zip(
        ["phones", "syllables of several phones", words], COLOURS, strict=False
    ):
        if name in groups:
            shares = np.full(len(groups[name]), 100 / len(groups[name]))
            bins = list(range(5, 1206, 20))
            levels.hist(groups[name], bins, weights=shares, color=colour, alpha=0.6, label=name)
    levels.set(xlabel="Duration (ms)", ylabel="Share (%)", xlim=(0, 1200))
    levels.legend()

    spoken = result.to_dataframe().query("level == 'word' and label == @word").duration_ms
    if len(spoken):
        low, high = spoken.quantile([0.05, 0.95])
        example.axvspan(low, high, color="0.88", lw=0)
        edges = np.arange(spoken.min() // 10 * 10 - 5, spoken.max() + 30, 30).tolist()
        example.hist(spoken, edges, color=COLOURS[2])
        example.set_title(f'"{word}": {low:.0f} to {high:.0f} ms', size=9)
    example.set(xlabel="Duration (ms)", ylabel="Times spoken")

    spread.hist(result.variability().ratio, 20, color=COLOURS[2])
    spread.set(xlabel="95th / 5th percentile duration", ylabel="Words")
    return figure
