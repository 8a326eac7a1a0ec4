"""Corpora as they are shipped: each layout must give the same sounds with the same words."""

import gzip
import io
import json

import datasets
import numpy as np
import pandas as pd
import pytest
import soundfile
from known import white_noise

import earspan
from earspan import EarspanError
from earspan.inputs.corpus.text import read_text
from earspan.inputs.corpus.textgrids import read_tiers

SOUND = (white_noise(9, 16_000) * 3000).astype("int16")
SPANS = [(0.5, 2.0), (3.25, 5.0), (6.0, 8.5)]
TEXTS = ['"Well, she said', "11\u00d715, I think", 'the end."']
CLIPS = [SOUND[int(16_000 * start) : int(16_000 * end)] for start, end in SPANS]
ROWS = [(f"u{n}", *span, text) for n, (span, text) in enumerate(zip(SPANS, TEXTS, strict=True))]


def put(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = "".join(f"{x if isinstance(x, str) else json.dumps(x)}\n" for x in lines).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return path


def clips(folder):
    folder.mkdir(parents=True)
    for (name, *_), clip in zip(ROWS, CLIPS, strict=True):
        soundfile.write(folder / f"{name}.wav", clip, 16_000)


def common_voice(root):
    clips(root / "cv" / "clips")
    rows = [f"x\t{name}.wav\t{text}\t2" for name, _, _, text in ROWS]
    return put(root / "cv" / "test.tsv", ["client_id\tpath\tsentence\tup_votes", *rows])


def audiofolder(root):
    clips(root / "set" / "train")
    names = [f"{name}.wav" for name, *_ in ROWS]
    table = pd.DataFrame({"file_name": names, "transcription": TEXTS})
    table.to_csv(root / "set" / "train" / "metadata.csv", index=False)
    return root / "set"


def kaldi(root, source="talk.flac"):
    put(root / "data" / "test" / "wav.scp", [f"talk {source}"])
    put(root / "data" / "test" / "segments", [f"{n} talk {a} {b}" for n, a, b, _ in ROWS])
    return put(root / "data" / "test" / "text", [f"{n} {text}" for n, *_, text in ROWS]).parent


def nemo(root):
    rows = [
        {"audio_filepath": "talk.flac", "offset": a, "duration": b - a, "text": text}
        for _, a, b, text in ROWS
    ]
    return put(root / "manifest.json", rows)


def table(root):
    rows = [("talk.flac", a, b - a, text) for _, a, b, text in ROWS]
    pd.DataFrame(rows, columns=["file", "onset", "duration", "text"]).to_csv(root / "a.csv")
    return root / "a.csv"


STEREO = {"id": "talk", "sources": [{"type": "file", "channels": [0, 1], "source": "two.wav"}]}
SUPERVISIONS = [
    {"recording_id": "talk", "start": a, "duration": b - a, "channel": 1, "text": text}
    for _, a, b, text in ROWS
]


def lhotse(root):
    put(root / "lists" / "x_supervisions_test.jsonl.gz", SUPERVISIONS)
    return put(root / "lists" / "x_recordings_test.jsonl.gz", [STEREO])


def lhotse_cuts(root):
    cuts = [
        {key: each[key] for key in ("start", "duration", "channel")}
        | {"recording": STEREO, "supervisions": [each | {"start": 0}]}
        for each in SUPERVISIONS
    ]
    return put(root / "cuts.jsonl.gz", cuts)


def embedded():
    files = [io.BytesIO() for _ in CLIPS]
    for file, clip in zip(files, CLIPS, strict=True):
        soundfile.write(file, clip, 16_000, format="FLAC")
    sounds = [{"bytes": file.getvalue(), "path": "a.flac"} for file in files]
    return {"file": ["gone.flac"] * 3, "audio": sounds, "text": TEXTS, "begin_time": [50, 60, 70]}


def parquet(root):
    (root / "shards").mkdir()
    pd.DataFrame(embedded())[:2].to_parquet(root / "shards" / "0.parquet")
    pd.DataFrame(embedded())[2:].to_parquet(root / "shards" / "1.parquet")
    return root / "shards"


def dataset(root):
    backwards = datasets.Dataset.from_dict({name: x[::-1] for name, x in embedded().items()})
    return backwards.cast_column("audio", datasets.Audio()).select([2, 1, 0])


@pytest.fixture
def root(tmp_path):
    soundfile.write(tmp_path / "talk.flac", SOUND, 16_000)
    soundfile.write(tmp_path / "two.wav", np.stack([SOUND[::-1], SOUND], 1), 16_000)
    (tmp_path / "talk.txt").write_text("the words of the whole file")
    return tmp_path


@pytest.mark.parametrize(
    "layout",
    [
        *(common_voice, audiofolder, kaldi, nemo, table, lhotse, lhotse_cuts, parquet, dataset),
        lambda root: common_voice(root).parent,
        lambda root: lhotse(root).parent,
        lambda root: kaldi(root, "flac -c -d -s talk.flac |"),
    ],
)
def test_every_layout_gives_the_same_sounds_and_words(layout, root):
    corpus = earspan.load_corpus(layout(root))
    assert corpus.transcripts == TEXTS
    for recording, clip in zip(corpus.recordings, CLIPS, strict=True):
        np.testing.assert_array_equal(recording.read() * 2**15, clip)
    assert len({corpus.label(index) for index in range(3)}) == 3


def test_a_command_is_never_run(root):
    with pytest.raises(EarspanError, match="never runs"):
        earspan.load_corpus(kaldi(root, f"touch {root}/ran |"))
    assert not (root / "ran").exists()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["file,start,stop", "talk.flac,8000,32000"], "must be in seconds"),
        (["file,start_ms", "talk.flac,500"], "not in seconds"),
        (["file,onset,duration_ms", "talk.flac,1,500"], "not in seconds"),
        (["file,start,end", "talk.flac,2,1"], "a span from 2 to 1"),
    ],
)
def test_a_span_that_cannot_be_meant_is_refused(lines, message, root):
    with pytest.raises(EarspanError, match=message):
        earspan.load_corpus(put(root / "a.csv", lines))


@pytest.mark.parametrize("columns", ["onset,offset", "tmin,tmax", "start (s),stop (s)"])
def test_a_span_may_go_by_other_names(columns, root):
    (recording,) = earspan.load_corpus(
        put(root / "a.csv", [f"file,{columns}", "talk.flac,1,3"])
    ).recordings
    assert (recording.start, recording.seconds) == (16_000, 2)


def test_a_table_beside_the_audio_may_name_lost_files_and_times_in_their_sources(root):
    clips(root / "set")
    put(
        root / "set" / "metadata.csv",
        ["file_name,text,start,end", "gone.wav,a,0,1", "u0.wav,b,50,52"],
    )
    corpus = earspan.load_corpus(root / "set")
    assert (corpus.transcripts, corpus.recordings[0].seconds) == (["b", None, None], 1.5)


def test_a_span_has_its_part_of_the_alignment_and_not_the_whole_files_words(root):
    put(root / "talk.ctm", ["talk 1 1.0 0.5 first", "talk 1 3.5 0.25 second"])
    corpus = earspan.load_corpus(put(root / "a.csv", ["file,start,end", "talk.flac,0:03,0:05"]))
    assert corpus.transcripts == [None]
    assert [word[:3] for word in corpus.alignments[0].words] == [(0.5, 0.75, "second")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["11\u00d715", "5\u00b0", "na\u00efve caf\u00e9 au lait"])
def test_text_is_read_in_its_own_encoding(text, encoding, tmp_path):
    (tmp_path / "a.txt").write_text(text, encoding)
    assert read_text(tmp_path / "a.txt") == text


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("0.5\t0.9\tgood\n0.9\t1.4\tmorning\n", "good morning"),
        ("0 100000 sil\n100000 900000 good\n", "good"),
        ("0 100000 g\n100000 200000 uh\n200000 300000 d\n", None),
        ("0 46797 She had your dark suit.", "She had your dark suit."),
        ("separator ;\n#\n0.12 125 hello\n0.5 125 world\n", "hello world"),
        ("0 900000 hello -123.4\n900000 1900000 world -55.1\n", "hello world"),
        ("3.5 4 million", "3.5 4 million"),
        ("10 20 or 30 people", "10 20 or 30 people"),
    ],
)
def test_a_label_file_with_times_is_not_prose(text, said, root):
    (root / "two.lab").write_text(text)
    assert earspan.load_corpus(root / "two.wav").transcripts == [said]


def test_a_textgrids_numbers_and_quotes_are_read_in_every_form(tmp_path):
    head = 'File type = "ooTextFile"\nObject class = "TextGrid"\n-1\n2\n<exists>\n1'
    rows = '-1e-17\n6.25E-05\n"say ""7"" [1]"\n6.25e-5\n1.5e+0\n"IntervalTier" ! 3'
    file = put(tmp_path / "a.TextGrid", [head, '"IntervalTier"\n"words"\n-1\n2\n2', rows])
    intervals = [(-1e-17, 6.25e-5, 'say "7" [1]'), (6.25e-5, 1.5, "IntervalTier")]
    assert read_tiers(file) == [("words", intervals)]
