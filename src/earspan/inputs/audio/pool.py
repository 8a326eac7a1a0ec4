"""The pool that segments are cut from: audio decoded once, into a temporary file."""

import hashlib
import math
import os
import tempfile
import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earspan.errors import UnusableError, temporary_room
from earspan.inputs.audio.recordings import Recording, Samples
from earspan.inputs.audio.stretching import stretched
from earspan.inputs.read_ahead import read_ahead

Places = NDArray[np.int64]

LEVEL = 0.05  # RMS, or 26 dB below full scale: the usual level for speech
SILENT = 2**-15  # RMS of one step of 16-bit audio
PIECE_SECONDS = 120
LEAST_OFFSET = 0.1  # of a piece's RMS: a larger constant offset is taken out


class Piece(NamedTuple):
    """A part of a recording that is short enough to decode at once, in its own samples."""

    recording: int
    start: int
    stop: int


class _Stored(NamedTuple):
    """A piece in the temporary file."""

    piece: Piece
    length: int
    """Unstretched, at the pool's sample rate."""
    mean: float
    variance: float
    digest: bytes
    offsets: list[int]
    """The byte at which it starts, for each stretch factor."""


class Pool:
    """Pieces of recordings at each stretch factor.

    A place is the index of a sample of unstretched audio, counted through all pieces. It names
    the same moment at every factor.
    """

    def __init__(
        self,
        recordings: list[Recording],
        pieces: list[Piece],
        *,
        sample_rate: int,
        normalize: bool = True,
        stretch: Sequence[float] = (1.0,),
        stretcher: str = "wsola",
    ) -> None:
        self.recordings, self.sample_rate = recordings, sample_rate
        self.stretch, self._stretcher = tuple(stretch), stretcher
        self.skipped = {each.name: "empty" for each in recordings if each.length == 0}
        self.checksum = 0
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        with temporary_room("the decoded audio"):
            stored = [self._store(piece, versions) for piece, versions in self._decoded(pieces)]

        levels = _recording_levels(stored)
        for index, level in levels.items():
            if level < SILENT:
                self.skipped[recordings[index].name] = "silent"
        self.skipped |= _copies(stored, recordings, self.skipped)
        # A recording with one bad piece is left out whole.
        kept = [
            each for each in stored if recordings[each.piece.recording].name not in self.skipped
        ]
        self.pieces = [each.piece for each in kept]
        self.lengths = np.array([each.length for each in kept], np.int64)
        self.starts = self.lengths.cumsum() - self.lengths
        offsets = np.array([each.offsets for each in kept], np.int64)
        self._offsets = offsets.reshape(len(kept), len(self.stretch))
        gains = [LEVEL / levels[piece.recording] if normalize else 1 for piece in self.pieces]
        self._gains = np.array(gains, np.float32)
        # A quiet recording's gain would turn its offset into the loudest thing in the pool.
        large = [normalize and each.mean**2 > LEAST_OFFSET**2 * each.variance for each in kept]
        self._means = np.array([each.mean for each in kept], np.float32) * np.array(large, bool)

    @property
    def seconds(self) -> float:
        return float(self.lengths.sum() / self.sample_rate)

    def close(self) -> None:
        self._file.close()

    def source_length(self, length: int) -> int:
        """The unstretched samples that an excerpt needs to be `length` long at every factor."""
        return length if len(self.stretch) == 1 else int(length / min(self.stretch)) + 8

    def capacity(self, length: int) -> int:
        """How many excerpts of `length` samples fit without overlap."""
        return int((self.lengths // self.source_length(length)).sum())

    def longest(self, count: int) -> int:
        """The greatest length of which `count` excerpts fit without overlap."""
        lengths = range(1, int(self.lengths.max()) + 1)
        return bisect_left(lengths, True, key=lambda length: self.capacity(length) < count)

    def draw(self, rng: np.random.Generator, count: int, length: int) -> Places:
        """The centres of `count` excerpts, uniform over all the places where one fits."""
        length = self.source_length(length)
        choices = np.maximum(self.lengths - length + 1, 0)  # the starts that each piece allows
        choices_so_far = choices.cumsum()
        drawn = rng.integers(choices_so_far[-1], size=count)
        piece = choices_so_far.searchsorted(drawn, side="right")
        start_in_piece = drawn - (choices_so_far - choices)[piece]
        return self.starts[piece] + start_in_piece + length // 2

    def locate(self, moments: Sequence[tuple[int, float]], length: int) -> Places:
        """The places of those moments (recording, seconds) around which an excerpt fits."""
        parts: dict[int, list[int]] = {}
        for index, piece in enumerate(self.pieces):
            parts.setdefault(piece.recording, []).append(index)
        half, places = self.source_length(length) // 2 + 1, []
        for recording, seconds in moments:
            for index in parts.get(recording, []):
                begin = self.pieces[index].start / self.recordings[recording].sample_rate
                within = round((seconds - begin) * self.sample_rate)
                if half <= within <= self.lengths[index] - half:
                    places.append(self.starts[index] + within)
                    break
        return np.array(places, np.int64)

    def read(self, centres: Places, length: int, factor: float = 1.0) -> Samples:
        """Excerpts [centres, length] of the audio stretched by `factor`."""
        piece = self.starts.searchsorted(centres, side="right") - 1
        stretched_centres = np.round((centres - self.starts[piece]) * factor).astype(np.int64)
        starts = stretched_centres - length // 2
        excerpts = np.empty((len(centres), length), np.float32)
        offsets = self._offsets[piece, self.stretch.index(factor)] + starts * excerpts.itemsize
        for excerpt, offset in zip(excerpts, offsets.tolist(), strict=True):
            self._file.seek(offset)
            self._file.readinto(excerpt.data)
        excerpts -= self._means[piece, None]
        excerpts *= self._gains[piece, None]
        return excerpts

    def _store(self, piece: Piece, versions: list[Samples]) -> _Stored:
        """Append a piece to the file at each stretch factor, and add it to the checksum."""
        offsets = []
        for samples in versions:
            offsets.append(self._file.tell())
            samples.tofile(self._file)
        natural = versions[self.stretch.index(1)]
        self.checksum = zlib.crc32(natural.data, self.checksum)
        mean, variance = float(natural.mean(dtype=float)), float(natural.var(dtype=float))
        digest = hashlib.sha1(natural.data, usedforsecurity=False).digest()
        return _Stored(piece, len(natural), mean, variance, digest, offsets)

    def _decoded(self, pieces: list[Piece]) -> Iterator[tuple[Piece, list[Samples]]]:
        """The pieces that can be decoded. The others' recordings go in `skipped`."""
        jobs = read_ahead(self._decode, pieces, threads=os.cpu_count() or 1)
        for piece, job in zip(pieces, jobs, strict=True):
            try:
                yield piece, job.result()
            except UnusableError as error:
                self.skipped[self.recordings[piece.recording].name] = str(error)

    def _decode(self, piece: Piece) -> list[Samples]:
        """The piece at the pool's sample rate, at each stretch factor."""
        samples = self.recordings[piece.recording].decode(self.sample_rate, piece.start, piece.stop)
        return [
            stretched(samples, self.sample_rate, factor, self._stretcher) for factor in self.stretch
        ]


def _copies(
    stored: list[_Stored], recordings: list[Recording], skipped: dict[str, str]
) -> dict[str, str]:
    """The recordings whose pieces are all those of an earlier one, each with that one's name."""
    by_recording: dict[int, list[bytes]] = defaultdict(list)
    for each in stored:
        by_recording[each.piece.recording].append(each.digest)
    originals: dict[tuple[bytes, ...], str] = {}
    copies = {}
    for index, digests in by_recording.items():
        name = recordings[index].name
        if name not in skipped and (original := originals.setdefault(tuple(digests), name)) != name:
            copies[name] = f"a copy of {original}"
    return copies


def _recording_levels(stored: list[_Stored]) -> dict[int, float]:
    """Each recording's RMS about the mean, over all its pieces."""
    energies: dict[int, float] = defaultdict(float)
    lengths: dict[int, int] = defaultdict(int)
    for each in stored:
        energies[each.piece.recording] += each.variance * each.length
        lengths[each.piece.recording] += each.length
    return {index: math.sqrt(energy / lengths[index]) for index, energy in energies.items()}


def cut(recordings: list[Recording], index: int, longest: float) -> list[Piece]:
    """One recording in the fewest equal pieces of at most `longest` seconds, if it is not empty."""
    count = math.ceil(recordings[index].seconds / longest)
    edges = np.linspace(0, recordings[index].length, count + 1).astype(int).tolist()
    return [Piece(index, *edges[part : part + 2]) for part in range(count)]


def choose_pieces(recordings: list[Recording], limit: float, seed: int) -> list[Piece]:
    """All of the recordings, or a seeded sample of their pieces that lasts `limit` seconds."""
    pieces, seconds = [], []
    for index, recording in enumerate(recordings):
        for piece in cut(recordings, index, PIECE_SECONDS):
            pieces.append(piece)
            seconds.append((piece.stop - piece.start) / recording.sample_rate)
    order = np.random.default_rng(seed).permutation(len(pieces))
    enough = np.array(seconds)[order].cumsum().searchsorted(limit) + 1
    return [pieces[index] for index in sorted(order[:enough])]
