"""Every analysis that takes a model, on simulated CUDA and MPS devices, and on any real GPU."""

from dataclasses import replace
from functools import cache

import pandas as pd
import pytest
import soundfile
import torch
import transformers as hf
from known import RATE, measure, white_noise
from simulated_gpu import simulated_gpu
from test_huggingface import save
from torch import nn

import earspan
from earspan import EarspanError
from earspan.models.architectures.blueprint import Blueprint
from earspan.models.architectures.building import FAMILIES, as_model, build, padded

KINDS = ["cuda", "mps"]
QUIET = {"progress": False}
real_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


class Filters(nn.Module):
    """Random filters of 200 ms. A code for position makes windows keep segments in slots."""

    def __init__(self, *, position=False):
        super().__init__()
        torch.manual_seed(0)
        self.filters, self.position = nn.Conv1d(1, 8, 200, 20, padding=100), position

    def forward(self, samples):
        frames = 30 * self.filters(samples[:, None]).mT
        if self.position:
            frames = frames + torch.arange(frames.shape[1], device=samples.device).sin()[:, None]
        return frames


class Tokenizer(list):
    """A token for each character, in place of the files that a model on the hub has."""

    bos_token = eos_token = unk_token = None
    all_special_ids = ()

    def encode(self, text, **_):
        return [ord(char) for char in text]

    def decode(self, tokens, **_):
        return " ".join(chr(97 + token % 26) for token in tokens)

    def get_vocab(self):
        return dict.fromkeys(["<|notimestamps|>", "<|en|>", "<|transcribe|>"], 3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds `speech`, and a tiny Hugging Face model of each kind under its class's name."""
    root = tmp_path_factory.mktemp("devices")
    (root / "speech").mkdir()
    for index in range(12):
        samples = white_noise(1.5 + index / 20, 16_000, index) / 20
        soundfile.write(root / "speech" / f"{index}.wav", samples, 16_000)
        (root / "speech" / f"{index}.txt").write_text("ab ba " * 4)
    (root / "words.dict").write_text("ab AA B\nba B AA\n")
    for name in ("Wav2Vec2ForCTC", "HubertModel", "WhisperForConditionalGeneration"):
        save(name, root / name)
    # Trees can split otherwise on the least rounding, so their model hears the samples unchanged.
    hf.Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(root / "HubertModel")
    settings = hf.GenerationConfig(decoder_start_token_id=1, eos_token_id=2, max_length=6)
    settings.save_pretrained(root / "WhisperForConditionalGeneration")
    return root


@pytest.fixture(autouse=True)
def tokenizer(monkeypatch):
    monkeypatch.setattr(
        hf.AutoTokenizer, "from_pretrained", lambda *_, **__: Tokenizer(range(60_000))
    )


def wav2vec2(folder):
    return earspan.load_model(folder / "Wav2Vec2ForCTC")


def whisper(folder):
    return earspan.load_model(folder / "WhisperForConditionalGeneration")


def papers(family):
    targets = "phones" if family == "encoder-decoder" else "graphemes"
    blueprint = Blueprint(family, 8, targets, ("", "aa", "b"), 4, attention_units=8, channels=2)
    blueprint = replace(blueprint, stack=2) if family == "deepspeech2" else blueprint
    return as_model(build(blueprint, 0), family)


def windows(module, device, **options):
    return measure(module, device=device, full_precision=True, **options).to_dataframe()


def free_orders(folder, device):
    return windows(Filters(), device, segments=200, stretch=1.5)


def slots(folder, device):
    return windows(Filters(position=True), device, segments=200)


def resumed(folder, device):
    job = {"precision": 0.05, "checkpoint": folder / f"unfinished-{device}"}
    hurried = measure(Filters(), device=device, full_precision=True, max_seconds=0, **job)
    assert "time ran out" in hurried.notes[0]
    return windows(Filters(), device, **job)


def whisper_windows(folder, device):
    audio = white_noise(30, 16_000)
    job = {"sample_rate": 16_000, "durations": [0.04, 0.2], "segments": 48, "layers": "layers.1"}
    result = earspan.measure_windows(whisper(folder), audio, device=device, **job, **QUIET)
    return result.to_dataframe()


def ctc_context(folder, device):
    job = {"excerpts": 8, "excerpt": 1, "wer_seconds": 3, "contexts": [0, 0.5], "chunk": 0.5}
    model, speech = wav2vec2(folder), folder / "speech"
    result = earspan.measure_context(model, speech, device=device, **job, **QUIET)
    assert len(result.word_errors())
    return pd.concat([result.to_dataframe(), result.word_errors()])


def attention(model, folder, device, **options):
    job = {"heads": "0.0", "screen": False, "history": [1], "cells": 1000} | options
    result = earspan.explain_attention(model, folder / "speech", device=device, **job, **QUIET)
    return result.to_dataframe()


def self_attention(folder, device):
    return attention(earspan.load_model(folder / "HubertModel"), folder, device)


def cross_attention(folder, device):
    return attention(whisper(folder), folder, device)


def hybrid_attention(folder, device):
    return attention(papers("encoder-decoder"), folder, device, dictionary=folder / "words.dict")


def scores(folder, device):
    files = sorted((folder / "speech").glob("*.wav"))[:3]
    models = [wav2vec2(folder), whisper(folder), *map(papers, ["deepspeech2", "quartznet"])]
    return earspan.evaluate(models, files, device=device, **QUIET).utterances()


def layers(folder, device):
    models = [wav2vec2(folder), whisper(folder)]
    for model in models:
        model.module.to(device)
    return pd.concat(map(earspan.list_layers, models))


def audit(folder, device):
    result = earspan.audit_streaming(
        earspan.wrap(Filters(), RATE), span=1.0, device=device, **QUIET
    )
    return result.to_dataframe()[["layer", "look_ahead_ms", "history_ms"]]


ANALYSES = [
    *(free_orders, slots, resumed, whisper_windows, ctc_context, audit),
    *(self_attention, cross_attention, hybrid_attention, scores, layers),
]


@cache
def on_the_processor(analysis, folder):
    return analysis(folder, "cpu")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("analysis", ANALYSES)
def test_an_analysis_gives_the_processors_result(analysis, kind, folder):
    expected = on_the_processor(analysis, folder)
    with simulated_gpu(kind) as gpu:
        found = analysis(folder, kind)
    assert gpu.operations > 100
    assert len(found)
    pd.testing.assert_frame_equal(found, expected, rtol=1e-3, atol=1e-3)


@real_gpu
@pytest.mark.parametrize("analysis", ANALYSES)
def test_a_real_gpu_gives_the_processors_result(analysis, folder):
    expected = on_the_processor(analysis, folder)
    pd.testing.assert_frame_equal(analysis(folder, "cuda:0"), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_training_loss_is_the_processors(family, kind):
    def loss(device):
        audio = [torch.from_numpy(white_noise(seconds, 16_000)) for seconds in (0.3, 0.2)]
        batch = (*padded(audio), torch.tensor([[1, 2], [2, 0]]))
        network = papers(family).module.train().to(device)
        return network.loss(*(each.to(device) for each in batch), guide=1.0)

    expected = loss("cpu").item()
    with simulated_gpu(kind):
        found = loss(kind)
        assert found.device.type == kind
    assert found.item() == pytest.approx(expected)


class Mixed(Filters):
    def forward(self, samples):
        return super().forward(samples) * torch.ones(8)  # made on the processor


@pytest.mark.parametrize("kind", KINDS)
def test_a_planted_mix_up_of_devices_is_caught(kind):
    assert len(windows(Mixed(), "cpu", segments=50)) == 8
    with simulated_gpu(kind), pytest.raises(EarspanError, match=f"cpu and {kind}:0"):
        windows(Mixed(), kind, segments=50)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x[1:].numpy(), "to numpy"),
        (lambda x: torch.cat([x, torch.ones(2)]), "same device"),
        (lambda x: torch.ones(4)[x.long()], "same device"),
        (lambda x: torch.rand(2, device=x.device, generator=torch.Generator()), "generator"),
        (lambda x: x.double(), "float64"),
        (lambda x: x.sum(dtype=torch.float64), "float64"),
    ],
)
def test_the_simulation_refuses_what_a_device_would(mistake, message):
    with simulated_gpu("mps"):
        values = torch.ones(4, device="mps")
        assert mistake(values.cpu()) is not None
        with pytest.raises((TypeError, RuntimeError), match=message):
            mistake(values)


MODELS = """
import torch
on_processor = lambda: torch.nn.Conv1d(1, 2, 9)
on_gpu = lambda: torch.nn.Conv1d(1, 2, 9, device="cuda")

class Module(torch.nn.Conv1d):
    sample_rate = 1000
    def __init__(self):
        super().__init__(1, 2, 100, 20)
    def forward(self, samples):
        assert samples.device == torch.device("cuda:1")
        return super().forward(samples[:, None])

def function():
    weights = torch.ones(20, 1).cuda()
    return lambda samples: samples.cuda().unfold(1, 20, 20) @ weights
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "models.py").write_text(MODELS)
    return tmp_path / "models.py"


def test_a_seed_gives_the_same_untrained_weights_on_any_device(file):
    with simulated_gpu():
        here, there, other = (
            earspan.load_model(f"{file}:{name}", untrained=True, seed=seed)
            for name, seed in [("on_processor", 1), ("on_gpu", 1), ("on_gpu", 2)]
        )
        assert there.device.type == "cuda"
        assert here.checksum() == there.checksum() != other.checksum()


def test_a_files_model_takes_its_processs_gpu(file, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    with simulated_gpu(count=2) as gpu:
        module, function = (earspan.load_model(f"{file}:{n}") for n in ("Module", "function"))
        job = {"sample_rate": RATE, "durations": [0.04, 0.2], "segments": 48}
        assert len(earspan.measure_windows(module, white_noise(), **job, **QUIET).to_dataframe())
        assert function.forward(torch.ones(1, 40)).device == torch.device("cuda:1")
        assert gpu.current == 0
