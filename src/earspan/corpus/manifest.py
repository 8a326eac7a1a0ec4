"""A table that lists recordings, with their transcripts and alignments."""

import csv
import io
import re
from pathlib import Path
from typing import NamedTuple

from earspan.corpus.text import read_text
from earspan.errors import EarspanError
from earspan.storage import as_path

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
    text = read_text(path)
    # The separator is the one that splits the header, wherever that is, into the most names.
    tables = [_table(path, text, separator) for separator in ",;\t|"]
    columns, width, rows = max(tables, key=lambda table: table[1])
    if "audio" not in columns:
        raise EarspanError(f"{path} has no column of recordings. Name one 'audio' or 'path'.")
    if "part" in columns:
        raise EarspanError(f"{path} gives start times, but a row must be a whole audio file.")
    entries = []
    for line, cells in rows:
        if any(cells[width:]):
            raise EarspanError(
                f"{path}, line {line}, has more cells than the header. Put quotes around text "
                "that holds the separator."
            )
        if any(
            "\n" in cell and re.search(r"\.(wav|flac|mp3|ogg|opus|sph)\b", cell, re.I)
            for cell in cells
        ):
            raise EarspanError(
                f"{path} has a quote that is left open, and runs over other rows up to line {line}."
            )
        row = {name: cells[index] for name, index in columns.items() if index < len(cells)}
        audio, alignment = (_file(path, line, row.get(name)) for name in ("audio", "alignment"))
        if audio is None:
            raise EarspanError(f"{path}, line {line}, names no recording.")
        entries.append(Entry(audio, " ".join(row.get("transcript", "").split()) or None, alignment))
    return entries


def _table(
    path: Path, text: str, separator: str
) -> tuple[dict[str, int], int, list[tuple[int, list[str]]]]:
    """The known columns, the header's width, and the filled rows below it with their lines."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise EarspanError(f"{path}, line {reader.line_num}, cannot be read: {error}.") from error
    rows = [(line, cells) for line, cells in rows if any(cells)]
    for place, (_, header) in enumerate(rows):
        names = [re.sub(r"[\s_]", "", cell.lower()) for cell in header]
        columns = {
            column: index
            for index, name in reversed(list(enumerate(names)))
            for column, pattern in COLUMNS.items()
            if name not in ("", "name") and re.fullmatch(pattern, name)
        }
        if "audio" in columns:
            return columns, len(header), rows[place + 1 :]
    return {}, 0, []


def _file(manifest: Path, line: int, name: str | None) -> Path | None:
    if not name:
        return None
    file = manifest.parent / as_path(name.replace("\\", "/"))
    if not file.is_file():
        raise EarspanError(f"{manifest}, line {line}, names {file}, which does not exist.")
    return file
