"""Transcripts in files beside their recordings."""

import re
from pathlib import Path

from earspan.inputs.corpus.alignments import PAUSES
from earspan.inputs.corpus.scoring import is_arpabet
from earspan.inputs.corpus.text import read_text

NUMBER = r"\d+(?:[.,]\d+)?(?:e[-+]?\d+)?"
TIMED_LINE = re.compile(rf"({NUMBER}\s+{NUMBER})(?:\s+(.*))?")
CLEARLY_TIMES = re.compile(r"[.,]\d|\t|^0+ +\d{4,}")  # two numbers may also begin a sentence


def read_transcript(path: Path) -> str:
    """Prose, or the labels of lines that begin with two times, as TIMIT, HTK and Audacity write.

    It is empty if those labels are phones.
    """
    text = read_text(path)
    lines = [line.strip() for line in text.splitlines() if line.strip() not in ("", "#")]
    timed = [match for line in lines if (match := TIMED_LINE.fullmatch(line))]
    if not timed or len(timed) < len(lines):
        return text
    if len(timed) == 1 and not CLEARLY_TIMES.search(timed[0][1]):
        return text
    labels = [match[2] for match in timed if match[2] and match[2].lower() not in PAUSES]
    phones = [
        is_arpabet(label.split()[:1]) or bool(re.search(r"[\^=@]", label)) for label in labels
    ]
    return "" if len(labels) > 2 and sum(phones) > 0.8 * len(labels) else " ".join(labels)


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
