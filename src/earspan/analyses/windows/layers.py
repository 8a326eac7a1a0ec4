"""Each layer's medians with their uncertainty, from a result's dataset."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from earspan.analyses.windows.dataset import TRIMMED, estimates, units_by_layer
from earspan.stats.medians import Median, adaptation_median, reach_median, window_median
from earspan.stats.reach import Span, standard_error
from earspan.stats.windows import Windows


class LayerMedians(NamedTuple):
    """Of one layer at one stretch factor. Times are in ms."""

    window: Median
    adaptation: Median | None
    """None for natural speech."""
    past: Median
    future: Median
    trimmed: Median | None
    """The window without outlying frames, if that was measured."""


def layer_medians(dataset: xr.Dataset) -> dict[tuple[str, float], LayerMedians]:
    """By layer and stretch factor. The dataset holds the jackknife groups that they need."""
    threshold, factors = float(dataset.attrs["threshold"]), dataset.stretch.values.tolist()
    by_stretch = estimates(dataset, threshold)
    trimmed = {}
    if f"{TRIMMED}peak" in dataset:
        for factor, windows in zip(factors, estimates(dataset, threshold, TRIMMED), strict=True):
            for layer, units in units_by_layer(dataset, TRIMMED).items():
                trimmed[layer, factor] = window_median(windows, units).times(1000)

    found = {}
    for index, (factor, windows) in enumerate(zip(factors, by_stretch, strict=True)):
        data = dataset.isel(stretch=index)
        for layer, units in units_by_layer(dataset).items():
            found[layer, factor] = LayerMedians(
                window_median(windows, units).times(1000),
                adaptation_median(windows, by_stretch[0], units, factor) if index else None,
                _reach(data, "past", windows, units),
                _reach(data, "future", windows, units),
                trimmed.get((layer, factor)),
            )
    return found


def _reach(data: xr.Dataset, side: str, windows: Windows, units: NDArray[np.intp]) -> Median:
    """Units without a plateau reach further than the rest, and count as inf."""
    span = Span(*(data[f"{side}{end}_ms"].values[units] / 1000 for end in ("", "_low", "_high")))
    frame = float(data.lag_step.values[units[0]])
    ranked = np.where(data.reach_status.values[units] == "no_plateau", np.inf, span.value)
    return reach_median(ranked, standard_error(span, frame), windows, units, frame).times(1000)
