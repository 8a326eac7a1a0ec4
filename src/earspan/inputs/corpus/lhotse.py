"""Lhotse's manifests: cuts, or recordings with their supervisions."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from earspan.errors import EarspanError
from earspan.inputs.corpus.entries import Entry, entry_of, recipe_folders

SLACK = 0.05  # seconds

Record = dict[str, Any]
Reader = Callable[[Path], Iterable[tuple[str, Record]]]


def is_lhotse(record: Record) -> bool:
    return not record.keys().isdisjoint({"sources", "recording_id", "supervisions", "tracks"})


def read_lhotse(path: Path, read: Reader) -> list[Entry]:
    """`read` gives a file's records. Recordings and supervisions each bring the other's file."""
    records, folders = list(read(path)), recipe_folders(path)
    if not records:
        raise EarspanError(f"{path} lists nothing.")
    first = records[0][1]
    supervisions = path.with_name(path.name.replace("recordings", "supervisions"))
    if "sources" in first and supervisions != path and supervisions.is_file():
        return read_lhotse(supervisions, read)
    if "sources" in first:
        return [entry_of(place, _source(place, each, None), folders) for place, each in records]
    if "recording_id" not in first:
        return [entry_of(place, _cut(place, each), folders) for place, each in records]

    listing = path.with_name(path.name.replace("supervisions", "recordings"))
    if listing == path or not listing.is_file():
        raise EarspanError(f"{path} needs its recordings beside it, in a file named like it.")
    recordings = {each.get("id"): each for _, each in read(listing)}
    cuts = (
        (
            place,
            each
            | {
                "recording": recordings.get(each["recording_id"]),
                "supervisions": [each | {"start": 0}],
            },
        )
        for place, each in records
    )
    return [entry_of(place, _cut(place, cut), folders) for place, cut in cuts]


def _cut(place: str, cut: Record) -> Record:
    if not cut.get("recording"):
        raise EarspanError(f"{place} has no one recording. Save such cuts as audio first.")
    spoken = sorted(cut.get("supervisions", []), key=lambda each: each.get("start", 0))
    # A cut that holds only a part of a supervision has only some of its words.
    starts = (each.get("start", 0) for each in spoken)
    whole = all(
        start > -SLACK and start + each.get("duration", 0) < cut.get("duration", math.inf) + SLACK
        for start, each in zip(starts, spoken, strict=True)
    )
    return _source(place, cut["recording"], cut.get("channel")) | {
        "start": cut.get("start"),
        "duration": cut.get("duration"),
        "transcript": " ".join(each.get("text") or "" for each in spoken) if whole else None,
    }


def _source(place: str, recording: Record, channel: int | list[int] | None) -> Record:
    """The file that holds this channel, and the channel's place in it."""
    if any(each.get("name") != "Resample" for each in recording.get("transforms") or []):
        raise EarspanError(f"{place} transforms its audio. Save such cuts as audio first.")
    wanted = [channel] if isinstance(channel, int) else channel or []
    sources = (each for each in recording["sources"] if set(wanted) <= set(each["channels"]))
    source = next(sources, None)
    if source is None or source["type"] != "file":
        raise EarspanError(f"{place} is not in one file, and earspan runs and fetches nothing.")
    one_of_several = len(wanted) == 1 < len(source["channels"])
    place_in_file = source["channels"].index(wanted[0]) if one_of_several else None
    return {"audio": source["source"], "channel": place_in_file}
