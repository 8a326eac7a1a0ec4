"""`fit_recordings` and `fit_windows`: one fit of Gamma windows, for brains and for models."""

import json
from typing import Any

import numpy as np
import pandas as pd
import torch

from earspan.analyses.neural import resampling
from earspan.analyses.neural.correlations import sums_of
from earspan.analyses.neural.events import read_events
from earspan.analyses.neural.grid import ALL_SHIFTS, CAUSAL_SHIFTS, Curve, Grid
from earspan.analyses.neural.options import FitOptions
from earspan.analyses.neural.responses import open_responses
from earspan.analyses.neural.result import BOUNDS, COLUMNS, SIGNIFICANT, WidthsResult
from earspan.analyses.windows.result import WindowsResult
from earspan.errors import EarspanError, as_tuple
from earspan.options import function_of
from earspan.progress import progress_bar
from earspan.results.storage import as_path

MODEL_LAG_STEP = 0.01


@function_of(FitOptions)
def fit_recordings(options: FitOptions) -> WidthsResult:
    """Fit a Gamma window to each channel's responses to the sequences of `write_stimuli`."""
    path = as_path(options.events)
    pairs, crossfade = read_events(path / "events.tsv" if path.is_dir() else path)
    read, sums, layouts = open_responses(options.responses, options.rate, options.start), [], {}
    slowest = np.inf
    for pair in pairs:
        both = [read(stem) for stem in pair.stems]
        for stem, each in zip(pair.stems, both, strict=True):
            layouts[stem] = each.channels or list(map(str, range(each.values.shape[2])))
            if layouts[stem] != (names := layouts[pairs[0].stems[0]]):
                raise EarspanError(f"{stem} and {pairs[0].stems[0]} have different channels.")
        sums.append(sums_of(pair, both))
        slowest = min(slowest, *(each.rate for each in both))
    labels = as_tuple(options.groups) or ["electrodes"] * len(names)
    if len(labels) != len(names):
        raise EarspanError(f"groups has {len(labels)} names, for {len(names)} channels.")

    grid = Grid(
        [each.curve for each in sums], crossfade, CAUSAL_SHIFTS if options.causal else ALL_SHIFTS
    )
    observed, ceilings = resampling.weighted(sums, lambda count: torch.ones(1, count))
    measured = torch.stack([each.any(1) for each in ceilings], 1)
    table = pd.DataFrame({"group": map(str, labels), "channel": range(len(names)), "name": names})
    total = torch.stack([each.mean(1) for each in ceilings], 1).sum(1)
    table["ceiling"] = (total / measured.sum(1)).numpy()
    noise = resampling.noise_of(sums)
    table = table.join(grid.windows(grid.best(observed, ceilings, noise)[1]))
    if options.resamples and measured.any():
        with progress_bar("Resampling", show=options.progress) as report:
            rng = np.random.default_rng(options.seed)
            table["p"] = resampling.significance(
                grid, (observed, ceilings), options.resamples, rng
            ).numpy()
            table = table.join(
                resampling.intervals(grid, sums, noise, table, options.resamples, rng, report)
            )
    faults = {"no_data": ~observed.any(1).numpy(), "no_ceiling": measured.sum(1).numpy() < 2}

    notes = (
        []
        if options.resamples
        else ["No channel was tested, so widths may be fits to noise alone."]
    )
    repetitions = max(each.repetitions for each in sums)
    if repetitions < 2:
        notes.append(
            "With one repetition there is no noise ceiling, so no window was fitted. The "
            "cross-context correlations are in the result."
        )
    elif partial := int((measured.any(1) & ~measured.all(1)).sum()):
        notes.append(
            f"{partial} channels lack an order or a second repetition at some durations, which "
            "their fits leave out."
        )
    # A slow recording smooths its channels, so the shortest windows all look alike.
    shortest, early = max(2000 / slowest, BOUNDS[0]), np.zeros(len(names), bool)
    if shortest > 25:
        notes.append(f"At {slowest:g} Hz, widths under {shortest:.0f} ms are below_range.")
    if options.causal:
        early = resampling.responds_early(grid, (observed, ceilings), noise).numpy()
    settings = {"causal": options.causal, "resamples": options.resamples, "seed": options.seed}
    timing = {"rate": slowest, "start": float(both[0].start), "shortest_ms": shortest}
    source = f"{len(names)} channels with up to {repetitions} repetitions"
    facts = {"source": source, "settings": json.dumps(settings)} | timing
    shown = np.arange(len(names))
    return _result(
        grid, table, faults, early, (observed, ceilings), shown, notes, facts
    ).announced()


def fit_windows(result: WindowsResult) -> WidthsResult:
    """Fit the same Gamma windows to a model's units, from a result of `measure_windows`.

    Windows may reach into the future. A model has no noise, so the ceiling is 1 and there is
    no test and no interval. Only natural speech is fitted.
    """
    if not isinstance(result, WindowsResult):
        raise EarspanError("fit_windows takes a result of measure_windows.")
    data, settings = result.dataset.isel(stretch=0), json.loads(result.dataset.settings)
    layers = [result.curves(layer).isel(stretch=0) for layer in result.layers]
    # One grid of lags serves all layers: that of the one with the finest frames.
    finest = min(layers, key=lambda layer: layer.frame_seconds)
    every = finest.lag.values[:: max(int(round(MODEL_LAG_STEP / finest.frame_seconds, 6)), 1)]
    curves = [
        Curve(duration, lags, count, np.zeros(len(lags), np.int64))
        for duration, count in zip(data.duration.values, data.segments.values, strict=True)
        for lags in [every[(every >= -0.95) & (every <= duration + 0.95)]]
    ]
    observed = torch.from_numpy(np.concatenate([_at_lags(layer, curves) for layer in layers]))
    ceilings = [torch.ones(len(observed), 1)] * len(curves)
    grid = Grid(curves, settings["crossfade"], ALL_SHIFTS)
    table = pd.DataFrame({"group": data.layer.values, "channel": data.unit.values, "ceiling": 1.0})
    table["name"] = table.channel.astype(str)
    table = table.join(grid.windows(grid.best(observed, ceilings, torch.ones(len(observed)))[1]))
    faults = {n: data.status.values == n for n in ("constant", "sparse", "delayed", "not_finite")}
    middles = table.sort_values("width_ms").groupby("group").apply(lambda x: x.index[len(x) // 2])
    facts = {
        "source": data.attrs["model"],
        "shortest_ms": BOUNDS[0],
        "settings": json.dumps({"causal": False, "resamples": 0}),
    }
    shown = np.sort(middles.to_numpy())
    return _result(grid, table, faults, False, (observed, ceilings), shown, result.notes, facts)


def _at_lags(layer: Any, curves: list[Curve]) -> np.ndarray:
    """A layer's correlations [unit, point], between its own lags where need be."""
    values, parts = np.nan_to_num(layer.values), []
    for own, curve in zip(values, curves, strict=True):
        place = np.interp(curve.lags, layer.lag.values, np.arange(len(own)))
        before, fraction = place.astype(int), (place % 1).astype(np.float32)[:, None]
        parts.append(own[before] * (1 - fraction) + own.take(before + 1, 0, mode="clip") * fraction)
    return np.concatenate(parts).T


def _result(
    grid: Grid,
    table: pd.DataFrame,
    faults: dict[str, np.ndarray],
    early: np.ndarray | bool,
    data: resampling.Data,
    shown: np.ndarray,
    notes: list[str],
    facts: dict[str, Any],
) -> WidthsResult:
    """With the curves of the rows `shown`. A channel with one of the `faults` has no fit."""
    table, curves = table.reindex(columns=COLUMNS), grid.curves
    ceiling = torch.cat(
        [c[shown][:, each.phases] for c, each in zip(data[1], curves, strict=True)], 1
    )
    ceiling[ceiling == 0] = torch.nan
    predicted = grid.predict(table.loc[shown]) * ceiling.numpy()

    verdicts = faults | {
        "not_significant": table.p.to_numpy() > SIGNIFICANT,
        "early": early,
        "below_range": table.width_ms.to_numpy() <= facts["shortest_ms"] + 1e-6,
        "above_range": np.isclose(table.width_ms, BOUNDS[1]),
        "late": np.isclose(table.shift_ms, 1000 * grid.shifts[-1]),
    }
    table["status"] = np.select(list(verdicts.values()), list(verdicts), "ok")
    fitted = [name for name in COLUMNS if name.endswith("_ms")] + ["shape", "boundary", "p"]
    table.loc[np.any(list(faults.values()), 0), fitted] = np.nan
    result = WidthsResult.of(table, notes, facts | {"crossfade": grid.crossfade})
    named = {
        "correlation": data[0][shown].numpy(),
        "noise_ceiling": ceiling.numpy(),
        "fit": predicted,
    }
    result.dataset.update({n: (("curve", "point"), x.astype(np.float32)) for n, x in named.items()})
    result.dataset.coords.update(
        {
            "curve": shown,
            "duration": (
                "point",
                np.concatenate([0 * each.lags + each.duration for each in curves]),
            ),
            "lag": ("point", np.concatenate([each.lags for each in curves])),
        }
    )
    return result
