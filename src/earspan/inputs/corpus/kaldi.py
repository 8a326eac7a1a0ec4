"""A Kaldi data folder: wav.scp, and any `segments` and `text`. Its commands are never run."""

import re
from pathlib import Path

from earspan.errors import EarspanError
from earspan.inputs.corpus.entries import Entry, entry_of, recipe_folders
from earspan.inputs.corpus.text import read_text

LISTING = "wav.scp"
# These commands only decode a file, so it can be read in their place.
FLAC, SPHERE = r"flac(?: -[cds]+)+", r"sph2pipe(?: -f \w+| -p| -c (?P<channel>[12]))*"
DECODING = re.compile(rf"(?:\S*/)?(?:{FLAC}|{SPHERE}) (?P<file>\S+) ?\|")


def read_kaldi(folder: Path) -> list[Entry]:
    listing = folder / LISTING
    sources = {name: _source(listing, name, rest) for name, rest in _lines(listing).items()}
    texts, entries = _lines(folder / "text"), []
    segments = _lines(folder / "segments") or {name: name for name in sources}
    for name, line in segments.items():
        recording, *times = line.split() or [""]
        place = f"'{name}' in {folder}"
        if recording not in sources:
            raise EarspanError(f"{place} is a part of '{recording}', which {LISTING} lacks.")
        span = {
            key: time
            for key, time in zip(["start", "end"], times, strict=False)
            if not re.fullmatch(r"-1(\.0*)?", time)
        }
        row = sources[recording] | span | {"transcript": texts.get(name)}
        entries.append(entry_of(place, row, recipe_folders(listing)))
    return entries


def _source(listing: Path, name: str, rest: str) -> dict[str, object]:
    if not rest.endswith("|"):
        return {"audio": rest}
    if command := DECODING.fullmatch(" ".join(rest.split())):
        return {
            "audio": command["file"],
            "channel": command["channel"] and int(command["channel"]) - 1,
        }
    raise EarspanError(
        f"{listing} gives '{name}' as a command, which earspan never runs: {rest[:80]}. Write the "
        "audio to files, and list those."
    )


def _lines(path: Path) -> dict[str, str]:
    """The rest of each line by its first word, or nothing if there is no such file."""
    lines = read_text(path).split("\n") if path.is_file() else []
    pairs = ([*line.split(maxsplit=1), ""] for line in lines if line.strip())
    return {name: rest.strip() for name, rest, *_ in pairs}
