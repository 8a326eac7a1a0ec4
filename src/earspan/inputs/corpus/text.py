"""Text files, and the words in them."""

import codecs
import re
import unicodedata
from contextlib import suppress
from pathlib import Path

import regex

from earspan.errors import EarspanError

TAGS = re.compile(r"\[[^\]]*\]|<[^<>\s][^<>]*>|\{[^}]*\}|\+\+\w+\+\+|!sil\b", re.IGNORECASE)


def read_text(path: Path) -> str:
    """Valid UTF-8 is always read as such. UTF-16 without its mark is valid too, but has zeros."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise EarspanError(f"Cannot read {path}: {error.strerror}.") from error
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encodings = ["utf-32"]
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif b"\0" in data.rstrip(b"\0"):
        encodings = ["utf-16-be" if data.index(0) % 2 == 0 else "utf-16-le"]
    else:
        encodings = ["utf-8-sig", "cp1252"]
    for encoding in encodings:
        with suppress(UnicodeDecodeError):
            return unicodedata.normalize("NFC", data.decode(encoding)).rstrip("\0")
    raise EarspanError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252.")


def read_number(place: Path | str, text: str | float) -> float:
    """With a decimal point or comma. `place` begins the error's message."""
    try:
        return float(str(text).replace(",", "."))
    except ValueError:
        raise EarspanError(f"{place} has {text!r} where a number should be.") from None


def without_tags(text: str) -> str:
    """Without marks of what is not speech, such as [noise] and <unk>."""
    return TAGS.sub(" ", text)


def words_of(text: str) -> list[str]:
    """The words in lower case, without tags, or punctuation other than apostrophes inside them."""
    # A capital dotted I would keep its dot as a mark of its own.
    lower = without_tags(text).replace("\u2019", "'").lower().replace("i\u0307", "i")
    return list(regex.findall(r"\w+(?:'\w+)*", lower))
