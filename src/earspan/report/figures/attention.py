"""Figures of an attention result."""

import math
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from earspan.analyses.attention.maps import Head
from earspan.analyses.attention.result import BASELINES, AttentionResult
from earspan.report.drawing import (
    COLOURS,
    STYLE,
    heatmap,
    new_figure,
    plain_log_ticks,
    says,
    with_interval,
)

MOST_TOKENS = 30  # that are named beside a map


@rc_context(STYLE)
def plot(result: AttentionResult) -> Figure:
    """The paper's figure 3, with the baselines."""
    figure, panels = _panels(result, "Previous steps, p", "Accuracy (%)")
    for head, axes in panels.items():
        rows = result.rows_of("row", head).set_index("features")
        history, ends = rows.loc[["history"]], ["accuracy", "low", "high"]
        with_interval(axes, history.history, 100 * history[ends], color="black", label="history")
        for name, colour, dashes in zip(BASELINES, COLOURS, [":", "--", "-.", "-"], strict=False):
            if name in rows.index:
                value, low, high = 100 * rows.loc[[name], ends].to_numpy()[0]
                axes.axhline(value, color=colour, ls=dashes, lw=1.2, label=name)
                axes.axhspan(low, high, color=colour, alpha=0.12, lw=0)
    return _with_legend(figure)


@rc_context(STYLE)
def plot_steps(result: AttentionResult) -> Figure:
    """The paper's figure 1."""
    figure, panels = _panels(result, "Step", "Accuracy (%)")
    for head, axes in panels.items():
        rows = result.rows_of("step", head)
        axes.plot(rows.step, 100 * rows.history, color="black", lw=1.2, label="history")
        axes.plot(rows.step, 100 * rows["copy"], "--", color=COLOURS[1], lw=1, label="copy")
    return _with_legend(figure)


@rc_context(STYLE)
def plot_levels(result: AttentionResult) -> Figure:
    """The paper's figures 2 and 4."""
    figure, panels = _panels(result, "Level", "Share (%)")
    names = {"cells": "of the cells", "mass": "of the weight", "conditions": "of the conditions"}
    for head, axes in panels.items():
        rows = result.rows_of("level", head)
        for place, (column, label) in enumerate(names.items()):
            places = rows.level + (place - 1) * 0.28
            axes.bar(places, 100 * rows[column], 0.28, color=COLOURS[place], label=label)
        axes.set_xticks(rows.level)
    return _with_legend(figure)


@rc_context(STYLE)
def plot_permutation(result: AttentionResult) -> Figure:
    figure, panels = _panels(result, "Lag (steps)", "Accuracy lost (points)")
    for head, axes in panels.items():
        rows = result.rows_of("influence", head)
        for prefix, style in _REAL_AND_CONTROL.items():
            ends = rows[[f"{prefix}{name}" for name in ("permutation", "low", "high")]]
            with_interval(axes, rows.lag, 100 * ends, **style)
    return _with_legend(figure)


@rc_context(STYLE)
def plot_impurity(result: AttentionResult) -> Figure:
    """The paper's figure 5."""
    figure, panels = _panels(result, "Lag (steps)", "Impurity removed (%)")
    for head, axes in panels.items():
        rows = result.rows_of("influence", head)
        for prefix, style in _REAL_AND_CONTROL.items():
            axes.plot(rows.lag, 100 * rows[f"{prefix}impurity"], marker="o", ms=3.5, **style)
    return _with_legend(figure)


@rc_context(STYLE)
def plot_overview(result: AttentionResult) -> Figure:
    """Measures of every head, by layer."""
    summary, near = result.summary().dropna(axis=1, how="all"), int(result.dataset.overview_steps)
    titles = {
        "gain": f"Gain of p = {near} over copying (points)",
        "order_gain": "Gain over shuffled rows (points)",
        "entropy": "Entropy (1 is even)",
        "monotonicity": "Monotonicity (1 always moves on)",
        "fixed_share": "Share of weight on a few fixed frames",
        "padding_share": "Share of weight on padding",
    }
    titles = {column: title for column, title in titles.items() if column in summary}
    if "padding_share" in titles and summary.padding_share.max() < 0.01:
        del titles["padding_share"]
    rows = math.ceil(len(titles) / 2)
    figure = new_figure(2.6 * rows)
    for number, (column, title) in enumerate(titles.items(), start=1):
        axes = figure.add_subplot(rows, 2, number)
        grid = np.full(tuple(summary[["layer", "head"]].max() + 1), np.nan)
        grid[summary.layer, summary["head"]] = summary[column] * (100 if "gain" in column else 1)
        up, across = (np.arange(size + 1) - 0.5 for size in grid.shape)
        heatmap(axes, across, up, grid)
        for row in summary[summary.studied].to_dict("records"):
            box = {"boxstyle": "square,pad=0.15", "fc": "white", "lw": 0.6}
            steps = f"p={row['steps_that_matter']:.0f}"
            axes.text(row["head"], row["layer"], steps, size=7, ha="center", va="center", bbox=box)
        axes.set(xlabel="Head", ylabel="Layer", title=title)
        _whole_ticks(axes.xaxis, axes.yaxis)
    return figure


@rc_context(STYLE)
def plot_spans(result: AttentionResult) -> Figure:
    """How far each head looks, and in an encoder its span beside its layer's window."""
    heads, figure = result.summary(), new_figure(3.6)
    unit = "ms" if heads.back_ms.notna().any() else "frames"
    places = heads.layer + 0.8 * ((heads["head"] + 0.5) / (heads["head"].max() + 1) - 0.5)
    panels = figure.subplots(1, 1 + ("window_ms" in heads), squeeze=False)[0]
    ends = -heads[f"back_{unit}"], heads[f"ahead_{unit}"]
    names = [f"Head {a}.{b}" for a, b in zip(heads.layer, heads["head"], strict=True)]
    says(panels[0].vlines(places, *ends, color=COLOURS[0], lw=2))
    (marks,) = panels[0].plot(np.r_[places, places], np.r_[ends], "_", color=COLOURS[0], ms=3)
    says(marks, *(f"{x}: {a:.0f} to {b:.0f} {unit}" for x, a, b in zip(names, *ends, strict=True)))
    panels[0].axhline(0, color="0.5", lw=0.6)
    panels[0].set_yscale("symlog", linthresh=100 if unit == "ms" else 5)
    panels[0].yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    panels[0].set_ylabel(f"Back and ahead ({unit})")
    for axes in panels[1:]:
        windows = heads.groupby("layer").window_ms.first().replace([-np.inf, np.inf], np.nan)
        (dots,) = axes.plot(places, heads.span_ms, ".", color=COLOURS[0], label="a head's span")
        says(dots, *(f"{x}: {ms:.0f} ms" for x, ms in zip(names, heads.span_ms, strict=True)))
        axes.plot(windows, "o-", color="black", ms=4, label="the layer's window")
        axes.set(yscale="log", ylabel="ms")
        plain_log_ticks(axes.yaxis)
        axes.legend(ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
    for axes in panels:
        axes.set_xlabel("Layer")
        _whole_ticks(axes.xaxis)
    return figure


@rc_context(STYLE)
def plot_maps(result: AttentionResult, head: Head) -> Figure:
    figure = new_figure(4.2)
    for number, axes in enumerate(figure.subplots(1, 2)):
        weights = result.example_map(*head, number)
        draw_map(axes, weights)
        axes.set_title(Path(weights.attrs["name"]).name)
    return figure


def draw_map(axes: Axes, weights: xr.DataArray) -> None:
    """With its tokens and its seconds, as far as they are known."""
    (steps, frames), seconds = weights.attrs["shape"], weights.attrs.get("frame_seconds", np.nan)
    timed, worded = np.isfinite(seconds), "token" in weights.coords
    width = frames * seconds if timed else frames
    ends = width, width if timed and not worded else steps
    edges = (
        np.linspace(0, end, size + 1) for end, size in zip(ends, weights.shape[::-1], strict=True)
    )
    across, up = edges
    heatmap(axes, across, up, weights.values, "Weight", norm=PowerNorm(0.5))
    axes.set_xlabel("Time (s)" if timed else "Frame")
    if worded:
        shown = slice(None, None, math.ceil(len(weights) / MOST_TOKENS))
        places = (np.arange(len(weights)) + 0.5) * steps / len(weights)
        axes.set_yticks(places[shown], [x.strip() for x in weights.token.values[shown]], size=7)
    else:
        axes.set_ylabel("Time of the step (s)" if timed else "Step")


@rc_context(STYLE)
def plot_tree(result: AttentionResult, head: Head) -> Figure:
    figure = new_figure(4.4)
    axes = figure.subplots()
    axes.set(xlim=(0, 1), ylim=(-3.4, 0.4))
    axes.set_axis_off()

    def place(node: int) -> tuple[float, float]:
        depth = node.bit_length() - 1
        return (node - 2**depth + 0.5) / 2**depth, -depth

    for row in result.rows_of("tree", head).to_dict("records"):
        here = place(row["node"])
        text, fill = textwrap.fill(row["question"] + "?", 26), "white"
        if row["node"] > 1:
            line = np.transpose([place(row["node"] // 2), here])
            axes.plot(*line, color="0.6", lw=0.8)
            answer = "yes" if row["node"] % 2 else "no"
            across, up = line.mean(1)
            axes.text(across, up, answer, size=7, ha="center", backgroundcolor="white")
        if not row["question"]:
            text = f"{row['predicts']}\n{row['support']:.0%} of cells\n{row['precision']:.0%} right"
            fill = "#f5d5b0" if row["predicts"] == "high" else "#c9e2f2"
        box = {"boxstyle": "round", "fc": fill, "ec": "0.4", "lw": 0.7}
        axes.text(*here, text, size=7.5, ha="center", va="center", bbox=box)
    return figure


_REAL_AND_CONTROL: dict[str, dict[str, Any]] = {
    "": {"color": "black", "label": "real"},
    "control_": {"color": COLOURS[1], "ls": "--", "label": "rows shuffled"},
}


def _panels(result: AttentionResult, across: str, up: str) -> tuple[Figure, dict[Head, Axes]]:
    heads = result.studied
    columns = min(len(heads), 3)
    rows = math.ceil(len(heads) / columns)
    figure = new_figure(0.7 + 2.5 * rows)
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for axes, head in zip(grid.flat, heads, strict=False):
        axes.set(xlabel=across, title=str(head).capitalize())
        _whole_ticks(axes.xaxis)
    for unused in grid.flat[len(heads) :]:
        unused.set_visible(False)
    for axes in grid[:, 0]:
        axes.set_ylabel(up)
    return figure, dict(zip(heads, grid.flat, strict=False))


def _with_legend(figure: Figure) -> Figure:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


def _whole_ticks(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
