"""The look and the parts that all figures share."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
from numpy.typing import NDArray

from earspan.results.result import milliseconds
from earspan.stats.ranks import median

Values = NDArray[np.float64]
Interval = tuple[float, float]

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito
# Of these, any that are installed fill in the letters that matplotlib's own font lacks.
OTHER_SCRIPTS = {
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "Noto Sans Devanagari", "Noto Sans Thai"),
    *("Droid Sans Fallback", "WenQuanYi Zen Hei", "Arial Unicode MS", "Hiragino Sans"),
    *("Microsoft YaHei", "Malgun Gothic", "Nirmala UI"),
}
MOST_DOTS = 1500  # in a panel
STYLE: Any = {
    "text.parse_math": False,  # a layer's name is text, even with a $ in it
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "font.family": ["DejaVu Sans", *sorted(OTHER_SCRIPTS & set(fontManager.get_font_names()))],
    "legend.frameon": False,
}

HOVER_TEXTS: WeakKeyDictionary[Artist, Sequence[str]] = WeakKeyDictionary()


class _Shown(Figure):
    """Jupyter draws a plain figure only once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def new_figure(height: float) -> Figure:
    return _Shown((9, height), layout="constrained")


def says(artist: Artist, *texts: str) -> None:
    """What the page shows on hover at each point in turn, where its place is not its value."""
    HOVER_TEXTS[artist] = texts


def panels_of(figure: Figure) -> list[Axes]:
    """Those that show any data. The others are hidden."""
    panels = [each for each in figure.axes if each.get_label() != "<colorbar>"]
    for axes in panels:
        lines = (each for each in axes.lines if each.get_transform() is axes.transData)
        has_points = any(np.isfinite(each.get_xydata()).all(1).any() for each in lines)
        has_bars = any(bar.get_height() for bar in axes.patches if isinstance(bar, Rectangle))
        if not (has_points or has_bars or axes.collections or axes.texts):
            axes.set_visible(False)
    return [each for each in panels if each.get_visible()]


def heatmap(axes: Axes, across: Any, up: Any, values: Any, label: str = "", **style: Any) -> None:
    """Cells between the edges `across` and `up`, as shapes, which stay sharp in a vector file."""
    mesh = axes.pcolormesh(across, up, values, edgecolors="face", lw=0.1, **style)
    bar = axes.figure.colorbar(mesh, ax=axes, label=label)
    if bar.solids:
        bar.solids.set(rasterized=False, edgecolor="face")


def shades(count: int) -> list[Any]:
    """Colours in order, as for layers."""
    return list(colormaps["viridis"](np.linspace(0, 0.92, count)))


def palette(count: int) -> list[Any]:
    """Colours that tell groups apart."""
    return list(COLOURS[:count]) if count <= len(COLOURS) else shades(count)


def violins(
    axes: Axes,
    layers: Sequence[str],
    groups: Mapping[str, Mapping[str, Values]],
    bounds: tuple[float, float] | None = None,
    intervals: Mapping[str, Mapping[str, Interval]] | None = None,
) -> None:
    """For each layer, a violin of each group's values there, and its median's interval as a bar.

    With `bounds` the axis is logarithmic, and the shares of -inf and inf are written at them.
    """
    colours = palette(len(groups))
    for (name, group), colour in zip(groups.items(), colours, strict=True):
        for layer, values in group.items():
            sharing = [other for other in groups if layer in groups[other]]
            width = 0.84 / len(sharing)
            place = layers.index(layer) + (sharing.index(name) - (len(sharing) - 1) / 2) * width
            _violin(axes, place, width, values[~np.isnan(values)], colour, bounds)
            if ends := (intervals or {}).get(name, {}).get(layer):
                bar = axes.vlines(
                    place, *drawn_ends(*ends, bounds), color="black", lw=2.2, zorder=3
                )
                low, high = (value_text(each, bounds) for each in ends)
                says(bar, f"{layer} {name}\n95% interval of the median: {low} to {high}")
    if len(groups) > 1:
        patches = [Patch(color=colour, alpha=0.7) for colour in colours]
        axes.legend(patches, list(groups), ncols=4, loc="lower left", bbox_to_anchor=(0, 1))
    if bounds:
        axes.set(yscale="log", ylim=(bounds[0] / 1.5, bounds[1] * 1.5))
        plain_log_ticks(axes.yaxis)
    label_columns(axes, layers)


def drawn_ends(low: Any, high: Any, bounds: Interval | None) -> tuple[Any, Any]:
    """An interval's open end reaches past `bounds`, to the edge of the panel."""
    if bounds is None:
        return low, high
    return np.clip(low, bounds[0] / 1.5, bounds[1]), np.clip(high, bounds[0], bounds[1] * 1.5)


def value_text(value: float, bounds: Interval | None) -> str:
    return milliseconds(value, bounds) if bounds else f"{value:.3g}"


def label_columns(axes: Axes, names: Sequence[str]) -> None:
    step = 1 + len(names) // 50
    places = range(0, len(names), step)
    axes.set_xticks(places, names[::step], rotation=40, ha="right", rotation_mode="anchor")
    axes.tick_params(labelbottom=True)
    axes.set_xlim(-0.6, max(len(names), 1) - 0.4)


def with_interval(axes: Axes, places: Any, ends: Any, **style: Any) -> None:
    """Points with error bars, from [place, (value, low, high)]."""
    value, low, high = np.asarray(ends, float).T
    bars = np.clip([value - low, high - value], 0, None)
    axes.errorbar(np.asarray(places), value, bars, marker="o", ms=3.5, lw=1.2, **style)


def scatters(
    pairs: Mapping[str, tuple[Values, Values]], labels: tuple[str, str], factor: float = 1
) -> Figure:
    """Each unit's window in one condition against another, by layer and then all together.

    The dashed lines are at 1 and at `factor`. Of many units, every few are drawn.
    """
    names = list(pairs)
    shown = [names[i] for i in np.unique(np.linspace(0, len(names) - 1, 7).round().astype(int))]
    panels = {name: [name] for name in shown} | ({"All layers": names} if names[1:] else {})
    rows = -(-len(panels) // 4)
    figure = new_figure(0.4 + 2.3 * rows)
    grid = figure.subplots(rows, 4, sharex=True, sharey=True, squeeze=False).ravel()
    colours = dict(zip(names, shades(len(names)), strict=True))
    every = np.concatenate([values for pair in pairs.values() for values in pair])
    finite = every[np.isfinite(every)]
    ends = np.array([finite.min() / 1.2, finite.max() * 1.2] if len(finite) else [10, 1000])
    for axes, (title, members) in zip(grid, panels.items(), strict=False):
        step = math.ceil(sum(len(pairs[name][0]) for name in members) / MOST_DOTS)
        for name in members:
            some = np.array(pairs[name])[:, ::step]
            axes.plot(*some, ".", ms=3, mew=0, color=colours[name], gid=name)
        axes.plot(ends, ends * factor, "--", color=COLOURS[1], lw=0.9)
        axes.plot(ends, ends, "--", color="black", lw=0.9)
        axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends)
        axes.set_title(title, size=9)
        axes.tick_params(labelbottom=True, labelsize=7)
        for axis in (axes.xaxis, axes.yaxis):
            plain_log_ticks(axis, (1, 3))
    for unused in grid[len(panels) :]:
        unused.set_visible(False)
    figure.supxlabel(f"Window, {labels[0]} (ms)", size=9)
    figure.supylabel(f"Window, {labels[1]} (ms)", size=9)
    return figure


def plain_log_ticks(axis: Axis, steps: tuple[float, ...] = (1, 2, 5)) -> None:
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())


def _violin(
    axes: Axes,
    place: float,
    width: float,
    values: Values,
    colour: Any,
    bounds: tuple[float, float] | None,
) -> None:
    """The central 99% of the finite values, as wide as their share is, and the median of all."""
    finite = values[np.isfinite(values)]
    scaled = np.log(finite) if bounds else finite
    if len(finite) >= 10 and np.ptp(scaled) > 1e-6:
        lowest, highest = np.quantile(scaled, [0.005, 0.995])
        levels = np.linspace(lowest, highest, 60)
        bandwidth = scaled.std() * len(scaled) ** -0.2
        density = np.exp(-(((levels[:, None] - scaled) / bandwidth) ** 2) / 2).sum(1)
        half = density / density.max() * width / 2 * len(finite) / len(values)
        heights = np.exp(levels) if bounds else levels
        axes.fill_betweenx(heights, place - half, place + half, color=colour, alpha=0.7, lw=0)
    else:
        points = np.unique(finite)[:10]
        axes.plot(np.full(len(points), place), points, ".", color=colour)
    if np.isfinite(middle := median(values)):
        across = place + np.array([-1, 0, 1]) * width / 2.2
        axes.plot(across, [middle] * 3, color="black", lw=1.3, gid="median")
    for bound, side, mark in zip(bounds or (), (-np.inf, np.inf), ("▼\n{}", "{}\n▲"), strict=False):
        if (share := np.sum(values == side) / max(len(values), 1)) >= 0.01:
            align = "top" if side < 0 else "bottom"
            text = mark.format(f"{share:.0%}")
            axes.text(place, bound, text, ha="center", va=align, size=7, color=colour)
