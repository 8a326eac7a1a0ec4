"""Writing files whole or not at all, and one run at a time."""

import os
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from earspan.errors import EarspanError, readable

if TYPE_CHECKING:
    import pandas as pd

LOCK, DRAFTS, READY = ".earspan-lock", ".earspan-draft-", ".earspan-ready-"
_held: set[tuple[str, int]] = set()  # the folders that are locked, each with its thread

StrPath = str | os.PathLike[str]


def as_path(path: StrPath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise EarspanError(f"A path was expected, not a {type(path).__name__}.")
    return Path(os.path.expanduser(path))


@contextmanager
def utf8_path(path: Path) -> Iterator[Path]:
    """A name for the file that a library can take, which its own may not be."""
    with path.open("rb") as file:
        yield path if readable(path) == str(path) else Path(f"/dev/fd/{file.fileno()}")


def check_writable(paths: Iterable[Path], *, overwrite: bool) -> None:
    """Refuse now, before any work, what could not or must not be written later."""
    for path in paths:
        if os.path.isdir(path):
            raise EarspanError(f"Cannot write {path}: it is a folder.")
        if os.path.exists(path) and not overwrite:
            raise EarspanError(
                f"{path} already exists. Choose another place, or replace it with --overwrite "
                "(overwrite=True in Python)."
            )
        with _explained(path):
            nearest = next(folder for folder in path.absolute().parents if folder.exists())
            tempfile.TemporaryFile(dir=nearest).close()


@contextmanager
def atomic(*paths: Path) -> Iterator[list[Path]]:
    """Give drafts to write, which replace `paths` only once all of them are complete."""
    with _explained(paths[0]):
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=DRAFTS, dir=paths[0].parent) as folder:
            drafts = [Path(folder, path.name) for path in paths]
            yield drafts
            for draft in drafts:
                with draft.open("rb+") as file:
                    os.fsync(file.fileno())
            ready = Path(folder).with_name(Path(folder).name.replace(DRAFTS, READY))
            _move_in(Path(folder).rename(ready))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out of a folder, and finish or clear what a killed one left in it."""
    key = os.path.realpath(folder), threading.get_ident()
    if key in _held:
        yield
        return
    with ExitStack() as release:
        with _explained(folder):
            new = [each for each in (folder, *folder.parents) if not os.path.lexists(each)]
            folder.mkdir(parents=True, exist_ok=True)
            release.callback(_remove_if_empty, new)
            try:
                release.enter_context(FileLock(folder / LOCK).acquire(blocking=False))
            except Timeout:
                raise EarspanError(
                    f"Another run is writing to {folder}. Wait for it, or choose another folder."
                ) from None
            release.callback(_remove_lock, folder / LOCK)
            for ready in folder.glob(f"{READY}*"):
                _move_in(ready)
            for drafts in folder.glob(f"{DRAFTS}*"):
                shutil.rmtree(drafts, ignore_errors=True)
        _held.add(key)
        release.callback(_held.remove, key)
        yield


def _move_in(ready: Path) -> None:
    """Complete drafts replace the files beside their folder. After a kill, this can be repeated."""
    for draft in sorted(ready.iterdir()):
        draft.replace(ready.parent / draft.name)
    ready.rmdir()


def _remove_lock(file: Path) -> None:
    with suppress(OSError):  # its folder may be gone, and Windows keeps an open file
        file.unlink()


def _remove_if_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()


def write_table(table: "pd.DataFrame", path: Path, digits: int = 6) -> None:
    path.write_bytes(encoded_table(table, "\t" if path.suffix == ".tsv" else ",", digits))


def encoded_table(table: "pd.DataFrame", separator: str, digits: int = 6) -> bytes:
    """As a CSV or TSV file in which no text can act as a spreadsheet formula."""
    safe = table.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
    text = safe.to_csv(sep=separator, index=False, float_format=f"%.{digits}g")
    # Without its mark, Excel takes UTF-8 for the system's own encoding.
    marked = separator == "," and not text.isascii()
    return text.encode("utf-8-sig" if marked else "utf-8")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EarspanError(f"Cannot write {path}: {error.strerror or error}.") from error
