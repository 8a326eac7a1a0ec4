"""Recordings: the files and arrays that a user names, read a part at a time."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from earspan.errors import SAMPLE_RATES, EarspanError, UnusableError, check_number, readable
from earspan.inputs.audio import decoding

Samples = NDArray[np.float32]

SUFFIXES = frozenset(
    {".wav", ".wave", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".sph", ".nist", ".aif", ".aiff"}
    | {".aifc", ".au", ".snd", ".caf", ".w64", ".rf64", ".voc", ".sf", ".ircam", ".paf", ".pvf"}
    | {".avr", ".svx", ".8svx", ".sds", ".sd2", ".wve", ".mp2", ".gsm", ".spx", ".wv", ".ape"}
    | {".m4a", ".m4b", ".aac", ".wma", ".amr", ".awb", ".ac3", ".shn", ".mka", ".weba"}
    | {".mp4", ".mkv", ".mov", ".webm", ".avi", ".3gp", ".m4v", ".ogv", ".wmv", ".mpg", ".flv"}
)
INVERTED = -0.5  # a channel that has this correlation with the loudest was wired the other way


@dataclass(frozen=True)
class Recording:
    name: str
    source: Path | NDArray[Any]
    sample_rate: int
    length: int
    cut_short: bool = False
    """Whether the file holds less than its header says, so that no transcript fits it."""
    contents: decoding.Contents | None = None
    """Of a file."""
    start: int = 0
    """The file's sample at which it begins."""
    channel: int | None = None
    keeps: object = field(default=None, repr=False)
    """Whatever keeps a temporary file in being."""

    def read(self, start: int = 0, stop: int | None = None) -> Samples:
        """Samples from `start` to `stop`, not resampled, mixed to one channel."""
        stop = self.length if stop is None else min(stop, self.length)
        if isinstance(self.source, Path):
            assert self.contents
            first, last = self.start + start, self.start + stop
            channels = decoding.decode(self.source, self.contents, first, last)
        else:
            channels = np.atleast_2d(self.source[start:stop].astype(np.float32).T)
            if self.source.dtype in (np.int16, np.int32):
                channels /= -np.iinfo(self.source.dtype).min
        if self.channel is None:
            return _mixed(channels)
        if self.channel >= len(channels):
            raise UnusableError(f"it has no channel {self.channel + 1}")
        return channels[self.channel]

    @property
    def seconds(self) -> float:
        return self.length / self.sample_rate

    @property
    def is_span(self) -> bool:
        return self.contents is not None and self.length < self.contents.length

    @property
    def part_name(self) -> str:
        """What tells it from other parts of its file, such as _1.50-3.25. Empty for a whole one."""
        begin, end = (at / self.sample_rate for at in (self.start, self.start + self.length))
        span = f"_{begin:.2f}-{end:.2f}" if self.is_span else ""
        return span + ("" if self.channel is None else f"_channel{self.channel + 1}")

    @property
    def identity(self) -> object:
        """The same for copies of one file."""
        return (self.contents.digest, self.part_name) if self.contents else self.name

    def part(self, start: int, stop: int, channel: int | None) -> "Recording":
        """Of a whole file."""
        part = replace(self, start=start, length=stop - start, channel=channel)
        return replace(part, name=self.name + part.part_name)

    def decode(self, sample_rate: int, start: int = 0, stop: int | None = None) -> Samples:
        """What `read` gives, at `sample_rate`. Raises `UnusableError` with the reason."""
        samples = self.read(start, stop)
        if not np.isfinite(samples).all():
            raise UnusableError("holds NaN or infinite samples")
        if self.sample_rate != sample_rate:
            samples = soxr.resample(np.ascontiguousarray(samples), self.sample_rate, sample_rate)
        if len(samples) < 4:
            raise UnusableError("empty")
        return np.ascontiguousarray(samples)


def from_file(path: Path) -> Recording:
    """Raises `UnusableError` with the reason."""
    contents = decoding.scan(path)
    rate, length = contents.sample_rate, contents.length
    return Recording(readable(path), path, rate, length, contents.cut_short, contents)


def from_arrays(audio: Any, sample_rate: int | None, first_number: int) -> list[Recording]:
    array = np.asarray(audio.detach().cpu() if hasattr(audio, "detach") else audio)
    if array.ndim not in (1, 2) or array.dtype.kind not in "fi":
        raise EarspanError(
            "An array of audio must hold real numbers as [samples], [samples, channels] or "
            f"[recordings, samples], not {array.dtype} of shape {array.shape}."
        )
    if sample_rate is None:
        raise EarspanError("Audio given as arrays needs sample_rate=, in Hz.")
    check_number("sample_rate", sample_rate, *SAMPLE_RATES)
    rows = list(array) if array.ndim == 2 and len(array) < array.shape[1] else [array]
    return [
        Recording(f"array {number}", row, int(sample_rate), len(row))
        for number, row in enumerate(rows, first_number)
    ]


def _mixed(channels: Samples) -> Samples:
    """The mean of [channel, sample], with any channel that would cancel the loudest turned over."""
    if len(channels) == 1 or channels.shape[1] < 2:
        return channels[0]
    with np.errstate(all="ignore"):
        correlations = np.atleast_2d(np.corrcoef(channels))[channels.std(1).argmax()]
    signs = np.where(correlations < INVERTED, -1, 1).astype(np.float32)
    return (signs[0] * signs[:, None] * channels).mean(0)
