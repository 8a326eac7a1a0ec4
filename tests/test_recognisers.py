"""The papers' architectures, their training, their checkpoints and their scores."""

import dataclasses
import enum
import logging
import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf
from safetensors.torch import load_file
from simulated_gpu import simulated_gpu
from torch import nn

import earspan
from earspan import EarspanError
from earspan.inputs.audio.recordings import Recording
from earspan.inputs.corpus.normalising import Normaliser
from earspan.inputs.corpus.references import read_dictionary, references
from earspan.inputs.corpus.scoring import errors, folded
from earspan.models.architectures.blueprint import Blueprint
from earspan.models.architectures.building import FAMILIES, build, padded
from earspan.training import loop
from earspan.training.augmentation import augmented
from earspan.training.data import Utterances
from earspan.training.presets import PRESETS

RATE = 16_000
TIMIT = (
    "aa ae ah ao aw ax ax-h axr ay b bcl ch d dcl dh dx eh el em en eng epi er ey f g gcl h# hh hv "
    "ih ix iy jh k kcl l m n ng nx ow oy p pau pcl q r s sh t tcl th uh uw ux v w y z zh"
)
SAID = ["abc", "cab", "bca", "acba"]

VERBATIM = Normaliser(english=False)


def tones(text):
    """A tone of 80 ms for each letter."""
    time = np.arange(1280) / RATE
    parts = [0.2 * np.sin(2 * np.pi * 700 * (ord(char) - 96) * time) for char in text]
    return np.pad(np.concatenate(parts), 320).astype(np.float32)


@pytest.fixture(scope="module")
def timit(tmp_path_factory):
    """A tree like TIMIT's, in which each letter is a word of one phone."""
    root = tmp_path_factory.mktemp("TIMIT")
    for index, text in enumerate(SAID):
        stem, samples = root / "TRAIN" / "DR1" / f"FABC{index}" / "SX1", tones(text)
        stem.parent.mkdir(parents=True)
        soundfile.write(stem.with_suffix(".WAV"), samples, RATE, "PCM_16", format="NIST")
        stem.with_suffix(".TXT").write_text(f"0 {len(samples)} {text}.\n")
        phones = ["h#", *({"a": "ao", "b": "ix", "c": "q"}[char] for char in text), "h#"]
        lines = [f"{100 * n} {100 * n + 100} {phone}" for n, phone in enumerate(phones)]
        stem.with_suffix(".PHN").write_text("\n".join(lines))
    return root


def small(family):
    labels = ("", "a", "b", "c")
    return build(Blueprint(family, 32, labels=labels, attention_units=16, channels=4), 0)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_architecture_overfits_and_hears_the_same_in_a_padded_batch(family):
    network, audio = small(family), [torch.from_numpy(tones(text)) for text in SAID]
    wanted = [[ord(char) - 96 for char in text] for text in SAID]
    labels = padded(list(map(torch.tensor, wanted)))[0]
    optimizer = torch.optim.Adam(network.parameters(), 0.005)
    for _ in range(150):
        optimizer.zero_grad()
        network.loss(*padded(audio), labels).backward()
        optimizer.step()
    with torch.no_grad():
        assert network.eval().recognise(*padded(audio)) == wanted
        audio = [torch.randn(length) for length in (9000, 3199, 3200, 4477)]
        together = network(*padded(audio))
        for row, samples in zip(together, audio, strict=True):
            alone = network(samples[None])[0]
            torch.testing.assert_close(row[: len(alone)], alone, atol=1e-3, rtol=1e-3)
        assert network.recognise(*padded(audio)) == [
            network.recognise(*padded([x]))[0] for x in audio
        ]


def test_the_papers_deepspeech2_has_its_known_size():
    with torch.device("meta"):
        network = FAMILIES["deepspeech2"](PRESETS["deepspeech2"].blueprint)
    lstms = 2 * 4 * 1024 * (1312 + 4 * 1024 + 5 * 1024 + 5 * 2)
    others = 32 * (41 * 11 + 3) + 32 * (32 * 21 * 11 + 3) + 5 * 2048 + 1024 * 29
    assert sum(each.numel() for each in network.parameters()) == lstms + others


def train(preset, corpus, out, **options):
    return earspan.train(preset, corpus, out, **{"epochs": 3, "progress": False} | options)


def test_an_interrupted_run_resumes_to_the_same_weights(timit, tmp_path, monkeypatch):
    options = {"batch_size": 2, "augment": 0.5, "full_precision": True}
    train("bilstm-small", timit, tmp_path / "whole", **options)
    step = loop.Trainee.training_step

    def interrupted(self, batch, index):
        if (self.current_epoch, index) == (1, 1):
            raise KeyboardInterrupt
        return step(self, batch, index)

    with monkeypatch.context() as patch:
        patch.setattr(loop.Trainee, "training_step", interrupted)
        with pytest.raises(KeyboardInterrupt):
            train("bilstm-small", timit, tmp_path / "cut", **options)
    with pytest.raises(EarspanError, match="has done 1 of its 3 epochs"):
        earspan.load_model(tmp_path / "cut")
    with pytest.raises(EarspanError, match="differs in: seed"):
        train("bilstm-small", timit, tmp_path / "cut", seed=1, **options)
    first = (tmp_path / "cut" / "epoch-0001.safetensors").stat().st_mtime_ns
    train("bilstm-small", timit, tmp_path / "cut", overwrite=True, **options)
    assert (tmp_path / "cut" / "epoch-0001.safetensors").stat().st_mtime_ns == first
    whole, cut = (earspan.list_epochs(tmp_path / name) for name in ("whole", "cut"))
    assert len(cut) == 3
    torch.testing.assert_close(load_file(cut[-1]), load_file(whole[-1]))
    assert pd.read_csv(tmp_path / "cut" / "history.csv").epoch.tolist() == [1, 2, 3]

    with pytest.raises(EarspanError, match="already holds 3 epochs"):
        train("bilstm-small", timit, tmp_path / "cut", epochs=2, **options)
    with pytest.warns(earspan.EarspanWarning, match="already holds"):
        train("bilstm-small", timit, tmp_path / "cut", **options)
    (tmp_path / "cut" / "resume.ckpt").write_bytes(b"cut short")
    with pytest.raises(EarspanError, match="missing or damaged"):
        train("bilstm-small", timit, tmp_path / "cut", epochs=4, **options)
    cut[-1].write_bytes(cut[-1].read_bytes()[:9000])
    with pytest.raises(EarspanError, match="damaged"):
        earspan.load_model(tmp_path / "cut")


def test_training_leaves_the_process_as_it_was(timit, tmp_path, monkeypatch, request):
    def state():
        return {
            "environment": dict(os.environ),
            "disabled": logging.root.manager.disable,
            "levels": [logging.getLogger(name).level for name in ("", *loop.LIGHTNING_LOGGERS)],
            "signals": [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)],
            "torch": (torch.get_num_threads(), torch.are_deterministic_algorithms_enabled()),
            "random": torch.get_rng_state().tolist(),
        }

    limits = []

    def interrupt(self):
        limits.append(os.environ["ONEDNN_PRIMITIVE_CACHE_CAPACITY"])
        raise KeyboardInterrupt

    monkeypatch.delenv("ONEDNN_PRIMITIVE_CACHE_CAPACITY", raising=False)
    request.addfinalizer(lambda: logging.disable(logging.NOTSET))
    logging.disable(logging.DEBUG)
    before = state()
    train("bilstm-small", timit, tmp_path / "whole", epochs=1)
    assert state() == before
    monkeypatch.setattr(loop.Trainee, "prepare_data", interrupt)
    with pytest.raises(KeyboardInterrupt):
        train("bilstm-small", timit, tmp_path / "cut")
    assert state() == before
    assert limits == ["128"]


@pytest.mark.parametrize(
    ("family", "kind", "precision"),
    [
        ("deepspeech2", "cuda", "16-mixed"),
        ("encoder-decoder", "cuda", "16-mixed"),
        ("quartznet", "cuda", "bf16-mixed"),
        ("quartznet", "mps", "32-true"),
    ],
)
def test_lstms_on_a_gpu_get_a_gradient_scaler(family, kind, precision):
    network, device = small(family), torch.device(kind)
    with simulated_gpu(kind):
        assert loop.choose_precision(network, device, full_precision=False) == precision
        assert loop.choose_precision(network, device, full_precision=True) == "32-true"


def run_script(folder, code, *launcher):
    (folder / "script.py").write_text(code)
    command = [sys.executable, *launcher, "script.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done


UNGUARDED = """
import multiprocessing, earspan
from earspan.training import loop
multiprocessing.set_start_method("spawn")
options = dict(epochs=2, batch_size=1, augment=0.5, progress=False)
earspan.train("quartznet-small", {audio!r}, "inline", **options)
loop.reader_threads = lambda *_: 2
earspan.train("quartznet-small", {audio!r}, "ahead", **options)
"""


@pytest.mark.slow
def test_an_unguarded_script_reads_ahead_under_spawn_to_the_same_weights(timit, tmp_path):
    run_script(tmp_path, UNGUARDED.format(audio=str(timit)))
    inline, ahead = (earspan.load_model(tmp_path / name) for name in ("inline", "ahead"))
    assert ahead.checksum() == inline.checksum()


SHARED = """
import earspan
for epochs in (1, 2):
    earspan.train("bilstm-small", "speech", "model", epochs=epochs, batch_size=2, progress=False)
"""


@pytest.mark.slow
def test_two_processes_go_on_and_resume_past_batches_that_cannot_be_read(tmp_path):
    # By length, the second process gets "b" and "d" in every epoch, and so never reads anything.
    (tmp_path / "speech").mkdir()
    for count, name in enumerate("abcd", 2):
        samples = tones("a" * count) * (np.nan if name in "bd" else 1)
        soundfile.write(tmp_path / "speech" / f"{name}.wav", samples, RATE, "FLOAT")
        (tmp_path / "speech" / f"{name}.txt").write_text("a")
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        address = ["--master-addr=127.0.0.1", f"--master-port={spare.getsockname()[1]}"]
    done = run_script(
        tmp_path, SHARED, "-m", "torch.distributed.run", "--nproc-per-node=2", *address
    )
    assert "Left out 2 of the recordings" in done.stderr
    losses = pd.read_csv(tmp_path / "model" / "history.csv").loss
    assert 0 < losses[1] < losses[0]


def test_a_corpus_of_which_nothing_can_be_read_is_an_error(tmp_path):
    soundfile.write(tmp_path / "a.wav", tones("abc") * np.nan, RATE, "FLOAT")
    (tmp_path / "a.txt").write_text("abc")
    with pytest.raises(EarspanError, match=r"No recording could be read.*NaN"):
        train("bilstm-small", tmp_path, tmp_path / "model")


def test_a_trained_folder_is_a_model_whose_epochs_can_be_picked(timit, tmp_path):
    model = train("encoder-decoder-small", timit, tmp_path, epochs=25, augment=0)
    assert model.recogniser.phones == ("ao", "h#", "ix", "q")
    epochs = [tmp_path / "epoch-0000.safetensors", earspan.list_epochs(tmp_path)[-1]]
    scores = earspan.evaluate(epochs, timit, stretch=1.2, progress=False)
    table = scores.to_dataframe()
    assert table.stretch.tolist() == [1, 1.2, 1, 1.2]
    assert table.wer.isna().all()
    assert table.per[2] == 0 < table.per[0]
    assert scores.utterances().per_tokens.max() == 5  # sil aa ih aa sil, without the q
    assert (scores.nearest(0), scores.nearest(1)) == (str(epochs[1]), str(epochs[0]))
    scores.save(tmp_path / "scores")
    earspan.write_report(earspan.load_result(tmp_path / "scores"), tmp_path / "report.html")

    with torch.no_grad():
        (attention,) = model.recogniser.attend(torch.from_numpy(tones("abc")), "h# ao ix q h#")
    assert attention.weights.shape == (1, 5, 8)
    assert (
        earspan.load_model(tmp_path, untrained=True).checksum()
        == earspan.load_model(epochs[0]).checksum()
    )


def test_training_deletes_no_checkpoint_unasked(timit, tmp_path):
    (tmp_path / "epoch-0007.safetensors").write_text("precious")
    with pytest.raises(EarspanError, match="already exists"):
        train("bilstm-small", timit, tmp_path)
    with pytest.raises(EarspanError, match="recogniser of text"):
        train("bilstm-small", timit, tmp_path / "other", dictionary="words.dict")


@pytest.mark.slow
def test_a_recogniser_of_words_has_the_papers_layers(timit, tmp_path):
    layers = earspan.list_layers(
        train("deepspeech2-small", timit, tmp_path, epochs=1, targets="words")
    )
    main = layers[layers.default]
    assert main.layer.tolist() == "conv1 conv2 lstm1 lstm2 lstm3 lstm4 lstm5 softmax".split()
    assert set(main.frame_ms) == {20}
    assert main.units.iloc[-1] == len(SAID) + 1


@given(st.integers(4, 90), st.integers(4, 20), st.integers(1, 4), st.integers(0, 3))
def test_an_epoch_has_every_utterance_once_in_batches_of_like_length(count, size, devices, epoch):
    lengths = np.random.default_rng(0).permutation(np.geomspace(1e3, 1e7, count)).astype(int)
    recordings = [Recording("", None, RATE, length) for length in lengths]
    preset = dataclasses.replace(PRESETS["bilstm"], batch_size=size)
    batches = Utterances(recordings, [], preset, 0).batches(epoch, devices)
    assert sorted(index for batch in batches for index in batch) == list(range(count))
    assert min(map(len, batches)) >= devices
    ranks = lengths.argsort().argsort()
    assert all(np.ptp(ranks[batch]) == len(batch) - 1 for batch in batches)


def test_augmentation_adds_a_tail_a_gap_and_noise_at_the_stated_level():
    click = np.zeros(RATE, np.float32)
    click[4000] = 1
    assert augmented(click, RATE, 0, np.random.default_rng(0)) is click
    for seed in range(5):
        heard = augmented(click, RATE, 1, np.random.default_rng(seed))
        noise = heard[:3000].var() * RATE
        assert 9 < 10 * np.log10(np.square(heard).sum() / noise) < 32
        assert heard[4010:4400].var() > 3 * heard[:3000].var()
        assert np.abs(heard).argmax() == 4000


def test_errors_are_counted_as_by_hand():
    assert errors("The cat sat.", "the, bat sat down", VERBATIM) == {"wer": (2, 3), "cer": (6, 11)}
    assert errors("a b", "", VERBATIM) == {"wer": (2, 2), "cer": (3, 3)}
    assert (len(TIMIT.split()), len(set(folded(TIMIT.split())))) == (61, 39)
    assert errors("h# ao zh q", "pau aa sh", VERBATIM, ("pau", "aa")) == {"per": (0, 3)}
    assert errors("aa sh", "h# ao s", VERBATIM, ("h#", "ao")) == {"per": (1, 2)}
    assert errors("q i zh S", "i sh s", VERBATIM, ("i", "q")) == {
        "per": (3, 4)
    }  # no ARPAbet: no folding


def test_phones_come_from_a_dictionary_as_people_write_it(timit, tmp_path):
    file = tmp_path / "words.dict"
    file.write_text(";;; a comment\r\nABC  EY1 B\r\nabc(2) X\r\ncab\t0.9\t0.1\tK AE1 B # taxi\r\n")
    assert read_dictionary(file)["cab"] == ["K", "AE1", "B"]
    spoken = references(earspan.load_corpus(timit), phones=True, dictionary=file)
    assert spoken.said == {0: "ey b", 1: "k ae b"}
    assert "'bca' is not in the dictionary" in spoken.notes()[0]


def test_a_file_that_is_cut_short_is_not_held_to_its_transcript(tmp_path):
    soundfile.write(tmp_path / "a.wav", tones("abc"), RATE)
    (tmp_path / "a.txt").write_text("abc")
    os.truncate(tmp_path / "a.wav", 3000)
    assert "cut short" in references(earspan.load_corpus(tmp_path), phones=False).notes()[0]


def test_phones_from_alignments_and_from_the_dictionary_agree(data):
    audio = data / "librispeech" / "train-clean-100"
    aligned, spelled = (
        references(earspan.load_corpus(audio, alignments=source), phones=True).said
        for source in (data / "alignments", None)
    )
    wrong, count = np.sum(
        [errors(aligned[i], spelled[i], VERBATIM, ("aa",))["per"] for i in aligned], 0
    )
    assert 0 < wrong / count < 0.06


@pytest.mark.slow
def test_wav2vec2_makes_few_word_errors(data):
    files = sorted((data / "librispeech" / "test-clean").rglob("*.flac"))[::50]
    scores = earspan.evaluate("facebook/wav2vec2-base-960h", files, progress=False).to_dataframe()
    assert scores.cer[0] < scores.wer[0] < 0.06


class Window(enum.Enum):
    hamming = "hamming"
    hann = "hann"


@dataclasses.dataclass
class Spectrogram:
    sample_rate: int = 16000
    window_size: float = 0.02
    window_stride: float = 0.01
    window: Window = Window.hamming


class Trap:
    def __init__(self, call, folder):
        self.call, self.folder = call, folder

    def __reduce__(self):
        return self.call, (str(self.folder),)


def their_checkpoint(file, spectrogram, **more):
    """The keys of deepspeech.pytorch V3, filled from plain torch layers."""
    parts = {
        "conv.seq_module.0": nn.Conv2d(1, 32, (41, 11)),
        "conv.seq_module.1": nn.BatchNorm2d(32),
    }
    parts |= {
        "conv.seq_module.3": nn.Conv2d(32, 32, (21, 11)),
        "conv.seq_module.4": nn.BatchNorm2d(32),
    }
    parts |= {f"rnns.{n}.rnn": nn.LSTM(8 if n else 1312, 8, bidirectional=True) for n in range(5)}
    parts |= {f"rnns.{n}.batch_norm.module": nn.BatchNorm1d(8) for n in range(1, 5)}
    parts |= {"fc.0.module.0": nn.BatchNorm1d(8), "fc.0.module.1": nn.Linear(8, 4, bias=False)}
    weights = {f"{n}.{key}": x for n, part in parts.items() for key, x in part.state_dict().items()}
    settings = {"labels": ["_", "A", "B", " "], "spect_cfg": OmegaConf.structured(spectrogram)}
    torch.save({"state_dict": weights, "hyper_parameters": settings | more}, file)
    return parts


def test_a_deepspeech_pytorch_checkpoint_loads_and_its_pickle_does_not_run(tmp_path):
    file, marker = tmp_path / "v3.ckpt", tmp_path / "ran"
    parts = their_checkpoint(file, Spectrogram(), extra=Trap(os.makedirs, marker))
    with pytest.raises(EarspanError, match="no checkpoint of"):
        earspan.load_model(file)
    parts = their_checkpoint(file, Spectrogram(), extra=Trap(their_marker, marker))
    model, frames = earspan.load_model(file), torch.randn(1, 9, 1312)
    assert not marker.exists()
    assert model.recogniser.ctc.spell([1, 1, 0, 1, 3, 2]) == "aa b"
    expected = sum(parts["rnns.0.rnn"](frames[0])[0].chunk(2, -1))
    torch.testing.assert_close(model.module.lstm1(frames, torch.tensor([9]))[0], expected)

    their_checkpoint(file, Spectrogram(window=Window.hann))
    with pytest.raises(EarspanError, match="hann"):
        earspan.load_model(file)


def their_marker(folder):
    os.mkdir(folder)
