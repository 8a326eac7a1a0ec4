"""One row of a corpus's listing, in whatever form it was shipped."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from earspan.errors import EarspanError
from earspan.inputs.corpus.text import read_number
from earspan.results.storage import as_path

COLUMNS = {
    "audio": r"(audio|wav)?(file)?(path|name)?|recording",
    "transcript": r"text|sentence|transcript(ion)?",
    "alignment": r"alignments?|textgrid",
    "start": r"(start|begin|offset|onset)(time)?(s|secs?|seconds)?",
    "end": r"(end|stop)(time)?(s|secs?|seconds)?",
    "duration": r"(duration|dur)(s|secs?|seconds)?",
    "other_units": r"(start|begin|offset|onset)(time)?(ms|msec|milliseconds|samples?|frames?)",
}


class Entry(NamedTuple):
    audio: Path
    transcript: str | None = None
    alignment: Path | None = None
    start: float | None = None
    """In seconds, as is the end. None for a whole file."""
    end: float | None = None
    channel: int | None = None
    """None for all of them."""


def entry_of(place: str, row: dict[str, Any], folders: Sequence[Path]) -> Entry:
    """From cells by the names of `COLUMNS`. `place` begins an error's message."""
    cells = {name: value for name, value in row.items() if value not in (None, "")}
    if "audio" not in cells:
        raise EarspanError(f"{place} names no recording.")
    if "other_units" in cells:
        raise EarspanError(f"{place} gives times that are not in seconds. Convert them.")
    start, end, duration = (
        _seconds(place, cells[name]) if name in cells else None
        for name in ("start", "end", "duration")
    )
    if start is None and end is not None:
        start = 0.0
    if start is not None and end is None and duration is not None:
        end = start + duration
    if start is not None and not 0 <= start < (float("inf") if end is None else end):
        raise EarspanError(f"{place} has a span from {start:g} to {end} s.")
    audio = existing_file(place, cells["audio"], folders)
    alignment = existing_file(place, cells["alignment"], folders) if "alignment" in cells else None
    transcript = " ".join(str(cells.get("transcript", "")).split()) or None
    return Entry(audio, transcript, alignment, start, end, cells.get("channel"))


def existing_file(place: str, name: object, folders: Sequence[Path]) -> Path:
    """The file of this name in the first of the folders that has it."""
    relative = as_path(str(name).replace("\\", "/"))
    found = (folder / relative for folder in folders if (folder / relative).is_file())
    if (file := next(found, None)) is None:
        raise EarspanError(f"{place} names {folders[0] / relative}, which does not exist.")
    return file


def recipe_folders(listing: Path) -> list[Path]:
    """A toolkit's paths start at its recipe: the working folder, or one above the listing."""
    return [listing.parent, Path.cwd(), *list(listing.parents)[1:4]]


def _seconds(place: str, cell: Any) -> float:
    """A number, or minutes and hours before it with colons."""
    parts = [read_number(place, part) for part in str(cell).split(":")]
    return sum(part * 60**power for power, part in enumerate(reversed(parts)))
