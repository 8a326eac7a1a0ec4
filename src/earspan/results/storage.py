"""Writing files whole or not at all."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from earspan.errors import EarspanError

if TYPE_CHECKING:
    import pandas as pd

StrPath = str | os.PathLike[str]


def as_path(path: StrPath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise EarspanError(f"A path was expected, not a {type(path).__name__}.")
    return Path(path).expanduser()


def check_writable(paths: Iterable[Path], *, overwrite: bool) -> None:
    """Refuse now, before any work, what could not or must not be written later."""
    for path in paths:
        if path.is_dir():
            raise EarspanError(f"Cannot write {path}: it is a folder.")
        if path.exists() and not overwrite:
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
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=paths[0].parent) as folder:
            drafts = [Path(folder, path.name) for path in paths]
            yield drafts
            for draft in drafts:
                with draft.open("rb+") as file:
                    os.fsync(file.fileno())
            for draft, path in zip(drafts, paths, strict=True):
                draft.replace(path)


def write_table(table: "pd.DataFrame", path: Path, digits: int = 6) -> None:
    """Write a CSV or TSV file in which no text can act as a spreadsheet formula."""
    safe = table.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
    separator = "\t" if path.suffix == ".tsv" else ","
    safe.to_csv(path, sep=separator, index=False, float_format=f"%.{digits}g")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EarspanError(f"Cannot write {path}: {error.strerror or error}.") from error
