"""Figures of an attention result."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from earspan.analyses.attention.maps import Head
from earspan.analyses.attention.result import BASELINES, AttentionResult
from earspan.report.drawing import COLOURS, STYLE, new_figure, with_interval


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
    """Four measures of every head, by layer."""
    summary, near = result.summary(), int(result.dataset.overview_steps)
    titles = {
        "gain": f"Gain of p = {near} over copying (points)",
        "gain_of_more_steps": f"Gain of p = {near} over the least p (points)",
        "entropy": "Entropy (1 is even)",
        "monotonicity": "Monotonicity (1 always moves on)",
    }
    figure = new_figure(5.2)
    for axes, (column, title) in zip(figure.subplots(2, 2).flat, titles.items(), strict=True):
        grid = np.full(tuple(summary[["layer", "head"]].max() + 1), np.nan)
        grid[summary.layer, summary["head"]] = summary[column] * (100 if "gain" in column else 1)
        figure.colorbar(axes.imshow(grid, aspect="auto", origin="lower"), ax=axes)
        for row in summary[summary.studied].to_dict("records"):
            circle = {"boxstyle": "circle,pad=0.15", "fc": "white", "lw": 0.6}
            steps = f"{row['steps_that_matter']:.0f}"
            axes.text(
                row["head"], row["layer"], steps, size=7, ha="center", va="center", bbox=circle
            )
        axes.set(xlabel="Head", ylabel="Layer", title=title)
        _whole_ticks(axes.xaxis, axes.yaxis)
    return figure


@rc_context(STYLE)
def plot_maps(result: AttentionResult, head: Head) -> Figure:
    figure = new_figure(2.8)
    for number, axes in enumerate(figure.subplots(1, 2)):
        weights = result.dataset[f"map_{head.layer}_{head.head}_{number}"]
        steps, frames = weights.attrs["shape"]
        extent = (0, frames, 0, steps)
        image = axes.imshow(
            weights, None, PowerNorm(0.5), aspect="auto", origin="lower", extent=extent
        )
        figure.colorbar(image, ax=axes, label="Weight")
        axes.set(xlabel="Frame", ylabel="Step", title=Path(weights.attrs["name"]).name)
    return figure


@rc_context(STYLE)
def plot_tree(result: AttentionResult, head: Head) -> Figure:
    figure = new_figure(3.8)
    axes = figure.subplots()
    axes.set(xlim=(0, 1), ylim=(-3.4, 0.4))
    axes.set_axis_off()

    def place(node: int) -> tuple[float, float]:
        depth = node.bit_length() - 1
        return (node - 2**depth + 0.5) / 2**depth, -depth

    for row in result.rows_of("tree", head).to_dict("records"):
        here = place(row["node"])
        text, fill = row["question"].replace(", ", "\n", 1) + "?", "white"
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
        axes.text(*here, text.replace(", ≥", " ≥"), size=7.5, ha="center", va="center", bbox=box)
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
