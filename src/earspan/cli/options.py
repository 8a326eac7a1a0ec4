"""Arguments that several commands share, and the reading of lists."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from earspan.errors import EarspanError

ModelSource = Annotated[str, Argument(help="A Hugging Face id, a folder, or file.py:name.")]
Out = Annotated[Path, Option(help="The folder to write to.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result in OUT.")]


def names(values: list[str] | None) -> list[str] | None:
    """The names in an option that may be repeated, each time with several."""
    return [name.strip() for value in values or [] for name in value.split(",") if name.strip()] or None


def numbers(option: str, text: str | None) -> list[float] | None:
    if text is None:
        return None
    try:
        return [float(number) for number in text.replace(",", " ").split()]
    except ValueError:
        raise EarspanError(f"{option} takes numbers with commas between, not '{text}'.") from None
