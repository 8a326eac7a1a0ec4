"""Text as it is compared, so that a perfect transcript has no errors."""

import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

import regex

from earspan.inputs.corpus.text import without_tags, words_of

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u30fc"
ENGLISH = ("en", "eng", "english")
COMMON_WORDS = frozenset("the and of to that it you was with is this have for he she not".split())
OTHER_COMMON_WORDS = frozenset("der das und ist el los que de le les et il di het een och".split())
ENOUGH_WORDS, LEAST_COMMON = 200, 0.08  # in running English a fifth of the words are those


class Normaliser(NamedTuple):
    english: bool
    """Whether Whisper's English rules apply, for numbers, spellings, contractions and fillers."""

    @classmethod
    def of(cls, texts: Iterable[str], language: str | None, *, verbatim: bool) -> "Normaliser":
        """For a corpus with these transcripts. They show its language, unless that is given."""
        if verbatim or language:
            return cls(not verbatim and str(language).lower().split("-")[0] in ENGLISH)
        words = [word for text in texts for word in words_of(text)]
        plain = sum(map(str.isascii, words)) >= 0.98 * len(words)
        common = sum(word in COMMON_WORDS for word in words) >= LEAST_COMMON * len(words)
        too_few_to_tell = len(words) < ENOUGH_WORDS and OTHER_COMMON_WORDS.isdisjoint(words)
        return cls(plain and (common or too_few_to_tell))

    @property
    def name(self) -> str:
        plain = "without case, punctuation and noise tags, and otherwise as written"
        return "after Whisper's English normaliser" if self.english else plain

    def pair(self, said: str, heard: str) -> tuple[list[str], list[str]]:
        """The words of both. In a script without spaces, each character counts as a word."""
        # Turkish writes a dotless i as I in capitals, where other languages have a dotted one.
        if "I" in said + heard:
            said, heard = (text.replace("\u0131", "i") for text in (said, heard))
        return self.words(said), self.words(heard)

    def words(self, text: str) -> list[str]:
        text = regex.sub(r"(?<=\w)[\u2019\u02bc\u00b4`](?=\w)", "'", text)
        text = without_tags(regex.sub(r"\p{Cf}", "", unicodedata.normalize("NFKC", text)))
        text = regex.sub(rf"([{UNSPACED}])", r" \1 ", text)
        if self.english:
            return list(_english_rules()(text).split())
        folded = (unicodedata.normalize("NFC", word.casefold()) for word in words_of(text))
        return list(folded)


def characters(words: list[str]) -> list[str]:
    """With a bar between words, but none beside a script that has no spaces."""
    return list(regex.sub(rf"\|(?=[{UNSPACED}])|(?<=[{UNSPACED}])\|", "", "|".join(words)))


def is_unspaced(texts: Iterable[str]) -> bool:
    """Whether most letters are of a script that has no spaces between words."""
    letters = regex.findall(r"\p{L}", "".join(texts))
    return 2 * len(regex.findall(rf"[{UNSPACED}]", "".join(letters))) > len(letters)


@cache
def _english_rules() -> Any:
    from whisper_normalizer.english import EnglishTextNormalizer

    return EnglishTextNormalizer()
