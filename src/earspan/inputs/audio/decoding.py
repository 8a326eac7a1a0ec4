"""Audio files of any format, through FFmpeg. A file's length is counted, and never believed."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from earspan.errors import UnusableError

GUESSED_LENGTHS = ("aac", "ac3", "amr", "eac3", "mpeg", "mpegts")  # FFmpeg goes by the bit rate
MISSING_SECONDS = 0.2  # encoders pad by less
STREAMED_BYTES = 2**31 - 2**16  # a program that streams a WAV file puts more in its header
LEAD_SECONDS = 1  # a decoder needs some sound before it gives the right samples


class Contents(NamedTuple):
    sample_rate: int
    length: int
    """In samples. It may include an encoder's padding."""
    origin: Fraction
    """The time stamp of the first sample, in seconds."""
    cut_short: bool
    digest: bytes
    """Of the encoded sound, without any tags."""


def scan(path: Path) -> Contents:
    """Go through a file's packets without decoding them."""
    with _opened(path) as (container, stream):
        digest, first_frame, present = hashlib.blake2b(digest_size=16), None, Fraction(0)
        start = last = None
        for packet in container.demux(stream):
            first_frame = first_frame or next(iter(_decoded(packet, container)), None)
            if packet.size:
                start, last = _seconds(packet) if start is None else start, packet
                present += (packet.duration or 0) * stream.time_base
                digest.update(packet)
        if first_frame is None or start is None or last is None:
            return Contents(stream.rate or 1, 0, Fraction(0), False, b"")
        end = max(start + present, _seconds(last) + (last.duration or 0) * stream.time_base)
        origin, rate = _seconds(first_frame), first_frame.sample_rate
        missing = _stated_seconds(container, stream) - (end - start) > MISSING_SECONDS
        cut_short = missing or (last.is_corrupt and not _is_streamed_wav(path))
        return Contents(rate, round((end - origin) * rate), origin, cut_short, digest.digest())


def decode(path: Path, contents: Contents, start: int, stop: int) -> NDArray[np.float32]:
    """[channel, sample], from `start` to `stop` or the end."""
    rate, parts = contents.sample_rate, []
    with _opened(path) as (container, stream):
        position = None
        if start > 2 * LEAD_SECONDS * rate:
            earlier = contents.origin + Fraction(start, rate) - LEAD_SECONDS
            container.seek(int(earlier / stream.time_base), stream=stream)
        packets = container.demux(stream)
        for frame in (each for packet in packets for each in _decoded(packet, container)):
            if frame.sample_rate != rate:
                raise UnusableError("its sample rate changes on the way")
            if position is None:
                position = round((_seconds(frame) - contents.origin) * rate)
            if position + frame.samples > start:
                parts.append(_channels(frame)[:, max(start - position, 0) : stop - position])
            position += frame.samples
            if position >= stop:
                break
    if len({len(part) for part in parts}) > 1:
        raise UnusableError("its number of channels changes on the way")
    return np.concatenate(parts, axis=1) if parts else np.zeros((1, 0), np.float32)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """The container and its first stream of audio. A playlist can lead to no other file or host."""
    options = {"protocol_whitelist": "none"}
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", options=options) as container,
        ):
            if not container.streams.audio:
                raise UnusableError("it has no sound")
            yield container, container.streams.audio[0]
    except (av.FFmpegError, OSError) as error:
        raise UnusableError(f"unreadable: {error.strerror or error}") from error


def _decoded(packet: Any, container: Any) -> list[Any]:
    try:
        return list(packet.decode())
    except av.InvalidDataError:
        if container.format.name != "mp3":  # where tags may lie between frames
            raise
        return []


def _seconds(timed: Any) -> Fraction:
    return Fraction((timed.pts or 0) * (timed.time_base or 0))


def _channels(frame: Any) -> NDArray[np.float32]:
    """[channel, sample], from -1 to 1."""
    values = frame.to_ndarray()
    if not frame.format.is_planar:
        values = values.reshape(frame.samples, -1).T
    samples = values.astype(np.float32)
    if values.dtype == np.uint8:
        return samples / 128 - 1
    return samples / -float(np.iinfo(values.dtype).min) if values.dtype.kind == "i" else samples


def _stated_seconds(container: Any, stream: Any) -> float:
    """What the header says, or 0 where it says nothing of this stream."""
    kind = container.format.name
    # Only an MP3 that has a header starts with its encoder's delay.
    if kind in GUESSED_LENGTHS or (kind == "mp3" and not stream.start_time):
        return 0
    if stream.duration:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0


def _is_streamed_wav(path: Path) -> bool:
    with path.open("rb") as file:
        kind, size = file.read(4), int.from_bytes(file.read(4), "little")
    return kind == b"RIFF" and not 36 < size < STREAMED_BYTES
