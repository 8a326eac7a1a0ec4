"""The files below a folder."""

import os
from collections.abc import Collection
from pathlib import Path

from earspan.errors import readable
from earspan.results.storage import StrPath, as_path


def absolute(path: StrPath) -> Path:
    return Path(os.path.abspath(as_path(path)))


def files_under(
    folder: Path, suffixes: Collection[str] | None, skipped: dict[str, str] | None = None
) -> list[Path]:
    """The visible files at any depth below `folder`, with one of these suffixes in any case.

    Folders that cannot be entered go in `skipped`, with the reason.
    """

    def note(error: OSError) -> None:
        if skipped is not None:
            skipped[readable(error.filename)] = f"a folder that cannot be read: {error.strerror}"

    files: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=note, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(file for file in files if suffixes is None or file.suffix.lower() in suffixes)
