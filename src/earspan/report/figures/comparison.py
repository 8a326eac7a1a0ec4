"""Figures of a comparison."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from earspan.analyses.comparison.result import Comparison
from earspan.report.drawing import (
    STYLE,
    Interval,
    drawn_ends,
    new_figure,
    plain_log_ticks,
    says,
    scatters,
    shades,
    value_text,
)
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
            label = f" {layer}" if index in named else None
            _draw_series(axes, own, shade, label, comparison.bounds if stretch == 1 else None)
        if stretch != 1:
            axes.set_ylabel(f"Median adaptation at {stretch:g}")
            for level in (0, 1):
                axes.axhline(level, color="0.4", lw=0.7, ls="--")
    if not medians[medians.stretch == 1]["median"].notna().any():
        grid[0].set_ylim(comparison.bounds)
    grid[0].set(yscale="log", ylabel="Median window (ms)")
    plain_log_ticks(grid[0].yaxis, (1, 1.5, 2, 3, 5, 7))
    grid[-1].set_xlabel("Step")
    gaps = np.diff(np.unique(medians.step))
    if gaps.max() > 20 * gaps.min() and medians.step.min() >= 0:
        first = medians.step[medians.step > 0].min()
        grid[-1].set_xscale("symlog", linthresh=first)
        grid[-1].set_xlim(medians.step.min() - first / 10, 1.2 * medians.step.max())
        grid[-1].xaxis.set_major_formatter("{x:,g}")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside right upper", fontsize=7)
    return figure


def _draw_series(
    axes: Axes, rows: pd.DataFrame, colour: Any, label: str | None, bounds: Interval | None
) -> None:
    """A median beyond `bounds` is a triangle at the bound, and an open band reaches past it."""
    middle = rows["median"].clip(*bounds) if bounds else rows["median"]
    for side, marker in [(-np.inf, "v"), (np.inf, "^")] if bounds else []:
        if (outside := rows["median"] == side).any():
            says(axes.scatter(rows.step[outside], middle[outside], 50, marker=marker, color=colour))
    (line,) = axes.plot(rows.step, middle, "o-", ms=3, lw=1.2, color=colour, label=label)
    values = rows[["median", "low", "high"]].map(lambda each: value_text(each, bounds)).to_numpy()
    places = zip(rows.layer, rows.step, values, strict=True)
    says(line, *("{} at {:g}: {} ({} to {})".format(name, step, *x) for name, step, x in places))
    ends = drawn_ends(rows.low, rows.high, bounds)
    axes.fill_between(rows.step, *ends, color=colour, alpha=0.25, lw=0)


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
