"""The commands that train and score recognisers."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import earspan
from earspan.cli import options
from earspan.cli.output import check_folder, deliver, first_process, notes_printed
from earspan.errors import check_choice, check_number

PRESETS = "deepspeech2, bilstm, quartznet or encoder-decoder, each also with -small."


def train(
    preset: Annotated[str, Argument(help=PRESETS)],
    audio: options.Audio,
    out: options.Out,
    epochs: Annotated[int | None, Option(help="How many to have done at the end.")] = None,
    targets: Annotated[str | None, Option(help="graphemes, words or phones.")] = None,
    alignments: options.Alignments = None,
    dictionary: options.Dictionary = None,
    batch_size: Annotated[
        int | None, Option(help="Utterances in a step, over all devices.")
    ] = None,
    learning_rate: Annotated[float | None, Option(help="Adam's, at its peak.")] = None,
    augment: Annotated[
        float | None, Option(help="The chance of each of noise, reverberation and masking.")
    ] = None,
    full_precision: options.FullPrecision = False,
    seed: options.Seed = 0,
    device: options.Device = None,
    progress: options.Progress = True,
    overwrite: options.Overwrite = False,
) -> None:
    """Train one of the papers' recognisers. The same command resumes an interrupted run."""
    with notes_printed():
        earspan.train(
            preset,
            audio,
            out,
            epochs=epochs,
            targets=targets,
            alignments=alignments,
            dictionary=dictionary,
            batch_size=batch_size,
            learning_rate=learning_rate,
            augment=augment,
            full_precision=full_precision,
            seed=seed,
            device=device,
            overwrite=overwrite,
            progress=progress,
        )
    if first_process():
        print(f"{out} is now a model, whose last epoch is {earspan.list_epochs(out)[-1].name}")


def evaluate(
    model: options.ModelSource,
    audio: options.Audio,
    out: options.Out,
    stretch: options.Stretch = None,
    nearest: Annotated[
        float | None, Option(help="Score every epoch, and name the one nearest to this rate.")
    ] = None,
    rate: Annotated[str | None, Option(help="wer, cer or per, for --nearest.")] = None,
    phones: Annotated[bool, Option("--phones", help="Take the model's output as phones.")] = False,
    alignments: options.Alignments = None,
    dictionary: options.Dictionary = None,
    device: options.Device = None,
    progress: options.Progress = True,
    overwrite: options.Overwrite = False,
) -> None:
    """Score a recogniser's word, character or phone errors."""
    check_folder("scores", out, overwrite=overwrite)
    epochs = earspan.list_epochs(model)
    if nearest is not None:
        check_number("--nearest (a fraction: 0.1 is 10%)", nearest, 0, 1)
        if not epochs:
            raise earspan.EarspanError("--nearest needs a folder from `earspan train`.")
        recogniser = earspan.load_model(epochs[0]).recogniser
        rates = ["per"] if recogniser and recogniser.phones else ["wer", "cer"]
        check_choice("--rate", rate or rates[0], rates)
    elif rate:
        raise earspan.EarspanError("--rate says what --nearest means, so give that too.")
    scores = earspan.evaluate(
        model if nearest is None else epochs,
        audio,
        stretch=options.numbers("--stretch", stretch),
        phones=phones,
        alignments=alignments,
        dictionary=dictionary,
        device=device,
        progress=progress,
    )
    deliver(scores, out, overwrite=overwrite)
    if nearest is not None:
        print(f"Nearest to {nearest:g} is {Path(scores.nearest(nearest, rate))}")
