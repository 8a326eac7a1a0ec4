"""The listings that corpora are shipped with, and which reader each needs."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from earspan.errors import EarspanError
from earspan.inputs.corpus import kaldi, lhotse
from earspan.inputs.corpus.entries import COLUMNS, Entry, MissingFileError, entry_of, recipe_folders
from earspan.inputs.corpus.tables import columns_among, read_table
from earspan.inputs.corpus.text import read_text

TABLES, JSON_LINES = (".csv", ".tsv"), (".json", ".jsonl", ".jsonl.gz", ".json.gz")
# Those that describe a folder's audio without being asked for: an audiofolder's and Common Voice's.
BESIDE_AUDIO = re.compile(r"metadata\.(csv|jsonl)|(validated|train|dev|test|other)\.tsv")


def is_manifest(path: Path) -> bool:
    name = path.name.lower()
    return (name == kaldi.LISTING or name.endswith(TABLES + JSON_LINES)) and path.is_file()


def read_manifest(path: Path) -> list[Entry]:
    if path.name.lower() == kaldi.LISTING:
        return kaldi.read_kaldi(path.parent)
    rows = _rows(path)
    if rows and lhotse.is_lhotse(rows[0][1]):
        return lhotse.read_lhotse(path, _json_lines)
    return [entry_of(place, _cells(path, row), _folders(path)) for place, row in rows]


def read_beside_audio(path: Path) -> list[Entry]:
    """A table that was not asked for may list files that are gone, and times in their sources.

    So its times are taken as spans only if it lists some file more than once.
    """
    entries = []
    for place, row in _rows(path):
        with suppress(MissingFileError):
            entries.append(entry_of(place, _cells(path, row), _folders(path)))
    if len({entry.audio for entry in entries}) < len(entries):
        return entries
    return [entry._replace(start=None, end=None) for entry in entries]


def by_column(row: dict[str, Any]) -> dict[str, Any]:
    """A record's values by the names of `COLUMNS`."""
    values = list(row.values())
    return {name: values[index] for name, index in columns_among(list(row), COLUMNS).items()}


def _rows(path: Path) -> list[tuple[str, dict[str, Any]]]:
    if path.suffix.lower() not in TABLES:
        return list(_json_lines(path))
    columns, rows = read_table(path, COLUMNS)
    if "audio" not in columns:
        raise EarspanError(f"{path} has no column of recordings. Name one 'audio' or 'path'.")
    return [(f"{path}, line {line},", row) for line, row in rows]


def _cells(path: Path, row: dict[str, Any]) -> dict[str, Any]:
    return row if path.suffix.lower() in TABLES else by_column(row)


def _folders(path: Path) -> list[Path]:
    """Those from which its paths may start. Common Voice keeps its files in clips/."""
    is_table = path.suffix.lower() in TABLES
    return [path.parent, path.parent / "clips"] if is_table else recipe_folders(path)


def _json_lines(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each record, with its place for an error's message."""
    try:
        text = (
            gzip.decompress(path.read_bytes()).decode() if path.suffix == ".gz" else read_text(path)
        )
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise EarspanError(f"Cannot read {path}: {error}.") from error
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                yield f"{path}, line {number},", dict(json.loads(line))
            except (ValueError, TypeError):
                raise EarspanError(
                    f"{path}, line {number}, is no JSON record. A manifest has one on each line."
                ) from None
