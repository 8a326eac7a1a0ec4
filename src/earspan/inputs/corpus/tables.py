"""Tables as people save them: with any separator, a title above, and empty rows."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from earspan.errors import EarspanError
from earspan.inputs.corpus.text import read_text

Rows = list[tuple[int, list[str]]]


def read_table(
    path: Path, patterns: dict[str, str]
) -> tuple[set[str], list[tuple[int, dict[str, str]]]]:
    """The columns that were found, and each row's line number and cells by column.

    A pattern matches a name in lower case, without spaces and underscores. The header is the
    first row that has the first of the columns.
    """
    text = read_text(path)
    # The separator is the one that splits the header, wherever that is, into the most names.
    tables = [_table(path, text, separator, patterns) for separator in ",;\t|"]
    columns, width, rows = max(tables, key=lambda table: table[1])
    for line, cells in rows:
        if any(cells[width:]):
            raise EarspanError(
                f"{path}, line {line}, has more cells than the header. Put quotes around text "
                "that holds the separator."
            )
        if any(
            "\n" in cell and re.search(r"\.(wav|flac|mp3|ogg|opus|sph)\b", cell, re.I)
            for cell in cells
        ):
            raise EarspanError(
                f"{path} has a quote that is left open, and runs over other rows up to line {line}."
            )
    return set(columns), [
        (line, {name: cells[index] for name, index in columns.items() if index < len(cells)})
        for line, cells in rows
    ]


def _table(
    path: Path, text: str, separator: str, patterns: dict[str, str]
) -> tuple[dict[str, int], int, Rows]:
    """The known columns, the header's width, and the filled rows below it with their lines."""
    try:
        rows = _rows(text, separator, csv.QUOTE_NONE) if separator == "\t" else []
        # Between tabs a quote is often mere text, as in Common Voice. Then every row is whole.
        if len({len(cells) for _, cells in rows[1:]}) != 1:
            rows = _rows(text, separator, csv.QUOTE_MINIMAL)
    except csv.Error as error:
        raise EarspanError(f"{path} cannot be read as a table: {error}.") from error
    for place, (_, header) in enumerate(rows):
        columns = columns_among(header, patterns)
        if next(iter(patterns)) in columns:
            return columns, len(header), rows[place + 1 :]
    return {}, 0, []


def columns_among(header: list[str], patterns: dict[str, str]) -> dict[str, int]:
    """The place of the first name that matches each pattern."""
    names = [re.sub(r"[\s_()]", "", cell.lower()) for cell in header]
    return {
        column: index
        for index, name in reversed(list(enumerate(names)))
        for column, pattern in patterns.items()
        if name not in ("", "name") and re.fullmatch(pattern, name)
    }


def _rows(text: str, separator: str, quoting: Any) -> Rows:
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    if quoting == csv.QUOTE_NONE:
        rows = [(line, list(map(_unquoted, cells))) for line, cells in rows]
    return [(line, cells) for line, cells in rows if any(cells)]


def _unquoted(cell: str) -> str:
    quoted = re.fullmatch(r'"((?:[^"]|"")*)"', cell)
    return quoted[1].replace('""', '"') if quoted else cell
