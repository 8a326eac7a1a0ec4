"""`compare`: several runs brought to one footing, and tested layer by layer."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import pandas as pd

from earspan.analyses.comparison.options import ComparisonOptions
from earspan.analyses.comparison.result import COLUMNS, MEDIANS, TESTS, Comparison
from earspan.analyses.comparison.widths import WidthComparison, compare_widths
from earspan.analyses.neural.result import WidthsResult
from earspan.analyses.windows.dataset import DIRECTIONS
from earspan.analyses.windows.result import WindowsResult
from earspan.errors import EarspanError
from earspan.options import function_of
from earspan.stats.medians import Median, censored, difference

Bounds = tuple[float, float]


@function_of(ComparisonOptions)
def compare(options: ComparisonOptions) -> Comparison | WidthComparison:
    """Set runs side by side, such as trained and untrained, or architectures, epochs or contexts.

    The layers' medians are tested, with the noise that their units share allowed for. Fitted
    widths, from `fit_recordings` and `fit_windows`, go on one axis with each other only.
    """
    runs = _checked(options.runs)
    if fitted := [name for name, run in runs.items() if isinstance(run, WidthsResult)]:
        if len(fitted) < len(runs):
            raise EarspanError(
                f"'{fitted[0]}' holds fitted widths, which are not the same measure as windows at "
                "a threshold. Fit the others too, with `earspan fit` (fit_windows in Python)."
            )
        if options.threshold is not None or options.by_position or options.steps:
            raise EarspanError("Fitted widths have no threshold, positions or steps.")
        return compare_widths(runs, as_published=options.as_published)

    steps = _steps(list(runs), options.steps)
    runs = _at_one_threshold({name: runs[name] for name in steps or runs}, options.threshold)
    bounds, notes = _shared_bounds(runs), _notes(runs)
    names = {name: dict(zip(run.layers, run.layers, strict=True)) for name, run in runs.items()}
    if options.by_position or not set.intersection(*(set(run.layers) for run in runs.values())):
        notes.append("Layers are matched by their position in each run.")
        names = {name: _by_position(run) for name, run in runs.items()}

    tables = []
    for name, run in runs.items():
        table = run.ranked().assign(run=name)
        table["window_ms"] = censored(table.window_ms.to_numpy(), bounds)
        tables.append(table.assign(layer=table.layer.map(names[name]))[COLUMNS])
    medians = _medians(runs, names, bounds)
    rows = [
        (measure, stretch, layer, run, steps.get(run, np.nan), *median.interval())
        for (measure, stretch, layer), by_run in medians.items()
        for run, median in by_run.items()
    ]
    facts = {
        "threshold": float(next(iter(runs.values())).dataset.threshold),
        "shortest_ms": bounds[0],
        "longest_ms": bounds[1],
        "as_published": int(options.as_published),
    }
    return Comparison.of(
        pd.concat(tables),
        notes,
        facts,
        median=pd.DataFrame(rows, columns=MEDIANS),
        test=pd.DataFrame(_tests(medians, series=bool(steps)), columns=TESTS),
    )


def _checked(runs: object) -> dict[str, Any]:
    if not isinstance(runs, Mapping) or len(runs) < 2:
        raise EarspanError("A comparison needs two or more results, as a dict by name.")
    for name, run in runs.items():
        if not isinstance(run, WindowsResult | WidthsResult):
            raise EarspanError(f"'{name}' is not a result of `earspan windows`, nor of a fit.")
    named = {str(name): run for name, run in runs.items()}
    if len(named) < len(runs):
        raise EarspanError("Two runs have names that read the same. Give each its own.")
    return named


def _steps(names: list[str], steps: Sequence[float] | None) -> dict[str, float]:
    """Each run's step, in rising order. Empty if the runs are no series."""
    if steps is None:
        return {}
    if len(steps) != len(names) or len(set(steps)) < len(steps):
        raise EarspanError(
            f"steps needs a different number for each of the {len(names)} runs, in their order, "
            f"not {', '.join(f'{step:g}' for step in steps) or 'none'}."
        )
    return dict(sorted(zip(names, steps, strict=True), key=lambda pair: pair[1]))


def _at_one_threshold(
    runs: dict[str, WindowsResult], threshold: float | None
) -> dict[str, WindowsResult]:
    if threshold is not None:
        return {name: run.at_threshold(threshold) for name, run in runs.items()}
    thresholds = {name: float(run.dataset.threshold) for name, run in runs.items()}
    if len(set(thresholds.values())) > 1:
        raise EarspanError(
            f"The runs have different thresholds, {thresholds}. Bring them to one with "
            "--threshold (threshold= in Python)."
        )
    return runs


def _shared_bounds(runs: dict[str, WindowsResult]) -> Bounds:
    """One run's "above the range" must rank with another's windows above that range."""
    shortest = max(run.bounds[0] for run in runs.values())
    longest = min(run.bounds[1] for run in runs.values())
    if shortest >= longest:
        raise EarspanError("The runs have no range of durations in common.")
    return shortest, longest


def _notes(runs: dict[str, WindowsResult]) -> list[str]:
    notes = [f"{name}: {note}" for name, run in runs.items() for note in run.notes]
    straight = [name for name, run in runs.items() if not run.dataset.attrs.get("curved")]
    if 0 < len(straight) < len(runs):
        notes.append(
            f"In {', '.join(straight)}, segments are whole frames and windows are interpolated on "
            "a straight line. That alone can make short windows several percent longer."
        )
    return notes


def _by_position(run: WindowsResult) -> dict[str, str]:
    """A layer's directions go with it, and take no place of their own."""
    own = [name for name in run.layers if not name.endswith(DIRECTIONS)]
    names = {name: f"layer {number}" for number, name in enumerate(own, 1)}
    return names | {name + DIRECTIONS: place + DIRECTIONS for name, place in names.items()}


def _medians(
    runs: dict[str, WindowsResult], names: dict[str, dict[str, str]], bounds: Bounds
) -> dict[tuple[str, float, str], dict[str, Median]]:
    """By measure, stretch factor and shared name of the layer, and then by run."""
    found: dict[tuple[str, float, str], dict[str, Median]] = defaultdict(dict)
    for name, run in runs.items():
        for (layer, stretch), medians in run.layer_medians.items():
            if medians.adaptation:
                found["adaptation", stretch, names[name][layer]][name] = medians.adaptation
            else:
                found["window_ms", stretch, names[name][layer]][name] = medians.window.within(
                    bounds
                )
    return dict(sorted(found.items(), key=lambda item: (item[0][1] != 1, item[0][1])))


def _tests(
    medians: dict[tuple[str, float, str], dict[str, Median]], *, series: bool
) -> Iterator[tuple[Any, ...]]:
    """Every pair of runs. In a series, each with the next, and the first with the last."""
    for key, by_run in medians.items():
        runs = list(by_run)
        pairs = list(pairwise(runs)) if series else list(combinations(runs, 2))
        if series and len(runs) > 2:
            pairs.append((runs[0], runs[-1]))
        for first, second in pairs:
            yield *key, first, second, *difference(by_run[first], by_run[second])
