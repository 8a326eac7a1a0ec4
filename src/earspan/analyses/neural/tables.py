"""From fitted windows to what a result holds: statuses, curves and the yoking index."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from torch import Tensor

from earspan.analyses.neural.curves import Correlations
from earspan.analyses.neural.gamma import Array
from earspan.analyses.neural.grid import Grid
from earspan.analyses.neural.group_tests import WIDTH_ERROR
from earspan.analyses.neural.result import BOUNDS, COLUMNS, WidthsResult
from earspan.analyses.neural.uncertainty import half_widths
from earspan.results.result import SIGNIFICANT

Flags = NDArray[np.bool_]


class Fit(NamedTuple):
    """Of all channels at one speech rate."""

    table: pd.DataFrame
    """From `with_status`."""
    deviations: Array | None
    """[group, channel]: of the width's logarithm, if there are intervals."""
    curves: xr.Dataset


def with_status(
    windows: pd.DataFrame, grid: Grid, shortest_ms: float, faults: dict[str, Flags], early: Flags
) -> pd.DataFrame:
    """The result's table. The first status that applies is given, and a fault blanks the fit."""
    table = windows.reindex(columns=COLUMNS)
    statuses = faults | {
        "not_significant": table.p_adjusted.to_numpy() > SIGNIFICANT,
        "early": early,
        "below_range": table.width_ms.to_numpy() <= shortest_ms + 1e-6,
        "above_range": np.isclose(table.width_ms, BOUNDS[1]),
        "late": np.isclose(table.shift_ms, 1000 * grid.shifts[-1]),
    }
    table["status"] = np.select(list(statuses.values()), list(statuses), "ok")
    of_the_fit = [name for name in COLUMNS if name.endswith("_ms")] + ["shape", "boundary"]
    table.loc[np.any(list(faults.values()), axis=0), of_the_fit] = np.nan
    return table


def kept_curves(
    grid: Grid, data: Correlations, predicted: Tensor, rows: NDArray[np.int64]
) -> xr.Dataset:
    """The correlation, the ceiling and the fit of these rows, which `data` holds."""
    ceiling = data.ceilings_at_points(grid.curves).numpy()
    ceiling[ceiling == 0] = np.nan
    variables = {
        "correlation": data.observed.numpy(),
        "noise_ceiling": ceiling,
        "fit": predicted.numpy() * ceiling,
    }
    kinds = np.array([(each.duration, bool(each.natural)) for each in grid.curves])
    durations, natural = kinds.repeat([len(each.lags) for each in grid.curves], axis=0).T
    return xr.Dataset(
        {name: (("curve", "point"), each.astype(np.float32)) for name, each in variables.items()},
        coords={
            "curve": rows,
            "duration": ("point", durations),
            "lag": ("point", np.concatenate([each.lags for each in grid.curves])),
            "natural": ("point", natural.astype(np.int8)),
        },
    )


def result_of(
    fits: dict[float, Fit], labels: pd.DataFrame, notes: list[str], facts: dict[str, object]
) -> WidthsResult:
    """`fits` are by stretch factor. The main table is that of the most natural speech."""
    nearest = min(fits, key=lambda stretch: abs(np.log(stretch)))
    main, tables, deviations = fits[nearest], {}, {}
    table = main.table.assign(**labels)
    if main.deviations is not None:
        deviations["width_deviation"] = main.deviations
    if nearest != 1:
        notes = [*notes, f"No speech was natural, so widths are for a stretch of {nearest:g}."]
    if len(fits) > 1:
        columns, moved = _yoking(fits)
        table = table.assign(**columns)
        deviations |= {} if moved is None else {"yoking_deviation": moved}
        by_rate = [fit.table.assign(**labels, stretch=stretch) for stretch, fit in fits.items()]
        tables["rate"] = pd.concat(by_rate)
    result = WidthsResult.of(table, notes, facts, **tables)
    result.dataset.update(main.curves)
    for name, values in deviations.items():
        result.dataset[name] = ("left_out", "row"), np.nan_to_num(values).astype(np.float32)
    return result


def _yoking(fits: dict[float, Fit]) -> tuple[dict[str, Array], Array | None]:
    """Between the fastest and the slowest speech: the columns, and the index's deviations."""
    fast, slow, spread = fits[min(fits)], fits[max(fits)], np.log(max(fits) / min(fits))
    usable = (fast.table.status == "ok") & (slow.table.status == "ok")
    index = np.log((slow.table.width_ms / fast.table.width_ms).where(usable).to_numpy()) / spread
    moved, half_width = None, np.full(len(index), np.nan)
    if fast.deviations is not None and slow.deviations is not None:
        moved = (slow.deviations - fast.deviations) / spread
        half_width = half_widths(moved, WIDTH_ERROR / spread)
    ends = {"yoking_low": index - half_width, "yoking_high": index + half_width}
    return {"yoking": index} | ends, moved
