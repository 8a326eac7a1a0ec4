"""A corpus: recordings, and the transcripts and alignments that belong to each."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from earspan.errors import EarspanError, readable
from earspan.inputs.audio.recordings import Recording
from earspan.inputs.corpus.alignments import Alignment, cropped
from earspan.inputs.corpus.entries import Entry
from earspan.inputs.corpus.finding import OVERHANG, Finder
from earspan.inputs.corpus.matching import (
    ALIGNMENT_SUFFIXES,
    NAMED,
    Candidate,
    closest_tiers,
    match_by_name,
    read_alignment,
)
from earspan.inputs.corpus.transcripts import bare, librispeech_transcripts, read_transcript
from earspan.inputs.folders import absolute, files_under
from earspan.results.storage import StrPath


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
    listed: dict[int, Entry] = field(repr=False)
    """What manifests say, by recording."""
    alignment_source: Path | None = None

    def __len__(self) -> int:
        return len(self.recordings)

    @cached_property
    def transcripts(self) -> list[str | None]:
        """For each recording, from a manifest, a .txt or .lab beside it, or a .trans.txt."""
        beside = self._beside({".txt", ".lab"})
        own_files = {bare(file): file for file in beside}
        chapter_lines = librispeech_transcripts(beside)
        transcripts: list[str | None] = [None] * len(self)
        for index, file in self._own_paths.items():
            if self.listed[index].transcript:
                text = self.listed[index].transcript
            elif bare(file) in own_files:
                text = read_transcript(own_files[bare(file)])
            else:
                text = chapter_lines.get(bare(file))
            transcripts[index] = " ".join((text or "").split()) or None
        return transcripts

    @cached_property
    def alignments(self) -> list[Alignment | None]:
        """For each recording, from TextGrid, CTM or TIMIT files. An error if none has one."""
        files, parts = self._searched(), self._own_paths.items() - self._files.items()
        of_files = [*self._listed_alignments(), *match_by_name(files, self._files)]
        candidates = [*map(self._cropped, of_files), *match_by_name(files, dict(parts))]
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
        return readable(Path(os.path.commonpath(files)).name or "files") if files else "arrays"

    def files_beside(self, suffix: str) -> list[Path | None]:
        """For each recording, the file of the same name and this suffix, in any case."""
        own = {bare(file): file for file in self._beside({suffix})}
        files = self._own_paths
        return [own.get(bare(files[i])) if i in files else None for i in range(len(self))]

    def left_out(self, more: dict[str, str] | None = None) -> list[str]:
        """A note on the files that could not be used, with `more` of them, if there are any."""
        skipped = self.skipped | (more or {})
        listed = "; ".join(f"{name} ({reason})" for name, reason in list(skipped.items())[:10])
        notes = [f"Left out {len(skipped)} of the recordings: {listed}."] if skipped else []
        halves = [
            each.name for each in self.recordings if each.cut_short and each.name not in skipped
        ]
        if halves:
            notes.append(
                f"{len(halves)} of the files hold less than their headers say, and what they hold "
                f"was used: {', '.join(halves[:10])}."
            )
        return notes

    def relative_path(self, index: int) -> Path:
        """A recording's path below the folder that holds all of them."""
        if index not in self._files:
            return Path(self.recordings[index].name)
        return self._own_paths[index].relative_to(self._root)

    def label(self, index: int) -> str:
        """That path, as a table holds it."""
        return readable(self.relative_path(index).as_posix())

    @cached_property
    def _own_paths(self) -> dict[int, Path]:
        """`_files`, with a part of a file named apart, since the whole's text is not its own."""
        return {
            index: file.with_stem(file.stem + self.recordings[index].part_name)
            for index, file in self._files.items()
        }

    def _cropped(self, candidate: Candidate) -> Candidate:
        """An alignment of a whole file, for a recording that may be a span of it."""
        recording = self.recordings[candidate.recording]
        if not recording.is_span:
            return candidate
        start = recording.start / recording.sample_rate
        return candidate._replace(tiers=cropped(candidate.tiers, start, start + recording.seconds))

    @cached_property
    def _files(self) -> dict[int, Path]:
        """By index, the paths of the recordings that are files and not arrays."""
        sources = (recording.source for recording in self.recordings)
        return {i: source for i, source in enumerate(sources) if isinstance(source, Path)}

    @cached_property
    def _root(self) -> Path:
        return Path(os.path.commonpath([*self.folders, *(f.parent for f in self._files.values())]))

    def _beside(self, suffixes: set[str]) -> list[Path]:
        """The visible files with these suffixes in the recordings' own folders."""
        folders = {file.parent for file in self._files.values()}
        files = (file for folder in folders for file in folder.glob("*"))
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
            if file := self.listed[index].alignment:
                yield Candidate(index, NAMED, file, read_alignment(file, audio.stem))


def load_corpus(
    audio: Any, *, alignments: StrPath | None = None, sample_rate: int | None = None
) -> Corpus:
    """Find the recordings in files, folders, manifests, parquet shards, a dataset or arrays.

    `alignments` is a folder or file to take alignments from, instead of the audio's folders.
    """
    source = None if alignments is None else absolute(alignments)
    if source and not os.path.exists(source):
        raise EarspanError(f"There is no file or folder {alignments}.")
    if isinstance(audio, Corpus):
        return replace(audio, alignment_source=source) if source else audio
    finder = Finder(sample_rate)
    finder.add(audio)
    return Corpus(finder.recordings, finder.skipped, finder.folders, finder.entries, source)


def _checked(alignment: Alignment, recording: Recording) -> Alignment:
    end = max([0, *(word.end for word in alignment.words), *(p.end for p in alignment.phones)])
    if end > recording.seconds + OVERHANG:
        raise EarspanError(
            f"The alignment of {recording.name} runs to {end:.2f} s, but the audio ends at "
            f"{recording.seconds:.2f} s. They do not belong together."
        )
    return alignment
