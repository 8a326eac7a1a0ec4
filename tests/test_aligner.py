"""pocketsphinx's word boundaries against the Montreal Forced Aligner's."""

import shutil

import numpy as np
import pytest

import earspan
from earspan import EarspanError

CHAPTER = "librispeech/train-clean-100/4088/158077"


def test_word_boundaries_agree_with_the_reference(data, tmp_path):
    files = sorted((data / "librispeech" / "train-clean-100").rglob("*.flac"))[::12]
    assert not earspan.align_corpus(files, tmp_path, progress=False).failed
    ours, theirs = (
        earspan.load_corpus(files, alignments=folder).alignments
        for folder in (tmp_path, data / "alignments")
    )
    errors = [
        np.abs(np.subtract([w[:2] for w in one.words], [w[:2] for w in other.words])).ravel()
        for one, other in zip(ours, theirs, strict=True)
        if len(one.words) == len(other.words)
    ]
    assert len(errors) >= 10
    assert np.median(np.concatenate(errors)) <= 0.015
    assert (np.concatenate(errors).round(3) <= 0.05).mean() >= 0.9


def test_unknown_words_and_wrong_transcripts_do_not_stop_the_rest(data, tmp_path):
    file = data / CHAPTER / "4088-158077-0001.flac"
    (text,) = earspan.load_corpus(file).transcripts
    for name, transcript in [
        ("a", "hippopotamus " * 200),
        ("c", "the quick brown fox jumps over the lazy dog"),
        ("b", text.replace("FACE", "Fayce,", 1)),
    ]:
        shutil.copy(file, tmp_path / f"{name}.flac")
        (tmp_path / f"{name}.txt").write_text(transcript)
    aligned = earspan.align_corpus(tmp_path, tmp_path, progress=False)
    assert list(aligned.failed.values()) == ["the transcript does not fit the audio"] * 2
    assert "fayce" in aligned.guessed
    word = earspan.load_corpus(tmp_path).alignments[1].words[2]
    assert word[:3] == pytest.approx((0.53, 0.88, "fayce"), abs=0.05)
    with pytest.raises(EarspanError, match="already exists"):
        earspan.align_corpus(tmp_path, tmp_path)
