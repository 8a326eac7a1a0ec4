"""`fit_recordings` and `fit_windows`: one fit of Gamma windows, for brains and for models."""

import json
import logging
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
import xarray as xr
from numpy.typing import NDArray

from earspan.analyses.neural.correlations import Sums, correlations_of, sums_of
from earspan.analyses.neural.curves import Correlations
from earspan.analyses.neural.events import Pair, read_events
from earspan.analyses.neural.grid import ALL_SHIFTS, CAUSAL_SHIFTS, Grid
from earspan.analyses.neural.options import FitOptions
from earspan.analyses.neural.responses import open_responses
from earspan.analyses.neural.result import BOUNDS, COLUMNS, SIGNIFICANT, WidthsResult
from earspan.analyses.neural.uncertainty import intervals, noise_of, responds_early, significance
from earspan.analyses.neural.units import shared_curves, unit_correlations
from earspan.analyses.windows.result import WindowsResult
from earspan.errors import EarspanError, as_tuple
from earspan.options import function_of
from earspan.progress import progress_bar
from earspan.results.storage import as_path

log = logging.getLogger(__name__)

Flags = NDArray[np.bool_]

UNIT_FAULTS = ("constant", "sparse", "delayed", "not_finite")


class _Experiment(NamedTuple):
    """All that a fit needs of the responses."""

    sums: list[Sums]
    """For each duration."""
    channels: list[str]
    sample_rate: float
    """The lowest of any response."""
    start: float

    @property
    def repetitions(self) -> int:
        return max(each.repetitions for each in self.sums)

    @property
    def shortest_ms(self) -> float:
        """Sampling smooths a response, so that windows under two samples all look alike."""
        return max(2000 / self.sample_rate, BOUNDS[0])


@function_of(FitOptions)
def fit_recordings(options: FitOptions) -> WidthsResult:
    """Fit a Gamma window to each channel's responses to the sequences of `write_stimuli`."""
    path = as_path(options.events)
    pairs, crossfade = read_events(path / "events.tsv" if path.is_dir() else path)
    experiment = _read_experiment(pairs, options)
    sums, count = experiment.sums, len(experiment.channels)
    groups = as_tuple(options.groups) or ["electrodes"] * count
    if len(groups) != count:
        raise EarspanError(f"groups has {len(groups)} names, for {count} channels.")

    shifts = CAUSAL_SHIFTS if options.causal else ALL_SHIFTS
    grid = Grid([each.curve for each in sums], crossfade, shifts)
    data, noise = correlations_of(sums), noise_of(sums)
    durations_measured = data.has_ceiling().sum(1)
    table = grid.best_windows(data, noise).assign(
        group=[str(group) for group in groups],
        channel=np.arange(count),
        name=experiment.channels,
        ceiling=(data.mean_ceilings().sum(1) / durations_measured).numpy(),
    )
    if options.resamples and durations_measured.any():
        with progress_bar("Resampling", show=options.progress) as report:
            rng = np.random.default_rng(options.seed)
            table["p"] = significance(grid, data, options.resamples, rng)
            table = table.join(intervals(grid, sums, noise, table, options.resamples, rng, report))
    elif options.resamples:
        log.info("Nothing is resampled, since no channel has a noise ceiling.")

    faults = {
        "no_data": ~data.observed.any(1).numpy(),
        "no_ceiling": durations_measured.numpy() < 2,
    }
    early = responds_early(grid, data, noise) if options.causal else np.zeros(count, bool)
    settings = {"causal": options.causal, "resamples": options.resamples, "seed": options.seed}
    facts = {
        "source": f"{count} channels with up to {experiment.repetitions} repetitions",
        "settings": json.dumps(settings),
        "rate": experiment.sample_rate,
        "start": experiment.start,
        "shortest_ms": experiment.shortest_ms,
        "crossfade": crossfade,
    }
    judged = _with_status(table, grid, experiment.shortest_ms, faults, early)
    result = WidthsResult.of(judged, _notes(experiment, data, options), facts)
    result.dataset.update(_curves(grid, data, table, rows=np.arange(count)))
    return result.announced()


def fit_windows(result: WindowsResult) -> WidthsResult:
    """Fit the same Gamma windows to a model's units, from a result of `measure_windows`.

    Windows may reach into the future. A model has no noise, so the ceiling is 1 and there is
    no test and no interval. Only natural speech is fitted.
    """
    if not isinstance(result, WindowsResult):
        raise EarspanError("fit_windows takes a result of measure_windows.")
    natural = result.dataset.isel(stretch=0)
    crossfade = json.loads(result.dataset.settings)["crossfade"]
    layers = [result.curves(layer).isel(stretch=0) for layer in result.layers]
    curves = shared_curves(layers, natural.duration.values, natural.segments.values)
    grid, data = Grid(curves, crossfade, ALL_SHIFTS), unit_correlations(layers, curves)

    units = natural.unit.values
    table = grid.best_windows(data, noise=torch.ones(len(units))).assign(
        group=natural.layer.values, channel=units, name=units.astype(str), ceiling=1.0
    )
    faults = {name: natural.status.values == name for name in UNIT_FAULTS}
    facts: dict[str, Any] = {
        "source": natural.attrs["model"],
        "shortest_ms": BOUNDS[0],
        "settings": json.dumps({"causal": False, "resamples": 0}),
        "crossfade": crossfade,
    }
    judged = _with_status(table, grid, BOUNDS[0], faults, early=np.zeros(len(units), bool))
    fitted = WidthsResult.of(judged, result.notes, facts)
    by_layer = table.sort_values("width_ms").groupby("group")
    median_units = [rows.index[len(rows) // 2] for _, rows in by_layer]
    fitted.dataset.update(_curves(grid, data, table, rows=np.sort(median_units)))
    return fitted


def _read_experiment(pairs: list[Pair], options: FitOptions) -> _Experiment:
    """Reads one duration at a time, so that the responses need not all fit in memory."""
    read = open_responses(options.responses, options.rate, options.start)
    channels: list[str] = []
    sums, sample_rates = [], []
    for pair in pairs:
        responses = [read(stem) for stem in pair.stems]
        for stem, response in zip(pair.stems, responses, strict=True):
            names = response.channels or list(map(str, range(response.values.shape[2])))
            if channels and names != channels:
                raise EarspanError(f"{stem} and {pairs[0].stems[0]} have different channels.")
            channels = names
            sample_rates.append(response.sample_rate)
        sums.append(sums_of(pair, responses))
    return _Experiment(sums, channels, min(sample_rates), float(responses[0].start))


def _notes(experiment: _Experiment, data: Correlations, options: FitOptions) -> list[str]:
    notes, has_ceiling = [], data.has_ceiling()
    if not options.resamples:
        notes.append("No channel was tested, so widths may be fits to noise alone.")
    if experiment.repetitions < 2:
        notes.append(
            "With one repetition there is no noise ceiling, so no window was fitted. The "
            "cross-context correlations are in the result."
        )
    elif incomplete := int((has_ceiling.any(1) & ~has_ceiling.all(1)).sum()):
        notes.append(
            f"{incomplete} channels lack an order or a second repetition at some durations, which "
            "their fits leave out."
        )
    if experiment.shortest_ms > 25:
        notes.append(
            f"At {experiment.sample_rate:g} Hz, widths under {experiment.shortest_ms:.0f} ms are "
            "below_range."
        )
    return notes


def _with_status(
    windows: pd.DataFrame, grid: Grid, shortest_ms: float, faults: dict[str, Flags], early: Flags
) -> pd.DataFrame:
    """The result's table. The first status that applies is given, and a fault blanks the fit."""
    table = windows.reindex(columns=COLUMNS)
    statuses = faults | {
        "not_significant": table.p.to_numpy() > SIGNIFICANT,
        "early": early,
        "below_range": table.width_ms.to_numpy() <= shortest_ms + 1e-6,
        "above_range": np.isclose(table.width_ms, BOUNDS[1]),
        "late": np.isclose(table.shift_ms, 1000 * grid.shifts[-1]),
    }
    table["status"] = np.select(list(statuses.values()), list(statuses), "ok")
    of_the_fit = [name for name in COLUMNS if name.endswith("_ms")] + ["shape", "boundary", "p"]
    table.loc[np.any(list(faults.values()), axis=0), of_the_fit] = np.nan
    return table


def _curves(
    grid: Grid, data: Correlations, windows: pd.DataFrame, rows: NDArray[np.int64]
) -> xr.Dataset:
    """The correlation, the ceiling and the fit of these rows, as the result keeps them."""
    by_duration = zip(data.ceilings, grid.curves, strict=True)
    ceiling = torch.cat([each[rows][:, curve.phases] for each, curve in by_duration], dim=1).numpy()
    ceiling[ceiling == 0] = np.nan
    variables = {
        "correlation": data.observed[rows].numpy(),
        "noise_ceiling": ceiling,
        "fit": grid.predict(windows.loc[rows]) * ceiling,
    }
    durations = np.concatenate([np.full(len(each.lags), each.duration) for each in grid.curves])
    lags = np.concatenate([each.lags for each in grid.curves])
    return xr.Dataset(
        {name: (("curve", "point"), each.astype(np.float32)) for name, each in variables.items()},
        coords={"curve": rows, "duration": ("point", durations), "lag": ("point", lags)},
    )
