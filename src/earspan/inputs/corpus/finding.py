"""From what a user gives as audio to recordings, each with what a listing says of it."""

import os
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from earspan.errors import EarspanError, UnusableError, readable
from earspan.inputs.audio.recordings import SUFFIXES, Recording, from_arrays, from_file
from earspan.inputs.corpus import kaldi, manifest
from earspan.inputs.corpus.embedded import Unpacked, is_dataset
from earspan.inputs.corpus.entries import Entry
from earspan.inputs.folders import absolute, files_under

OVERHANG = 0.1  # seconds by which a span or an alignment may outlast its audio, as encoders pad
OVERSHOOT = 0.5  # a span that outlasts it by up to this is cut off there, as in Kaldi
WITHOUT_AUDIO = (".parquet", ".jsonl", ".gz")  # a folder of no audio files may hold these


@dataclass
class Finder:
    sample_rate: int | None
    recordings: list[Recording] = field(default_factory=list)
    entries: dict[int, Entry] = field(default_factory=dict)
    """By recording, for those that are files."""
    skipped: dict[str, str] = field(default_factory=dict)
    folders: list[Path] = field(default_factory=list)
    _unpacked: Unpacked = field(default_factory=Unpacked)
    _files: dict[str, Recording | None] = field(default_factory=dict)
    _known: dict[tuple[Any, ...], int] = field(default_factory=dict)
    """The index of each part of a file that has been added."""

    def add(self, audio: Any) -> None:
        if isinstance(audio, str | os.PathLike):
            self._add_path(absolute(audio))
        elif is_dataset(audio):
            self._add_entries(self._unpacked.dataset(audio), "The dataset")
        elif hasattr(audio, "shape") and not _holds_items(audio):
            self.recordings += from_arrays(audio, self.sample_rate, len(self.recordings))
        elif hasattr(audio, "__iter__"):
            for item in audio:
                self.add(item)
        else:
            raise EarspanError(
                "audio must be a file, a folder, an array or a list of these, "
                f"not {type(audio).__name__}."
            )

    def _add_path(self, path: Path) -> None:
        if not os.path.lexists(path):
            raise EarspanError(f"There is no file or folder {readable(path)} that can be reached.")
        if os.path.isfile(path / kaldi.LISTING):
            self._add_path(path / kaldi.LISTING)
        elif os.path.isdir(path):
            self._add_folder(path)
        elif path.suffix.lower() == ".parquet":
            self._add_entries(self._unpacked.shard(path), path)
        elif manifest.is_manifest(path):
            self._add_entries(manifest.read_manifest(path), path)
        else:
            self._add_entries([Entry(path)], path)

    def _add_folder(self, folder: Path) -> None:
        everything = files_under(folder, None, self.skipped)
        sounds = [file for file in everything if file.suffix.lower() in SUFFIXES]
        if not sounds:
            tables = [file for file in everything if file.suffix.lower() in WITHOUT_AUDIO]
            if not tables:
                closed = "".join(f" {name}: {why}." for name, why in self.skipped.items())
                raise EarspanError(f"{folder} holds no audio files, and no manifest.{closed}")
            for table in tables:
                self._add_path(table)
            return
        self.folders.append(folder)
        listed = self._listed_beside(everything)
        for file in sounds:
            self._add_entries(listed.get(os.path.realpath(file), [Entry(file)]), folder)

    def _listed_beside(self, files: list[Path]) -> dict[str, list[Entry]]:
        """By file, the entries of the first table that has it. A faulty table is only noted."""
        listed: dict[str, list[Entry]] = {}
        for table in [each for each in files if manifest.BESIDE_AUDIO.fullmatch(each.name.lower())]:
            own = defaultdict(list)
            try:
                for entry in manifest.read_beside_audio(table):
                    own[os.path.realpath(entry.audio)].append(entry)
            except EarspanError as error:
                self.skipped[readable(table)] = str(error).rstrip(".")
            listed = own | listed
        return dict(listed)

    def _add_entries(self, entries: list[Entry], source: Path | str) -> None:
        for entry in entries:
            real = os.path.realpath(entry.audio)
            if (whole := self._file(real, entry.audio)) is None:
                continue
            recording = _part(whole, entry, source)
            key = real, recording.start, recording.length, entry.channel
            if key not in self._known:
                self._known[key] = len(self.recordings)
                self.recordings.append(recording)
            index, details = self._known[key], _details(entry)
            if index not in self.entries or not _details(self.entries[index]):
                self.entries[index] = entry
            elif details and details != _details(self.entries[index]):
                raise EarspanError(f"{source} lists {entry.audio} twice, with different details.")

    def _file(self, real: str, path: Path) -> Recording | None:
        if real not in self._files:
            try:
                self._files[real] = replace(from_file(absolute(path)), keeps=self._unpacked)
            except UnusableError as error:
                self._files[real], self.skipped[readable(path)] = None, str(error)
        return self._files[real]


def _details(entry: Entry) -> list[object]:
    return [each for each in (entry.transcript, entry.alignment) if each]


def _holds_items(array: Any) -> bool:
    """Whether it is an array or a column of paths, or of other arrays."""
    return getattr(getattr(array, "dtype", None), "kind", "") in ("O", "U")


def _part(whole: Recording, entry: Entry, source: Path | str) -> Recording:
    """The span and the channel that an entry names."""
    start, end = entry.start or 0, whole.seconds if entry.end is None else entry.end
    if max(start, end) > whole.seconds + OVERSHOOT and not whole.cut_short:
        raise EarspanError(
            f"{source} has a span of {whole.name} from {start:g} to {end:g} s, but that ends at "
            f"{whole.seconds:.2f} s. Times must be in seconds."
        )
    if start == 0 and end >= whole.seconds - OVERHANG:
        return whole.part(0, whole.length, entry.channel)
    first, last = (min(round(time * whole.sample_rate), whole.length) for time in (start, end))
    part = whole.part(first, last, entry.channel)
    return replace(part, cut_short=end > whole.seconds + OVERSHOOT)
