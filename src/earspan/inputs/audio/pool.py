"""The pool that segments are cut from: audio decoded once, at one rate, into a temporary file."""

import math
import os
import tempfile
import zlib
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earspan.errors import UnusableError, temporary_room
from earspan.inputs.audio.recordings import Recording, Samples
from earspan.inputs.audio.stretching import stretched

Places = NDArray[np.int64]

LEVEL = 0.05  # RMS, or 26 dB below full scale: the usual level for speech
SILENT = 2**-15  # RMS of one step of 16-bit audio
PIECE_SECONDS = 120


class Piece(NamedTuple):
    """A part of a recording that is short enough to decode at once, in its own samples."""

    recording: int
    start: int
    stop: int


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
        decoded, rows = [], []
        with temporary_room("the decoded audio"):
            for piece, versions in self._decoded(pieces):
                natural = versions[self.stretch.index(1)]
                self.checksum = zlib.crc32(natural.data, self.checksum)
                decoded.append(piece)
                rows.append([natural.var(dtype=float), len(natural), *map(self._store, versions)])

        variances, lengths, *offsets = np.reshape(rows, (-1, 2 + len(self.stretch))).T
        owners = np.array([piece.recording for piece in decoded], int)
        energy = np.bincount(owners, variances * lengths)[owners]
        levels = np.sqrt(energy / np.bincount(owners, lengths)[owners])
        self.skipped |= {recordings[owner].name: "silent" for owner in owners[levels < SILENT]}
        kept = np.flatnonzero([recordings[owner].name not in self.skipped for owner in owners])
        self.pieces = [decoded[index] for index in kept]
        self.lengths = lengths[kept].astype(np.int64)
        self.starts = self.lengths.cumsum() - self.lengths
        self._offsets = np.array(offsets, np.int64)[:, kept]
        self._gains = np.where(normalize, LEVEL / levels[kept], 1).astype(np.float32)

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
        room = np.maximum(self.lengths - length + 1, 0)
        ends = room.cumsum()
        drawn = rng.integers(ends[-1], size=count)
        piece = ends.searchsorted(drawn, side="right")
        return self.starts[piece] + drawn - (ends - room)[piece] + length // 2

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
        within = np.round((centres - self.starts[piece]) * factor).astype(np.int64) - length // 2
        excerpts = np.empty((len(centres), length), np.float32)
        offsets = self._offsets[self.stretch.index(factor), piece] + within * excerpts.itemsize
        for excerpt, offset in zip(excerpts, offsets.tolist(), strict=True):
            self._file.seek(offset)
            self._file.readinto(excerpt.data)
        excerpts *= self._gains[piece, None]
        return excerpts

    def _store(self, samples: Samples) -> int:
        offset = self._file.tell()
        samples.tofile(self._file)
        return offset

    def _decoded(self, pieces: list[Piece]) -> Iterator[tuple[Piece, list[Samples]]]:
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as workers:
            for first in range(0, len(pieces), 16):  # a few at a time, to bound memory
                some = pieces[first : first + 16]
                jobs = [workers.submit(self._decode, piece) for piece in some]
                for piece, job in zip(some, jobs, strict=True):
                    try:
                        yield piece, job.result()
                    except UnusableError as error:
                        self.skipped[self.recordings[piece.recording].name] = str(error)

    def _decode(self, piece: Piece) -> list[Samples]:
        """The piece at the pool's sample sample_rate, at each stretch factor."""
        samples = self.recordings[piece.recording].decode(self.sample_rate, piece.start, piece.stop)
        return [
            stretched(samples, self.sample_rate, factor, self._stretcher) for factor in self.stretch
        ]


def cut(recordings: list[Recording], index: int, longest: float) -> list[Piece]:
    """One recording in the fewest equal pieces of at most `longest` seconds. None if empty."""
    count = math.ceil(recordings[index].seconds / longest)
    edges = np.linspace(0, recordings[index].length, count + 1).astype(int).tolist()
    return [Piece(index, *edges[part : part + 2]) for part in range(count)]


def choose_pieces(recordings: list[Recording], limit: float, seed: int) -> list[Piece]:
    """All of the recordings, or a seeded sample of their pieces that lasts `limit` seconds."""
    pieces = [p for index in range(len(recordings)) for p in cut(recordings, index, PIECE_SECONDS)]
    seconds = np.array([(p.stop - p.start) / recordings[p.recording].sample_rate for p in pieces])
    order = np.random.default_rng(seed).permutation(len(pieces))
    chosen = order[: seconds[order].cumsum().searchsorted(limit) + 1]
    return [pieces[index] for index in sorted(chosen)]
