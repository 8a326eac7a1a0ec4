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
    audio: Annotated[list[Path], Argument(help="Audio files and folders.")],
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
    progress: Annotated[bool, Option(help="Show a progress bar.")] = True,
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
def layers(model: options.ModelSource) -> None:
    """List the layers that fire and can be recorded."""
    from earspan.cli.terminal import print_table

    table = earspan.list_layers(earspan.load_model(model))
    table["frame_ms"] = table.frame_ms.map("{:.4g}".format)
    table["default"] = table.default.map({True: "yes", False: ""})
    print_table(table)


@app.command()
def demo(
    out: options.Out = Path("earspan-demo"), overwrite: options.Overwrite = False
) -> None:
    """Measure whisper-tiny on the synthetic speech that comes with earspan."""
    from earspan.cli.windows import run_windows

    speech = Path(earspan.__file__).parent / "demo" / "synthetic-speech"
    keywords = {"durations": (0.02, 0.04, 0.08, 0.16, 0.28, 0.48, 0.84), "segments": 300}
    run_windows("openai/whisper-tiny", [speech], out, keywords, overwrite=overwrite)


def main() -> None:
    # torch then asks for huge pages, which spares it most page faults on large activations.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "0" if sys.stderr.isatty() else "1")
    warnings.simplefilter("ignore", earspan.EarspanWarning)  # commands print the notes
    try:
        app(prog_name="earspan")
    except earspan.EarspanError as error:
        sys.exit(f"Error: {error}")
