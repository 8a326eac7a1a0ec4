"""The general route for transformers. `pytest -m slow` takes every model type through it."""

import shutil
import sys
from pathlib import Path

import peft
import pytest
import soundfile
import torch
import transformers as hf
from every_type import FRAME_MS, TYPES, outcome, save
from known import white_noise
from tokenizers import Tokenizer, models, pre_tokenizers

import earspan
from earspan import EarspanError
from earspan.models.capture import self_attention
from earspan.models.layers import survey

QUICK = ["encodec", "moonshine", "parakeet_rnnt", "sew"]
NOISE = torch.from_numpy(white_noise(2, 16_000))[None] / 20


def frame_ms(result):
    return 1000 * result.curves(result.layers[-1]).frame_seconds


@pytest.mark.parametrize("model_type", QUICK)
def test_a_type_loads_by_name_and_has_its_frame_rate(model_type):
    _, result = outcome(model_type)
    assert frame_ms(result) == pytest.approx(FRAME_MS[model_type], abs=0.01)
    assert result.summary().plateau[0] > 0.8


@pytest.mark.slow
def test_at_least_fifty_types_load_and_none_has_a_wrong_frame_rate():
    outcomes = {model_type: outcome(model_type) for model_type in TYPES}
    found = {name: frame_ms(result) for name, (model, result) in outcomes.items() if model}
    assert len(found) >= 50
    assert found == pytest.approx({name: FRAME_MS[name] for name in found}, abs=0.01)


@pytest.mark.parametrize(
    ("model_type", "layer", "first_ms", "last_ms"),
    [
        ("wav2vec2", "feature_extractor", 0, 25),
        ("moonshine", "conv3", 0, 895 / 16),
        ("whisper", "conv2", -32.5, 32.5),  # five centred frames of 25 ms
        ("audio-spectrogram-transformer", "embeddings", 0, 175),
        ("parakeet_ctc", "subsampling", -82.5, 82.5),  # fifteen
    ],
)
def test_stamp_and_reach_agree_with_the_front_ends_receptive_field(
    model_type, layer, first_ms, last_ms, tmp_path
):
    save(model_type, tmp_path)
    model = earspan.load_model(tmp_path)
    assert 1000 * model.offset == pytest.approx((first_ms + last_ms) / 2, abs=0.5)
    options = {"durations": [0.4, 0.8], "segments": 96, "progress": False, "sample_rate": 16_000}
    result = earspan.measure_windows(model, white_noise(120, 16_000), layers=layer, **options)
    reach = result.summary()[["past_ms", "future_ms"]].values[0]
    assert reach == pytest.approx((last_ms - first_ms) / 2, abs=frame_ms(result))


def test_a_wrapped_model_has_the_time_stamp_of_its_front_end(tmp_path):
    network = save("wav2vec2", tmp_path)
    assert earspan.wrap(network).offset == 0.0125
    assert earspan.wrap(lambda x: network(x).logits).offset == 0.0125
    assert earspan.wrap(network, offset=0).offset == 0


def test_an_unfinished_run_goes_on_though_its_time_stamp_is_now_measured(tmp_path):
    network = save("wav2vec2", tmp_path)

    def run(offset, **options):
        model = earspan.wrap(network, offset=offset)
        options |= {"durations": [0.04, 0.4], "segments": 200, "block": 4, "progress": False}
        return earspan.measure_windows(
            model, white_noise(30, 16_000), sample_rate=16_000, layers="lm_head", **options
        ).summary()

    earlier = run(0, checkpoint=tmp_path / "run")
    resumed = run(None, checkpoint=tmp_path / "run")
    assert resumed.past_ms.item() == pytest.approx(earlier.past_ms.item() + 12.5, abs=1)


def test_only_a_language_models_tower_is_loaded(tmp_path, monkeypatch):
    network = save("glmasr", tmp_path)
    loaded, load = [], hf.PreTrainedModel.eval
    monkeypatch.setattr(hf.PreTrainedModel, "eval", lambda self: loaded.append(self) or load(self))
    model, tower = earspan.load_model(tmp_path), network.model.audio_tower
    assert sum(map(torch.numel, loaded[0].parameters())) == sum(
        map(torch.numel, tower.parameters())
    )
    torch.testing.assert_close(model.module.state_dict(), tower.state_dict(), rtol=0, atol=0)


def test_a_classifiers_head_is_a_layer(tmp_path):
    config = save("wav2vec2", tmp_path).config
    hf.Wav2Vec2ForAudioFrameClassification(config).save_pretrained(tmp_path)
    assert earspan.list_layers(tmp_path).query("default").values[-1].tolist()[:3] == [
        "logits",
        2,
        20,
    ]


def adapted(folder):
    network = save("wav2vec2", folder / "base")
    lora = peft.LoraConfig(target_modules=["v_proj"], init_lora_weights=False)
    network.name_or_path = str(folder / "base")
    with_adapter = peft.get_peft_model(network, lora)
    with_adapter.save_pretrained(folder / "adapter")
    return with_adapter.eval()


@pytest.mark.parametrize("beside", [False, True])
def test_an_adapter_is_applied_or_refused(beside, tmp_path, monkeypatch):
    network, folder = adapted(tmp_path), tmp_path / "adapter"
    if beside:
        shutil.copytree(tmp_path / "base", folder, dirs_exist_ok=True)
    with torch.no_grad():
        found, base = (
            earspan.load_model(each).output_of("log_probs", NOISE)
            for each in (folder, tmp_path / "base")
        )
        expected = network((NOISE - NOISE.mean()) / NOISE.std()).logits.log_softmax(-1)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    assert (base - expected).abs().max() > 1e-3

    settings = folder / "adapter_config.json"
    settings.write_text(settings.read_text().replace("v_proj", "k_proj"))
    with pytest.raises(EarspanError, match="does not fit"):
        earspan.load_model(folder)
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(EarspanError, match="pip install peft"):
        earspan.load_model(folder)


def test_an_id_is_read_at_one_commit_and_its_weights_from_a_folder(tmp_path, monkeypatch):
    """Given an id and only pickled weights, transformers would ask a service to convert them."""
    commit, hub = "c" * 40, tmp_path / "models--lab--model"
    network = save("hubert", hub / "snapshots" / commit)
    (hub / "snapshots" / commit / "model.safetensors").unlink()
    torch.save(network.state_dict(), hub / "snapshots" / commit / "pytorch_model.bin")
    (hub / "refs").mkdir()
    (hub / "refs" / "v1").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    sources, load = [], hf.HubertForCTC.from_pretrained
    monkeypatch.setattr(
        hf.HubertForCTC, "from_pretrained", lambda at, **k: sources.append(at) or load(at, **k)
    )
    assert earspan.load_model("lab/model", revision="v1").revision == commit
    assert Path(*sources).is_dir()
    with pytest.raises(EarspanError, match="revision v2"):
        earspan.load_model("lab/model", revision="v2")


def test_a_missing_package_is_named_with_its_command(tmp_path):
    if hf.utils.is_sentencepiece_available():
        pytest.skip("sentencepiece is installed")
    save("speech_to_text", tmp_path)
    with pytest.raises(EarspanError, match="has no tokenizer"):
        earspan.load_model(tmp_path).recogniser.transcribe([NOISE[0]])
    (tmp_path / "tokenizer_config.json").write_text("{}")
    with pytest.raises(EarspanError, match="pip install sentencepiece"):
        earspan.load_model(tmp_path).recogniser.transcribe([NOISE[0]])


def words(count, *special):
    vocabulary = {word: n for n, word in enumerate([*special, *(f"w{n}" for n in range(count))])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="w0", extra_special_tokens=list(special)
    )


def test_a_decoder_writes_and_attends_as_it_does_in_transformers(tmp_path):
    network = save("moonshine", tmp_path)
    tokenizer = words(network.config.vocab_size)
    hf.Wav2Vec2Processor(hf.Wav2Vec2FeatureExtractor(), tokenizer).save_pretrained(tmp_path)
    recogniser, samples = (
        earspan.load_model(tmp_path).recogniser,
        (NOISE - NOISE.mean()) / NOISE.std(),
    )
    network.set_attn_implementation("eager")
    with torch.no_grad():
        (text,) = recogniser.transcribe([NOISE[0]])
        found = recogniser.attend(NOISE[0], "w7 W9 w8")
        written = network.generate(samples, max_new_tokens=5)[0]
        ids = torch.tensor([[network.config.decoder_start_token_id, 7, 0, 8]])
        truth = network(samples, decoder_input_ids=ids, output_attentions=True).cross_attentions
    assert text.startswith(tokenizer.decode(written, skip_special_tokens=True))
    for layer, weights in zip(found, truth, strict=True):
        torch.testing.assert_close(layer.weights, weights[0, :, :-1], atol=1e-4, rtol=0)


def test_a_language_model_is_loaded_whole_to_be_scored(tmp_path):
    config = save("qwen2_audio", tmp_path / "model").config
    config.audio_token_index, config.text_config.vocab_size = 0, 50
    hf.Qwen2AudioForConditionalGeneration(config).save_pretrained(tmp_path / "model")
    tokenizer = words(47, "<|AUDIO|>", "<|audio_bos|>", "<|audio_eos|>")
    extractor = hf.WhisperFeatureExtractor(feature_size=128)
    hf.Qwen2AudioProcessor(extractor, tokenizer).save_pretrained(tmp_path / "model")
    soundfile.write(tmp_path / "a.wav", NOISE[0].numpy(), 16_000)
    (tmp_path / "a.txt").write_text("w1 w2")
    scores = earspan.evaluate(tmp_path / "model", tmp_path / "a.wav", progress=False)
    heard = scores.utterances().heard.item().split()
    assert 0 < len(heard) <= 76
    assert set(heard) <= set(tokenizer.get_vocab())


def test_attention_among_patches_is_given_between_frames(tmp_path):
    network = save("audio-spectrogram-transformer", tmp_path)
    network.set_attn_implementation("eager")
    model = earspan.load_model(tmp_path)
    samples = torch.from_numpy(white_noise(10.24, 16_000)) / 20
    features = hf.ASTFeatureExtractor()(samples, sampling_rate=16_000, return_tensors="pt")
    with torch.no_grad():
        fold = survey(model, model.device).layers["layers.0"].fold
        found = self_attention(model, samples, fold)[0].weights
        truth = network(**features, output_attentions=True).attentions[0][0, :, 2:, 2:]
    torch.testing.assert_close(found, truth.reshape(2, 12, 101, 12, 101).sum(3).mean(1))
