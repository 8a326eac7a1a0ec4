"""`earspan windows`, whose files are checked first, resumed from, and written last."""

import os
import shutil
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import earspan
from earspan.cli import options
from earspan.cli.output import check_folder, deliver, first_process


def windows(
    model: options.ModelSource,
    audio: options.Audio,
    out: options.Out,
    layers: options.Layers = None,
    durations: Annotated[
        str | None, Option(help="In seconds, as in 0.04,0.08. By default the paper's 23.")
    ] = None,
    segments: Annotated[
        int | None, Option(help="Run at least this many at every duration.")
    ] = None,
    precision: Annotated[
        float | None,
        Option(help="Stop at this median relative half-width in each layer. By default 0.1."),
    ] = None,
    max_seconds: Annotated[
        float | None, Option(help="Stop after this long, once the pilot is over.")
    ] = None,
    threshold: Annotated[float, Option(help="The correlation that defines a window.")] = 0.75,
    crossfade: Annotated[float, Option(help="Seconds of overlap between segments.")] = 0.02,
    stretch: options.Stretch = None,
    stretcher: Annotated[str, Option(help="wsola or vocoder.")] = "wsola",
    context: Annotated[str, Option(help="random or natural.")] = "random",
    words: Annotated[
        str | None, options.for_words("Centre segments on frequent or infrequent words.")
    ] = None,
    alignments: options.Alignments = None,
    min_count: Annotated[
        int | None, options.for_words("A frequent word is spoken this often. By default 100.")
    ] = None,
    min_variability: Annotated[
        float | None, options.for_words("Its 95th over its 5th percentile duration. By default 2.")
    ] = None,
    central: Annotated[
        float | None, options.for_words("The share of its durations to draw on. By default 0.2.")
    ] = None,
    per_word: Annotated[
        int | None, options.for_words("The most tokens of one word. By default 100.")
    ] = None,
    as_published: options.AsPublished = False,
    block: Annotated[float | None, Option(help="Seconds in each input to the model.")] = None,
    normalize: Annotated[bool, Option(help="Bring recordings to one level.")] = True,
    full_precision: options.FullPrecision = False,
    untrained: options.Untrained = False,
    checkpoint: Annotated[
        Path | None, Option(help="Keep progress here. By default it is in OUT until the run ends.")
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    progress: options.Progress = True,
    overwrite: options.Overwrite = False,
) -> None:
    """Measure each unit's integration window. The same command resumes an interrupted run."""
    keywords = {
        "layers": options.names(layers),
        "durations": options.numbers("--durations", durations),
        "segments": segments,
        "precision": precision,
        "max_seconds": max_seconds,
        "threshold": threshold,
        "crossfade": crossfade,
        "stretch": options.numbers("--stretch", stretch),
        "stretcher": stretcher,
        "context": context,
        "words": options.word_selection(
            words,
            min_count=min_count,
            min_variability=min_variability,
            central=central,
            per_word=per_word,
        ),
        "alignments": alignments,
        "as_published": as_published,
        "block": block,
        "normalize": normalize,
        "full_precision": full_precision,
        "checkpoint": checkpoint,
        "seed": seed,
        "device": device,
        "progress": progress,
    }
    run_windows(model, audio, out, keywords, untrained=untrained, overwrite=overwrite)


def run_windows(
    source: str,
    audio: list[Path],
    out: Path,
    keywords: dict[str, Any],
    *,
    overwrite: bool,
    untrained: bool = False,
) -> None:
    first = first_process()
    unfinished = out / ".earspan-checkpoint"
    if first:
        check_folder("windows", out, overwrite=overwrite)
    model = earspan.load_model(source, untrained=untrained, seed=keywords.get("seed", 0))
    own_checkpoint = keywords.get("checkpoint") is None
    keywords = keywords | {"checkpoint": keywords.get("checkpoint") or unfinished}

    from earspan.windows.checkpoint import FILE_NAME, StaleCheckpointError

    try:
        result = earspan.measure_windows(model, audio, distributed=True, **keywords)
    except StaleCheckpointError:
        if not (overwrite and own_checkpoint) or "WORLD_SIZE" in os.environ:
            raise
        (unfinished / FILE_NAME).unlink()
        result = earspan.measure_windows(model, audio, **keywords)
    if first:
        deliver(result, out, overwrite=overwrite)
        if own_checkpoint:
            shutil.rmtree(unfinished)
