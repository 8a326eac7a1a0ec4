"""A result in its folder and in the terminal."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import earspan
from earspan.cli.printing import print_prose, print_table
from earspan.registry import ANALYSES, load
from earspan.results.storage import check_writable

if TYPE_CHECKING:
    from earspan.results.result import Result

REPORT = "report.html"


def check_folder(kind: str, out: Path, *, overwrite: bool) -> None:
    load(ANALYSES[kind].result).check_folder(out, overwrite=overwrite)
    check_writable([out / REPORT], overwrite=overwrite)


def deliver(result: "Result", out: Path | None, *, overwrite: bool) -> None:
    """Files come first, and the terminal gets the main numbers even if they fail."""
    try:
        if out:
            check_folder(result.kind, out, overwrite=overwrite)
            (out / REPORT).unlink(missing_ok=True)  # it must not outlive its numbers
            result.save(out, overwrite=overwrite)
            try:
                earspan.write_report(result, out / REPORT)
            except earspan.EarspanError as error:
                advice = f"The result is saved, and `earspan report {out}` draws its report."
                raise earspan.EarspanError(f"{error} {advice}") from error
    finally:
        print_result(result)
    if out:
        print(f"The report is {out / REPORT}")


def print_result(result: "Result") -> None:
    from earspan.results.terms import terms_in

    tables = result.readable_tables()
    print_prose(result.describe())
    for table in tables:
        print_table(table)
    if terms := terms_in(tables):
        for term, meaning in terms.items():
            print_prose(f"  {term}: {meaning}", indent="    ")
        print()
    print_prose(result.finding())
    for note in result.notes:
        print_prose(f"Note: {note}")


def first_process() -> bool:
    """Under torchrun only the first writes and prints."""
    return os.environ.get("RANK", "0") == "0"


@contextmanager
def notes_printed() -> Iterator[None]:
    """For the commands that give no result to hold their notes."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", earspan.EarspanWarning)
        warnings.showwarning = lambda note, *_: print(f"Note: {note}", file=sys.stderr)
        yield
