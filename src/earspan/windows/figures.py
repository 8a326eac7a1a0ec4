"""Figures of a windows result."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from earspan.windows.result import quantiles, ranked_windows

if TYPE_CHECKING:
    from earspan.windows.result import WindowsResult

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito
WIDTH = 9

STYLE: Any = {
    "text.parse_math": False,  # a layer's name is text, even with a $ in it
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}


@rc_context(STYLE)
def plot_windows(result: "WindowsResult") -> Figure:
    """The paper's figure 3: the central 99% of each layer's windows, and its median."""
    figure = Figure((WIDTH, 4.5), layout="constrained")
    axes = figure.subplots()
    shortest, longest = 1000 * result.dataset.duration.values[[0, -1]]
    for place, (_, units) in enumerate(result.to_dataframe().groupby("layer", sort=False)):
        windows = ranked_windows(units)
        violin(axes, place, windows, COLOURS[0], log=True)
        for side, bound, mark, align in [(-1, shortest, "▼", "top"), (1, longest, "▲", "bottom")]:
            if (share := np.sum(windows == side * np.inf) / max(len(windows), 1)) >= 0.005:
                axes.text(place, bound, f"{mark}{share:.0%}", ha="center", va=align, size=7)
    axes.set(yscale="log", ylim=(shortest / 1.25, longest * 1.25), ylabel="Integration window (ms)")
    plain_log_ticks(axes.yaxis)
    label_layers(axes, result.layers)
    return figure


@rc_context(STYLE)
def plot_lags(result: "WindowsResult") -> Figure:
    """The paper's figure 2c: correlation against lag for example units, at five durations."""
    data, examples = result.dataset, example_units(result)
    picks = np.unique(np.linspace(0, data.sizes["duration"] - 1, 6).round().astype(int)[1:])
    figure = Figure((WIDTH, 0.7 + 1.6 * len(examples)), layout="constrained")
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
def plot_peaks(result: "WindowsResult") -> Figure:
    """The paper's figure 2d: peak correlation against duration, for example units and by layer."""
    data = result.dataset.sel(stretch=1)
    durations = 1000 * data.duration.values
    figure = Figure((WIDTH, 3.8), layout="constrained")
    units, layers = figure.subplots(1, 2, sharey=True)
    for (layer, unit), colour in zip(example_units(result), COLOURS, strict=False):
        channel = np.flatnonzero(data.layer.values == layer)[unit]
        units.plot(durations, data.peak[:, channel], ".-", color=colour, label=f" {layer}, unit {unit}")
        units.vlines(data.window_ms[channel], 0, data.threshold, color=colour, ls="--", lw=0.8)
    shades = colormaps["viridis"](np.linspace(0, 0.92, len(result.layers)))
    named = np.linspace(0, len(result.layers) - 1, 6).round()
    for index, (layer, shade) in enumerate(zip(result.layers, shades, strict=True)):
        peaks = data.peak.values[:, (data.layer == layer) & data.plateau.notnull()]
        medians = np.median(peaks, axis=1) if peaks.size else durations * np.nan
        layers.plot(durations, medians, color=shade, label=f" {layer}" if index in named else None)
    for axes, title in [(units, "Example units"), (layers, "Median of each layer")]:
        axes.axhline(data.threshold, color="0.4", lw=0.7)
        axes.set(xscale="log", xlabel="Segment duration (ms)", title=title, ylim=(0, 1.02))
        axes.legend(frameon=False, fontsize=7, loc="lower right")
        plain_log_ticks(axes.xaxis)
    units.set_ylabel("Peak cross-context correlation")
    return figure


@rc_context(STYLE)
def plot_plateaus(result: "WindowsResult") -> Figure:
    """The distribution of correlations at the longest duration, over all units and by layer."""
    table = result.to_dataframe().query("stretch == 1")
    figure = Figure((WIDTH, 3.8), layout="constrained")
    layers, overall = figure.subplots(1, 2, sharey=True, width_ratios=(4, 1))
    for place, (_, units) in enumerate(table.groupby("layer", sort=False)):
        violin(layers, place, units.plateau.dropna().to_numpy(), COLOURS[0])
    overall.hist(table.plateau.dropna(), bins=40, orientation="horizontal", color=COLOURS[0])
    overall.set_xlabel("Units")
    layers.axhline(result.dataset.threshold, color="0.4", lw=0.7)
    layers.set_ylabel(f"Peak correlation at {1000 * result.dataset.duration[-1]:.0f} ms")
    label_layers(layers, result.layers)
    return figure


def example_units(result: "WindowsResult") -> list[tuple[str, int]]:
    """The unit with the middle window in the first, middle and last layers that have windows."""
    table = result.to_dataframe().query("stretch == 1")
    usable = table[table.status == "ok"] if (table.status == "ok").any() else table
    middles = [
        (str(layer), int(units.sort_values("window_ms").unit.iloc[len(units) // 2]))
        for layer, units in usable.groupby("layer", sort=False)
    ]
    return [middles[index] for index in sorted({0, len(middles) // 2, len(middles) - 1})]


def violin(
    axes: Axes, place: float, values: np.ndarray, colour: str, width: float = 0.8, *, log: bool = False
) -> None:
    """The central 99% of the finite values, and the median of all."""
    finite = values[np.isfinite(values)]
    scaled = np.log(finite) if log else finite
    if len(finite) >= 10 and np.ptp(scaled) > 1e-6:
        levels = np.linspace(*np.quantile(scaled, [0.005, 0.995]), 100)
        bandwidth = scaled.std() * len(scaled) ** -0.2
        density = np.exp(-(((levels[:, None] - scaled) / bandwidth) ** 2) / 2).sum(1)
        half = density / density.max() * width / 2
        heights = np.exp(levels) if log else levels
        axes.fill_betweenx(heights, place - half, place + half, color=colour, alpha=0.7, lw=0)
    else:
        axes.plot(np.full(len(finite), place), finite, ".", color=colour)
    if np.isfinite(median := quantiles(values, [0.5])[0]):
        axes.hlines(median, place - width / 2.5, place + width / 2.5, color="black", lw=1.3)


def label_layers(axes: Axes, layers: list[str]) -> None:
    step = 1 + len(layers) // 50
    places = range(0, len(layers), step)
    axes.set_xticks(places, layers[::step], rotation=40, ha="right", rotation_mode="anchor")
    axes.set_xlim(-0.6, len(layers) - 0.4)


def plain_log_ticks(axis: Axis) -> None:
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())
