"""How far into the past and the future a unit reaches, from the edges of its correlation curve."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from earspan.analyses.windows.estimate import Array, crossing

LEVEL = 0.95  # of the plateau
NEAR = 1.5  # durations within this factor of the longest are pooled, where they have room
FLAT, COMPLETE = 0.05, 0.99
COLUMNS = [f"{side}{end}_ms" for side in ("past", "future") for end in ("", "_low", "_high")]
COLUMNS += ["reach_status"]


def with_reach(dataset: xr.Dataset) -> xr.Dataset:
    """The dataset with the table's columns of reach."""
    shape = dataset.sizes["stretch"], dataset.sizes["channel"]
    values, status = np.empty((6, *shape)), np.empty(shape, "U12")
    for index, layer in enumerate(dict.fromkeys(dataset.layer.values.tolist())):
        units = np.flatnonzero(dataset.layer.values == layer)
        for rate in range(shape[0]):
            data = dataset.isel(stretch=rate)
            counts = np.minimum(3 * data.events.values[:, units], data.segments.values[:, None])
            values[:, rate, units], status[rate, units] = reach(
                data.duration.values,
                data[f"lag_{index}"].values,
                data[f"correlation_{index}"].values,
                data.peak.values[:, units].astype(float),
                counts,
            )
    for fault in ("constant", "not_finite", "delayed"):
        status[dataset[fault].values.astype(bool) & ((status != "ok") | (fault != "delayed"))] = (
            fault
        )
    status[(dataset.status.values == "sparse") & (status == "ok")] = "sparse"
    values[:, status != "ok"] = np.nan
    columns = zip(COLUMNS, [*1000 * values, status], strict=True)
    return dataset.assign({name: (("stretch", "channel"), each) for name, each in columns})


def reach(
    durations: Array, lags: Array, curves: NDArray[np.floating], peaks: Array, counts: Array
) -> tuple[Array, NDArray[np.str_]]:
    """Past and future reach with their intervals, [6, unit] in seconds, and each unit's status.

    `curves` is [duration, lag, unit]. `peaks` and the effective `counts` are [duration, unit].
    """
    z_error = (counts - 3).clip(min=1) ** -0.5
    errors = z_error * (1 - peaks**2)
    near = np.flatnonzero(durations >= durations[-1] / NEAR)
    ends = np.stack(
        [_edges(durations[i], lags, curves[i], peaks[i], z_error[i], errors[i]) for i in near]
    )
    roomy = durations[near, None] >= 1.25 * ends[-1, :, 0].sum(0)
    roomy &= np.isfinite(ends[:, :, 0]).all(1)
    roomy[-1] = True
    weights = counts[near].clip(min=1) * roomy
    weights = (weights / weights.sum(0))[:, None]
    with np.errstate(invalid="ignore"):
        value, *bounds = np.moveaxis(np.where(roomy[:, None, None], ends, 0), 2, 0)
        below, above = (np.linalg.norm(weights * (each - value), axis=0) for each in bounds)
        # Between frames the curve is only known to rise.
        slack, middle = (lags[1] - lags[0]) / 2, (weights * value).sum(0)
        table = np.stack([middle, middle - below - slack, middle + above + slack], 1)

    # A flat top is not enough: a window longer than the segment gives one too, at a height that
    # still grows with the duration.
    shorter = np.flatnonzero(durations <= durations[-1] / 1.4).max(initial=0)
    allowed = FLAT * peaks[-1] + np.hypot(errors[-1], errors[shorter]).clip(max=FLAT)
    level = (peaks[-1] - peaks[shorter] <= allowed) & (durations[shorter] <= durations[-1] / 1.4)
    plateau = (peaks[-1] >= COMPLETE) | (level & (peaks[-1] > 0.5))
    verdicts = [~plateau, ~np.isfinite(middle).all(0)]
    return table.reshape(6, -1), np.select(verdicts, ["no_plateau", "delayed"], "ok")


def _edges(
    duration: float,
    lags: Array,
    curve: NDArray[np.floating],
    peak: Array,
    z_error: Array,
    error: Array,
) -> Array:
    """[past and future, value and low and high, unit]."""
    lags, curve = lags[~np.isnan(curve[:, 0])], curve[~np.isnan(curve[:, 0])]
    level = LEVEL * peak
    spread = 1.96 * np.hypot(z_error * (1 - level**2), LEVEL * error)
    above = curve >= np.minimum(level, curve.max(0))
    centre = np.arange(len(lags)) @ above // above.sum(0)
    early = np.arange(len(lags))[:, None] <= centre
    late = np.arange(len(lags))[:, None] >= centre
    sides = []
    # Each edge only rises in truth. Sorting it keeps one dip of noise from moving the crossing.
    for part, times in [(early, lags), (late, duration - lags[::-1])]:
        edge = np.sort(np.where(part, curve, np.nan), axis=0)
        steps = np.arange(1.0, len(lags) + 1)
        found = np.stack([crossing(steps, edge, level + sign * spread) for sign in (0, -1, 1)])
        sides.append(np.where(found > 0, times[0] + (found - 1) * (lags[1] - lags[0]), -np.inf))
    return np.stack(sides)
