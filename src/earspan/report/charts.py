"""A matplotlib figure as panels for plotly, so that each figure is drawn in one place only.

Every panel stands alone, with its own labels, so that a narrow page can stack them. Places are
given on the axis's own scale, such as the logarithm, and the values themselves show on hover. An
artist's gid, or else its label, is what the hover calls it, unless `drawing.says` gave it a text.
"""

import html
import textwrap
from collections.abc import Iterable, Iterator
from itertools import cycle, islice
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection, PathCollection, QuadMesh
from matplotlib.colors import to_rgba
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import AutoLocator, FixedLocator
from numpy.typing import NDArray

from earspan.report.drawing import HOVER_TEXTS, panels_of

Spec = dict[str, Any]

DASHES = {"--": "dash", ":": "dot", "-.": "dashdot"}
MARKERS = {"v": "triangle-down", "^": "triangle-up", "<": "triangle-left", ">": "triangle-right"}
PIXELS_PER_INCH, HEIGHTS, SMALLEST_TEXT = 88, (250, 900), 11
PANEL_LETTERS, SMALL_PANEL_LETTERS = 44, 18  # that fit under a panel, on a phone too
LEVEL_LETTERS = 30  # in all the names along an axis. More are set at a slant
HOVER = (
    "<b>%{meta[0]}</b><br>%{meta[1]}%{customdata[0]}<br>%{meta[2]}%{customdata[1]}<extra></extra>"
)


def chart(figure: Figure) -> Spec:
    """Its panels, its legend, and how many panels it has side by side."""
    panels = panels_of(figure)
    columns = max((_grid(axes)[1] for axes in panels), default=1)
    return {
        "panels": [_Panel(x, panels).spec() for x in panels],
        "legend": _entries(figure.legends),
        "columns": columns,
    }


class _Panel:
    def __init__(self, axes: Axes, every: list[Axes]) -> None:
        self.axes, figure = axes, axes.get_figure(root=True)
        assert figure
        axes.get_xlim()  # which settles limits that are automatic
        row, column = _place(axes)
        same_row = [each for each in every if _place(each)[0] == row]
        same_column = [each for each in every if _place(each)[1] == column]
        beside = next(filter(None, (each.get_ylabel() for each in [axes, *same_row])), "")
        below = next(filter(None, (each.get_xlabel() for each in [axes, *same_column[::-1]])), "")
        self.labels = below or figure.get_supxlabel(), figure.get_supylabel() or beside
        title = axes.get_title() or same_column[0].get_title()
        of_row = beside.replace("\n", " ") if figure.get_supylabel() else ""
        self.title = "\n".join(filter(None, [of_row, title]))
        self.height = figure.get_figheight() / _grid(axes)[0] * PIXELS_PER_INCH
        self.names = {
            part: each.get_label() for each in axes.containers for part in each.get_children()
        }

    def spec(self) -> Spec:
        axes = self.axes
        artists = sorted([*axes.patches, *axes.collections, *axes.lines], key=Artist.get_zorder)
        height = round(float(np.clip(self.height, *HEIGHTS)))
        across = SMALL_PANEL_LETTERS if _grid(axes)[1] > 2 else PANEL_LETTERS
        layout = {
            "title": {"text": _text(self.title)},
            "xaxis": self._axis(axes.xaxis, textwrap.fill(self.labels[0], across)),
            "yaxis": self._axis(axes.yaxis, textwrap.fill(self.labels[1], height // 10)),
            "annotations": [self._annotation(each) for each in axes.texts],
            "height": height,
        }
        traces = [trace for artist in artists for trace in self._traces(artist)]
        legend = _entries(filter(None, [axes.get_legend()]))
        return {"data": traces, "layout": layout, "legend": legend, "fixed_width": not axes.axison}

    def _axis(self, axis: Axis, label: str) -> Spec:
        scale = axis.get_transform().transform
        ends = scale(np.array(axis.get_view_interval()))
        room = 0.05 * (axis is self.axes.yaxis and bool(self.axes.texts))  # for text at an edge
        limits = _rounded(ends + room * (ends - ends[::-1]))
        spec = {"range": limits, "title": {"text": _text(label)}, "visible": self.axes.axison}
        if isinstance(axis.get_major_locator(), AutoLocator):
            is_narrow = axis is self.axes.xaxis and _grid(self.axes)[1] > 2
            spec |= {"tickangle": 0, "nticks": 4 if is_narrow else 0}
        else:
            ticks, names = _ticks(axis)
            spec |= {"tickvals": _rounded(scale(ticks)), "ticktext": list(map(_text, names))}
            if axis is self.axes.xaxis and len("".join(names)) > LEVEL_LETTERS:
                spec |= {
                    "tickangle": -35 if len(names) <= 10 else -60,
                    "ticklabeloverflow": "allow",
                }
        return spec

    def _traces(self, artist: Any) -> Iterator[Spec]:
        if isinstance(artist, QuadMesh):
            yield self._heatmap(artist)
        elif isinstance(artist, Line2D):
            shows = {
                "lines": artist.get_linestyle() != "None",
                "markers": artist.get_marker() != "None",
            }
            colour, size = _colour_of(artist), artist.get_markersize()
            yield self._points(artist, artist.get_transform(), artist.get_xydata()) | {
                "mode": "+".join(name for name, shown in shows.items() if shown),
                "line": {
                    "color": colour,
                    "width": 1.3 * artist.get_linewidth(),
                    "dash": DASHES.get(str(artist.get_linestyle()), "solid"),
                },
                "marker": {
                    "color": colour,
                    "size": size if artist.get_marker() == "." else 1.7 * size,
                    "symbol": MARKERS.get(str(artist.get_marker()), "circle"),
                },
            }
        elif isinstance(artist, PathCollection):
            points = self._points(artist, artist.get_offset_transform(), artist.get_offsets())
            yield points | {"mode": "markers", "marker": {"color": _colour_of(artist), "size": 9}}
        elif isinstance(artist, LineCollection):
            line = {"color": _colour_of(artist), "width": 1.3 * np.ravel(artist.get_linewidth())[0]}
            apart = [np.vstack([each.vertices, [np.nan] * 2]) for each in artist.get_paths()]
            if apart:
                points = self._points(artist, artist.get_transform(), np.vstack(apart))
                yield points | {"mode": "lines", "line": line}
        else:
            filled = {"fill": "toself", "fillcolor": _colour_of(artist), "line": {"width": 0}}
            if text := self._bar_text(artist):
                filled |= {"hoveron": "fills", "hoverinfo": "text", "text": _text(text)}
            for path in artist.get_paths() if hasattr(artist, "get_paths") else [artist.get_path()]:
                shape = self._points(artist, artist.get_transform(), path.vertices, hover=False)
                yield shape | filled | {"mode": "lines"}

    def _bar_text(self, artist: Artist) -> str:
        """Its value, if it is a bar."""
        if artist in HOVER_TEXTS:
            return HOVER_TEXTS[artist][0]
        for bars in self.axes.containers:
            if isinstance(bars, BarContainer) and artist in bars:
                name = "" if str(bars.get_label()).startswith("_") else f" {bars.get_label()}"
                value = np.ravel(np.asarray(bars.datavalues))[bars.index(artist)]
                return f"{self.labels[bars.orientation == 'vertical']}{name}: {value:.3g}"
        return ""

    def _points(self, artist: Artist, transform: Any, points: Any, *, hover: bool = True) -> Spec:
        axes, values = self.axes, np.array(points, float).reshape(-1, 2)
        if transform is not axes.transData:
            values = axes.transData.inverted().transform(transform.transform(values))
        spec: Spec = {
            name: _rounded(axis.get_transform().transform(own))
            for name, axis, own in zip("xy", (axes.xaxis, axes.yaxis), values.T, strict=True)
        }
        label = str(artist.get_gid() or self.names.get(artist) or artist.get_label())
        name = "" if label.startswith("_") else label.strip()
        if hover and (texts := HOVER_TEXTS.get(artist)):
            each_point = islice(cycle(texts), len(values))
            return spec | {"hoverinfo": "text", "text": list(map(_text, each_point))}
        has_values = axes.axison and (name or transform is axes.transData)
        if not (hover and has_values) or artist in HOVER_TEXTS:
            return spec | {"hoverinfo": "skip"}
        shown = [
            _shown(axis, own) for axis, own in zip((axes.xaxis, axes.yaxis), values.T, strict=True)
        ]
        meta = [_text(name), *(_text(f"{each}: ") if each else "" for each in self.labels)]
        return spec | {
            "customdata": list(zip(*shown, strict=True)),
            "meta": meta,
            "hovertemplate": HOVER,
        }

    def _heatmap(self, mesh: QuadMesh) -> Spec:
        corners, norm = np.asarray(mesh.get_coordinates()), mesh.norm
        values: NDArray[np.float64] = np.ma.filled(
            np.ma.array(mesh.get_array(), dtype=float), np.nan
        )
        shares = np.linspace(0, 1, 17) ** 2  # closer where a root's colours change fastest
        levels = np.interp(shares, [0, 1], np.array([norm.vmin, norm.vmax], float))
        return {
            "type": "heatmap",
            "x": _rounded(corners[0, :, 0]),
            "y": _rounded(corners[:, 0, 1]),
            "z": [_rounded(row, 3) for row in values],
            "colorscale": list(zip(shares.tolist(), map(_css, mesh.to_rgba(levels)), strict=True)),
            "colorbar": {"thickness": 10},
            "meta": list(map(_text, self.labels)),
            "hovertemplate": "%{meta[0]}: %{x}<br>%{meta[1]}: %{y}<br><b>%{z}</b><extra></extra>",
        }

    def _annotation(self, text: Text) -> Spec:
        place = self._points(text, text.get_transform(), text.get_position(), hover=False)
        upright = text.get_verticalalignment()
        box = text.get_bbox_patch()
        return {
            "x": place["x"][0],
            "y": place["y"][0],
            "text": _text(text.get_text()),
            "xanchor": text.get_horizontalalignment(),
            "yanchor": {"center": "middle", "baseline": "bottom"}.get(upright, upright),
            "font": {"size": SMALLEST_TEXT, "color": _css(text.get_color())},
            "bgcolor": _css(box.get_facecolor()) if box else None,
            "showarrow": False,
        }


def _entries(legends: Iterable[Legend]) -> list[tuple[str, str]]:
    """Each label with its colour."""
    return [
        (text.get_text().strip(), _colour_of(handle))
        for legend in legends
        for handle, text in zip(legend.legend_handles, legend.get_texts(), strict=True)
    ]


def _grid(axes: Axes) -> tuple[int, int]:
    """The rows and columns of the figure's panels."""
    spec = axes.get_subplotspec()
    return spec.get_topmost_subplotspec().get_gridspec().get_geometry() if spec else (1, 1)


def _place(axes: Axes) -> tuple[int, int]:
    spec = axes.get_subplotspec()
    top = spec and spec.get_topmost_subplotspec()
    return (top.rowspan.start, top.colspan.start) if top else (0, 0)


def _ticks(axis: Axis) -> tuple[NDArray[np.float64], list[str]]:
    ticks = np.array(axis.get_majorticklocs(), float)
    return ticks, axis.get_major_formatter().format_ticks(ticks.tolist())


def _shown(axis: Axis, values: NDArray[np.float64]) -> list[Any]:
    """The values, or on an axis of names the name at each."""
    if isinstance(axis.get_major_locator(), FixedLocator):
        ticks, names = _ticks(axis)
        if names != [f"{tick:g}" for tick in ticks]:
            by_place = dict(zip(ticks.round().tolist(), map(_text, names), strict=True))
            return [by_place.get(each, "") for each in values.round().tolist()]
    return _rounded(values, 3)


def _rounded(values: Any, digits: int = 5) -> list[float | None]:
    return [float(f"{each:.{digits}g}") if np.isfinite(each) else None for each in np.ravel(values)]


def _text(text: str) -> str:
    """plotly would take tags in a name for markup."""
    return html.escape(text, quote=False).replace("\n", "<br>")


def _colour_of(artist: Any) -> str:
    if isinstance(artist, Line2D):
        return _css(to_rgba(artist.get_color(), artist.get_alpha()))
    colours = (
        artist.get_edgecolor() if isinstance(artist, LineCollection) else artist.get_facecolor()
    )
    return _css(np.reshape(colours, (-1, 4))[0] if np.size(colours) else "black")


def _css(colour: Any) -> str:
    *channels, opacity = to_rgba(colour)
    return f"rgba({','.join(str(round(255 * each)) for each in channels)},{opacity:.2g})"
