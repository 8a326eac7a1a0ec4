"""A corpus: recordings, and the transcripts and alignments that belong to each."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

from earspan.errors import EarspanError
from earspan.inputs.audio.recordings import SUFFIXES, Recording, files_under, find_recordings
from earspan.inputs.corpus import manifest
from earspan.inputs.corpus.alignments import Alignment, Tiers, read_ctm, read_textgrid, read_timit
from earspan.inputs.corpus.text import read_text
from earspan.results.storage import StrPath, as_path

ALIGNMENT_READERS = {".textgrid": read_textgrid, ".wrd": read_timit, ".phn": read_timit}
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
    alignment_source: Path | None = None

    def __len__(self) -> int:
        return len(self.recordings)

    @cached_property
    def transcripts(self) -> list[str | None]:
        """For each recording, from a manifest, a .txt or .lab beside it, or a .trans.txt."""
        texts: dict[Path, str] = {}
        beside = self._beside({".txt", ".lab"})
        for file in beside:
            if file.name.lower().endswith(".trans.txt"):
                lines = (line.split(maxsplit=1) for line in read_text(file).splitlines())
                texts |= {file.with_name(line[0].lower()): line[1] for line in lines if line[1:]}
        own = {_bare(file): file for file in beside}
        found: list[str | None] = [None] * len(self)
        for index, file in self._files.items():
            text = texts.get(_bare(file))
            if file in self.listed and self.listed[file].transcript:
                text = self.listed[file].transcript
            elif _bare(file) in own:
                text = re.sub(r"^0 \d{4,} ", "", read_text(own[_bare(file)]))  # TIMIT's extent
            found[index] = " ".join((text or "").split()) or None
        return found

    @cached_property
    def alignments(self) -> list[Alignment | None]:
        """For each recording, from TextGrid, CTM or TIMIT files. An error if none has one."""
        tiers: dict[int, Tiers] = defaultdict(dict)
        origins: dict[tuple[int, str], tuple[int, Path]] = {}
        for index, closeness, source, found in sorted(self._alignment_files(), key=lambda x: -x[1]):
            for level in {level for level, _ in found}:
                best, other = origins.setdefault((index, level), (closeness, source))
                if other == source:
                    tiers[index] |= {key: spans for key, spans in found.items() if key[0] == level}
                elif best == closeness:
                    raise EarspanError(
                        f"Both {other} and {source} give the {level} of "
                        f"{self.recordings[index].name}. Name one of them with --alignments."
                    )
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
        """That of the one recording, or of the folder that holds them all."""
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
        sources = (recording.source for recording in self.recordings)
        return {
            i: _absolute(source) for i, source in enumerate(sources) if isinstance(source, Path)
        }

    @cached_property
    def _root(self) -> Path:
        return Path(os.path.commonpath([*self.folders, *(f.parent for f in self._files.values())]))

    def _beside(self, suffixes: set[str]) -> list[Path]:
        folders = {file.parent for file in self._files.values()}
        files = (file for folder in folders for file in folder.iterdir())
        return sorted(f for f in files if f.suffix.lower() in suffixes and f.name[0] != ".")

    def _alignment_files(self) -> Iterator[tuple[int, int, Path, Tiers]]:
        """Each recording's candidates, with how many trailing folder names they share with it."""
        suffixes, source = {*ALIGNMENT_READERS, ".ctm"}, self.alignment_source
        if source is None:
            below = [file for folder in self.folders for file in files_under(folder, suffixes)]
            files = sorted({*below, *self._beside(suffixes)})
        else:
            files = files_under(source, suffixes) if source.is_dir() else [source]
        by_name = defaultdict(list)
        for index, file in self._files.items():
            by_name[file.stem.lower()].append(index)
            named = self.listed[file].alignment if file in self.listed and not source else None
            if named:
                yield index, 1000, named, _read_alignment(named, file.stem)

        for file in files:
            many = read_ctm(file) if file.suffix.lower() == ".ctm" else None
            for name in many if many is not None else [file.stem]:
                shared = {i: _shared_folders(file, self._files[i]) for i in by_name[name.lower()]}
                owners = [i for i, count in shared.items() if count == max(shared.values())]
                if len({self._files[index].parent for index in owners}) > 1:
                    raise EarspanError(
                        f"{file} could belong to {self._files[owners[0]]} or "
                        f"{self._files[owners[-1]]}. Give alignments the audio's folders."
                    )
                if many is None and owners and not shared[owners[0]] and _has_audio_beside(file):
                    continue  # it belongs to that recording, which was not asked for
                for index in owners:
                    found = many[name] if many else _read_alignment(file, name)
                    yield index, shared[index], file, found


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
    items, folders = [], []
    listed: dict[Path, manifest.Entry] = {}
    for item in audio if isinstance(audio, list | tuple | Iterator) else [audio]:
        path = _absolute(item) if isinstance(item, str | os.PathLike) else None
        if path and path.suffix.lower() in manifest.SUFFIXES and path.is_file():
            entries = manifest.read_manifest(path)
            for entry in entries:
                if listed.setdefault(_absolute(entry.audio), entry)[1:] != entry[1:]:
                    raise EarspanError(f"{path} lists {entry.audio} twice, with different details.")
            items += [entry.audio for entry in entries]
        else:
            folders += [path] if path and path.is_dir() else []
            items.append(item)
    return Corpus(*find_recordings(items, sample_rate), folders, listed, source)


def _read_alignment(file: Path, name: str) -> Tiers:
    if file.suffix.lower() == ".ctm":
        return read_ctm(file).get(name, {})
    if file.suffix.lower() not in ALIGNMENT_READERS:
        raise EarspanError(f"{file} is no .TextGrid, .ctm, .wrd or .phn file.")
    return ALIGNMENT_READERS[file.suffix.lower()](file)


def _has_audio_beside(file: Path) -> bool:
    namesakes = file.parent.glob(f"{glob.escape(file.stem)}.*")
    return any(each.suffix.lower() in SUFFIXES for each in namesakes)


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
    return file.with_name(file.stem.lower())


def _shared_folders(one: Path, other: Path) -> int:
    pairs = zip(reversed(one.parent.parts), reversed(other.parent.parts), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0].lower() == pair[1].lower(), pairs))
