"""Corpora, alignments, syllables and word-centred segments."""

import functools
import hashlib
import tarfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pooch
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from known import RATE, boxcar_window, boxcars, measure, median_window, position_code, white_noise
from praatio import textgrid

import earspan
from earspan import EarspanError, WordSelection
from earspan.analyses.windows.design import Design
from earspan.analyses.windows.rounds import plan_rounds
from earspan.analyses.windows.stimuli import Stimuli
from earspan.inputs.audio.pool import Pool, choose_pieces
from earspan.inputs.corpus import download
from earspan.inputs.corpus.alignments import Alignment, Span, read_ctm, read_textgrid
from earspan.inputs.corpus.syllables import CONSONANTS, NUCLEI, syllabify
from earspan.inputs.corpus.words import select_words


def write(path, content=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if content is None:
        soundfile.write(path, white_noise(1, 16_000) / 10, 16_000, **options)
    else:
        path.write_bytes(content.encode(**options))


@pytest.mark.parametrize(
    ("name", "words", "phones", "first"),
    [
        ("mfa/cold_corpus", 64, 215, (1.24, 1.67, "uh")),
        ("mfa/mfa_michael", 3, 18, (0, 0.55, "montreal")),
        ("polyglotdb/maus_test", 3, 18, (0, 0.536, "aspirin")),
        ("polyglotdb/mfa_test", 3, 18, (0, 0.536, "aspirin")),
        ("polyglotdb/mfa_test_phones_speaker1_speaker2_yes", 6, 36, (0, 0.536, "aspirin")),
        ("polyglotdb/phone_word", 1, 2, (0.25, 0.75, "a")),
        ("praatio/bobby_phones_elan", 0, 13, (0.065, 0.084, "B")),
        ("praatio/bobby_words", 4, 0, (0.065, 0.412, "bobby")),
        ("praatio/bobby_words_with_newlines", 4, 0, (0.065, 0.412, "bobby")),
        ("praatio/mary", 4, 14, (0.315, 0.676, "mary")),
        ("praatio/mary_longfile", 4, 14, (0.315, 0.676, "mary")),
    ],
)
def test_textgrid_samples(data, name, words, phones, first):
    found = Alignment.of(read_textgrid(data / "formats" / f"{name}.TextGrid"))
    assert (len(found.words), len(found.phones)) == (words, phones)
    assert (found.words or found.phones)[0][:3] == pytest.approx(first, abs=0.001)
    assert sum(len(word.phones) for word in found.words) == (phones if words else 0)


@pytest.mark.parametrize("name", ["michaelandsickmichael", "vietnamese"])
def test_a_textgrid_of_utterances_says_what_it_lacks(data, name):
    with pytest.raises(EarspanError, match="no interval tier of words or phones"):
        read_textgrid(data / "formats" / "mfa" / f"{name}.TextGrid")


def test_other_tiers_about_words_are_not_words(tmp_path):
    grid = textgrid.Textgrid()
    for name in ["words", "word_pos", "content words", "phone class"]:
        grid.addTier(textgrid.IntervalTier(name, [(0, 1, name)], 0, 1))
    grid.save(str(tmp_path / "a.TextGrid"), "long_textgrid", includeBlankSpaces=True)
    assert read_textgrid(tmp_path / "a.TextGrid") == {("words", ""): [(0, 1, "words")]}


def test_the_ctm_sample(data):
    words = Alignment.of(read_ctm(data / "formats/lhotse/supervision.ctm")["recording-1"]).words
    assert [word.label for word in words] == ["transcript", "of", "the", "first", "segment"]
    assert words[-1][:2] == pytest.approx((0.3, 0.4))


def test_timit_keeps_apart_speakers_who_say_the_same_sentence(tmp_path):
    for speaker, end in [("FCJF0", 8000), ("MDAB0", 9600), ("MNONE", None)]:
        stem = tmp_path / "TRAIN" / "DR1" / speaker / "SA1"
        write(stem.with_suffix(".WAV"), format="NIST")
        write(stem.with_suffix(".TXT"), "0 16000 Dark suit.\n")
        if end:
            write(stem.with_suffix(".WRD"), f"1600 {end} dark\n")
            phones = f"0 1600 h#\n1600 2000 dcl\n2000 3200 d\n3200 6400 aa\n6400 {end} kcl\n"
            write(stem.with_suffix(".PHN"), phones)
    corpus = earspan.load_corpus(tmp_path)
    assert corpus.transcripts == ["Dark suit."] * 3
    one, two, none = corpus.alignments
    assert (one.words[0].end, two.words[0].end, none) == (0.5, 0.6, None)
    with pytest.raises(EarspanError, match="named like a recording"):
        earspan.measure_durations(tmp_path / "TRAIN/DR1/MNONE/SA1.WAV", alignments=tmp_path)
    assert one.words[0].phones == ((0.1, 0.2, "d"), (0.2, 0.4, "aa"), (0.4, 0.5, "k"))


def test_librispeech_with_alignments_in_a_parallel_tree(data):
    corpus = earspan.load_corpus(
        data / "librispeech" / "train-clean-100", alignments=data / "alignments"
    )
    assert corpus.transcripts[1].startswith("WE WERE FACE TO FACE")
    assert [word.label for word in corpus.alignments[1].words[:3]] == ["we", "were", "face"]
    assert len(corpus) == 202
    assert None not in corpus.transcripts + corpus.alignments


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('audio,text\nsub/é.wav,"Café, please"\n', "utf-8"),
        ("My corpus\r\n\r\nText;File Name;\r\nCafé, please;sub\\é.wav;\r\n;;\r\n", "cp1252"),
        ("path\tsentence\nsub/é.wav\tCafé, please\n", "utf-16"),
        ('WAV_FILENAME, transcript\n sub/é.wav , "Café, please"', "utf-8-sig"),
    ],
)
def test_a_manifest_as_people_save_it(tmp_path, text, encoding):
    write(tmp_path / "sub" / "é.wav")
    write(tmp_path / "list.CSV", text, encoding=encoding)
    assert earspan.load_corpus(tmp_path / "list.CSV").transcripts == ["Café, please"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.csv", "audio,text\na.wav,one, two\n", "line 2, has more cells"),
        ("m.csv", 'audio,text\na.wav,"Well\na.wav,then\n', "left open"),
        ("m.csv", "audio\nb.wav\n", "does not exist"),
        ("m.csv", "speaker\na.wav\n", "no column of recordings"),
        ("m.csv", "audio,start\na.wav,100\n", "must be in seconds"),
        ("a.ctm", "a 1 0.1 word\n", "line 1, is not"),
        ("a.ctm", "a 1 x 0.1 word\n", "where a number should be"),
        ("a.ctm", "a 1 5 0.1 word\n", "do not belong together"),
        ("a.ctm", "b 1 0 0.1 word\n", "is named like a recording"),
        ("a.TextGrid", "hello", "not a TextGrid"),
    ],
)
def test_faults_in_manifests_and_alignments_are_named(tmp_path, name, text, message):
    write(tmp_path / "a.wav")
    write(tmp_path / name, text)
    with pytest.raises(EarspanError, match=message):
        _ = earspan.load_corpus(tmp_path / name if name == "m.csv" else tmp_path).alignments


def syllables(labels):
    phones = [Span(index, index + 1, label) for index, label in enumerate(labels)]
    return [" ".join(phone.label for phone in each) for each in syllabify(phones)]


@pytest.mark.parametrize(
    "word",
    [
        "B IH0.F AO1 R",
        "EH1 K.S T R AH0",
        "S IH1 NG.ER0",
        "AE1 T.L AH0 S",
        "K EY1.AA0 S",
        "b aa.t el",
    ],
)
def test_onsets_are_maximal(word):
    assert syllables(word.replace(".", " ").split()) == word.split(".")


@given(st.lists(st.sampled_from(sorted(NUCLEI | CONSONANTS))))
def test_syllables_hold_every_phone_and_one_vowel_each(labels):
    found = [each.split() for each in syllables(labels)]
    assert [len([p for p in each if p in NUCLEI]) for each in found] == [1] * sum(
        map(NUCLEI.__contains__, labels)
    )
    assert not found or [phone for each in found for phone in each] == labels


def test_durations_of_a_planted_corpus(tmp_path):
    write(tmp_path / "audio" / "a.wav")
    write(tmp_path / "ctm" / "words.ctm", "a 1 0,0 0,3 BEFORE\na 1 0.3 0.1 <eps>\na 1 0.4 0.2 I\n")
    phones = [(0, "B_B"), (0.05, "IH0_I"), (0.1, "F_I"), (0.2, "AO1_I"), (0.25, "R_E")]
    lines = [f"a 1 {start} 0.05 {label}" for start, label in phones] + ["a 1 0.4 0.2 AY1_S"]
    write(tmp_path / "ctm" / "phones.ctm", "\n".join(lines))
    result = earspan.measure_durations(tmp_path / "audio", alignments=tmp_path / "ctm")
    assert {name: list(ms) for name, ms in result.groups().items()} == {
        "phones": [50] * 5 + [200],
        "syllables": [100, 200, 200],
        "syllables of several phones": [100, 200],
        "words": [300, 200],
        "words of several syllables": [300],
    }
    result.save(tmp_path / "run")
    loaded = earspan.load_result(tmp_path / "run")
    pd.testing.assert_frame_equal(loaded.to_dataframe(), result.to_dataframe())
    earspan.write_report(loaded, tmp_path / "report.html")


@pytest.fixture(scope="module")
def spoken(tmp_path_factory):
    """A word every second: 1000 'vary' of 100 to 400 ms, 500 'same' of 200, and 300 rare words."""
    folder = tmp_path_factory.mktemp("spoken")
    soundfile.write(folder / "a.wav", white_noise(1810) / 10, RATE)
    words = [("vary", length) for length in np.linspace(0.1, 0.4, 1000)] + [("same", 0.2)] * 500
    words += [(f"rare{index}", 0.3) for index in range(300)]
    lines = [f"a 1 {5 + i - length / 2} {length} {word}" for i, (word, length) in enumerate(words)]
    write(folder / "words.ctm", "\n".join(lines))
    return folder


def test_words_are_chosen_by_the_papers_thresholds(spoken):
    def chosen(**options):
        corpus = earspan.load_corpus(spoken)
        moments = select_words(corpus, WordSelection(**options), room=1, needed=48, seed=0)
        return sorted(round(seconds) - 5 for _, seconds in moments)

    assert chosen(per_word=1000) == list(range(400, 600))
    assert len(set(chosen()) & set(range(400, 600))) == len(chosen()) == 100
    assert chosen(kind="infrequent") == list(range(1500, 1800))
    with pytest.raises(EarspanError, match=r"min_variability=1.8 \(now 5\) would give 100"):
        chosen(min_variability=5)


@pytest.mark.parametrize(("slots", "excerpt"), [(False, None), (True, None), (True, 0)])
def test_each_word_is_at_the_centre_of_one_segment(slots, excerpt):
    clock = earspan.load_corpus(
        np.arange(500_000.0), sample_rate=RATE
    ).recordings  # each sample tells its own time
    pool = Pool(clock, choose_pieces(clock, 1e9, 0), sample_rate=RATE, normalize=False)
    words = pool.locate([(0, 10 + 0.5 * index) for index in range(144)], 3000)
    design = Design(RATE, 20, 16_000, 20, 51, slots, excerpt, 20, most_segments=len(words))
    heard = []
    for round_ in plan_rounds(design, 140, 0, 1000):
        blocks, layout = Stimuli(design, pool, 0, words).build(round_)
        first = blocks[:, design.kept.start * 20 : design.kept.stop * 20].reshape(2, -1)[0]
        heard += list(first[layout.onsets[0] + 70])
        if excerpt is not None:
            around = first[layout.onsets[0, :, None] + np.arange(-990, 1130)]
            assert (np.diff(around) == 1).all()
    assert sorted(heard) == list(range(10_000, 82_000, 500))


@pytest.mark.parametrize("context", ["random", "natural"])
def test_word_centred_windows_stop_when_the_words_run_out(spoken, context):
    result = measure(boxcars(units=64), spoken, words="infrequent", precision=0.01, context=context)
    assert result.dataset.segments.max() == result.dataset.word_tokens == 300
    assert median_window(result) == pytest.approx(boxcar_window(0.2), rel=0.04)


@pytest.mark.parametrize("context", ["random", "natural"])
def test_few_words_are_not_spread_over_too_many_phases(spoken, context):
    coarse = boxcars(0.25, hop=80, units=64)
    options = {"words": "infrequent", "precision": 0.1, "durations": None, "context": context}
    result = measure(lambda x: position_code(coarse(x)), spoken, **options)
    assert result.summary().median_ms.item() == pytest.approx(boxcar_window(0.25), rel=0.05)


def test_a_download_is_checked_and_appears_whole(tmp_path, monkeypatch):
    write(tmp_path / "LibriSpeech" / "dev-clean" / "1" / "2" / "1-2-0000.flac")
    with tarfile.open(tmp_path / "dev-clean.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "LibriSpeech", "LibriSpeech")
    level = pooch.get_logger().level
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        get = functools.partial(earspan.download_librispeech, folder=tmp_path / "out", site=site)
        for split, message in [("dev-clean", "MD5"), ("dev-other", "404"), ("dev", "no split")]:
            with pytest.raises(EarspanError, match=message):
                get(split)
        assert not list((tmp_path / "out" / "LibriSpeech").iterdir())
        checksum = hashlib.md5((tmp_path / "dev-clean.tar.gz").read_bytes()).hexdigest()
        monkeypatch.setitem(download.MD5, "dev-clean", checksum)
        folder = get("dev-clean")
        server.shutdown()
    assert len(earspan.load_corpus(folder)) == 1
    assert get("dev-clean") == folder
    assert pooch.get_logger().level == level
