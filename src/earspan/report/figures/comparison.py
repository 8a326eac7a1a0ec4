"""Figures of a comparison."""

from matplotlib import rc_context
from matplotlib.figure import Figure

from earspan.analyses.comparison.result import Comparison
from earspan.report.drawing import STYLE, new_figure, scatters
from earspan.report.figures.windows import draw_adaptation, draw_windows


@rc_context(STYLE)
def plot(comparison: Comparison) -> Figure:
    """The paper's figures 3, 4g, 4h and 5: windows, then adaptation at each stretch factor."""
    measures = list(comparison.measures())
    layers = list(dict.fromkeys(comparison.dataset.layer.values))
    figure = new_figure(1.2 + 3.2 * len(measures))
    grid = figure.subplots(len(measures), sharex=True, squeeze=False)[:, 0]
    for axes, (measure, stretch, rows) in zip(grid, measures, strict=True):
        # Every run is listed in every panel, so that it keeps its colour.
        runs = {run: rows[rows.run == run] for run in dict.fromkeys(comparison.dataset.run.values)}
        if measure == "window_ms":
            draw_windows(axes, layers, runs, comparison.bounds)
        else:
            draw_adaptation(axes, layers, runs, f"Adaptation index at {stretch:g}")
    return figure


@rc_context(STYLE)
def plot_pairs(comparison: Comparison) -> list[Figure]:
    """Unit against unit, for each run against the first, in the layers where their sizes agree."""
    table = comparison.to_dataframe().query("stretch == 1")
    (first, ours), *others = [
        (str(run), {str(n): x.window_ms.to_numpy() for n, x in rows.groupby("layer", sort=False)})
        for run, rows in table.groupby("run", sort=False)
    ]
    figures = []
    for name, theirs in others:
        pairs = {n: (x, theirs[n]) for n, x in ours.items() if len(theirs.get(n, ())) == len(x)}
        figures += [scatters(pairs, (first, name))] if pairs else []
    return figures
