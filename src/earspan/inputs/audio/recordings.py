"""Recordings: the files and arrays that a user names, read a part at a time."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from earspan.errors import EarspanError, UnusableError, check_number
from earspan.results.storage import as_path

Samples = NDArray[np.float32]

SUFFIXES = frozenset(
    {".wav", ".wave", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".sph", ".nist", ".aif", ".aiff"}
    | {".aifc", ".au", ".snd", ".caf", ".w64", ".rf64", ".voc", ".sf", ".ircam", ".paf", ".pvf"}
    | {".avr", ".svx", ".8svx", ".sds", ".sd2", ".wve", ".mp2"}
    # libsndfile cannot read these, and a user should hear that they were left out.
    | {".m4a", ".aac", ".wma", ".webm", ".amr"}
)


@dataclass(frozen=True)
class Recording:
    name: str
    source: Path | NDArray[Any]
    sample_rate: int
    length: int
    cut_short: bool = False
    """Whether the file holds less than its header says, so that no transcript fits it."""

    def read(self, start: int = 0, stop: int | None = None) -> Samples:
        """Samples from `start` to `stop`, not resampled, mixed to one channel."""
        if isinstance(self.source, Path):
            with self.source.open("rb") as file:
                samples = soundfile.read(file, start=start, stop=stop, dtype="float32")[0]
        else:
            samples = self.source[start:stop].astype(np.float32)
            if self.source.dtype in (np.int16, np.int32):
                samples /= -np.iinfo(self.source.dtype).min
        return samples.mean(axis=1) if samples.ndim == 2 else samples

    @property
    def seconds(self) -> float:
        return self.length / self.sample_rate

    def decode(self, sample_rate: int, start: int = 0, stop: int | None = None) -> Samples:
        """What `read` gives, at `sample_rate`. Raises `UnusableError` with the reason."""
        try:
            samples = self.read(start, stop)
        except (soundfile.SoundFileError, OSError) as error:
            raise UnusableError(unreadable(error)) from error
        if not np.isfinite(samples).all():
            raise UnusableError("holds NaN or infinite samples")
        if self.sample_rate != sample_rate:
            samples = soxr.resample(samples, self.sample_rate, sample_rate)
        if len(samples) < 4:
            raise UnusableError("empty")
        return np.ascontiguousarray(samples)


def find_recordings(audio: Any, sample_rate: int | None) -> tuple[list[Recording], dict[str, str]]:
    """The recordings in files, folders and arrays, and why any file among them is unreadable."""
    recordings: list[Recording] = []
    skipped: dict[str, str] = {}
    seen: set[Path] = set()
    for source in _sources(audio):
        if not isinstance(source, Path):
            if sample_rate is None:
                raise EarspanError("Audio given as arrays needs sample_rate=, in Hz.")
            check_number("sample_rate", sample_rate, 100, 1_000_000)
            name = f"array {len(recordings)}"
            recordings.append(Recording(name, source, int(sample_rate), len(source)))
        elif source.resolve() not in seen:
            seen.add(source.resolve())
            try:
                recordings.append(_open(source))
            except (soundfile.SoundFileError, OSError) as error:
                skipped[str(source)] = unreadable(error)
    return recordings, skipped


def _open(path: Path) -> Recording:
    """A file's recording, from its header alone."""
    with path.open("rb") as file, soundfile.SoundFile(file) as sound:
        cut_short = _is_cut_short(sound)
        return Recording(str(path), path.absolute(), sound.samplerate, sound.frames, cut_short)


def _is_cut_short(sound: soundfile.SoundFile) -> bool:
    sizes = re.search(r"data : (\d+) \(should be (\d+)\)", sound.extra_info)
    if not sizes:
        return False
    stated, present = int(sizes[1]), int(sizes[2])
    # A program that streams a WAV file puts about 2 or 4 GB in its header.
    return present + 1000 < stated < 2**31 - 2**16


def unreadable(error: Exception) -> str:
    reason = getattr(error, "error_string", None) or getattr(error, "strerror", None) or error
    return f"unreadable: {str(reason).rstrip('.')}"


def files_under(folder: Path, suffixes: Iterable[str]) -> list[Path]:
    """The visible files at any depth below `folder` whose suffix, in any case, is listed."""
    files: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(file for file in files if file.suffix.lower() in suffixes)


def _sources(audio: Any) -> Iterator[Path | NDArray[Any]]:
    if isinstance(audio, str | os.PathLike):
        yield from _files(as_path(audio))
    elif hasattr(audio, "shape"):
        yield from _arrays(np.asarray(audio.detach().cpu() if hasattr(audio, "detach") else audio))
    elif isinstance(audio, Iterable):
        for item in audio:
            yield from _sources(item)
    else:
        raise EarspanError(
            "audio must be a file, a folder, an array or a list of these, "
            f"not {type(audio).__name__}."
        )


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise EarspanError(f"There is no file or folder {path}.")
    files = files_under(path, SUFFIXES) if path.is_dir() else [path]
    if not files:
        raise EarspanError(f"{path} holds no audio files (WAV, FLAC, MP3, Opus, SPHERE, ...).")
    return files


def _arrays(array: NDArray[Any]) -> list[Any]:
    if array.dtype.kind in "OU":
        return list(_sources(array.tolist()))
    if array.ndim not in (1, 2) or array.dtype.kind not in "fi":
        raise EarspanError(
            "An array of audio must hold real numbers as [samples], [samples, channels] or "
            f"[recordings, samples], not {array.dtype} of shape {array.shape}."
        )
    return list(array) if array.ndim == 2 and len(array) < array.shape[1] else [array]
