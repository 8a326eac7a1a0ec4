"""Between a result's dataset and the functions of arrays that its columns come from."""

import json
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from earspan.stats.adaptation import adaptation
from earspan.stats.reach import reach
from earspan.stats.windows import Peaks, Windows, estimate_windows

TRIMMED = "trimmed_"  # begins the names of what was measured without outlying frames
WHOLE = "whole_"  # and of what was measured on each layer's units together
DIRECTIONS = ":directions"  # ends the name of a layer of another's directions
CARRYING = 0.5  # the share of a layer's variance from which its outlying frames are reported
FEW = 0.05  # of the frames. In a layer of one dimension, more than this are outlying by nature
PEAK_DIMENSIONS = {
    "peak": ("duration",),
    "gain": ("duration",),
    "deviation": ("group", "duration"),
    "events": ("duration",),
    "at_edge": ("duration",),
    "constant": (),
    "not_finite": (),
    "delayed": (),
}
ADAPTATION_COLUMNS = ["adaptation", "adaptation_low", "adaptation_high"]
REACH_COLUMNS = [f"{side}{end}_ms" for side in ("past", "future") for end in ("", "_low", "_high")]


def carried_by_few(frames: float, variance: float, share: float = CARRYING) -> bool:
    """Whether outliers that are this part of a layer's frames, and of its variance, stand out."""
    return frames <= FEW and variance >= share


def peak_variables(peaks: list[Peaks], prefix: str = "") -> dict[str, Any]:
    """A dataset's variables, from the peaks at each stretch factor."""
    return {
        f"{prefix}{name}": (
            ("stretch", *dimensions, f"{prefix}channel"),
            np.stack([getattr(each, name) for each in peaks]),
        )
        for name, dimensions in PEAK_DIMENSIONS.items()
    }


def curve_origin(settings: dict[str, Any]) -> float:
    """The duration at which a run's correlations would be 0.

    Where both orders have ramps, a flat window's curve is shifted by an eighth of the crossfade.
    """
    return 0.0 if settings["context"] == "natural" else float(settings["crossfade"]) / 8


def estimates(dataset: xr.Dataset, threshold: float, prefix: str = "") -> list[Windows]:
    """The windows at each stretch factor, from the stored peaks."""
    pooled, settings = bool(dataset.attrs["pooled"]), json.loads(dataset.attrs["settings"])
    origin = curve_origin(settings) if dataset.attrs.get("curved") else None
    if f"{prefix}gain" not in dataset:  # not every file of format 1 has it
        dataset = dataset.assign({f"{prefix}gain": 0 * dataset[f"{prefix}peak"]})
    found = []
    for index in range(dataset.sizes["stretch"]):
        arrays = {name: dataset[f"{prefix}{name}"].values[index] for name in PEAK_DIMENSIONS}
        peaks = Peaks(dataset.duration.values, dataset.segments.values, **arrays)
        found.append(estimate_windows(peaks, threshold, pooled=pooled, origin=origin))
    return found


def units_by_layer(dataset: xr.Dataset, prefix: str = "") -> dict[str, NDArray[np.intp]]:
    owners = dataset[f"{prefix}layer"].values
    return {name: np.flatnonzero(owners == name) for name in dict.fromkeys(owners.tolist())}


def with_windows(dataset: xr.Dataset, threshold: float) -> xr.Dataset:
    """The dataset with the table's columns of windows and adaptation at `threshold`."""
    by_stretch = estimates(dataset, threshold)
    measured = ~(dataset.constant | dataset.not_finite).values
    columns: dict[str, Any] = {
        "window_ms": [1000 * each.window for each in by_stretch],
        "low_ms": [1000 * each.low for each in by_stretch],
        "high_ms": [1000 * each.high for each in by_stretch],
        "status": [each.status for each in by_stretch],
        "plateau": np.where(measured, dataset.peak.values[:, -1].astype(float), np.nan),
    }
    indices = [
        adaptation(each, by_stretch[0], stretch=factor)
        for each, factor in zip(by_stretch, dataset.stretch.values, strict=True)
    ]
    columns |= dict(zip(ADAPTATION_COLUMNS, zip(*indices, strict=True), strict=True))
    return _with_columns(dataset, columns).assign_attrs(threshold=float(threshold))


def with_reach(dataset: xr.Dataset) -> xr.Dataset:
    """The dataset with the table's columns of reach."""
    shape = dataset.sizes["stretch"], dataset.sizes["channel"]
    values, status = np.empty((len(REACH_COLUMNS), *shape)), np.empty(shape, "U12")
    for stretch in range(shape[0]):
        data = dataset.isel(stretch=stretch)
        counts = np.minimum(3 * data.events.values, data.segments.values[:, None])
        for index, units in enumerate(units_by_layer(dataset).values()):
            past, future, status[stretch, units] = reach(
                data.duration.values,
                data[f"lag_{index}"].values,
                data[f"correlation_{index}"].values,
                data.peak.values[:, units].astype(float),
                counts[:, units],
            )
            values[:, stretch, units] = [*past, *future]

    status[dataset.constant.values.astype(bool)] = "constant"
    status[dataset.not_finite.values.astype(bool)] = "not_finite"
    # The probe can miss a bursty unit's response, so its verdict never overrules a measured reach.
    status[dataset.delayed.values.astype(bool) & (status != "ok")] = "delayed"
    status[(dataset.status.values == "sparse") & (status == "ok")] = "sparse"
    values[:, status != "ok"] = np.nan
    columns = dict(zip(REACH_COLUMNS, 1000 * values, strict=True))
    return _with_columns(dataset, columns | {"reach_status": status})


def _with_columns(dataset: xr.Dataset, columns: dict[str, Any]) -> xr.Dataset:
    dimensions = ("stretch", "channel")
    return dataset.assign({name: (dimensions, np.array(each)) for name, each in columns.items()})
