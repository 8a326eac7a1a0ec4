"""The figure of an audit."""

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from earspan.analyses.audit.result import Audit
from earspan.report.drawing import COLOURS, STYLE, new_figure, says

MOST_NAMED = 40


@rc_context(STYLE)
def plot(result: Audit) -> Figure:
    """The sound that each module hears around a frame's stamp, where that changes."""
    rows = result.summary()
    sides = [(-1, rows.history_ms, "History"), (1, rows.look_ahead_ms, "Look-ahead")]
    finite = rows[["history_ms", "look_ahead_ms"]].abs().replace(np.inf, 0)
    budget = 1000 * (result.settings["max_look_ahead"] or 0)
    edge = 1.25 * max(finite.max().max(), budget, 1)
    figure = new_figure(1.4 + 0.17 * min(len(rows), MOST_NAMED))
    axes, places = figure.subplots(), np.arange(len(rows))
    for (sign, worst, label), colour in zip(sides, COLOURS, strict=False):
        bars = axes.barh(places, sign * worst.clip(0, edge), height=0.6, color=colour, label=label)
        for bar, layer, ms in zip(bars, rows.layer, worst, strict=True):
            says(bar, f"{label} of {layer}: {'no bound' if np.isinf(ms) else f'{ms:g} ms'}")
        endless = places[np.isinf(worst)]
        arrows = np.full(len(endless), sign * 1.02 * edge)
        (marks,) = axes.plot(arrows, endless, ">" if sign > 0 else "<", color=colour, markersize=5)
        says(marks, "no bound")
    axes.axvline(0, color="black", lw=0.6)
    if budget:
        axes.axvline(budget, color="black", ls="--", lw=0.8, label="Budget")
    named = places[:: -(-len(rows) // MOST_NAMED)]
    axes.set_yticks(named, rows.layer.iloc[named], fontsize=7)
    axes.set(xlabel="Time from the frame's stamp (ms)", ylim=(len(rows) - 0.4, -0.6))
    axes.set_xlim(-1.08 * edge, 1.08 * edge)
    figure.legend(loc="outside upper center", ncols=3)
    return figure
