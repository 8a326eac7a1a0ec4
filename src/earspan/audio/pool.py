"""The pool that segments are cut from: audio decoded once, at one rate, into a temporary file."""

import os
import tempfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from earspan.audio.recordings import Recording, Samples, unreadable
from earspan.errors import EarspanError

LEVEL = 0.05  # RMS, or -26 dB below full scale: the usual level for speech
SILENT = 2**-15  # RMS of one step of 16-bit audio
PIECE_SECONDS = 120


@dataclass(frozen=True)
class Piece:
    """A part of a recording that is short enough to decode at once."""

    recording: int
    start: int
    stop: int


class Pool:
    """Up to `limit` seconds of the recordings: all of them, or a seeded sample of their pieces.

    A place in the pool is the index of one sample, counted through all pieces.
    """

    def __init__(
        self,
        recordings: list[Recording],
        *,
        rate: int,
        limit: float,
        normalize: bool,
        seed: int,
    ) -> None:
        self.rate = rate
        self.recordings = recordings
        self.skipped = {each.name: "empty" for each in recordings if each.length == 0}
        self.checksum = 0
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        rows = []
        try:
            for piece, samples in self._decoded(_choose_pieces(recordings, limit, seed)):
                start = self._file.tell() // samples.itemsize
                rows.append((piece.recording, start, len(samples), samples.var(dtype=float)))
                self.checksum = zlib.crc32(samples.data, self.checksum)
                samples.tofile(self._file)
        except OSError as error:
            raise EarspanError(
                f"Cannot keep the decoded audio in {tempfile.gettempdir()}: {error}. "
                "Set TMPDIR to a folder with more room."
            ) from error

        table = np.array(rows).reshape(-1, 4).T
        owner, starts, lengths = table[:3].astype(np.int64)
        level = np.sqrt(
            np.bincount(owner, table[3] * lengths)[owner] / np.bincount(owner, lengths)[owner]
        )
        for index in owner[level < SILENT]:
            self.skipped[recordings[index].name] = "silent"
        kept = np.array([recordings[index].name not in self.skipped for index in owner], bool)
        self.owners, self.starts, self.lengths = owner[kept], starts[kept], lengths[kept]
        self._gains = (LEVEL / level[kept] if normalize else np.ones(kept.sum())).astype(np.float32)

    @property
    def seconds(self) -> float:
        return float(self.lengths.sum() / self.rate)

    @property
    def description(self) -> str:
        """The name of the one recording, or of the folder that holds them all."""
        sources = [each.source for each in self.recordings]
        paths = [source.absolute() for source in sources if isinstance(source, Path)]
        return (Path(os.path.commonpath(paths)).name or "files") if paths else "arrays"

    def close(self) -> None:
        self._file.close()

    def capacity(self, length: int) -> int:
        """How many excerpts of `length` samples fit without overlap."""
        return int((self.lengths // length).sum())

    def draw(self, rng: np.random.Generator, count: int, length: int) -> NDArray[np.int64]:
        """The centres of `count` excerpts, uniform over all the places where one fits."""
        room = np.maximum(self.lengths - length + 1, 0)
        ends = room.cumsum()
        drawn = rng.integers(ends[-1], size=count)
        piece = ends.searchsorted(drawn, side="right")
        return self.starts[piece] + drawn - (ends - room)[piece] + length // 2

    def read(self, centres: NDArray[np.int64], length: int) -> Samples:
        """Excerpts [centres, length]."""
        excerpts = np.empty((len(centres), length), np.float32)
        starts = (centres - length // 2) * excerpts.itemsize
        for excerpt, start in zip(excerpts, starts.tolist(), strict=True):
            self._file.seek(start)
            self._file.readinto(excerpt)
        excerpts *= self._gains[self.starts.searchsorted(centres, side="right") - 1, None]
        return excerpts

    def _decoded(self, pieces: list[Piece]) -> Iterator[tuple[Piece, Samples]]:
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as workers:
            for first in range(0, len(pieces), 16):  # a few at a time, to bound memory
                some = pieces[first : first + 16]
                for piece, samples in zip(some, workers.map(self._decode, some), strict=True):
                    if isinstance(samples, str):
                        self.skipped[self.recordings[piece.recording].name] = samples
                    else:
                        yield piece, samples

    def _decode(self, piece: Piece) -> Samples | str:
        """The piece at the pool's rate, or why it cannot be used."""
        recording = self.recordings[piece.recording]
        try:
            samples = recording.read(piece.start, piece.stop)
        except (soundfile.SoundFileError, OSError) as error:
            return unreadable(error)
        if not np.isfinite(samples).all():
            return "holds NaN or infinite samples"
        if recording.rate != self.rate:
            samples = soxr.resample(samples, recording.rate, self.rate)
        return np.ascontiguousarray(samples) if len(samples) else "empty"


def _choose_pieces(recordings: list[Recording], limit: float, seed: int) -> list[Piece]:
    pieces = []
    for index, recording in enumerate(recordings):
        count = -(-recording.length // (PIECE_SECONDS * recording.rate))
        edges = np.linspace(0, recording.length, count + 1).astype(int).tolist()
        pieces += [Piece(index, *edges[part : part + 2]) for part in range(count)]
    seconds = np.array([(p.stop - p.start) / recordings[p.recording].rate for p in pieces])
    order = np.random.default_rng(seed).permutation(len(pieces))
    chosen = order[: seconds[order].cumsum().searchsorted(limit) + 1]
    return [pieces[index] for index in sorted(chosen)]
