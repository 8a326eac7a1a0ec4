"""Putting a finished run, and all that is needed to repeat it, into a dataset."""

import json
import time
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from earspan.analyses.windows import plan
from earspan.analyses.windows.dataset import (
    TRIMMED,
    WHOLE,
    carried_by_few,
    peak_variables,
    with_reach,
    with_windows,
)
from earspan.analyses.windows.engine import Engine
from earspan.analyses.windows.result import WindowsResult
from earspan.analyses.windows.schedule import estimates_of
from earspan.stats.windows import Peaks

ENOUGH_SECONDS, MOST_REUSE = 300, 10
CURVE_STEPS = 256  # from 0 to 1. A power of two leaves most of a float's bits at zero


def build_result(engine: Engine, peaks: list[Peaks], audio: str, began: float) -> WindowsResult:
    """This uses up the engine's totals."""
    experiment = engine.experiment
    experiment.runner.release()
    layers, options = experiment.runner.framing.layers, experiment.options
    sizes = {name: layer.units for name, layer in layers.items()}
    segments = engine.totals[0].segments()
    reuse = [count / experiment.pool.capacity(duration) for duration, count in segments.items()]
    hops = [experiment.runner.framing.band_of(name).hop for name in layers]

    dataset = xr.Dataset(
        peak_variables(peaks),
        coords={
            "stretch": list(options.factors),
            "duration": ("duration", peaks[0].durations, {"units": "s"}),
            "layer": ("channel", np.repeat(list(sizes), list(sizes.values()))),
            "unit": ("channel", np.concatenate([np.arange(size) for size in sizes.values()])),
        },
    )
    dataset["segments"], dataset["reuse"] = ("duration", peaks[0].segments), ("duration", reuse)
    steps = np.repeat(np.array(hops, np.float32), list(sizes.values()))
    dataset["lag_step"] = ("stretch", "channel"), np.tile(steps, (len(peaks), 1))
    _add_outliers(dataset, engine, sizes)
    dataset.update(peak_variables([each.read_whole_peaks() for each in engine.totals], WHOLE))
    for index, name in enumerate(layers):
        if (matrix := experiment.directions.get(name)) is not None:
            dataset[f"directions_{index}"] = (f"unit_{index}", f"direction_{index}"), matrix.numpy()
    _add_curves(dataset, engine, longest=max(segments))

    notes = [*experiment.notes, *_run_notes(engine, peaks, max(reuse))]
    notes += _outlier_notes(dataset, list(layers))
    dataset.attrs = WindowsResult.header(notes) | _facts(engine) | {"audio": audio}
    dataset = with_reach(with_windows(dataset, options.threshold))
    if not options.as_published:
        for index in range(len(layers)):
            _round_in_place(dataset[f"correlation_{index}"].values)
    return WindowsResult(dataset.assign_attrs(wall_seconds=time.monotonic() - began))


def _add_outliers(dataset: xr.Dataset, engine: Engine, sizes: dict[str, int]) -> None:
    """Each layer's outlying frames and their variance, as shares, and the trimmed peaks."""
    sums = np.array([totals.outliers_by_layer() for totals in engine.totals])
    frames, outlying_frames, variance, outlying_variance = np.moveaxis(sums, -1, 0)
    with np.errstate(invalid="ignore"):
        dataset["outlier_frames"] = ("stretch", "layer_number"), outlying_frames / frames
        dataset["outlier_variance"] = ("stretch", "layer_number"), outlying_variance / variance
    if names := engine.experiment.trimmed_layers:
        peaks = [totals.read_peaks(trimmed=True) for totals in engine.totals]
        dataset.update(peak_variables(peaks, TRIMMED))
        owners = np.repeat(names, [sizes[name] for name in names])
        dataset.coords[f"{TRIMMED}layer"] = f"{TRIMMED}channel", owners


def _add_curves(dataset: xr.Dataset, engine: Engine, longest: int) -> None:
    framing, design, curves = engine.experiment.runner.framing, engine.experiment.design, {}
    for index, (name, layer) in enumerate(framing.layers.items()):
        band = framing.band_of(name)
        lags = band.stamps(design.lags(longest, band)).round(9)
        shape = dataset.sizes["stretch"], dataset.sizes["duration"], len(lags), layer.units
        curves[name] = np.empty(shape, np.float32)
        dataset.coords[f"lag_{index}"] = (f"lag_{index}", lags, {"units": "s"})
        dataset[f"correlation_{index}"] = (
            ("stretch", "duration", f"lag_{index}", f"unit_{index}"),
            curves[name],
            {"layer": name, "frame_seconds": float(layer.hop / design.sample_rate)},
        )
    for index, totals in enumerate(engine.totals):
        totals.empty_into({name: each[index] for name, each in curves.items()})


def _round_in_place(curves: NDArray[np.float32]) -> None:
    """Digits far under the noise would be most of the file. No column is read from the curves."""
    curves *= CURVE_STEPS
    curves.round(out=curves)
    curves /= CURVE_STEPS


def _facts(engine: Engine) -> dict[str, Any]:
    experiment = engine.experiment
    runner, pool, design = experiment.runner, experiment.pool, experiment.design
    options, words = experiment.options, experiment.stimuli.words
    return {
        **runner.model.facts(),
        **runner.facts(),
        "sample_rate": pool.sample_rate,
        "offset": runner.model.offset,
        "seed": options.seed,
        "settings": json.dumps(options.settings() | {"precision": options.target}),
        "orders": "slots" if design.slots else "free",
        "block": design.block / pool.sample_rate,
        "margin": design.margin * design.tick / pool.sample_rate,
        "phases": design.phases(experiment.durations[0]),
        "pooled": int(options.pooled),
        "curved": int(not options.as_published),
        "recordings": len({piece.recording for piece in pool.pieces}),
        "word_tokens": 0 if words is None else len(words),
        "audio_seconds": pool.seconds,
        "fed_seconds": sum(engine.processes.gather(runner.usage.seconds_fed)),
        "model_seconds": runner.model.stopwatch.seconds,
        "finished": int(engine.schedule.finished),
    }


def _run_notes(engine: Engine, peaks: list[Peaks], reuse: float) -> list[str]:
    experiment, notes = engine.experiment, []
    seconds, precision = experiment.pool.seconds, experiment.options.target
    if seconds < ENOUGH_SECONDS or reuse > MOST_REUSE:
        notes.append(
            f"There is little audio for this run: {seconds:.0f} s, reused up to {reuse:.2g} times "
            "at one duration. The intervals hold for these recordings, not for others like them."
        )
    if not engine.schedule.finished:
        notes.append(
            f"The time ran out, or the run was stopped, at {len(peaks[0].segments)} durations with "
            f"as few as {peaks[0].segments.min()} segments at one."
        )
    if precision:
        layers = experiment.runner.framing.columns
        needs = plan.needs(estimates_of(experiment, peaks), layers, precision)
        if short := dict.fromkeys(need.layer for need in needs if need.excess > 1):
            notes.append(f"A precision of {precision:g} was not reached in: {', '.join(short)}.")
    return notes


def _outlier_notes(dataset: xr.Dataset, layers: list[str]) -> list[str]:
    natural = dataset.isel(stretch=0)
    shares = zip(
        layers, natural.outlier_frames.values, natural.outlier_variance.values, strict=True
    )
    carried = {
        name: f"{name} ({frames:.1%} of the frames carry {variance:.0%})"
        for name, frames, variance in shares
        if carried_by_few(frames, variance)
    }
    note = (
        f"A few frames carry most of the variance in {', '.join(carried.values())}. The intervals "
        "allow for that."
    )
    trimmed = set(dataset.coords.get(f"{TRIMMED}layer", xr.DataArray([])).values.tolist())
    if trimmed & set(carried):
        note += " The summary also has the median window without those frames."
    if missed := [name for name in carried if name not in trimmed]:
        note += (
            f" In {', '.join(missed)} they are too rare to have shown before the run, so there is "
            "no median without them. Look for a few loud or odd recordings."
        )
    return [note] if carried else []
