"""Text files, and the words in them."""

import re
import unicodedata
from pathlib import Path

import charset_normalizer

from earspan.errors import EarspanError

ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]


def read_text(path: Path) -> str:
    try:
        text = charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=1).best()
    except OSError as error:
        raise EarspanError(f"Cannot read {path}: {error.strerror}.") from error
    if text is None:
        raise EarspanError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252.")
    return unicodedata.normalize("NFC", str(text))


def read_number(place: Path | str, text: str | float) -> float:
    """With a decimal point or comma. `place` begins the error's message."""
    try:
        return float(str(text).replace(",", "."))
    except ValueError:
        raise EarspanError(f"{place} has {text!r} where a number should be.") from None


def words_of(text: str) -> list[str]:
    """The words in lower case, without punctuation other than apostrophes inside them."""
    marks = "".join(char for char in set(text) if unicodedata.category(char)[0] == "M")
    letters = rf"[\w{marks}]+"
    return re.findall(rf"{letters}(?:'{letters})*", text.lower().replace("\u2019", "'"))
