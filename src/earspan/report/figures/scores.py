"""The figure of error rates."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from earspan.analyses.scores.result import METRICS, Scores
from earspan.report.drawing import STYLE, label_columns, new_figure, palette, with_interval


@rc_context(STYLE)
def plot(scores: Scores) -> Figure:
    table, figure = scores.to_dataframe(), new_figure(3.8)
    models, factors = list(table.model.unique()), table.groupby("stretch")
    grid = figure.subplots(1, len(scores.rates()), squeeze=False)[0]
    for axes, metric in zip(grid, scores.rates(), strict=True):
        for place, ((factor, rows), colour) in enumerate(
            zip(factors, palette(len(factors)), strict=True)
        ):
            places = rows.model.map(models.index) + (place - (len(factors) - 1) / 2) * 0.06
            ends = 100 * rows[[metric, f"{metric}_low", f"{metric}_high"]]
            with_interval(axes, places, ends, color=colour, ls="", label=f"stretch {factor:g}")
        label_columns(axes, [Path(name).name.removesuffix(".safetensors") for name in models])
        axes.set(ylabel=f"{METRICS[metric].capitalize()} error rate (%)", ylim=(0, None))
    if len(factors) > 1:
        grid[0].legend()
    return figure
