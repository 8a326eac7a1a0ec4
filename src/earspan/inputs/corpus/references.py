"""What was said: words, or phones from TIMIT's labels, alignments or a dictionary."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from earspan.errors import EarspanError, UnusableError, extra
from earspan.inputs.corpus.aligner import guess_phones
from earspan.inputs.corpus.alignments import Alignment, timit_labels
from earspan.inputs.corpus.corpus import Corpus, NoAlignmentsError
from earspan.inputs.corpus.normalising import Normaliser
from earspan.inputs.corpus.scoring import is_arpabet, plain_arpabet
from earspan.inputs.corpus.text import read_text, words_of
from earspan.results.storage import StrPath, as_path


class TokenSource(NamedTuple):
    tokens: Callable[[int], list[str]]
    """From a recording's index to its words or phones. Raises `UnusableError` if it has none."""
    name: str = ""
    guessed: tuple[str, ...] = ()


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

    def as_written(self, index: int) -> str:
        """What is scored: the phones, or the transcript with its digits and signs."""
        return self.said[index] if self.source else self.corpus.transcripts[index] or ""

    def normaliser(self, language: str | None, *, verbatim: bool = False) -> Normaliser:
        return Normaliser.of(self.said.values(), language, verbatim=verbatim)

    def leave_out_wordless(self, normaliser: Normaliser) -> None:
        """No rate of errors can be given for a transcript of nothing but fillers."""
        for index in [] if self.source else list(self.said):
            if not normaliser.words(self.as_written(index)):
                self.leave_out(index, "its transcript holds only fillers")
        self.require_some()

    def leave_out_copies(self) -> None:
        """A copy of a file, with the same words, would count as more evidence."""
        originals: dict[object, int] = {}
        for index, said in list(self.said.items()):
            first = originals.setdefault((self.corpus.recordings[index].identity, said), index)
            if first != index:
                self.leave_out(index, f"a copy of {self.corpus.recordings[first].name}")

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
    """What was said in each recording that has a transcript, or phones if they are asked for."""
    source = _phone_source(corpus, dictionary) if phones else TokenSource(partial(_words, corpus))
    tokens, skipped = {}, {}
    for index, recording in enumerate(corpus.recordings):
        if recording.cut_short:
            skipped[recording.name] = "the file is cut short"
            continue
        try:
            tokens[index] = source.tokens(index)
        except UnusableError as error:
            skipped[recording.name] = str(error)
    if phones and is_arpabet(token for each in tokens.values() for token in each):
        tokens = {index: plain_arpabet(each) for index, each in tokens.items()}
    said = {index: " ".join(each) for index, each in tokens.items()}
    return References(corpus, said, skipped, list(source.guessed), source.name)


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


def _phone_source(corpus: Corpus, dictionary: StrPath | None) -> TokenSource:
    """The first that there is: a dictionary, .PHN files, alignments, pocketsphinx's dictionary."""
    if dictionary is not None:
        entries = read_dictionary(as_path(dictionary))
        return TokenSource(partial(_pronounced, corpus, entries), str(dictionary))
    files = corpus.files_beside(".phn")
    if any(files) and not corpus.alignment_source:
        return TokenSource(partial(_timit_phones, files), ".PHN files")
    try:
        return TokenSource(partial(_aligned_phones, corpus.alignments), "alignments")
    except NoAlignmentsError:
        if corpus.alignment_source:
            raise
    with extra("align"):
        from pocketsphinx import get_model_path
    entries = read_dictionary(Path(get_model_path("en-us/cmudict-en-us.dict")))
    spoken = {word for text in corpus.transcripts for word in words_of(text or "")}
    unknown = tuple(sorted(spoken - entries.keys()))
    entries |= {word: guess_phones(word).split() for word in unknown}
    return TokenSource(partial(_pronounced, corpus, entries), "pocketsphinx's dictionary", unknown)


def _words(corpus: Corpus, index: int) -> list[str]:
    words = words_of(corpus.transcripts[index] or "")
    if not words:
        raise UnusableError("no transcript")
    return words


def _pronounced(corpus: Corpus, entries: dict[str, list[str]], index: int) -> list[str]:
    phones = []
    for word in _words(corpus, index):
        if word not in entries:
            raise UnusableError(f"'{word}' is not in the dictionary")
        phones += entries[word]
    return phones


def _timit_phones(files: list[Path | None], index: int) -> list[str]:
    file = files[index]
    phones = timit_labels(file) if file else []
    if not phones:
        raise UnusableError("no .PHN file")
    return phones


def _aligned_phones(alignments: list[Alignment | None], index: int) -> list[str]:
    alignment = alignments[index]
    if alignment is None or not alignment.complete or not alignment.phones:
        raise UnusableError("no alignment of all its phones")
    return [phone.label for phone in alignment.phones]
