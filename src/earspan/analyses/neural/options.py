"""The options of `fit_recordings` and `write_stimuli`, and of their commands."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from earspan import options
from earspan.errors import EarspanError, check_number
from earspan.options import (
    File,
    Flag,
    Names,
    Number,
    Numbers,
    Options,
    argument,
    option,
)

if TYPE_CHECKING:
    from collections.abc import Sequence

    from earspan.results.storage import StrPath

FEWEST_SEGMENTS = 8  # in a sequence
FEWEST_RESAMPLES = 40


@dataclass(frozen=True)
class FitOptions(Options):
    """Fit each channel's window to responses of repetitions x time x channels."""

    events: StrPath = argument(File(), "The `events.tsv` of the stimuli, or their folder.")
    responses: Any = argument(
        File(),
        "A folder of .npy or .mat files named like the WAV files, or one .npz or .mat file. In "
        "Python also a dict by those names, of arrays [repetition, time, channel], lists of "
        "[time, channel] arrays, files, or MNE Epochs, Raw or Evoked objects. NaN marks artefacts.",
    )
    _: KW_ONLY
    rate: float | None = option(
        None,
        Number(10, 100_000, "Hz"),
        "The responses' sample rate, in Hz. MNE objects state their own.",
    )
    start: float = option(
        0.0,
        Number(-600, 2, "seconds"),
        "The time of the first sample from the sequence's onset, in seconds.",
    )
    groups: Sequence[str] | None = option(
        None, Names(), "A name for each channel, such as its region, to summarise and compare by."
    )
    causal: bool = option(True, Flag(), "Whether a window must lie wholly in the past.")
    resamples: int = option(
        200,
        Number(0, 10_000, whole=True),
        "For the intervals and the significance test. 0 turns both off.",
    )
    seed: int = options.seed_option("the resamples")
    progress: bool = options.progress_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.resamples < FEWEST_RESAMPLES:
            raise EarspanError(
                f"resamples must be 0 or at least {FEWEST_RESAMPLES}, not {self.resamples}."
            )


@dataclass(frozen=True)
class StimulusOptions(Options):
    audio: Any = options.audio_argument()
    out: StrPath = argument(File(), "The folder to write to.")
    _: KW_ONLY
    sample_rate: int | None = option(
        None,
        Number(1000, 192_000, "Hz", whole=True),
        "Of the files, and of any arrays. By default the recordings' commonest.",
    )
    durations: Sequence[float] = option(
        (0.03, 0.06, 0.12, 0.25, 0.5, 1.0, 2.0),
        Numbers(Number(0.005, 75, "seconds")),
        "Of the segments, in seconds.",
    )
    seconds: float = option(60, Number(2, 600), "The length of each sequence.")
    crossfade: float = option(
        0.03, Number(0, 1, "seconds"), "The length of the ramps between segments, in seconds."
    )
    seed: int = options.seed_option("the segments and their orders")
    overwrite: bool = options.overwrite_option("Replace earlier stimuli in `out`.")

    def __post_init__(self) -> None:
        super().__post_init__()
        name = f"Each duration (from the crossfade to an {FEWEST_SEGMENTS}th of the sequence)"
        for duration in self.durations:
            check_number(name, duration, self.crossfade, self.seconds / FEWEST_SEGMENTS)
        check_number("The number of durations", len(self.durations_by_ms), 2, 30)

    @property
    def durations_by_ms(self) -> dict[int, float]:
        """The durations from short to long, by the whole milliseconds that name their files."""
        return {round(1000 * each): each for each in sorted(self.durations)}
