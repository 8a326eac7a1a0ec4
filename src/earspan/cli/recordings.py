"""The commands for experiments with noisy responses."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import earspan
from earspan.cli import options
from earspan.cli.output import check_folder, deliver, notes_printed


def stimuli(
    audio: options.Audio,
    out: options.Out,
    durations: Annotated[
        str | None, Option(help="In seconds. By default 0.03,0.06,0.12,0.25,0.5,1,2.")
    ] = None,
    seconds: Annotated[float, Option(help="The length of each sequence.")] = 60,
    crossfade: Annotated[float, Option(help="Seconds of overlap between segments.")] = 0.03,
    sample_rate: Annotated[int | None, Option(help="In Hz. By default the recordings'.")] = None,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Write the sequences to play in an experiment, and their events.tsv."""
    with notes_printed():
        events = earspan.write_stimuli(
            audio,
            out,
            seconds=seconds,
            crossfade=crossfade,
            sample_rate=sample_rate,
            seed=seed,
            overwrite=overwrite,
            **options.given(durations=options.numbers("--durations", durations)),
        )
    print(f"Wrote {events}. Play each of its sequences twice or more, and best four times.")


def recordings(
    events: Annotated[Path, Argument(help="The events.tsv from `earspan stimuli`.")],
    responses: Annotated[
        Path, Argument(help="A folder of .npy or .mat files named like the WAVs, or one file.")
    ],
    rate: Annotated[float, Option(help="The responses' sample rate, in Hz.")],
    out: options.Out,
    start: Annotated[float, Option(help="The first sample's time from the onset, in seconds.")] = 0,
    groups: Annotated[
        list[str] | None, Option(help="A name for each channel, such as its region, with commas.")
    ] = None,
    causal: Annotated[bool, Option(help="Keep windows wholly in the past.")] = True,
    resamples: Annotated[int, Option(help="For the intervals and the test. 0 is neither.")] = 200,
    seed: options.Seed = 0,
    progress: options.Progress = True,
    overwrite: options.Overwrite = False,
) -> None:
    """Fit each channel's window to responses of repetitions x time x channels."""
    check_folder("widths", out, overwrite=overwrite)
    result = earspan.fit_recordings(
        events,
        responses,
        rate=rate,
        start=start,
        groups=options.names(groups),
        causal=causal,
        resamples=resamples,
        seed=seed,
        progress=progress,
    )
    deliver(result, out, overwrite=overwrite)


def fit(run: options.Run, out: options.Out, overwrite: options.Overwrite = False) -> None:
    """Fit the same windows to a result of `earspan windows`, to compare it with recordings."""
    check_folder("widths", out, overwrite=overwrite)
    deliver(earspan.fit_windows(earspan.load_result(run)), out, overwrite=overwrite)
