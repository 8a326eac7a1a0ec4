"""Figures of fitted windows."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from earspan.analyses.neural.result import WidthsResult
from earspan.report.drawing import COLOURS, STYLE, new_figure, violins
from earspan.results.result import number

# Published medians. The rings are distances from primary auditory cortex.
HUMAN_CORTEX = {
    "width_ms": {"0 to 10 mm": 74.0, "10 to 20 mm": 136.0, "20 to 30 mm": 274.0},
    "yoking": {"cortex": 0.04},
}
SOURCE = "Human auditory cortex, by distance from its primary area (Norman-Haignere et al. 2022{})"


@rc_context(STYLE)
def plot(result: WidthsResult) -> Figure:
    return draw_widths({"": result.ranked()}, result.bounds)


@rc_context(STYLE)
def plot_fits(
    result: WidthsResult, rows: Sequence[int] | None = None, *, natural: bool = False
) -> Figure:
    """Data against fit for these rows of the table, or for four from short to long windows."""
    table = result.to_dataframe()
    if rows is None:
        rows = _spread_of_rows(table.loc[result.dataset.curve.values])
    natural |= not result.curves(rows[0]).sizes["point"]  # with one order, there are no others
    durations = np.unique(result.curves(rows[0], natural=natural).duration)
    durations = durations[np.unique(np.linspace(0, len(durations) - 1, 7).round().astype(int))]
    figure = new_figure(0.9 + 1.35 * len(rows))
    grid = figure.subplots(len(rows), len(durations), sharex="col", sharey="row", squeeze=False)
    for panels, row in zip(grid, rows, strict=True):
        curves = result.curves(row, natural=natural)
        for axes, duration in zip(panels, durations, strict=True):
            part = curves.isel(point=curves.duration.values == duration)
            axes.axvspan(0, duration, color="0.92", lw=0)
            axes.plot(part.lag, part.noise_ceiling, color="0.55", lw=0.6, label="noise ceiling")
            axes.plot(part.lag, part.correlation, color=COLOURS[0], lw=0.8, label="data")
            axes.plot(part.lag, part.fit, color=COLOURS[1], lw=1.1, label="fit")
            axes.tick_params(labelsize=7)
        width = number(table.width_ms[row], ".0f")
        panels[0].set_ylabel(f"{table.group[row]}\n{table.name[row]}: {width} ms", size=8)
    for axes, duration in zip(grid[0], durations, strict=True):
        axes.set_title(f"{1000 * duration:.0f} ms", size=9)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.supxlabel("Lag from segment onset (s)", size=9)
    figure.supylabel("Cross-context correlation", size=9)
    return figure


def _spread_of_rows(table: pd.DataFrame) -> list[int]:
    """Up to four rows from short to long windows, whose status is ok if any is."""
    ok = table[table.status == "ok"]
    by_width = (table if ok.empty else ok).sort_values("width_ms")
    ranks = (np.array([0.1, 0.4, 0.7, 0.95]) * len(by_width)).astype(int)
    return by_width.index[np.unique(ranks)].tolist()


def draw_widths(runs: Mapping[str, pd.DataFrame], ends: tuple[float, float]) -> Figure:
    """Each run's groups in turn along the axis. Runs that name a group alike share its place."""
    groups = list(dict.fromkeys(group for table in runs.values() for group in table.group))
    panels = [("width_ms", "Width (ms)", ends), ("center_ms", "Centre, in the past (ms)", None)]
    if any("yoking" in table and table.yoking.notna().any() for table in runs.values()):
        panels.append(("yoking", "Yoking (0 time, 1 structure)", None))
    figure = new_figure(0.5 + 3.3 * len(panels))
    every = figure.subplots(len(panels), sharex=True)
    for axes, (column, label, bounds) in zip(every, panels, strict=True):
        values = {
            run: {str(group): rows[column].to_numpy() for group, rows in table.groupby("group")}
            for run, table in runs.items()
        }
        violins(axes, groups, values, bounds)
        axes.set_ylabel(label)
        if axes is not every[0] and (legend := axes.get_legend()):
            legend.remove()
        if column in HUMAN_CORTEX:
            _mark_published(axes, HUMAN_CORTEX[column])
    dashed = Line2D([], [], color="0.45", lw=0.8, ls="--")
    source = SOURCE.format(", 2024" if len(panels) > 2 else "")
    figure.legend([dashed], [source], loc="outside lower center")
    return figure


def _mark_published(axes: Axes, values: dict[str, float]) -> None:
    for name, value in values.items():
        axes.axhline(value, color="0.45", lw=0.8, ls="--", zorder=0)
        where = axes.get_yaxis_transform()
        axes.text(0.005, value, name, size=7, color="0.3", va="bottom", transform=where)
