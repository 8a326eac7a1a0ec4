"""`fit_recordings` and `fit_windows`: one fit of Gamma windows, for brains and for models."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from earspan.errors import EarspanError, as_tuple, check_number, check_seed
from earspan.progress import progress_bar
from earspan.recordings import resampling
from earspan.recordings.correlations import sums_of
from earspan.recordings.events import read_events
from earspan.recordings.grid import ALL_SHIFTS, CAUSAL_SHIFTS, Curve, Grid
from earspan.recordings.responses import open_responses
from earspan.recordings.result import BOUNDS, COLUMNS, SIGNIFICANT, WidthsResult
from earspan.storage import StrPath, as_path
from earspan.windows.result import WindowsResult

MODEL_LAG_STEP = 0.01


def fit_recordings(
    events: StrPath,
    responses: Any,
    *,
    rate: float | None = None,
    start: float = 0.0,
    groups: Sequence[str] | None = None,
    causal: bool = True,
    resamples: int = 200,
    seed: int = 0,
    progress: bool = True,
) -> WidthsResult:
    """Fit a Gamma window to each channel's responses to the sequences of `write_stimuli`.

    Args:
        events: The `events.tsv` of the stimuli, or their folder.
        responses: By each WAV file's stem: an array [repetition, time, channel], a list of
            [time, channel] arrays, a .npy or .mat file, or MNE Epochs, Raw or Evoked objects.
            Or a folder of such files, or one .npz or .mat file. NaN marks artefacts.
        rate: The responses' sample rate, in Hz. MNE objects state their own.
        start: The time of the first sample from the sequence's onset, in seconds.
        groups: A name for each channel, such as its region, to summarise and compare by.
        causal: Whether a window must lie wholly in the past.
        resamples: For the intervals and the significance test. 0 turns both off.
        seed: Decides the resamples.
        progress: Show a progress bar.
    """
    check_number("start (seconds)", start, -600, 2)
    check_number("resamples", resamples, 0, 10_000, whole=True)
    if 0 < resamples < 40:
        raise EarspanError(f"resamples must be 0 or at least 40, not {resamples}.")
    check_seed(seed)
    path = as_path(events)
    pairs, crossfade = read_events(path / "events.tsv" if path.is_dir() else path)
    read, sums, layouts = open_responses(responses, rate, start), [], {}
    slowest = np.inf
    for pair in pairs:
        both = [read(stem) for stem in pair.stems]
        for stem, each in zip(pair.stems, both, strict=True):
            layouts[stem] = each.channels or list(map(str, range(each.values.shape[2])))
            if layouts[stem] != (names := layouts[pairs[0].stems[0]]):
                raise EarspanError(f"{stem} and {pairs[0].stems[0]} have different channels.")
        sums.append(sums_of(pair, both))
        slowest = min(slowest, *(each.rate for each in both))
    labels = as_tuple(groups) or ["electrodes"] * len(names)
    if len(labels) != len(names):
        raise EarspanError(f"groups has {len(labels)} names, for {len(names)} channels.")

    grid = Grid([each.curve for each in sums], crossfade, CAUSAL_SHIFTS if causal else ALL_SHIFTS)
    observed, ceilings = resampling.weighted(sums, lambda count: torch.ones(1, count))
    measured = torch.stack([each.any(1) for each in ceilings], 1)
    table = pd.DataFrame({"group": map(str, labels), "channel": range(len(names)), "name": names})
    total = torch.stack([each.mean(1) for each in ceilings], 1).sum(1)
    table["ceiling"] = (total / measured.sum(1)).numpy()
    noise = resampling.noise_of(sums)
    table = table.join(grid.windows(grid.best(observed, ceilings, noise)[1]))
    if resamples and measured.any():
        with progress_bar("Resampling", show=progress) as report:
            rng = np.random.default_rng(seed)
            table["p"] = resampling.significance(grid, (observed, ceilings), resamples, rng).numpy()
            table = table.join(
                resampling.intervals(grid, sums, noise, table, resamples, rng, report)
            )
    faults = {"no_data": ~observed.any(1).numpy(), "no_ceiling": measured.sum(1).numpy() < 2}

    notes = [] if resamples else ["No channel was tested, so widths may be fits to noise alone."]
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
    if causal:
        early = resampling.responds_early(grid, (observed, ceilings), noise).numpy()
    settings = {"causal": bool(causal), "resamples": int(resamples), "seed": int(seed)}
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
