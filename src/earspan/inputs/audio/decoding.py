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
PLACEHOLDER = 5e8  # samples: such a program's other headers say at least this
UNLISTED_BYTES = 100_000  # past a WAV file's stated end: more than a tag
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
        digest, present = hashlib.blake2b(digest_size=16), Fraction(0)
        first_frame = first = last = None
        for packet in container.demux(stream):
            first_frame = first_frame or next(iter(_decoded(packet, container)), None)
            if packet.size:
                first = packet if first is None else first
                last = packet
                present += (packet.duration or 0) * stream.time_base
                digest.update(packet)
        if first_frame is None or first is None or last is None:
            return Contents(stream.codec_context.sample_rate or 1, 0, Fraction(0), False, b"")
        start = _seconds(first)
        end = max(start + present, _seconds(last) + (last.duration or 0) * stream.time_base)
        origin, rate = _seconds(first_frame), first_frame.sample_rate
        stated = _stated_seconds(container, stream)
        streamed = _has_no_true_size(path) or stated * rate > max(PLACEHOLDER, 20 * present * rate)
        cut_short = not streamed and (stated - (end - start) > MISSING_SECONDS or last.is_corrupt)
        return Contents(rate, round((end - origin) * rate), origin, cut_short, digest.digest())


def decode(path: Path, contents: Contents, start: int, stop: int) -> NDArray[np.float32]:
    """[channel, sample], from `start` to `stop` or the end."""
    wanted = min(stop, contents.length) - start - MISSING_SECONDS * contents.sample_rate
    far_in = start > 2 * LEAD_SECONDS * contents.sample_rate
    # Time stamps start again in a chain of Ogg streams, so there seeking leads astray.
    for seek in [True, False] if far_in else [False]:
        if (channels := _samples(path, contents, start, stop, seek)).shape[1] >= wanted:
            return channels
    raise UnusableError("a part of its sound is missing")


def _samples(
    path: Path, contents: Contents, start: int, stop: int, seek: bool
) -> NDArray[np.float32]:
    rate, parts = contents.sample_rate, []
    with _opened(path) as (container, stream):
        position = None
        if seek:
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
    try:
        if not path.stat().st_size:
            raise UnusableError("empty")
        options = {"protocol_whitelist": "none", "ignore_length": str(int(_has_no_true_size(path)))}
        with (
            path.open("rb") as file,
            av.open(file, "r", options=options) as container,
        ):
            if not container.streams.audio:
                raise UnusableError("it has no sound")
            # FFmpeg takes the bytes of the one, and the bits of the other, in the wrong order.
            if _head(path).startswith(b"RIFX") or "g726" in container.streams.audio[0].name:
                raise UnusableError("it is a big-endian or G.721 file. Convert it to plain WAV")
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


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(44)


def _has_no_true_size(path: Path) -> bool:
    """Whether it is a WAV file whose header was never put right, so that all of it counts."""
    head = _head(path)
    size, no_data = int.from_bytes(head[4:8], "little"), head[36:] == b"data" + bytes(4)
    too_small = size + UNLISTED_BYTES < path.stat().st_size
    return head.startswith(b"RIFF") and (no_data or too_small or not 36 < size < STREAMED_BYTES)
