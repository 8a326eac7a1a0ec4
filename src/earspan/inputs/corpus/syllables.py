"""English syllables from ARPAbet phones, by the maximal onset principle."""

from collections.abc import Sequence
from itertools import pairwise

from earspan.inputs.corpus.alignments import Span

NUCLEI = {*"AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW".split()}
NUCLEI |= {*"AX AX-H AXR IX UX EL EM EN ENG".split()}  # TIMIT's
CONSONANTS = {*"B CH D DH F G HH JH K L M N NG P R S SH T TH V W Y Z ZH".split()}
CONSONANTS |= {"DX", "HV", "NX", "Q"}  # TIMIT's
CLUSTERS = (
    "P-R T-R K-R B-R D-R G-R F-R TH-R SH-R P-L K-L B-L G-L F-L S-L T-W K-W D-W G-W S-W TH-W "
    "S-P S-T S-K S-F S-M S-N P-Y K-Y B-Y G-Y F-Y V-Y M-Y HH-Y S-P-R S-T-R S-K-R S-P-L S-K-L "
    "S-K-W S-P-Y S-K-Y"
)
ONSETS = frozenset({"", *(CONSONANTS - {"NG"}), *CLUSTERS.split()})


def syllabify(phones: Sequence[Span]) -> list[Sequence[Span]]:
    """A word's phones by syllable, or nothing if they are not ARPAbet or hold no vowel.

    Between two vowels, the second takes as many consonants as can begin an English word.
    """
    labels = [phone.label.upper().rstrip("012") for phone in phones]
    nuclei = [index for index, label in enumerate(labels) if label in NUCLEI]
    if not nuclei or not set(labels) <= NUCLEI | CONSONANTS:
        return []
    starts = [
        next(i for i in range(before + 1, after + 1) if "-".join(labels[i:after]) in ONSETS)
        for before, after in pairwise(nuclei)
    ]
    return [phones[start:stop] for start, stop in pairwise([0, *starts, len(phones)])]
