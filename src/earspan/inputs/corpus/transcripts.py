"""Transcripts in files beside their recordings."""

import re
from pathlib import Path

from earspan.inputs.corpus.alignments import PAUSES
from earspan.inputs.corpus.scoring import is_arpabet
from earspan.inputs.corpus.text import read_text

NUMBER = r"-?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?"
TIMED_LINE = re.compile(rf"{NUMBER}\s+{NUMBER}(?:\s+(.*?))?(?:\s+-\d+\.\d+)?")  # last is a score
CLEARLY_TIMES = re.compile(r"\S+\t|0+ +\d{4,}|\d+\.\d+ +\d+\.\d")  # prose may begin with numbers
PHONE = re.compile(r"[a-z\u00e6-\u03ff]{1,2}|.*[\^=@].*")  # in the IPA, or with HTS's contexts


def read_transcript(path: Path) -> str:
    """Prose, or the labels of lines that begin with times, as TIMIT, HTK, ESPS and Audacity write.

    It is empty if those labels are phones.
    """
    text = read_text(path)
    body = re.split(r"(?m)^#\s*$", text)[-1]  # after any header
    lines = [line.strip() for line in body.splitlines() if line.strip() and line[0] != "\\"]
    timed = [match for line in lines if (match := TIMED_LINE.fullmatch(line))]
    if not timed or len(timed) < len(lines):
        return text
    if len(lines) == 1 and body == text and not CLEARLY_TIMES.match(lines[0]):
        return text
    labels = [match[1] for match in timed if match[1] and match[1].lower() not in PAUSES]
    phones = sum(is_arpabet([label]) or bool(PHONE.fullmatch(label)) for label in labels)
    return "" if len(labels) > 2 and phones > 0.8 * len(labels) else " ".join(labels)


def librispeech_transcripts(files: list[Path]) -> dict[Path, str]:
    """The lines of the .trans.txt among `files`, by the `bare` path of their recordings."""
    texts = {}
    for file in files:
        if file.name.lower().endswith(".trans.txt"):
            for line in read_text(file).splitlines():
                fields = line.split(maxsplit=1)
                if len(fields) == 2:
                    name, text = fields
                    texts[file.with_name(name.lower())] = text
    return texts


def bare(file: Path) -> Path:
    """The path without its suffix and with its name in lower case, which namesakes share."""
    return file.with_name(file.stem.lower())
