"""`compare`: several runs brought to one footing."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from earspan.analyses.comparison.options import ComparisonOptions
from earspan.analyses.comparison.result import COLUMNS, Comparison
from earspan.analyses.comparison.widths import WidthComparison, compare_widths
from earspan.analyses.neural.result import WidthsResult
from earspan.analyses.windows.result import WindowsResult
from earspan.errors import EarspanError
from earspan.options import function_of


@function_of(ComparisonOptions)
def compare(options: ComparisonOptions) -> Comparison | WidthComparison:
    """Set runs side by side, such as trained and untrained, or architectures, epochs or contexts.

    Fitted widths, from `fit_recordings` and `fit_windows`, go on one axis with each other only.
    """
    runs, threshold, by_position = options.runs, options.threshold, options.by_position
    if not isinstance(runs, Mapping) or len(runs) < 2:
        raise EarspanError("A comparison needs two or more results, as a dict by name.")
    for name, run in runs.items():
        if not isinstance(run, WindowsResult | WidthsResult):
            raise EarspanError(f"'{name}' is not a result of `earspan windows`, nor of a fit.")
    if fitted := [name for name, run in runs.items() if isinstance(run, WidthsResult)]:
        if len(fitted) < len(runs):
            raise EarspanError(
                f"'{fitted[0]}' holds fitted widths, which are not the same measure as windows at "
                "a threshold. Fit the others too, with `earspan fit` (fit_windows in Python)."
            )
        if threshold is not None or by_position:
            raise EarspanError("Fitted widths have no threshold, and are not matched by position.")
        return compare_widths(runs)
    if threshold is not None:
        runs = {name: run.at_threshold(threshold) for name, run in runs.items()}
    thresholds = {name: float(run.dataset.threshold) for name, run in runs.items()}
    if len(set(thresholds.values())) > 1:
        raise EarspanError(
            f"The runs have different thresholds, {thresholds}. Bring them to one with "
            "--threshold (threshold= in Python)."
        )
    # One run's "above the range" must rank with another's windows above that range.
    shortest = max(run.bounds[0] for run in runs.values())
    longest = min(run.bounds[1] for run in runs.values())
    if shortest >= longest:
        raise EarspanError("The runs have no range of durations in common.")

    notes = [f"{name}: {note}" for name, run in runs.items() for note in run.notes]
    if by_position or not set.intersection(*(set(run.layers) for run in runs.values())):
        by_position = True
        notes.append("Layers are matched by their position in each run.")
    tables = []
    for name, run in runs.items():
        table = run.ranked().assign(run=str(name))
        table["window_ms"] = table.window_ms.mask(table.window_ms < shortest, -np.inf)
        table["window_ms"] = table.window_ms.mask(table.window_ms > longest, np.inf)
        if by_position:
            table["layer"] = table.layer.map({n: f"layer {i}" for i, n in enumerate(run.layers, 1)})
        tables.append(table[COLUMNS])
    facts = {"threshold": max(thresholds.values()), "shortest_ms": shortest, "longest_ms": longest}
    return Comparison.of(pd.concat(tables), notes, facts)
