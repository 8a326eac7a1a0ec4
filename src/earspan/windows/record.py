"""Putting a finished run, and all that is needed to repeat it, into a dataset."""

import json
import platform
import time
from dataclasses import asdict
from importlib.metadata import version

import numpy as np
import xarray as xr

from earspan import __version__
from earspan.windows import plan
from earspan.windows.engine import Engine
from earspan.windows.estimate import Peaks, estimate_windows
from earspan.windows.result import FORMAT_VERSION, PEAK_DIMENSIONS, WindowsResult, with_windows

ENOUGH_SECONDS = 300
LIBRARIES = ("torch", "transformers", "numpy", "scipy", "soundfile", "soxr", "xarray")


def build_result(engine: Engine, peaks: Peaks, began: float) -> WindowsResult:
    experiment = engine.experiment
    recorder, pool, design = experiment.recorder, experiment.pool, experiment.design
    model, settings, layers = recorder.model, experiment.settings, recorder.layers
    recorder.release()

    drawn = dict.fromkeys(experiment.durations, 0)
    for duration, _, blocks in engine.schedule.rounds[: engine.schedule.done]:
        drawn[duration] += design.drawn(duration, blocks)
    reuse = np.array([count / pool.capacity(d * design.tick) for d, count in drawn.items()])

    sizes = [layer.units for layer in layers.values()]
    dataset = xr.Dataset(
        {
            name: (("stretch", *dimensions), getattr(peaks, name)[None])
            for name, dimensions in PEAK_DIMENSIONS.items()
        }
        | {"segments": ("duration", peaks.segments), "reuse": ("duration", reuse)},
        coords={
            "stretch": [1.0],
            "duration": ("duration", peaks.durations, {"units": "s"}),
            "layer": ("channel", np.repeat(list(layers), sizes)),
            "unit": ("channel", np.concatenate([np.arange(size) for size in sizes])),
        },
    )
    correlations = engine.totals.correlations()
    for index, name in enumerate(layers):
        band = next(band for band in recorder.bands if name in band.layers)
        lags = recorder.lag_seconds(band, experiment.durations[-1]).round(9)
        dataset.coords[f"lag_{index}"] = (f"lag_{index}", lags, {"units": "s"})
        dataset[f"correlation_{index}"] = (
            ("stretch", "duration", f"lag_{index}", f"unit_{index}"),
            correlations[name][None],
            {"layer": name, "frame_seconds": float(layers[name].hop / pool.rate)},
        )

    versions = {"earspan": __version__, "python": platform.python_version()}
    dataset.attrs = {
        "format_version": FORMAT_VERSION,
        "kind": "windows",
        "model": model.name,
        "model_revision": model.revision,
        "sample_rate": pool.rate,
        "offset": model.offset,
        "seed": int(settings.seed),
        "settings": json.dumps(
            asdict(settings) | {"precision": settings.target}, default=lambda value: value.item()
        ),
        "orders": "slots" if design.slots else "free",
        "block": design.block / pool.rate,
        "margin": design.margin * design.tick / pool.rate,
        "pooled": int(settings.pooled),
        "arithmetic": "bfloat16" if recorder.bfloat16 else "full",
        "device": recorder.device.type,
        "audio": pool.description,
        "recordings": len(np.unique(pool.owners)),
        "audio_seconds": pool.seconds,
        "fed_seconds": sum(engine.processes.gather(recorder.audio_seconds)),
        "model_seconds": recorder.model_seconds,
        "wall_seconds": time.monotonic() - began,
        "notes": json.dumps([*experiment.notes, *_notes(engine, peaks, reuse.max())]),
        "versions": json.dumps(versions | {name: version(name) for name in LIBRARIES}),
    }
    return WindowsResult(with_windows(dataset, settings.threshold))


def _notes(engine: Engine, peaks: Peaks, reuse: float) -> list[str]:
    experiment, schedule = engine.experiment, engine.schedule
    settings, seconds = experiment.settings, experiment.pool.seconds
    notes = []
    if seconds < ENOUGH_SECONDS or reuse > 10:
        notes.append(
            f"There is little audio for this run: {seconds:.0f} s, reused up to {reuse:.2g} times "
            "at one duration. The intervals hold for these recordings, not for others like them."
        )
    if schedule.done < len(schedule.rounds):
        notes.append(
            f"The time ran out with as few as {peaks.segments.min()} segments at a duration."
        )
    if settings.target:
        windows = estimate_windows(peaks, settings.threshold, pooled=settings.pooled)
        short = [
            name
            for name, units in experiment.layers.items()
            if plan.half_width(windows, units) > settings.target
        ]
        if short:
            notes.append(
                f"A precision of {settings.target:g} was not reached in: {', '.join(short)}."
            )
    return notes
