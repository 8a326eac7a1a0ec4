"""`measure_windows`: the whole measurement in one call."""

import math
import time
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial

from earspan.analyses.windows.directions import Directions, directions_for, with_directions
from earspan.analyses.windows.engine import Engine
from earspan.analyses.windows.experiment import Experiment, framing_of, prepare
from earspan.analyses.windows.options import WindowsOptions
from earspan.analyses.windows.record import build_result
from earspan.analyses.windows.result import WindowsResult
from earspan.analyses.windows.sources import Source
from earspan.analyses.windows.unfinished import UnfinishedRun, decided_in
from earspan.errors import Interrupted, as_tuple
from earspan.inputs.corpus.corpus import load_corpus
from earspan.models.layers import Layer, survey
from earspan.models.loading import model_of
from earspan.models.model import Model, Stopwatch
from earspan.options import function_of
from earspan.progress import progress_bar
from earspan.results.storage import as_path, locked
from earspan.runtime.devices import choose_device, running
from earspan.runtime.processes import Processes
from earspan.runtime.runner import Runner


@function_of(WindowsOptions)
def measure_windows(options: WindowsOptions) -> WindowsResult:
    """Measure how long a stretch of sound each unit of `model` integrates.

    Segments of `audio` are played in two random orders. A unit's window is the segment duration
    at which its responses in the two reach a correlation of `threshold`. Times are in seconds.
    """
    began = time.monotonic()
    deadline = math.inf if options.max_seconds is None else began + options.max_seconds
    model, names = model_of(options.model).with_parts(as_tuple(options.layers))
    model = replace(model, stopwatch=Stopwatch())
    corpus = load_corpus(
        options.audio, alignments=options.alignments, sample_rate=options.sample_rate
    )
    device = choose_device(model, options.device)
    processes = Processes.join(device) if options.distributed else Processes()
    first = processes.rank == 0
    folder = as_path(options.checkpoint) if options.checkpoint and first else None

    with locked(folder) if folder else nullcontext(), running(model, device):
        decided = processes.first(decided_in(folder) if folder else None)
        found = survey(model, device, options.block)
        layers = found.select(names)
        source = Source(corpus, model.sample_rate, options)

        def prepared(model: Model, layers: list[Layer]) -> Experiment:
            runner = Runner(model, device, framing_of(model, layers, decided))
            return prepare(runner, found.largest, source, options, decided)

        shown = options.progress and first
        with closing(source.pool), progress_bar("Measuring", show=shown) as report:
            learned: Directions = {}
            if options.directions and first:
                learned = directions_for(folder, partial(prepared, model, layers))
            learned = processes.first(learned)
            experiment = prepared(*with_directions(model, layers, learned))
            trimmed = processes.first(experiment.trimmed_layers)
            experiment = replace(experiment, trimmed_layers=trimmed, directions=learned)
            unfinished = UnfinishedRun(folder, experiment) if folder else None
            engine = Engine(experiment, processes, unfinished, report)
            try:
                peaks = engine.run(deadline)
            except KeyboardInterrupt:
                if (so_far := engine.salvage()) is None:
                    raise
                raise Interrupted(build_result(engine, so_far, corpus.name, began)) from None
            result = build_result(engine, peaks, corpus.name, began)
    return result.announced() if first else result
