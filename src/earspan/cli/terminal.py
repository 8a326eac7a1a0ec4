"""Tables in the terminal."""

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table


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
