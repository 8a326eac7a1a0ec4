"""Counting a recogniser's errors."""

from collections.abc import Iterable

import jiwer

from earspan.inputs.corpus.normalising import Normaliser, characters

SILENCE = "sil"
FOLDING = {
    **{"ao": "aa", "ax": "ah", "ax-h": "ah", "axr": "er", "hv": "hh", "ix": "ih", "el": "l"},
    **{"em": "m", "en": "n", "nx": "n", "eng": "ng", "zh": "sh", "ux": "uw", "q": ""},
    **dict.fromkeys("bcl dcl gcl pcl tcl kcl h# pau epi".split(), SILENCE),
}
ARPABET = {*FOLDING, *FOLDING.values()} | set(
    "ae aw ay b ch d dh dx eh ey f g iy jh k ow oy p r s t th uh v w y z spn".split()
)


def is_arpabet(phones: Iterable[str]) -> bool:
    return ARPABET.issuperset(plain_arpabet(set(phones)))


def plain_arpabet(phones: Iterable[str]) -> list[str]:
    """In lower case and without stress. In other alphabets, case and digits tell phones apart."""
    return [phone.lower().rstrip("012") for phone in phones]


def folded(phones: Iterable[str], *, silence: bool = True) -> list[str]:
    """TIMIT's 61 phones as 39, after Lee and Hon (1989)."""
    found = (FOLDING.get(phone, phone) for phone in plain_arpabet(phones))
    return [phone for phone in found if phone and (silence or phone != SILENCE)]


def edits(said: list[str], heard: list[str]) -> tuple[int, int]:
    """The fewest substitutions, deletions and insertions, and the tokens that were said."""
    counts = jiwer.process_words(" ".join(said), " ".join(heard))
    return counts.substitutions + counts.deletions + counts.insertions, len(said)


def errors(
    said: str, heard: str, normaliser: Normaliser, phones: tuple[str, ...] = ()
) -> dict[str, tuple[int, int]]:
    """Edits and tokens for each error rate, the main one first.

    `phones` is the inventory of a recogniser of phones.
    Spaces are characters. Silence counts only if both the
    reference and the inventory mark it.
    """
    if phones:
        pair = [said.split(), heard.split()]
        if is_arpabet([*pair[0], *phones]):
            silence = all(SILENCE in folded(each) for each in (pair[0], phones))
            pair = [folded(each, silence=silence) for each in pair]
        return {"per": edits(*pair)}
    words = normaliser.pair(said, heard)
    return {"wer": edits(*words), "cer": edits(*map(characters, words))}
