"""Text and tables that fit the terminal, with no word broken."""

import shutil
import sys
import textwrap
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

LOG_WIDTH = 120  # columns, where the output is no terminal
UNBROKEN = 28  # characters: a longer cell may take several lines
GAP = 2


def print_prose(text: str, indent: str = "") -> None:
    """A log keeps it on one line, so that it can be searched."""
    if sys.stdout.isatty():
        text = textwrap.fill(
            text, _width(), subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )
    print(text)


def print_table(table: "pd.DataFrame") -> None:
    """One that is too wide comes in parts, each with the columns that name a row."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    columns = [[str(name), *map(str, cells)] for name, cells in table.items()]
    naming = next((n for n in (1, 2, 3) if not table.iloc[:, :n].duplicated().any()), 1)
    for part in _parts(columns[:naming], columns[naming:]):
        shown = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
        widths = _widths(part)
        for index, (heading, *_) in enumerate(part):
            shown.add_column(heading, justify="right" if index else "left", width=widths[index])
        for row in zip(*(column[1:] for column in part), strict=True):
            shown.add_row(*row)
        width = sum(widths) + GAP * len(part)
        print()
        Console(markup=False, emoji=False, highlight=False, width=width).print(shown)
    print()


def _width() -> int:
    return shutil.get_terminal_size((LOG_WIDTH, 0)).columns


def _widths(columns: list[list[str]]) -> list[int]:
    """Each column's whole width while there is room, and otherwise its least."""
    from rich.cells import cell_len

    widths = [_least_width(each) for each in columns]
    for index, column in enumerate(columns):
        spare = _width() - sum(widths) - GAP * len(columns)
        widths[index] = min(max(map(cell_len, column)), widths[index] + max(spare, 0))
    return widths


def _least_width(column: list[str]) -> int:
    from rich.cells import cell_len

    heading, *cells = column
    pieces = [*heading.split()]
    for cell in cells:
        pieces += [cell] if len(cell) <= UNBROKEN else [*cell.split(), cell[:UNBROKEN]]
    return max(map(cell_len, pieces), default=0)


def _parts(naming: list[list[str]], others: list[list[str]]) -> list[list[list[str]]]:
    parts = [[*naming]]
    for column in others:
        needed = sum(_least_width(each) + GAP for each in [*parts[-1], column])
        if needed > _width() and len(parts[-1]) > len(naming):
            parts.append([*naming])
        parts[-1].append(column)
    return parts
