"""Forced alignment of English with pocketsphinx."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from praatio import textgrid

from earspan.errors import EarspanError, UnusableError, extra
from earspan.inputs.audio.recordings import Recording
from earspan.inputs.corpus.alignments import Span
from earspan.inputs.corpus.corpus import load_corpus
from earspan.inputs.corpus.text import words_of
from earspan.progress import progress_bar
from earspan.results.storage import StrPath, as_path, atomic, check_writable

SAMPLE_RATE, FRAME_RATE = 16_000, 100
LONGEST_SECONDS = 120  # memory grows with the square of an utterance's length
WORST_SCORE = -30  # per frame. Right transcripts score -7 to -27, even in noise; wrong ones less
DIGITS = "zero one two three four five six seven eight nine".split()
SPELLINGS = (
    "a=AH,b=B,c=K,d=D,e=EH,f=F,g=G,h=HH,i=IH,j=JH,k=K,l=L,m=M,n=N,o=OW,p=P,q=K,r=R,s=S,t=T,"
    "u=AH,v=V,w=W,x=K S,y=IY,z=Z,ch=CH,sh=SH,th=TH,ph=F,ng=NG,qu=K W,ck=K,ee=IY,ea=IY,oo=UW,"
    "ou=AW,ai=EY,ay=EY,er=ER,ed=D,ly=L IY,ll=L,ss=S,tt=T,nn=N,rr=R,ing=IH NG"
)
SOUNDS = dict(pair.split("=") for pair in SPELLINGS.split(","))


@dataclass(frozen=True)
class Aligned:
    written: list[Path]
    failed: dict[str, str]
    """Recordings that have no TextGrid, and why."""
    guessed: set[str]
    """Words that the dictionary lacks. Their phones are written as one `spn`."""


def align_corpus(
    audio: Any, out: StrPath, *, overwrite: bool = False, progress: bool = True
) -> Aligned:
    """Write a TextGrid of words and phones under `out` for each recording with a transcript."""
    with extra("align"):
        from joblib import Parallel, delayed

        _decoder()
    corpus = load_corpus(audio)
    failed, jobs = dict(corpus.skipped), {}
    for index, recording in enumerate(corpus.recordings):
        if words := words_of(corpus.transcripts[index] or ""):
            path = (as_path(out) / corpus.relative_path(index)).with_suffix(".TextGrid")
            jobs[path] = (recording, words)
        else:
            failed[recording.name] = "no transcript"
    if not jobs:
        raise EarspanError(
            "No recording has a transcript. Put each in a .txt or .lab file of the same name, in "
            "a LibriSpeech .trans.txt, or in a manifest's 'text' column."
        )
    check_writable(jobs, overwrite=overwrite)

    written, guessed = [], set()
    workers = Parallel(n_jobs=-1 if len(jobs) > 4 else 1, return_as="generator")
    outcomes = workers(delayed(_attempt)(*job) for job in jobs.values())
    with progress_bar("Aligning", show=progress) as report:
        for done, (path, outcome) in enumerate(zip(jobs, outcomes, strict=True), 1):
            recording = jobs[path][0]
            if outcome.failure:
                failed[recording.name] = str(outcome.failure)
            else:
                _write(path, recording.seconds, outcome.words, outcome.phones)
                written.append(path)
                guessed |= outcome.guessed
            report(done, len(jobs))
    return Aligned(written, failed, guessed)


@cache
def _decoder() -> Any:
    from pocketsphinx import Decoder

    return Decoder(lm=None, samprate=SAMPLE_RATE, bestpath=False, loglevel="FATAL")


class _Outcome(NamedTuple):
    words: Sequence[Span] = ()
    phones: Sequence[Span] = ()
    guessed: frozenset[str] = frozenset()
    failure: UnusableError | None = None


def _attempt(recording: Recording, words: list[str]) -> _Outcome:
    """An error that left a worker would end all the others' work, so it is carried back."""
    try:
        return _align(recording, words)
    except UnusableError as error:
        return _Outcome(failure=error)


def _align(recording: Recording, words: list[str]) -> _Outcome:
    if recording.seconds > LONGEST_SECONDS:
        raise UnusableError(f"longer than {LONGEST_SECONDS} s: cut it into utterances")
    samples = recording.decode(SAMPLE_RATE)
    if not samples.any():
        raise UnusableError("silent")
    data = (samples / np.abs(samples).max() * 30_000).astype("<i2").tobytes()

    decoder = _decoder()
    guessed = {word for word in words if decoder.lookup_word(word) is None}
    for word in guessed:  # under another name, so that it is still known to be a guess next time
        if decoder.lookup_word(f"?{word}") is None:
            decoder.add_word(f"?{word}", guess_phones(word), update=False)

    def decode() -> None:
        decoder.reinit_feat()  # or the noise estimate would carry over from the last recording
        decoder.start_utt()
        decoder.process_raw(data, full_utt=True)
        decoder.end_utt()

    def span(entry: Any, label: str) -> Span:
        return Span(entry.start / FRAME_RATE, (entry.start + entry.duration) / FRAME_RATE, label)

    spoken, phones, score, frames = [], [], 0, 0
    try:
        decoder.set_align_text(" ".join(f"?{w}" if w in guessed else w for w in words))
        decode()
        decoder.set_alignment()
        decode()
        for entry in decoder.get_alignment():
            score, frames = score + entry.score, frames + entry.duration
            if entry.name[0] not in "<[":
                spoken.append(span(entry, re.sub(r"^\?|\(\d+\)$", "", entry.name)))
                guess = entry.name[0] == "?"
                phones += [span(entry, "spn")] if guess else [span(p, p.name) for p in entry]
    except RuntimeError:
        _decoder.cache_clear()  # it may be left in the middle of an utterance
    if [word.label for word in spoken] != words or score < WORST_SCORE * frames:
        raise UnusableError("the transcript does not fit the audio")
    return _Outcome(spoken, phones, frozenset(guessed))


def guess_phones(word: str) -> str:
    """A rough pronunciation, from the longest dictionary words and spellings that make it up."""
    spelled = re.sub(r"[0-9]", lambda digit: DIGITS[int(digit[0])], word)
    rest, phones = re.sub("[^a-z]", "", unicodedata.normalize("NFKD", spelled)), []
    while rest:
        for end in range(len(rest), 0, -1):
            # Short dictionary entries are mostly initials, which are spelled out.
            if known := _decoder().lookup_word(rest[:end]) if end > 3 else SOUNDS.get(rest[:end]):
                phones.append(known)
                rest = rest[end:]
                break
    return " ".join(phones) or "AH"


def _write(path: Path, seconds: float, words: Sequence[Span], phones: Sequence[Span]) -> None:
    grid = textgrid.Textgrid(0, seconds)
    for name, spans in [("words", words), ("phones", phones)]:
        entries: Any = [(start, min(end, seconds), label) for start, end, label in spans]
        grid.addTier(textgrid.IntervalTier(name, entries, 0, seconds))
    with atomic(path) as (draft,):
        grid.save(str(draft), "long_textgrid", includeBlankSpaces=True)
