"""Figures of a comparison."""

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from earspan.analyses.comparison.result import Comparison
from earspan.report.drawing import STYLE, new_figure, plain_log_ticks, scatters, shades
from earspan.report.figures.windows import draw_adaptation, draw_windows, intervals_by_layer


def plot(comparison: Comparison) -> Figure:
    return plot_series(comparison) if comparison.is_series else plot_violins(comparison)


@rc_context(STYLE)
def plot_violins(comparison: Comparison) -> Figure:
    """The paper's figures 3, 4g, 4h and 5: windows, then adaptation at each stretch factor."""
    measures, medians = list(comparison.measures()), comparison.medians()
    layers = list(dict.fromkeys(comparison.dataset.layer.values))
    figure = new_figure(1.2 + 3.2 * len(measures))
    grid = figure.subplots(len(measures), sharex=True, squeeze=False)[:, 0]
    for axes, (measure, stretch, rows) in zip(grid, measures, strict=True):
        # Every run is listed in every panel, so that it keeps its colour.
        runs = {run: rows[rows.run == run] for run in comparison.runs}
        own = medians[medians.stretch == stretch]
        intervals = {run: intervals_by_layer(own[own.run == run], "low", "high") for run in runs}
        if measure == "window_ms":
            draw_windows(axes, layers, runs, intervals, comparison.bounds)
        else:
            draw_adaptation(axes, layers, runs, intervals, f"Adaptation index at {stretch:g}")
    return figure


@rc_context(STYLE)
def plot_series(comparison: Comparison) -> Figure:
    """Each layer's median against the step, in the band of its interval."""
    medians = comparison.medians()
    layers, panels = list(medians.layer.unique()), medians.groupby("stretch", sort=False)
    figure = new_figure(1 + 3.2 * len(panels))
    grid = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    named = set(np.linspace(0, len(layers) - 1, 16).round())
    for axes, (stretch, rows) in zip(grid, panels, strict=True):
        for index, (layer, shade) in enumerate(zip(layers, shades(len(layers)), strict=True)):
            own = rows[rows.layer == layer]
            ends = own[["low", "high"]].clip(*comparison.bounds) if stretch == 1 else own
            label = f" {layer}" if index in named else None
            axes.plot(own.step, own["median"], "o-", ms=3, lw=1.2, color=shade, label=label)
            axes.fill_between(own.step, ends.low, ends.high, color=shade, alpha=0.25, lw=0)
        axes.set_ylabel(f"Median adaptation at {stretch:g}")
    if not np.isfinite(medians[medians.stretch == 1]["median"]).any():
        grid[0].set_ylim(comparison.bounds)
    grid[0].set(yscale="log", ylabel="Median window (ms)")
    plain_log_ticks(grid[0].yaxis, (1, 1.5, 2, 3, 5, 7))
    grid[-1].set_xlabel("Step")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside right upper", fontsize=7)
    return figure


@rc_context(STYLE)
def plot_pairs(comparison: Comparison) -> list[Figure]:
    """Unit against unit, for each run or a series' last against the first, where sizes agree."""
    table = comparison.to_dataframe().query("stretch == 1")
    (first, ours), *others = [
        (str(run), {str(n): x.window_ms.to_numpy() for n, x in rows.groupby("layer", sort=False)})
        for run, rows in table.groupby("run", sort=False)
    ]
    figures = []
    if comparison.is_series:
        others = others[-1:]
    for name, theirs in others:
        pairs = {n: (x, theirs[n]) for n, x in ours.items() if len(theirs.get(n, ())) == len(x)}
        figures += [scatters(pairs, (first, name))] if pairs else []
    return figures
