"""The figure of a context result."""

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from earspan.analyses.streaming.result import SIDES, ContextResult
from earspan.report.drawing import COLOURS, STYLE, new_figure, shades, with_interval


@rc_context(STYLE)
def plot(result: ContextResult) -> Figure:
    """Each layer's change and, below it, any increase in word errors, against each side."""
    curves, words = result.to_dataframe(), result.word_errors()
    chunked = words[np.isfinite(words.history_ms)]
    figure = new_figure(6.2 if len(words) else 3.6)
    grid = figure.subplots(1 + bool(len(words)), 2, sharey="row", squeeze=False)
    named = set(np.linspace(0, len(result.layers) - 1, 16).round())
    for axes, side in zip(grid[0], SIDES, strict=True):
        for index, (layer, shade) in enumerate(
            zip(result.layers, shades(len(result.layers)), strict=True)
        ):
            rows = curves[(curves.layer == layer) & (curves.side == side)]
            label = f" {layer}" if index in named else None
            axes.plot(rows.context_ms, 100 * rows.change, color=shade, lw=1, label=label, gid=layer)
        axes.fill_between(
            rows.context_ms, 100 * rows.low, 100 * rows.high, color=shade, alpha=0.3, lw=0
        )
        axes.axhline(100 * result.settings["tolerance"], color="black", ls="--", lw=0.8)
    grid[0, 0].set(ylabel="Change (% of the layer's deviation)", ylim=(0, None))
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right upper", fontsize=7)
    if len(words):
        sides = ["look_ahead_ms", "history_ms"]
        for axes, varied, fixed in zip(grid[1], sides, sides[::-1], strict=True):
            rows = chunked[chunked[fixed] == chunked[fixed].max()]
            ends = 100 * rows[["increase", "low", "high"]]
            with_interval(axes, rows[varied], ends, color=COLOURS[0])
            axes.axhline(100 * result.settings["wer_tolerance"], color="black", ls="--", lw=0.8)
        grid[1, 0].set_ylabel("Increase in word errors (points)")
    for row in grid:
        for axes, name in zip(row, ["Look-ahead", "History"], strict=True):
            axes.set_xscale("symlog", linthresh=100, linscale=0.6)
            ticks = [
                ms
                for ms in (0, 50, 100, 200, 500, 1000, 2000, 5000, 10_000)
                if ms <= curves.context_ms.max()
            ]
            axes.set_xticks(ticks, list(map(str, ticks)))
            axes.set(xlabel=f"{name} (ms)", xlim=(-5, None))
    return figure
