"""What was said: words, or phones from TIMIT's labels, alignments or a dictionary."""

import re
from pathlib import Path
from typing import NamedTuple

from earspan.errors import EarspanError, extra
from earspan.inputs.corpus.aligner import guess_phones
from earspan.inputs.corpus.alignments import timit_labels
from earspan.inputs.corpus.corpus import Corpus, NoAlignmentsError
from earspan.inputs.corpus.scoring import is_arpabet, plain_arpabet
from earspan.inputs.corpus.text import read_text, words_of
from earspan.results.storage import StrPath, as_path

Found = list[list[str] | str]
"""For each recording its tokens, or why it has none."""


class References(NamedTuple):
    corpus: Corpus
    said: dict[int, str]
    """By recording: words or phones. Words and ARPAbet are in lower case, without stress."""
    skipped: dict[str, str]
    guessed: list[str]
    """Words whose phones were guessed from their spelling."""
    source: str
    """Where phones came from."""

    def leave_out(self, index: int, reason: str) -> None:
        del self.said[index]
        self.skipped[self.corpus.recordings[index].name] = reason

    def require_some(self) -> None:
        if not self.said:
            raise EarspanError(
                f"No recording can be used. {' '.join(self.notes())} A transcript goes in a .txt "
                "or .lab file of the same name, in a LibriSpeech .trans.txt, or in a manifest's "
                "'text' column."
            )

    def guesses(self) -> list[str]:
        note = (
            f"The dictionary lacks {len(self.guessed)} words, such as "
            f"{', '.join(self.guessed[:3])}. Their phones were guessed from their spelling."
        )
        return [note] if self.guessed else []

    def notes(self) -> list[str]:
        return self.corpus.left_out(self.skipped) + self.guesses()


def references(corpus: Corpus, *, phones: bool, dictionary: StrPath | None = None) -> References:
    found, source, guessed = _phones(corpus, dictionary) if phones else (_words(corpus), "", [])
    pairs = zip(corpus.recordings, found, strict=True)
    found = ["the file is cut short" if each.cut_short else said for each, said in pairs]
    tokens = {index: each for index, each in enumerate(found) if isinstance(each, list)}
    if phones and is_arpabet(token for each in tokens.values() for token in each):
        tokens = {index: plain_arpabet(each) for index, each in tokens.items()}
    reasons = zip(corpus.recordings, found, strict=True)
    return References(
        corpus,
        {index: " ".join(each) for index, each in tokens.items()},
        {recording.name: why for recording, why in reasons if isinstance(why, str)},
        guessed,
        source,
    )


def check_phone_options(
    phones: bool, alignments: StrPath | None, dictionary: StrPath | None
) -> None:
    if not phones and (alignments or dictionary):
        raise EarspanError(
            "Alignments and dictionaries give phones, but this is a recogniser of text. Ask for "
            "phones with --targets phones in training, or with --phones in scoring."
        )


def read_dictionary(path: Path) -> dict[str, list[str]]:
    """Each word's first pronunciation, from lines of a word and its phones."""
    entries: dict[str, list[str]] = {}
    for line in read_text(path).replace("\u2019", "'").splitlines():
        # The Montreal Forced Aligner puts probabilities before the phones.
        plain = re.sub(
            r"\s([01]([.,]\d+)?\s+)(\d+[.,]\d+\s+)*", " ", line.partition(" #")[0], count=1
        )
        word, *phones = re.findall(r'[^\s,;"]+', plain) or [""]
        if phones and not line.startswith(";;;"):
            entries.setdefault(re.sub(r"\(\d+\)$", "", word.lower()), phones)
    return entries


def _words(corpus: Corpus) -> Found:
    return [words_of(text or "") or "no transcript" for text in corpus.transcripts]


def _phones(corpus: Corpus, dictionary: StrPath | None) -> tuple[Found, str, list[str]]:
    if dictionary is not None:
        return (
            _pronounced(_words(corpus), read_dictionary(as_path(dictionary))),
            str(dictionary),
            [],
        )
    files = corpus.files_beside(".phn")
    if any(files) and not corpus.alignment_source:
        return [(file and timit_labels(file)) or "no .PHN file" for file in files], ".PHN files", []
    try:
        return (
            [
                (each and each.complete and [phone.label for phone in each.phones])
                or "no alignment of all its phones"
                for each in corpus.alignments
            ],
            "alignments",
            [],
        )
    except NoAlignmentsError:
        if corpus.alignment_source:
            raise
    with extra("align"):
        from pocketsphinx import get_model_path
    entries = read_dictionary(Path(get_model_path("en-us/cmudict-en-us.dict")))
    found = _words(corpus)
    unknown = sorted({w for each in found if isinstance(each, list) for w in each} - entries.keys())
    entries |= {word: guess_phones(word).split() for word in unknown}
    return _pronounced(found, entries), "pocketsphinx's dictionary", unknown


def _pronounced(found: Found, entries: dict[str, list[str]]) -> Found:
    def pronounce(words: list[str]) -> list[str] | str:
        if unknown := [word for word in words if word not in entries]:
            return f"'{unknown[0]}' is not in the dictionary"
        return [phone for word in words for phone in entries[word]]

    return [each if isinstance(each, str) else pronounce(each) for each in found]
