"""One row of a corpus's listing, in whatever form it was shipped."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from earspan.errors import EarspanError
from earspan.inputs.corpus.text import read_number
from earspan.results.storage import as_path

SECONDS, OTHER_UNITS = "(time)?(s|secs?|seconds)?", "(time)?(ms|msec|milliseconds|samples?|frames?)"
COLUMNS = {
    "audio": r"(audio|wav)?(file)?(path|name)?|recording",
    "transcript": r"text|sentence|transcript(ion)?",
    "alignment": r"alignments?|textgrid",
    "start": rf"(start|begin|onset|tmin){SECONDS}",
    "offset": rf"offset{SECONDS}",
    "end": rf"(end|stop|tmax){SECONDS}",
    "duration": rf"(duration|dur){SECONDS}",
    "other_start": rf"(start|begin|offset|onset){OTHER_UNITS}",
    "other_end": rf"(end|stop|duration|dur){OTHER_UNITS}",
}


class MissingFileError(EarspanError):
    pass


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
    if "offset" in cells:  # beside an onset it is the end
        cells.setdefault("end" if "start" in cells else "start", cells["offset"])
    open_ended = "start" in cells and "end" not in cells and "duration" not in cells
    if ("other_start" in cells and "start" not in cells) or ("other_end" in cells and open_ended):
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
    written = str(name)[:1000].replace("\\", "/")
    forms = [as_path(unicodedata.normalize(form, written)) for form in ("NFC", "NFD")]
    found = (folder / each for folder in folders for each in forms if os.path.isfile(folder / each))
    if (file := next(found, None)) is None:
        raise MissingFileError(f"{place} names {folders[0] / written[:200]}, which does not exist.")
    return file


def recipe_folders(listing: Path) -> list[Path]:
    """A toolkit's paths start at its recipe: the working folder, or one above the listing."""
    return [listing.parent, Path.cwd(), *list(listing.parents)[1:4]]


def _seconds(place: str, cell: Any) -> float:
    """A number, or minutes and hours before it with colons."""
    parts = [read_number(place, part) for part in str(cell).split(":")]
    return sum(part * 60**power for power, part in enumerate(reversed(parts)))
