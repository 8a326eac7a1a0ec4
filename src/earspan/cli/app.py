"""The `earspan` command. Heavy imports wait until a command runs, so that help is quick."""

import os
import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import earspan
from earspan.cli import options

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"earspan {earspan.__version__}")
        raise typer.Exit


@app.callback()
def about(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """See how a speech model uses time."""


@app.command()
def windows(
    model: options.ModelSource,
    audio: options.Audio,
    out: options.Out,
    layers: Annotated[
        list[str] | None, Option(help="Names or globs, with commas. See `earspan layers`.")
    ] = None,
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
    stretch: Annotated[
        str | None, Option(help="Duration factors to measure at too, as in 0.8,1.2.")
    ] = None,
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
    as_published: Annotated[
        bool, Option("--as-published", help="Use the paper's literal design.")
    ] = False,
    block: Annotated[float | None, Option(help="Seconds in each input to the model.")] = None,
    normalize: Annotated[bool, Option(help="Bring recordings to one level.")] = True,
    full_precision: Annotated[
        bool, Option("--full-precision", help="Never run the model in bfloat16.")
    ] = False,
    untrained: Annotated[
        bool, Option("--untrained", help="Give the same architecture fresh weights.")
    ] = False,
    checkpoint: Annotated[
        Path | None, Option(help="Keep progress here. By default it is in OUT until the run ends.")
    ] = None,
    seed: Annotated[int, Option(help="Decides the segments and their orders.")] = 0,
    device: Annotated[str | None, Option(help="Such as cpu or cuda:1.")] = None,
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
    from earspan.cli.windows import run_windows

    run_windows(model, audio, out, keywords, untrained=untrained, overwrite=overwrite)


@app.command()
def compare(
    runs: Annotated[list[str], Argument(help="Folders from `earspan windows`, or NAME=FOLDER.")],
    out: Annotated[Path | None, Option(help="A folder for the report and tables.")] = None,
    threshold: Annotated[float | None, Option(help="Bring all runs to this threshold.")] = None,
    by_position: Annotated[
        bool, Option("--by-position", help="Match layers by position, not by name.")
    ] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Set runs side by side by layer, with rank-sum tests and effect sizes."""
    from earspan.cli.output import deliver

    results = {name: earspan.load_result(path) for name, path in options.named(runs).items()}
    comparison = earspan.compare(results, threshold=threshold, by_position=by_position)
    deliver(comparison, out, overwrite=overwrite)


@app.command()
def durations(
    audio: options.Audio,
    out: options.Out,
    alignments: options.Alignments = None,
    word: Annotated[str | None, Option(help="The word to draw as an example.")] = None,
    min_count: Annotated[int, Option(help="Give variability for words spoken this often.")] = 20,
    overwrite: options.Overwrite = False,
) -> None:
    """Measure how long the phones, syllables and words of an aligned corpus last."""
    from earspan.cli.output import check_folder, deliver
    from earspan.durations.result import DurationsResult

    check_folder(DurationsResult, out, overwrite=overwrite)
    result = earspan.measure_durations(audio, alignments=alignments, word=word, min_count=min_count)
    deliver(result, out, overwrite=overwrite)


@app.command()
def align(
    audio: options.Audio,
    out: options.Out,
    progress: options.Progress = True,
    overwrite: options.Overwrite = False,
) -> None:
    """Write TextGrids of words and phones for English recordings with transcripts."""
    aligned = earspan.align_corpus(audio, out, overwrite=overwrite, progress=progress)
    for name, reason in aligned.failed.items():
        print(f"Not aligned: {name} ({reason})")
    if aligned.guessed:
        print(f"Pronunciations were guessed for: {', '.join(sorted(aligned.guessed))}")
    if not aligned.written:
        raise earspan.EarspanError("No recording could be aligned.")
    print(f"Wrote {len(aligned.written)} TextGrids under {out}")


@app.command()
def download(
    split: Annotated[str, Argument(help="A LibriSpeech split, such as test-clean.")],
    out: options.Out = Path(),
    site: Annotated[str | None, Option(help="A mirror to use instead of OpenSLR.")] = None,
    progress: options.Progress = True,
) -> None:
    """Download a LibriSpeech split and check its checksum."""
    print(earspan.download_librispeech(split, out, site=site, progress=progress))


@app.command()
def layers(model: options.ModelSource) -> None:
    """List the layers that fire and can be recorded."""
    from earspan.cli.output import print_table

    table = earspan.list_layers(earspan.load_model(model))
    table["frame_ms"] = table.frame_ms.map("{:.4g}".format)
    table["default"] = table.default.map({True: "yes", False: ""})
    print_table(table)


@app.command()
def demo(out: options.Out = Path("earspan-demo"), overwrite: options.Overwrite = False) -> None:
    """Measure whisper-tiny on the synthetic speech that comes with earspan."""
    from earspan.cli.windows import run_windows

    speech = Path(earspan.__file__).parent / "demo" / "synthetic-speech"
    keywords = {
        "durations": (0.02, 0.04, 0.08, 0.16, 0.28, 0.48, 0.84),
        "segments": 300,
        "stretch": 1.5,
    }
    run_windows("openai/whisper-tiny", [speech], out, keywords, overwrite=overwrite)


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "0" if sys.stderr.isatty() else "1")
    warnings.simplefilter("ignore", earspan.EarspanWarning)  # commands print the notes
    try:
        app(prog_name="earspan")
    except earspan.EarspanError as error:
        sys.exit(f"Error: {error}")
