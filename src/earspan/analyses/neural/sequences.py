"""What was played, and what was recorded to it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

FORM = "[repetition, time, channel]"
MOST_CLOCK_ERROR = 0.1  # as a share of the stated sample rate


class Sequence(NamedTuple):
    """One sound file: segments of one duration in one order. Arrays are in playing order."""

    name: str
    duration: float
    segments: NDArray[np.float64]
    """Their numbers, which are the same in every order."""
    sources: NDArray[np.str_]
    source_onsets: NDArray[np.float64]
    """In seconds of the source as it was stretched. NaN where they are not known."""
    stretch: float = 1.0
    trigger: int | None = None
    """The code that marks its onset in a continuous recording."""

    @property
    def seconds(self) -> float:
        return self.duration * len(self.segments)


class Stimuli(NamedTuple):
    sequences: list[Sequence]
    crossfade: float


class Response(NamedTuple):
    values: NDArray[Any]
    """[repetition, time, channel], with NaN where there are no data."""
    sample_rate: float
    start: float
    """The time of the first sample, from the onset of the sequence."""
    channels: list[str] | None = None

    @property
    def times(self) -> NDArray[np.float64]:
        return self.start + np.arange(self.values.shape[1]) / self.sample_rate


Responses = dict[str, Response]
"""By the name of their sequence."""
