"""Hugging Face encoders: every family on a small random configuration, and whisper-tiny."""

import numpy as np
import pytest
import torch
import transformers as hf
from known import white_noise
from simulated_gpu import simulated_gpu

import earspan
from earspan import EarspanError
from earspan.models import huggingface_ctc
from earspan.models.huggingface_ctc import CtcLogits
from earspan.models.huggingface_features import FORMULAS, Features

BLOCKS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
BLOCKS |= {"intermediate_size": 16, "vocab_size": 8}
RAW = BLOCKS | {"conv_dim": (8,) * 7, "num_conv_pos_embeddings": 5}
RAW |= {"num_conv_pos_embedding_groups": 2}
SEQ2SEQ = {"d_model": 16, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 16}
SEQ2SEQ |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "decoder_ffn_dim": 16}
STACK = ["encoder.layers.0", "encoder.layers.1"]
NORM_FIRST = ["feature_extractor", "encoder.layer_norm", *STACK]
NORM_LAST = ["feature_extractor", *STACK, "encoder.layer_norm"]
FAMILIES = {
    "Wav2Vec2ForCTC": (RAW, "Wav2Vec2", [*NORM_FIRST, "log_probs"], 0.02),
    "Wav2Vec2Model": (RAW | {"do_stable_layer_norm": True}, "Wav2Vec2", NORM_LAST, 0.02),
    "HubertModel": (RAW, "Wav2Vec2", NORM_FIRST, 0.02),
    "WavLMForCTC": (RAW, "Wav2Vec2", [*NORM_FIRST, "log_probs"], 0.02),
    "Data2VecAudioModel": (RAW, "Wav2Vec2", NORM_FIRST, 0.02),
    "Wav2Vec2ConformerForCTC": (RAW, "Wav2Vec2", [*NORM_LAST, "log_probs"], 0.02),
    "Wav2Vec2BertModel": (BLOCKS, "SeamlessM4T", ["feature_projection", *STACK], 0.02),
    "Speech2TextForConditionalGeneration": (
        SEQ2SEQ | {"conv_channels": 16},
        "Speech2Text",
        ["conv", "layers.0", "layers.1", "layer_norm"],
        0.04,
    ),
    "WhisperForConditionalGeneration": (
        SEQ2SEQ | {"max_source_positions": 250},
        "Whisper",
        ["conv1", "conv2", "layers.0", "layers.1", "layer_norm"],
        0.02,
    ),
}


def save(name, folder):
    options, extractor, *_ = FAMILIES[name]
    kind = getattr(hf, name)
    torch.manual_seed(0)
    network = kind(kind.config_class(**options)).eval()
    network.save_pretrained(folder)
    getattr(hf, f"{extractor}FeatureExtractor")().save_pretrained(folder)
    return network


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_is_measured_from_its_front_end_to_its_output(name, tmp_path):
    save(name, tmp_path)
    *_, layers, hop = FAMILIES[name]
    result = earspan.measure_windows(
        earspan.load_model(tmp_path),
        white_noise(30, 16_000),
        sample_rate=16_000,
        durations=[0.04, 0.4],
        segments=48,
        block=5,
        progress=False,
    )
    assert result.layers == layers
    assert result.curves(layers[-1]).frame_seconds == hop
    # No front end sees more than 160 ms, so all of it fits in the longer segments.
    assert result.summary().plateau[0] > 0.95


def test_recorded_layers_are_what_transformers_computes(tmp_path):
    network = save("Wav2Vec2ForCTC", tmp_path)
    samples = torch.from_numpy(white_noise(1, 16_000))[None]
    model, seen = earspan.load_model(tmp_path), {}
    with torch.no_grad():
        seen |= model.run(samples, [*NORM_FIRST], seen.__setitem__)
        truth = network((samples - samples.mean()) / samples.std(), output_hidden_states=True)
    expected = [*truth.hidden_states, truth.logits.log_softmax(-1)]
    for name, value in zip([*NORM_FIRST[1:], "log_probs"], expected, strict=True):
        torch.testing.assert_close(seen[name], value, atol=1e-3, rtol=1e-3)


def noises(*lengths):
    return [torch.from_numpy(white_noise(1, length, length)) / 20 for length in lengths]


@pytest.mark.parametrize("length", [4000, 4161, 4399])
@pytest.mark.parametrize("name", FORMULAS)
def test_features_stay_on_a_device_and_equal_the_extractors(name, length):
    extractor = getattr(hf, name)()
    samples = noises(2 * length)[0].view(2, length) * torch.tensor([[1], [0.01]])
    theirs = extractor(list(samples.numpy()), sampling_rate=16_000, padding="longest")
    expected = torch.tensor(np.array(theirs[extractor.model_input_names[0]]))
    features = Features(extractor)
    assert features(samples).equal(expected)
    with simulated_gpu("mps") as gpu:
        features(samples.to("mps"))
        gpu.largest_download = 0
        found = features(samples.to("mps"))
        assert (found.device.type, gpu.largest_download) == ("mps", 0)
        torch.testing.assert_close(found.cpu(), expected, atol=5e-4, rtol=0)


def test_an_extractor_that_no_formula_equals_is_used_itself(caplog):
    features = Features(hf.Speech2TextFeatureExtractor(normalize_vars=False))
    samples = noises(4000)[0][None]
    with simulated_gpu(), caplog.at_level("INFO", "earspan"):
        found = features(samples.cuda())
        assert found.is_cuda
        assert found.cpu().equal(features(samples))
    assert "Features come from the processor" in caplog.text


def ctc_logits(name, **changes):
    kind, bert = getattr(hf, f"{name}ForCTC"), name == "Wav2Vec2Bert"
    torch.manual_seed(0)
    config = kind.config_class(**(BLOCKS if bert else RAW), initializer_range=0.3, **changes)
    network = kind(config).eval().requires_grad_(False)
    for weight in network.parameters():
        weight += 0.1 * torch.randn_like(weight)  # biases of zero would hide padding
    extractor = hf.SeamlessM4TFeatureExtractor() if bert else hf.Wav2Vec2FeatureExtractor()
    return network, CtcLogits(network, Features(extractor))


def assert_as_if_alone(logits_of, utterances):
    for samples, found in zip(utterances, logits_of(utterances), strict=True):
        torch.testing.assert_close(found, logits_of.alone(samples), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "changes", "batch"),
    [
        ("Wav2Vec2", {}, 3),
        ("Wav2Vec2", {"do_stable_layer_norm": True, "feat_extract_norm": "layer"}, 3),
        ("Wav2Vec2", {"add_adapter": True}, 1),
        ("Hubert", {}, 3),
        ("Hubert", {"conv_pos_batch_norm": True}, 1),
        ("WavLM", {}, 3),
        ("Wav2Vec2Bert", {}, 3),
        ("Data2VecAudio", {}, 1),
        ("Wav2Vec2Conformer", {}, 1),
    ],
)
def test_ctc_logits_in_a_batch_are_those_of_each_utterance_alone(name, changes, batch):
    network, logits_of = ctc_logits(name, **changes)
    sizes = []
    network.lm_head.register_forward_hook(lambda *call: sizes.append(len(call[2])))
    assert_as_if_alone(logits_of, noises(9000, 3199, 4477))
    assert max(sizes) == batch


def test_padding_that_leaks_is_found_in_the_trial(monkeypatch):
    monkeypatch.setattr(huggingface_ctc, "MASKED_FAMILIES", ["data2vec-audio"])
    assert_as_if_alone(ctc_logits("Data2VecAudio")[1], noises(9000, 3199))


def test_a_batch_holds_a_bounded_length_of_audio(monkeypatch):
    monkeypatch.setattr(huggingface_ctc, "BATCH_SECONDS", 1)
    network, logits_of = ctc_logits("Wav2Vec2")
    assert logits_of.can_batch(torch.device("cpu"))
    sizes = []
    network.lm_head.register_forward_hook(lambda *call: sizes.append(len(call[2])))
    logits_of(noises(20_000, 7000, 6000, 5000, 4000, 3000))
    assert sizes == [1, 2, 3]


def test_loading_leaves_transformers_as_talkative_as_it_was(tmp_path, caplog):
    save("HubertModel", tmp_path)
    with caplog.at_level("DEBUG", "transformers"):
        earspan.load_model(tmp_path)
        assert hf.logging.get_verbosity() == hf.logging.DEBUG


def test_loading_takes_no_kernels_from_the_hub(tmp_path, monkeypatch):
    save("Wav2Vec2Model", tmp_path)
    asked = []
    monkeypatch.setattr(
        hf.PreTrainedModel, "set_use_kernels", lambda _, use, *__: asked.append(use)
    )
    earspan.load_model(tmp_path)
    assert asked == [False]


def test_untrained_weights_are_fresh_and_seeded(tmp_path):
    save("HubertModel", tmp_path)
    state = torch.get_rng_state()
    one, same, other = (earspan.load_model(tmp_path, untrained=True, seed=s) for s in (1, 1, 2))
    assert one.checksum() == same.checksum() != other.checksum()
    assert one.checksum() != earspan.load_model(tmp_path).checksum()
    assert state.equal(torch.get_rng_state())


def test_missing_weights_are_not_filled_at_random(tmp_path):
    network = save("HubertModel", tmp_path)
    network.config.num_hidden_layers = 3
    network.config.save_pretrained(tmp_path)
    with pytest.raises(EarspanError, match=r"lacks \d+ weights"):
        earspan.load_model(tmp_path)


def test_other_models_and_folders_are_named(tmp_path):
    with pytest.raises(EarspanError, match="Cannot load the model"):
        earspan.load_model(tmp_path)
    hf.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(EarspanError, match="is a 'bert' model"):
        earspan.load_model(tmp_path)


@pytest.mark.slow
def test_whisper_tiny_agrees_with_an_independent_measurement(data):
    reference = {"conv2": 43, "layers.0": 75, "layers.1": 146, "layers.2": 233, "layer_norm": 273}
    result = earspan.measure_windows(
        earspan.load_model("openai/whisper-tiny"),
        data / "librispeech" / "test-clean",
        durations=[0.02, 0.04, 0.08, 0.14, 0.2, 0.28, 0.4],
        segments=500,
        progress=False,
    )
    medians = result.summary().set_index("layer").median_ms
    np.testing.assert_allclose(medians[list(reference)], list(reference.values()), rtol=0.15)
    assert len(result.dataset.model_revision) == 40
