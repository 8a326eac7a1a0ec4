"""Putting a finished run, and all that is needed to repeat it, into a dataset."""

import json
import time

import numpy as np
import xarray as xr

from earspan.analyses.windows import plan
from earspan.analyses.windows.design import lags_of
from earspan.analyses.windows.engine import Engine
from earspan.analyses.windows.estimate import Peaks, estimate_windows
from earspan.analyses.windows.reach import with_reach
from earspan.analyses.windows.result import PEAK_DIMENSIONS, WindowsResult, with_windows

ENOUGH_SECONDS = 300


def build_result(engine: Engine, peaks: list[Peaks], audio: str, began: float) -> WindowsResult:
    experiment = engine.experiment
    runner, pool, design = experiment.runner, experiment.pool, experiment.design
    model, options, layers = runner.model, experiment.options, runner.framing.layers
    runner.release()

    segments, durations = peaks[0].segments, experiment.durations
    reuse = segments / np.array([pool.capacity(each * design.tick) for each in durations])

    sizes = [layer.units for layer in layers.values()]
    dataset = xr.Dataset(
        {
            name: (("stretch", *dimensions), np.stack([getattr(each, name) for each in peaks]))
            for name, dimensions in PEAK_DIMENSIONS.items()
        }
        | {"segments": ("duration", segments), "reuse": ("duration", reuse)},
        coords={
            "stretch": list(options.factors),
            "duration": ("duration", experiment.seconds, {"units": "s"}),
            "layer": ("channel", np.repeat(list(layers), sizes)),
            "unit": ("channel", np.concatenate([np.arange(size) for size in sizes])),
        },
    )
    curves = {}
    for index, name in enumerate(layers):
        band = runner.framing.band_of(name)
        lags = band.stamps(lags_of(band, durations[-1])).round(9)
        curves[name] = np.empty((len(peaks), len(durations), len(lags), sizes[index]), np.float32)
        dataset.coords[f"lag_{index}"] = (f"lag_{index}", lags, {"units": "s"})
        dataset[f"correlation_{index}"] = (
            ("stretch", "duration", f"lag_{index}", f"unit_{index}"),
            curves[name],
            {"layer": name, "frame_seconds": float(layers[name].hop / pool.sample_rate)},
        )
    for index, totals in enumerate(engine.totals):
        totals.empty_into({name: each[index] for name, each in curves.items()})

    notes = [*experiment.notes, *_notes(engine, peaks, reuse.max())]
    dataset.attrs = WindowsResult.header(notes) | {
        **model.facts(),
        "sample_rate": pool.sample_rate,
        "offset": model.offset,
        "seed": int(options.seed),
        "settings": json.dumps(
            options.settings() | {"precision": options.target}, default=lambda value: value.item()
        ),
        "orders": "slots" if design.slots else "free",
        "block": design.block / pool.sample_rate,
        "margin": design.margin * design.tick / pool.sample_rate,
        "pooled": int(options.pooled),
        **runner.facts(),
        "audio": audio,
        "recordings": len({piece.recording for piece in pool.pieces}),
        "word_tokens": 0 if experiment.stimuli.words is None else len(experiment.stimuli.words),
        "audio_seconds": pool.seconds,
        "fed_seconds": sum(engine.processes.gather(runner.usage.seconds_fed)),
        "model_seconds": model.stopwatch.seconds,
        "wall_seconds": time.monotonic() - began,
    }
    return WindowsResult(with_reach(with_windows(dataset, options.threshold)))


def _notes(engine: Engine, peaks: list[Peaks], reuse: float) -> list[str]:
    experiment, schedule = engine.experiment, engine.schedule
    options, seconds = experiment.options, experiment.pool.seconds
    notes = []
    if seconds < ENOUGH_SECONDS or reuse > 10:
        notes.append(
            f"There is little audio for this run: {seconds:.0f} s, reused up to {reuse:.2g} times "
            "at one duration. The intervals hold for these recordings, not for others like them."
        )
    if schedule.done < len(schedule.rounds):
        notes.append(
            f"The time ran out with as few as {peaks[0].segments.min()} segments at a duration."
        )
    if options.target:
        rates = [estimate_windows(p, options.threshold, pooled=options.pooled) for p in peaks]
        short = [
            name
            for name, units in experiment.runner.framing.columns.items()
            if max(plan.half_width(windows, units) for windows in rates) > options.target
        ]
        if short:
            notes.append(
                f"A precision of {options.target:g} was not reached in: {', '.join(short)}."
            )
    return notes
