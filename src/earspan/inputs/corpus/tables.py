"""Tables as people save them: with any separator, a title above, and empty rows."""

import csv
import io
import re
from pathlib import Path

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
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise EarspanError(f"{path}, line {reader.line_num}, cannot be read: {error}.") from error
    rows = [(line, cells) for line, cells in rows if any(cells)]
    for place, (_, header) in enumerate(rows):
        names = [re.sub(r"[\s_]", "", cell.lower()) for cell in header]
        columns = {
            column: index
            for index, name in reversed(list(enumerate(names)))
            for column, pattern in patterns.items()
            if name not in ("", "name") and re.fullmatch(pattern, name)
        }
        if next(iter(patterns)) in columns:
            return columns, len(header), rows[place + 1 :]
    return {}, 0, []
