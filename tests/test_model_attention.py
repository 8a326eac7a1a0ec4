"""The attention that is taken from models, against what they compute themselves."""

import numpy as np
import pytest
import torch
import transformers as hf
from known import white_noise
from test_huggingface import FAMILIES, save
from torch import nn

import earspan
from earspan import EarspanError
from earspan.models.capture import self_attention

RATE = 16_000
SAMPLES = torch.from_numpy(white_noise(1, RATE))


@pytest.mark.parametrize(
    "name", [n for n in FAMILIES if "Generation" not in n and "WavLM" not in n]
)
def test_self_attention_is_what_eager_transformers_reports(name, tmp_path):
    network = save(name, tmp_path)
    network.set_attn_implementation("eager")
    inputs = hf.AutoFeatureExtractor.from_pretrained(tmp_path)(
        SAMPLES.numpy(), sampling_rate=RATE, return_tensors="pt"
    )
    with torch.no_grad():
        expected = network(next(iter(inputs.values())), output_attentions=True).attentions
        found = self_attention(earspan.load_model(tmp_path), SAMPLES)
    for ours, theirs in zip(found, expected, strict=True):
        torch.testing.assert_close(ours.weights, theirs[0], atol=1e-5, rtol=1e-4)


def test_wavlm_gives_each_head_and_not_their_mean(tmp_path):
    network = save("WavLMForCTC", tmp_path)
    with torch.no_grad():
        normalized = (SAMPLES - SAMPLES.mean()) / SAMPLES.std()
        mean = network(normalized[None], output_attentions=True).attentions[0][0].mean(0)
        weights = self_attention(earspan.load_model(tmp_path), SAMPLES)[0].weights
    torch.testing.assert_close(weights.mean(0), mean, atol=1e-5, rtol=1e-3)
    assert not torch.allclose(weights[0], weights[1], rtol=1e-3)


def test_speech2text_cross_attention_is_what_transformers_reports(tmp_path, monkeypatch):
    class Tokenizer(list):
        def encode(self, text, **_):
            return [5, 6, 7]

        def decode(self, tokens, **_):
            return "".join(map(str, tokens))

    network = save("Speech2TextForConditionalGeneration", tmp_path)
    monkeypatch.setattr(
        hf.AutoTokenizer, "from_pretrained", lambda *_, **__: Tokenizer(range(9999))
    )
    inputs = hf.Speech2TextFeatureExtractor()(
        SAMPLES.numpy(), sampling_rate=RATE, return_tensors="pt"
    )
    ids = torch.tensor([[network.config.decoder_start_token_id, 5, 6, 7]])
    with torch.no_grad():
        output = network(inputs.input_features, decoder_input_ids=ids, output_attentions=True)
        (found,) = earspan.load_model(tmp_path).recogniser.attend(SAMPLES, "any text")
    torch.testing.assert_close(found.weights, output.cross_attentions[0][0, :, :-1])


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(20, 2, 8, batch_first=True)

    def forward(self, samples):
        return self.layer(samples.unfold(1, 20, 250))


def test_a_wrapped_transformer_is_studied_and_long_audio_is_heard_in_parts():
    model = earspan.wrap(Encoder(), 1000)
    result = earspan.explain_attention(
        model, white_noise(200), sample_rate=1000, history=1, cells=1000, progress=False
    )
    assert result.summary()["head"].tolist() == [0, 1]
    assert result.dataset.utterances == 10
    assert "heard in equal parts" in result.notes[0]
    with pytest.raises(EarspanError, match="No attention was found"):
        earspan.explain_attention(earspan.wrap(lambda x: x[..., None]), SAMPLES, sample_rate=RATE)


def test_whisper_loses_its_padding_and_prompt(data):
    corpus = earspan.load_corpus(data / "librispeech/test-clean/1089/134686/1089-134686-0003.flac")
    samples, model = corpus.recordings[0].read(), earspan.load_model("openai/whisper-tiny")
    processor = hf.WhisperProcessor.from_pretrained("openai/whisper-tiny")
    network = hf.WhisperForConditionalGeneration.from_pretrained(
        "openai/whisper-tiny", attn_implementation="eager"
    )
    processor.tokenizer.set_prefix_tokens("en", "transcribe")
    ids = processor.tokenizer(" Hello bertie any good in your mind", return_tensors="pt").input_ids
    features = processor(samples, sampling_rate=RATE, return_tensors="pt").input_features
    with torch.no_grad():
        theirs = network(features, decoder_input_ids=ids, output_attentions=True).cross_attentions
        ours = model.recogniser.attend(torch.from_numpy(samples), corpus.transcripts[0])
    expected = theirs[2][0, :, 3:-2, : int(np.ceil(len(samples) / 320))]
    torch.testing.assert_close(ours[2].weights, expected, atol=1e-4, rtol=1e-3)


@pytest.mark.slow
def test_the_best_recognised_utterances_get_the_states_baseline(data):
    files = sorted((data / "librispeech/test-clean/1089").rglob("*.flac"))[:7]
    result = earspan.explain_attention(
        earspan.load_model("openai/whisper-tiny"),
        files,
        best=5,
        heads=[(2, 2)],
        screen=False,
        history=1,
        cells=5000,
        progress=False,
    )
    assert "5 utterances teacher-forced" in result.describe()
    scores = result.to_dataframe().set_index("features").accuracy
    assert scores["history"] > 0.7
    assert scores["states"] > 0.6
    assert result.claims().verdict[0] == "undecided"  # five utterances starve the states
    assert result.summary().monotonicity.item() > 0.7  # this is one of Whisper's alignment heads
