"""The listings that corpora are shipped with, and which reader each needs."""

import gzip
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from earspan.errors import EarspanError
from earspan.inputs.corpus import kaldi, lhotse
from earspan.inputs.corpus.entries import COLUMNS, Entry, entry_of, recipe_folders
from earspan.inputs.corpus.tables import columns_among, read_table
from earspan.inputs.corpus.text import read_text

TABLES, JSON_LINES = (".csv", ".tsv"), (".json", ".jsonl", ".jsonl.gz", ".json.gz")
# Those that describe a folder's audio without being asked for: an audiofolder's and Common Voice's.
BESIDE_AUDIO = re.compile(r"metadata\.(csv|jsonl)|(validated|train|dev|test)\.tsv")


def is_manifest(path: Path) -> bool:
    name = path.name.lower()
    return (name == kaldi.LISTING or name.endswith(TABLES + JSON_LINES)) and path.is_file()


def read_manifest(path: Path) -> list[Entry]:
    if path.name.lower() == kaldi.LISTING:
        return kaldi.read_kaldi(path.parent)
    if path.suffix.lower() in TABLES:
        return _from_table(path)
    lines = list(_json_lines(path))
    if lines and lhotse.is_lhotse(lines[0][1]):
        return lhotse.read_lhotse(path, _json_lines)
    return [entry_of(place, by_column(row), recipe_folders(path)) for place, row in lines]


def by_column(row: dict[str, Any]) -> dict[str, Any]:
    """A record's values by the names of `COLUMNS`."""
    values = list(row.values())
    return {name: values[index] for name, index in columns_among(list(row), COLUMNS).items()}


def _from_table(path: Path) -> list[Entry]:
    columns, rows = read_table(path, COLUMNS)
    if "audio" not in columns:
        raise EarspanError(f"{path} has no column of recordings. Name one 'audio' or 'path'.")
    folders = [path.parent, path.parent / "clips"]  # the second is Common Voice's
    return [entry_of(f"{path}, line {line},", row, folders) for line, row in rows]


def _json_lines(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each record, with its place for an error's message."""
    try:
        text = (
            gzip.decompress(path.read_bytes()).decode() if path.suffix == ".gz" else read_text(path)
        )
    except (OSError, EOFError, ValueError) as error:
        raise EarspanError(f"Cannot read {path}: {error}.") from error
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                yield f"{path}, line {number},", dict(json.loads(line))
            except (ValueError, TypeError):
                raise EarspanError(
                    f"{path}, line {number}, is no JSON record. A manifest has one on each line."
                ) from None
