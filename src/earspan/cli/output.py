"""A result in its folder and in the terminal."""

from pathlib import Path

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

import earspan
from earspan.results import Result
from earspan.saved import KINDS
from earspan.storage import check_writable

REPORT = "report.html"


def check_folder(kind: type[Result], out: Path, *, overwrite: bool) -> None:
    for other in KINDS.keys() - {kind.kind}:
        if (out / f"{other}.csv").exists():
            raise earspan.EarspanError(f"{out} holds a {other} result. Choose another folder.")
    check_writable([*kind.files(out), out / REPORT], overwrite=overwrite)


def deliver(result: Result, out: Path | None, *, overwrite: bool) -> None:
    if out:
        check_folder(type(result), out, overwrite=overwrite)
        result.save(out, overwrite=overwrite)
        earspan.write_report(result, out / REPORT, overwrite=overwrite)
    print(result.describe())
    for table in result.readable_tables():
        print_table(table)
    for note in result.notes:
        print(f"Note: {note}")
    if out:
        print(f"The report is {out / REPORT}")


def print_table(table: pd.DataFrame) -> None:
    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(table.columns):
        shown.add_column(str(name), justify="right" if index else "left", overflow="fold")
    for row in table.itertuples(index=False):
        shown.add_row(*map(str, row))
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1000  # a log keeps each row on one line
    console.print(shown)
