"""A table that lists recordings, with their transcripts and alignments."""

from pathlib import Path
from typing import NamedTuple

from earspan.errors import EarspanError
from earspan.inputs.corpus.tables import read_table
from earspan.results.storage import as_path

SUFFIXES = (".csv", ".tsv")
COLUMNS = {
    "audio": r"(audio|wav)?(file)?(path|name)?|recording",
    "transcript": r"text|sentence|transcript(ion)?",
    "alignment": r"alignments?|textgrid",
    "part": r"(start|offset|begin).*",
}


class Entry(NamedTuple):
    audio: Path
    transcript: str | None
    alignment: Path | None


def read_manifest(path: Path) -> list[Entry]:
    """Paths in it are relative to its folder."""
    columns, rows = read_table(path, COLUMNS)
    if "audio" not in columns:
        raise EarspanError(f"{path} has no column of recordings. Name one 'audio' or 'path'.")
    if "part" in columns:
        raise EarspanError(f"{path} gives start times, but a row must be a whole audio file.")
    entries = []
    for line, row in rows:
        audio, alignment = (_file(path, line, row.get(name)) for name in ("audio", "alignment"))
        if audio is None:
            raise EarspanError(f"{path}, line {line}, names no recording.")
        entries.append(Entry(audio, " ".join(row.get("transcript", "").split()) or None, alignment))
    return entries


def _file(manifest: Path, line: int, name: str | None) -> Path | None:
    if not name:
        return None
    file = manifest.parent / as_path(name.replace("\\", "/"))
    if not file.is_file():
        raise EarspanError(f"{manifest}, line {line}, names {file}, which does not exist.")
    return file
