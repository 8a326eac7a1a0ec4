"""A corpus: recordings, and the transcripts and alignments that belong to each."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from earspan.errors import EarspanError
from earspan.inputs.audio.recordings import Recording, files_under, find_recordings
from earspan.inputs.corpus import manifest
from earspan.inputs.corpus.alignments import Alignment
from earspan.inputs.corpus.matching import (
    ALIGNMENT_SUFFIXES,
    NAMED,
    Candidate,
    closest_tiers,
    match_by_name,
    read_alignment,
)
from earspan.inputs.corpus.text import read_text
from earspan.results.storage import StrPath, as_path

TIMIT_EXTENT = re.compile(r"^0 \d{4,} ")  # the samples that a transcript covers, before its text
OVERHANG = 0.1  # seconds by which an alignment may outlast its audio, as encoders pad


class NoAlignmentsError(EarspanError):
    pass


@dataclass(frozen=True, eq=False)
class Corpus:
    """From `load_corpus`. Text and alignments are read when first asked for."""

    recordings: list[Recording] = field(repr=False)
    skipped: dict[str, str] = field(repr=False)
    """Files that could not be read, and why."""
    folders: list[Path]
    """The folders that were named, in which alignments are sought at any depth."""
    listed: dict[Path, manifest.Entry] = field(repr=False)
    """The manifests' rows, by audio file."""
    alignment_source: Path | None = None

    def __len__(self) -> int:
        return len(self.recordings)

    @cached_property
    def transcripts(self) -> list[str | None]:
        """For each recording, from a manifest, a .txt or .lab beside it, or a .trans.txt."""
        beside = self._beside({".txt", ".lab"})
        own_files = {_bare(file): file for file in beside}
        chapter_lines = _librispeech_transcripts(beside)
        transcripts: list[str | None] = [None] * len(self)
        for index, file in self._files.items():
            if file in self.listed and self.listed[file].transcript:
                text = self.listed[file].transcript
            elif _bare(file) in own_files:
                text = TIMIT_EXTENT.sub("", read_text(own_files[_bare(file)]))
            else:
                text = chapter_lines.get(_bare(file))
            transcripts[index] = " ".join((text or "").split()) or None
        return transcripts

    @cached_property
    def alignments(self) -> list[Alignment | None]:
        """For each recording, from TextGrid, CTM or TIMIT files. An error if none has one."""
        candidates = [*self._listed_alignments(), *match_by_name(self._searched(), self._files)]
        tiers = closest_tiers(candidates, self.recordings)
        if not tiers:
            where = self.alignment_source or "the audio's folders"
            raise NoAlignmentsError(
                f"No TextGrid, CTM or TIMIT alignment in {where} is named like a recording. Give "
                "their folder with --alignments, or make them with `earspan align`."
            )
        return [
            _checked(Alignment.of(tiers[index]), recording) if index in tiers else None
            for index, recording in enumerate(self.recordings)
        ]

    @property
    def name(self) -> str:
        """The name of the one recording, or of the folder that holds them all."""
        files = list(self._files.values())
        return (Path(os.path.commonpath(files)).name or "files") if files else "arrays"

    def files_beside(self, suffix: str) -> list[Path | None]:
        """For each recording, the file of the same name and this suffix, in any case."""
        own = {_bare(file): file for file in self._beside({suffix})}
        files = self._files
        return [own.get(_bare(files[i])) if i in files else None for i in range(len(self))]

    def left_out(self, more: dict[str, str] | None = None) -> list[str]:
        """A note on the files that could not be used, with `more` of them, if there are any."""
        skipped = self.skipped | (more or {})
        listed = "; ".join(f"{name} ({reason})" for name, reason in list(skipped.items())[:10])
        return [f"Left out {len(skipped)} of the recordings: {listed}."] if skipped else []

    def relative_path(self, index: int) -> Path:
        """A recording's path below the folder that holds all of them."""
        if index not in self._files:
            return Path(self.recordings[index].name)
        return self._files[index].relative_to(self._root)

    @cached_property
    def _files(self) -> dict[int, Path]:
        """By index, the paths of the recordings that are files and not arrays."""
        sources = (recording.source for recording in self.recordings)
        return {
            i: _absolute(source) for i, source in enumerate(sources) if isinstance(source, Path)
        }

    @cached_property
    def _root(self) -> Path:
        return Path(os.path.commonpath([*self.folders, *(f.parent for f in self._files.values())]))

    def _beside(self, suffixes: set[str]) -> list[Path]:
        """The visible files with these suffixes in the recordings' own folders."""
        folders = {file.parent for file in self._files.values()}
        files = (file for folder in folders for file in folder.iterdir())
        return sorted(f for f in files if f.suffix.lower() in suffixes and f.name[0] != ".")

    def _searched(self) -> list[Path]:
        """The files in which alignments are sought."""
        source = self.alignment_source
        if source is not None:
            return files_under(source, ALIGNMENT_SUFFIXES) if source.is_dir() else [source]
        below = [file for each in self.folders for file in files_under(each, ALIGNMENT_SUFFIXES)]
        return sorted({*below, *self._beside(ALIGNMENT_SUFFIXES)})

    def _listed_alignments(self) -> Iterator[Candidate]:
        """Those that a manifest names, unless the user has named another source."""
        if self.alignment_source is not None:
            return
        for index, audio in self._files.items():
            if audio in self.listed and (file := self.listed[audio].alignment):
                yield Candidate(index, NAMED, file, read_alignment(file, audio.stem))


def load_corpus(
    audio: Any, *, alignments: StrPath | None = None, sample_rate: int | None = None
) -> Corpus:
    """Find the recordings in files, folders, CSV manifests or arrays.

    `alignments` is a folder or file to take alignments from, instead of the audio's folders.
    """
    source = None if alignments is None else _absolute(alignments)
    if source and not source.exists():
        raise EarspanError(f"There is no file or folder {alignments}.")
    if isinstance(audio, Corpus):
        return replace(audio, alignment_source=source) if source else audio
    items: list[Any] = []
    folders: list[Path] = []
    listed: dict[Path, manifest.Entry] = {}
    for item in audio if isinstance(audio, list | tuple | Iterator) else [audio]:
        path = _absolute(item) if isinstance(item, str | os.PathLike) else None
        if path and path.suffix.lower() in manifest.SUFFIXES and path.is_file():
            for entry in manifest.read_manifest(path):
                first = listed.setdefault(_absolute(entry.audio), entry)
                if (first.transcript, first.alignment) != (entry.transcript, entry.alignment):
                    raise EarspanError(f"{path} lists {entry.audio} twice, with different details.")
                items.append(entry.audio)
        else:
            items.append(item)
            if path and path.is_dir():
                folders.append(path)
    recordings, skipped = find_recordings(items, sample_rate)
    return Corpus(recordings, skipped, folders, listed, source)


def _librispeech_transcripts(files: list[Path]) -> dict[Path, str]:
    """The lines of the .trans.txt among `files`, by the `_bare` path of their recordings."""
    texts = {}
    for file in files:
        if file.name.lower().endswith(".trans.txt"):
            for line in read_text(file).splitlines():
                fields = line.split(maxsplit=1)
                if len(fields) == 2:
                    name, text = fields
                    texts[file.with_name(name.lower())] = text
    return texts


def _checked(alignment: Alignment, recording: Recording) -> Alignment:
    end = max([0, *(word.end for word in alignment.words), *(p.end for p in alignment.phones)])
    if end > recording.seconds + OVERHANG:
        raise EarspanError(
            f"The alignment of {recording.name} runs to {end:.2f} s, but the audio ends at "
            f"{recording.seconds:.2f} s. They do not belong together."
        )
    return alignment


def _absolute(path: StrPath) -> Path:
    return Path(os.path.abspath(as_path(path)))


def _bare(file: Path) -> Path:
    """The path without its suffix and with its name in lower case, which namesakes share."""
    return file.with_name(file.stem.lower())
