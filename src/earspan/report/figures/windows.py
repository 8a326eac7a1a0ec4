"""Figures of a windows result."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from earspan.analyses.windows.result import WindowsResult
from earspan.report.drawing import (
    COLOURS,
    STYLE,
    Interval,
    Values,
    new_figure,
    plain_log_ticks,
    scatters,
    shades,
    value_text,
    violins,
)


@rc_context(STYLE)
def plot(result: WindowsResult) -> Figure:
    """The paper's figure 3 and, if speech was stretched, its figures 4g and 4h."""
    (_, natural), *others = result.ranked().groupby("stretch", sort=False)
    summaries = dict(iter(result.summary().groupby("stretch")))
    figure = new_figure(8.4 if others else 4.5)
    grid = figure.subplots(1 + bool(others), sharex=True, squeeze=False)[:, 0]
    intervals = {"": intervals_by_layer(summaries[1], "median_low_ms", "median_high_ms")}
    draw_windows(grid[0], result.layers, {"": natural}, intervals, result.bounds)
    if others:
        tables = {f"stretch {factor:g}": rows for factor, rows in others}
        intervals = {
            name: intervals_by_layer(summaries[factor], "adaptation_low", "adaptation_high")
            for name, (factor, _) in zip(tables, others, strict=True)
        }
        draw_adaptation(grid[1], result.layers, tables, intervals, "Adaptation index")
    return figure


@rc_context(STYLE)
def plot_stretched(result: WindowsResult, factor: float) -> Figure:
    """The paper's figures 4a to 4f: each unit's window for stretched against natural speech."""
    natural, stretched = result.dataset.window_ms.sel(stretch=[1, factor]).values
    members = {layer: result.dataset.layer.values == layer for layer in result.layers}
    pairs = {layer: (natural[units], stretched[units]) for layer, units in members.items()}
    return scatters(pairs, ("natural speech", f"stretch {factor:g}"), factor)


@rc_context(STYLE)
def plot_lags(result: WindowsResult) -> Figure:
    """The paper's figure 2c: correlation against lag for example units, at five durations."""
    data, examples = result.dataset, example_units(result)
    picks = np.unique(np.linspace(0, data.sizes["duration"] - 1, 6).round().astype(int)[1:])
    figure = new_figure(0.7 + 1.6 * len(examples))
    grid = figure.subplots(len(examples), len(picks), sharex="col", sharey=True, squeeze=False)
    for row, (layer, unit), colour in zip(grid, examples, COLOURS, strict=False):
        curves = result.curves(layer).sel(stretch=1).isel(unit=unit)
        peaks = data.peak.sel(stretch=1).values[:, data.layer.values == layer][:, unit]
        for axes, pick in zip(row, picks, strict=True):
            axes.axvspan(0, data.duration.values[pick], color="0.88", lw=0)
            axes.plot(curves.lag, curves[pick], color=colour, lw=1.2)
            axes.axhline(peaks[pick], color="black", ls="--", lw=0.7)
        row[0].set(ylabel=f"{layer}\nunit {unit}", ylim=(-0.25, 1.05))
    for axes, pick in zip(grid[0], picks, strict=True):
        axes.set_title(f"{1000 * data.duration.values[pick]:.0f} ms segments", size=9)
    figure.supxlabel("Lag from segment onset (s)", size=9)
    figure.supylabel("Cross-context correlation", size=9)
    return figure


@rc_context(STYLE)
def plot_peaks(result: WindowsResult) -> Figure:
    """The paper's figure 2d: peak correlation against duration, for example units and by layer."""
    data = result.dataset.sel(stretch=1)
    durations = 1000 * data.duration.values
    figure = new_figure(3.8)
    units, layers = figure.subplots(1, 2, sharey=True)
    for (layer, unit), colour in zip(example_units(result), COLOURS, strict=False):
        channel = np.flatnonzero(data.layer.values == layer)[unit]
        units.plot(
            durations, data.peak[:, channel], ".-", color=colour, label=f" {layer}, unit {unit}"
        )
        units.vlines(data.window_ms[channel], 0, data.threshold, color=colour, ls="--", lw=0.8)
    named = np.linspace(0, len(result.layers) - 1, 6).round()
    for index, (layer, shade) in enumerate(
        zip(result.layers, shades(len(result.layers)), strict=True)
    ):
        peaks = data.peak.values[:, (data.layer == layer) & data.plateau.notnull()]
        medians = np.median(peaks, axis=1) if peaks.size else durations * np.nan
        layers.plot(
            durations,
            medians,
            color=shade,
            label=f" {layer}" if index in named else None,
            gid=layer,
        )
    for axes, title in [(units, "Example units"), (layers, "Median of each layer")]:
        axes.axhline(data.threshold, color="0.4", lw=0.7)
        axes.set_xlim(durations[0] / 1.2, durations[-1] * 1.2)
        axes.set(xscale="log", xlabel="Segment duration (ms)", title=title, ylim=(0, 1.02))
        axes.legend(fontsize=7, loc="lower right")
        plain_log_ticks(axes.xaxis)
    units.set_ylabel("Peak cross-context correlation")
    return figure


@rc_context(STYLE)
def plot_unit(result: WindowsResult, layer: str, unit: int, stretch: float) -> Figure:
    """Correlation against lag at every duration, and the peaks that give the window."""
    data, curves = result.dataset.sel(stretch=stretch), result.curves(layer).sel(stretch=stretch)
    own = data.isel(channel=np.flatnonzero(data.layer.values == layer)[unit])
    durations, figure = 1000 * data.duration.values, new_figure(3.6)
    by_lag, by_duration = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    colours = shades(len(durations))
    for curve, colour in zip(curves.isel(unit=unit), colours, strict=True):
        by_lag.plot(1000 * curves.lag, curve, color=colour, lw=1)
    by_lag.set(xlabel="Lag from segment onset (ms)", ylabel="Cross-context correlation")
    by_duration.plot(durations, own.peak, color="0.6", lw=1, zorder=1)
    by_duration.scatter(durations, own.peak, 16, colours)
    by_duration.axhline(data.threshold, color="0.4", lw=0.7, ls="--")
    by_duration.set(xscale="log", xlabel="Segment duration (ms)", ylim=(-0.25, 1.05))
    plain_log_ticks(by_duration.xaxis)
    found = status = str(own.status.item())
    if status == "ok":
        by_duration.axvline(own.window_ms.item(), color=COLOURS[1], lw=1)
        ms, low, high = (own[x].item() or -np.inf for x in ("window_ms", "low_ms", "high_ms"))
        found = "{} ms ({} to {})".format(*(value_text(x, result.bounds) for x in (ms, low, high)))
    figure.suptitle(f"{layer}, unit {unit}: {found}", size=10)
    return figure


@rc_context(STYLE)
def plot_plateaus(result: WindowsResult) -> Figure:
    """The distribution of correlations at the longest duration, over all units and by layer."""
    table = result.to_dataframe().query("stretch == 1")
    figure = new_figure(3.8)
    layers, overall = figure.subplots(1, 2, sharey=True, width_ratios=(4, 1))
    violins(layers, result.layers, _by_layer({"": table}, "plateau"))
    overall.hist(table.plateau.dropna(), bins=40, orientation="horizontal", color=COLOURS[0])
    overall.set_xlabel("Units")
    layers.axhline(result.dataset.threshold, color="0.4", lw=0.7)
    layers.set_ylabel(f"Peak correlation at {1000 * result.dataset.duration[-1]:.0f} ms")
    return figure


@rc_context(STYLE)
def plot_reach(result: WindowsResult) -> Figure:
    """Past and future reach by layer, for the units whose curves have a plateau."""
    table, figure = result.to_dataframe().query("stretch == 1"), new_figure(4)
    axes = figure.subplots()
    lacking = table.reach_status == "no_plateau"
    sides = {
        side: table.assign(reach=table[f"{side}_ms"].mask(lacking, np.inf))
        for side in ("past", "future")
    }
    summary = result.summary().query("stretch == 1")
    intervals = {s: intervals_by_layer(summary, f"{s}_low_ms", f"{s}_high_ms") for s in sides}
    violins(axes, result.layers, _by_layer(sides, "reach"), intervals=intervals)
    for place, share in enumerate(lacking.groupby(table.layer, sort=False).mean()):
        if share >= 0.01:
            where = axes.get_xaxis_transform()
            axes.text(
                place, 0.99, f"▲\n{share:.0%}", ha="center", va="top", size=7, transform=where
            )
    axes.axhline(0, color="0.4", lw=0.7)
    axes.margins(y=0.1)
    axes.set_ylabel("Reach from the frame's time stamp (ms)")
    return figure


def example_units(result: WindowsResult) -> list[tuple[str, int]]:
    """The unit with the middle window in the first, middle and last layers that have windows."""
    table = result.to_dataframe().query("stretch == 1")
    usable = table[table.status == "ok"] if (table.status == "ok").any() else table
    middles = [
        (str(layer), int(units.sort_values("window_ms").unit.iloc[len(units) // 2]))
        for layer, units in usable.groupby("layer", sort=False)
    ]
    return [middles[index] for index in sorted({0, len(middles) // 2, len(middles) - 1})]


def intervals_by_layer(rows: pd.DataFrame, low: str, high: str) -> dict[str, Interval]:
    """From two columns of a table with a row for each layer."""
    return {layer: (a, b) for layer, a, b in rows[["layer", low, high]].itertuples(index=False)}


def draw_windows(
    axes: Axes,
    layers: list[str],
    tables: Mapping[str, pd.DataFrame],
    intervals: Mapping[str, Mapping[str, Interval]],
    bounds: tuple[float, float],
) -> None:
    violins(axes, layers, _by_layer(tables, "window_ms"), bounds, intervals)
    axes.set_ylabel("Integration window (ms)")


def draw_adaptation(
    axes: Axes,
    layers: list[str],
    tables: Mapping[str, pd.DataFrame],
    intervals: Mapping[str, Mapping[str, Interval]],
    label: str,
) -> None:
    violins(axes, layers, _by_layer(tables, "adaptation"), intervals=intervals)
    for level, colour in [(0, "black"), (1, COLOURS[1])]:
        axes.axhline(level, color=colour, ls="--", lw=0.7, zorder=0)
    low, high = axes.get_ylim()
    axes.set(ylabel=label, ylim=(max(low, -2), min(high, 3)))


def _by_layer(tables: Mapping[str, pd.DataFrame], column: str) -> dict[str, dict[str, Values]]:
    return {
        name: {str(layer): units[column].to_numpy() for layer, units in table.groupby("layer")}
        for name, table in tables.items()
    }
