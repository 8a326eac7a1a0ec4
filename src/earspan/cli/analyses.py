"""The commands that look at a model, other than `windows`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import earspan
from earspan.cli import options
from earspan.cli.output import check_folder, deliver, print_table
from earspan.cli.windows import run_windows

DEMO_MODEL = "openai/whisper-tiny"


def attention(
    model: Annotated[str, Argument(help="A model, or .npy or .npz matrices, or their folder.")],
    out: options.Out,
    audio: Annotated[
        list[Path] | None, Argument(help="Audio files, folders and CSV manifests.")
    ] = None,
    history: Annotated[
        str | None, Option(help="The values of p, as in 1,4. By default 1 to 8.")
    ] = None,
    heads: Annotated[
        list[str] | None, Option(help="To study in full, as LAYER.HEAD from 0, as in 2.2,1.2.")
    ] = None,
    screen: Annotated[bool, Option(help="Give the other heads a short study.")] = True,
    best: Annotated[int | None, Option(help="Keep this many best-recognised utterances.")] = None,
    decode: Annotated[
        bool, Option("--decode", help="Follow the model's own output, not the transcripts.")
    ] = False,
    alignments: options.Alignments = None,
    dictionary: options.Dictionary = None,
    cells: Annotated[
        int | None, Option(help="The most for one forest. By default 200,000.")
    ] = None,
    as_published: options.AsPublished = False,
    untrained: options.Untrained = False,
    seed: options.Seed = 0,
    device: options.Device = None,
    progress: options.Progress = True,
    overwrite: options.Overwrite = False,
) -> None:
    """Explain attention with decision trees, beside baselines and controls."""
    check_folder("attention", out, overwrite=overwrite)
    steps = options.numbers("--history", history, int)
    matrices = not audio or model.lower().endswith((".npy", ".npz"))
    if matrices and untrained:
        raise earspan.EarspanError("--untrained needs a model and audio.")
    result = earspan.explain_attention(
        [model, *(audio or [])]
        if matrices
        else earspan.load_model(model, untrained=untrained, seed=seed),
        None if matrices else audio,
        heads=options.names(heads),
        screen=screen,
        best=best,
        decode=decode,
        alignments=alignments,
        dictionary=dictionary,
        as_published=as_published,
        seed=seed,
        device=device,
        progress=progress,
        **options.given(history=steps, cells=cells),
    )
    deliver(result, out, overwrite=overwrite)


def context(
    model: options.ModelSource,
    audio: options.Audio,
    out: options.Out,
    layers: options.Layers = None,
    tolerance: Annotated[
        float, Option(help="The change to accept, as a fraction of the output's deviation.")
    ] = 0.1,
    excerpts: Annotated[int, Option(help="How many excerpts to cut.")] = 96,
    excerpt: Annotated[
        float | None, Option(help="Their seconds, of which 35% is tested. By default 10.")
    ] = None,
    past: Annotated[
        str | None, Option(help="drop or silence. By default what suits the model.")
    ] = None,
    wer_tolerance: Annotated[float, Option(help="The increase in word errors to accept.")] = 0.01,
    wer_seconds: Annotated[float, Option(help="How much speech to decode. 0 is none.")] = 180,
    chunk: Annotated[float, Option(help="Seconds in each chunk that is decoded.")] = 1.0,
    contexts: Annotated[
        str | None, Option(help="Seconds around a chunk. By default 0,0.1,0.25,0.5,1,2.")
    ] = None,
    untrained: options.Untrained = False,
    seed: options.Seed = 0,
    device: options.Device = None,
    progress: options.Progress = True,
    overwrite: options.Overwrite = False,
) -> None:
    """Find the least look-ahead and history that a model needs, by cutting its input."""
    check_folder("context", out, overwrite=overwrite)
    amounts = options.numbers("--contexts", contexts)
    result = earspan.measure_context(
        earspan.load_model(model, untrained=untrained, seed=seed),
        audio,
        layers=options.names(layers),
        tolerance=tolerance,
        excerpts=excerpts,
        excerpt=excerpt,
        past=past,
        wer_tolerance=wer_tolerance,
        wer_seconds=wer_seconds,
        chunk=chunk,
        seed=seed,
        device=device,
        progress=progress,
        **options.given(contexts=amounts),
    )
    deliver(result, out, overwrite=overwrite)


def layers(model: options.ModelSource) -> None:
    """List the layers that fire and can be recorded."""
    table = earspan.list_layers(earspan.load_model(model))
    table["frame_ms"] = table.frame_ms.map("{:.4g}".format)
    table["default"] = table.default.map({True: "yes", False: ""})
    print_table(table)


def demo(out: options.Out = Path("earspan-demo"), overwrite: options.Overwrite = False) -> None:
    """Study whisper-tiny's windows and attention on the synthetic speech in the package."""
    speech = [Path(earspan.__file__).parent / "demo" / "synthetic-speech"]
    check_folder("attention", out / "attention", overwrite=overwrite)
    keywords = {
        "durations": (0.02, 0.04, 0.08, 0.16, 0.28, 0.48, 0.84),
        "segments": 300,
        "stretch": 1.5,
    }
    run_windows(DEMO_MODEL, speech, out, keywords, overwrite=overwrite)
    print()
    attention(
        DEMO_MODEL, out / "attention", speech, heads=["2.2"], cells=10_000, overwrite=overwrite
    )
