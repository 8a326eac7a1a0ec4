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
AXES = ("repetition", "time", "channel")


@dataclass(frozen=True)
class FitOptions(Options):
    """Fit each channel's window to a laboratory's recordings."""

    events: Any = argument(
        File(),
        "The `events.tsv` of the stimuli, or their folder. Or, alone, a .mat file with the "
        "MATLAB toolbox's D, t and S.",
    )
    responses: Any = argument(
        File(),
        "A folder of .npy or .mat files named like the WAV files, one .npz or .mat file, a "
        "recording that MNE reads, or a table of spikes. In Python also an MNE Raw or Epochs "
        "object, or a dict by those names of arrays [repetition, time, channel]. NaN marks "
        "artefacts.",
        default=None,
    )
    _: KW_ONLY
    rate: float | None = option(
        None,
        Number(10, 100_000, "Hz"),
        "The responses' sample rate, in Hz. Only arrays need it.",
    )
    start: float = option(
        0.0,
        Number(-600, 2, "seconds"),
        "The time of the first sample from the sequence's onset, in seconds.",
    )
    groups: Sequence[str] | None = option(
        None, Names(), "A name for each channel, such as its region, to summarise and compare by."
    )
    subjects: Sequence[str] | None = option(
        None,
        Names(),
        "Whose each channel is, or in Python each of a list of recordings. Tests between groups "
        "need it.",
    )
    exclude: Sequence[str] | None = option(
        None, Names(), "Sources whose segments are left out of the comparisons."
    )
    high_gamma: bool = option(
        False, Flag(), "The responses are raw voltage: fit their envelope from 70 to 140 Hz."
    )
    axes: Sequence[str] | None = option(
        None, Names(), "The order of the arrays' axes, if it is not repetition, time, channel."
    )
    causal: bool = option(True, Flag(), "Whether a window must lie wholly in the past.")
    resamples: int = option(
        200,
        Number(0, 10_000, whole=True),
        "For the significance test. 0 turns it off, and the intervals too.",
    )
    seed: int = options.seed_option("the resamples")
    progress: bool = options.progress_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.resamples < FEWEST_RESAMPLES:
            raise EarspanError(
                f"resamples must be 0 or at least {FEWEST_RESAMPLES}, not {self.resamples}."
            )
        if self.axes is not None and sorted(map(str, self.axes)) != sorted(AXES):
            raise EarspanError(f"axes must be {', '.join(AXES)} in some order, not {self.axes}.")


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
    stretch: Sequence[float] | None = option(
        None,
        options.STRETCH,
        "Also write all sequences from speech that is stretched by these factors, such as "
        "0.58,1.73. The fit then gives each channel's yoking.",
    )
    seed: int = options.seed_option("the segments and their orders")
    overwrite: bool = options.overwrite_option("Replace earlier stimuli in `out`.")

    def __post_init__(self) -> None:
        super().__post_init__()
        name = f"Each duration (from the crossfade to an {FEWEST_SEGMENTS}th of the sequence)"
        for duration in self.durations:
            check_number(name, duration, self.crossfade, self.seconds / FEWEST_SEGMENTS)
        check_number("The number of durations", len(self.durations_by_ms), 2, 30)
        options.stretch_factors(self.stretch)

    @property
    def factors(self) -> tuple[float, ...]:
        return options.stretch_factors(self.stretch)

    @property
    def durations_by_ms(self) -> dict[int, float]:
        """The durations from short to long, by the whole milliseconds that name their files."""
        return {round(1000 * each): each for each in sorted(self.durations)}
