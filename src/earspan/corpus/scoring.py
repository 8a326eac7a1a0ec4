"""Counting a recogniser's errors."""

import jiwer

from earspan.corpus.text import words_of

SILENCE = "sil"
FOLDING = {
    **{"ao": "aa", "ax": "ah", "ax-h": "ah", "axr": "er", "hv": "hh", "ix": "ih", "el": "l"},
    **{"em": "m", "en": "n", "nx": "n", "eng": "ng", "zh": "sh", "ux": "uw", "q": ""},
    **dict.fromkeys("bcl dcl gcl pcl tcl kcl h# pau epi".split(), SILENCE),
}


def folded(phones: str, *, silence: bool = True) -> list[str]:
    """TIMIT's 61 phones as 39, after Lee and Hon (1989). Other phones stay as they are."""
    found = (FOLDING.get(phone, phone) for phone in phones.split())
    return [phone for phone in found if phone and (silence or phone != SILENCE)]


def edits(said: list[str], heard: list[str]) -> tuple[int, int]:
    """The fewest substitutions, deletions and insertions, and the tokens that were said."""
    counts = jiwer.process_words(" ".join(said), " ".join(heard))
    return counts.substitutions + counts.deletions + counts.insertions, len(said)


def errors(said: str, heard: str, phones: tuple[str, ...] = ()) -> dict[str, tuple[int, int]]:
    """Edits and tokens for each rate, the main one first. `phones` is a recogniser's inventory.

    Case and punctuation do not count, and spaces are characters. Silence counts only if both the
    reference and the inventory mark it.
    """
    if phones:
        silence = all(SILENCE in folded(each) for each in (said, " ".join(phones)))
        return {"per": edits(folded(said, silence=silence), folded(heard, silence=silence))}
    words = words_of(said), words_of(heard)
    return {"wer": edits(*words), "cer": edits(*(list("|".join(each)) for each in words))}
