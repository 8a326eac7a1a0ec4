"""Which alignment file belongs to which recording.

A file belongs to the recording of its name. Where names repeat, as TIMIT's do for each speaker,
the folders around them decide.
"""

import glob
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from earspan.errors import EarspanError
from earspan.inputs.audio.recordings import SUFFIXES, Recording
from earspan.inputs.corpus.alignments import Tiers, read_ctm, read_textgrid, read_timit

READERS = {".textgrid": read_textgrid, ".wrd": read_timit, ".phn": read_timit}
ALIGNMENT_SUFFIXES = {*READERS, ".ctm"}
NAMED = 1000  # the closeness of a file that a manifest names, which no other can match


class Candidate(NamedTuple):
    """A file that aligns a recording."""

    recording: int
    closeness: int
    """How many folder names their paths share, counted from the files upwards."""
    file: Path
    tiers: Tiers


def match_by_name(files: list[Path], audio: dict[int, Path]) -> Iterator[Candidate]:
    """The candidates among alignment `files`, for the recordings whose paths are `audio`."""
    namesakes: dict[str, dict[int, Path]] = defaultdict(dict)
    for index, path in audio.items():
        namesakes[path.stem.lower()][index] = path
    for file in files:
        if file.suffix.lower() == ".ctm":  # one file for many recordings
            for name, tiers in read_ctm(file).items():
                for index, closeness in _owners(file, namesakes[name.lower()]).items():
                    yield Candidate(index, closeness, file, tiers)
            continue
        for index, closeness in _owners(file, namesakes[file.stem.lower()]).items():
            # A stranger with its own audio belongs to that recording, which was not asked for.
            if closeness or not _has_audio_beside(file):
                yield Candidate(index, closeness, file, read_alignment(file, file.stem))


def closest_tiers(candidates: list[Candidate], recordings: list[Recording]) -> dict[int, Tiers]:
    """By recording, its words and its phones, each from the closest file that has them."""
    tiers: dict[int, Tiers] = defaultdict(dict)
    chosen: dict[tuple[int, str], Candidate] = {}
    for candidate in sorted(candidates, key=lambda each: -each.closeness):
        for (level, speaker), spans in candidate.tiers.items():
            best = chosen.setdefault((candidate.recording, level), candidate)
            if best.file == candidate.file:
                tiers[candidate.recording][level, speaker] = spans
            elif best.closeness == candidate.closeness:
                raise EarspanError(
                    f"Both {best.file} and {candidate.file} give the {level} of "
                    f"{recordings[candidate.recording].name}. Name one of them with --alignments."
                )
    return tiers


def read_alignment(file: Path, name: str) -> Tiers:
    """The tiers that a file of any format has for the recording called `name`."""
    if file.suffix.lower() == ".ctm":
        return read_ctm(file).get(name, {})
    if file.suffix.lower() not in READERS:
        raise EarspanError(f"{file} is no .TextGrid, .ctm, .wrd or .phn file.")
    return READERS[file.suffix.lower()](file)


def _owners(file: Path, namesakes: dict[int, Path]) -> dict[int, int]:
    """The closest of the recordings that are named like an alignment, with their closeness."""
    closeness = {index: _shared_folders(file, path) for index, path in namesakes.items()}
    closest = max(closeness.values(), default=0)
    owners = [index for index in namesakes if closeness[index] == closest]
    if len({namesakes[index].parent for index in owners}) > 1:
        raise EarspanError(
            f"{file} could belong to {namesakes[owners[0]]} or {namesakes[owners[-1]]}. "
            "Give alignments the audio's folders."
        )
    return dict.fromkeys(owners, closest)


def _shared_folders(one: Path, other: Path) -> int:
    count = 0
    for ours, theirs in zip(reversed(one.parent.parts), reversed(other.parent.parts), strict=False):
        if ours.lower() != theirs.lower():
            break
        count += 1
    return count


def _has_audio_beside(file: Path) -> bool:
    namesakes = file.parent.glob(f"{glob.escape(file.stem)}.*")
    return any(each.suffix.lower() in SUFFIXES for each in namesakes)
