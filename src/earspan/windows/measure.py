"""`measure_windows`: the whole measurement in one call."""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import torch

from earspan.corpus.corpus import load_corpus
from earspan.corpus.words import WordSelection
from earspan.errors import EarspanError, as_tuple, check_number
from earspan.models.devices import choose_device, memory_reused
from earspan.models.layers import survey
from earspan.models.model import Model, Stopwatch, check_model
from earspan.processes import Processes
from earspan.progress import progress_bar
from earspan.storage import StrPath, as_path
from earspan.windows.checkpoint import Checkpoint
from earspan.windows.engine import Engine
from earspan.windows.experiment import prepare
from earspan.windows.record import build_result
from earspan.windows.responses import Recorder
from earspan.windows.result import WindowsResult
from earspan.windows.settings import Settings
from earspan.windows.sources import Source


def measure_windows(
    model: Model,
    audio: Any,
    *,
    sample_rate: int | None = None,
    layers: str | Sequence[str] | None = None,
    durations: Sequence[float] | None = None,
    segments: int | None = None,
    precision: float | None = None,
    max_seconds: float | None = None,
    threshold: float = 0.75,
    crossfade: float = 0.02,
    stretch: float | Sequence[float] | None = None,
    stretcher: str = "wsola",
    context: str = "random",
    words: str | WordSelection | None = None,
    alignments: StrPath | None = None,
    as_published: bool = False,
    block: float | None = None,
    normalize: bool = True,
    full_precision: bool = False,
    checkpoint: StrPath | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    distributed: bool = False,
    progress: bool = True,
) -> WindowsResult:
    """Measure how long a stretch of sound each unit of `model` integrates.

    Segments of `audio` are played in two random orders. A unit's window is the segment duration
    at which its responses in the two reach a correlation of `threshold`. Times are in seconds.

    Args:
        model: From `load_model` or `wrap`.
        audio: A file, a folder, a CSV manifest, an array, a list of these, or a corpus.
        sample_rate: The rate of arrays, in Hz. Files state their own.
        layers: Names or globs. By default the model's main layers, or what it returns.
        durations: Segment durations, rounded to whole frames. By default the paper's 23.
        segments: Run at least this many at every duration, instead of stopping at a precision.
        precision: Stop when each layer's median interval is within this fraction of the window
            on either side. 0.1 unless `segments` is given.
        max_seconds: Stop after this long, once every duration has had a first round.
        threshold: The correlation that defines a window.
        crossfade: The length of the ramps between segments.
        stretch: Duration factors at which to measure too: 1.2 is slower speech.
        stretcher: "wsola" or "vocoder".
        context: "natural" plays the first order as unbroken speech.
        words: Centre segments on "frequent" or "infrequent" words, or on a `WordSelection`.
        alignments: Where the words' times are, if not beside the audio.
        as_published: Use the paper's free orders, 48 s blocks, 8 s margins and raw maximum.
        block: The length of each input to the model.
        normalize: Bring all recordings to one level.
        full_precision: Never run the model in bfloat16.
        checkpoint: A folder in which to keep progress, and from which to resume.
        seed: Decides the segments and their orders.
        device: Where the model runs.
        distributed: Share the work with the other processes that torchrun started. All of them
            must make this call, and all get the result.
        progress: Show a progress bar.
    """
    began = time.monotonic()
    check_model(model)
    model = replace(model, stopwatch=Stopwatch())
    if max_seconds is not None:
        check_number("max_seconds", max_seconds, 0, math.inf)
    settings = Settings(
        durations=as_tuple(durations),
        segments=segments,
        precision=precision,
        threshold=threshold,
        crossfade=crossfade,
        stretch=as_tuple(stretch) or (),
        stretcher=stretcher,
        context=context,
        words=words if isinstance(words, WordSelection | None) else WordSelection(words),
        as_published=bool(as_published),
        block=block,
        normalize=bool(normalize),
        full_precision=bool(full_precision),
        seed=seed,
    )
    if alignments is not None and words is None:
        raise EarspanError("Alignments are used to centre segments on words. Give words too.")
    corpus = load_corpus(audio, alignments=alignments, sample_rate=sample_rate)
    device = choose_device(model, device)
    processes = Processes.join(device) if distributed else Processes()
    first = processes.rank == 0

    with model.evaluating(device):
        found = survey(model, device, block)
        recorder = Recorder(model, found.select(as_tuple(layers)), device)
        source = Source(corpus, model.sample_rate, settings)
        with closing(source.pool), progress_bar("Measuring", show=progress and first) as report:
            experiment = prepare(found, recorder, source, settings)
            saved = Checkpoint(as_path(checkpoint), experiment) if checkpoint and first else None
            engine = Engine(experiment, processes, saved, report)
            with memory_reused():
                peaks = engine.run(began + (math.inf if max_seconds is None else max_seconds))
            result = build_result(engine, peaks, corpus.name, began)
    return result.announced() if first else result
