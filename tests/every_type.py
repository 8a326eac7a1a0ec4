"""Every model type that transformers has a feature extractor for, small and with random weights."""

import re
import tempfile

import torch
import transformers as hf
from known import white_noise
from transformers.models.auto import modeling_auto
from transformers.models.auto.feature_extraction_auto import FEATURE_EXTRACTOR_MAPPING_NAMES

import earspan

TYPES = sorted(FEATURE_EXTRACTOR_MAPPING_NAMES)
TABLES = [
    "CTC",
    "SPEECH_SEQ_2_SEQ",
    "RNNT",
    "TDT",
    "MULTIMODAL_LM",
    "SEQ_TO_SEQ_CAUSAL_LM",
    "TEXT_TO_WAVEFORM",
]
TABLES += ["AUDIO_CLASSIFICATION"]
# The first pattern that matches a configuration's whole number gives its small value.
SMALL = {
    r"(num_hidden|encoder|decoder|num)_layers|depth$|num_blocks": 2,
    r"(hidden_size|d_model|hidden_dim|embed_dim|codebook_dim|condition_dim|upsample_groups)$": 32,
    r"hidden_dimension$|depthwise_separable_out_channel|ext_pw_out_channel|nemo_conv_channels": 32,
    r"(intermediate_size|ffn_dim)$": 32,
    r"(attention|key_value|num)_heads$": 2,
    r"(head_dim|dim_head)$": 16,
    r"num_filters$": 2,
    r"(num_experts|n_routed_experts|num_local_experts)$": 8,
}
DROPPED = r"layer_types$|per_layer_config|_layer_indices$"  # these follow from the number of layers
CHANGES = {
    "cohere_asr_v2": {
        "alignment_head_config": {"word_timestamp_layer": 1, "word_boundary_layer": 1}
    },
    "apertus1p5": {"vision_config": {"base_channels": 32}},
    "wav2vec2-bert": {"vocab_size": 32},
    "wav2vec2-conformer": {"vocab_size": 32},
    "higgs_audio_v2_tokenizer": {
        "acoustic_model_config": {"downsampling_ratios": [8, 5, 4, 2, 3], "encoder_hidden_size": 2},
        "codebook_dim": 64,
    },
    "xcodec": {"codebook_dim": 64},
    "xcodec2": {"quantization_dim": 64, "encoder_hidden_size": 2},
    "neucodec": {"quantization_dim": 64, "encoder_hidden_size": 2},
    "dac": {"encoder_hidden_size": 2, "codebook_dim": 8},
    "pe_audio": {"audio_config": {"dac_config": {"encoder_hidden_size": 2}}},
    "fun_asr_nano": {"adaptor_config": {"intermediate_size": 8}},
    "gemma3n": {"text_config": {"intermediate_size": 32, "activation_sparsity_pattern": None}},
    "gemma4": {
        "audio_config": {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    },
    "embedding_gemma2": {
        "audio_config": {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    },
    "muse_spark": {
        "audio_config": {"num_hidden_layers": 4, "hidden_sizes": [32] * 4, "depths": [1] * 4}
    },
}
# In ms, of each encoder's output: its extractor's hop times the strides of its layers.
FRAMES = {
    13.33: "encodec musicgen",
    20: """data2vec-audio glmasr granite_speech granite_speech_plus hubert moss_transcribe_diarize
        neucodec omniasr omniasr_ctc sew sew-d speecht5 unispeech unispeech-sat voxtral
        voxtral_realtime wav2vec2 wav2vec2-bert wav2vec2-conformer wavlm whisper xcodec xcodec2""",
    24: "moonshine",
    25: "apertus1p5 wavtokenizer",
    32: "dac",
    40: """audioflamingo3 embedding_gemma2 gemma4 higgs_audio_v2_tokenizer lasr_ctc lasr_encoder
        pe_audio qwen2_5_omni qwen2_audio speech_to_text""",
    60: "fun_asr_nano",
    80: """canary cohere_asr cohere_asr_v2 csm granite_speech5_ctc
        granite_speech5_encoder kyutai_speech_to_text liquid_codec mimi muse_spark nemotron3_5_asr
        nemotron3_diarization nemotron_asr_streaming nemotron_asr_streaming_encoder parakeet_ctc
        parakeet_encoder parakeet_rnnt parakeet_tdt phi4_multimodal pocket_tts_audio_tokenizer""",
    100: "audio-spectrogram-transformer",
    133.33: "vibevoice vibevoice_acoustic_tokenizer vibevoice_asr",
    160: "seamless_m4t seamless_m4t_v2",
}
FRAME_MS = {name: ms for ms, names in FRAMES.items() for name in names.split()}
# Where the extractor's defaults are not those of the model's.
WIDE = {"feature_size": 128}
EXTRACTORS = {
    "wav2vec2-bert": ("SeamlessM4TFeatureExtractor", {}),
    **dict.fromkeys(
        ["audioflamingo3", "glmasr", "qwen2_5_omni", "qwen2_audio", "voxtral"], (None, WIDE)
    ),
    **dict.fromkeys(["canary", "nemotron3_diarization", "nemo_speechlm"], (None, WIDE)),
    "higgs_audio_v2_tokenizer": (None, {"sampling_rate": 24_000, "hop_length": 960}),
}


def shrink(settings):
    small = {}
    for name, value in settings.items():
        size = next((n for pattern, n in SMALL.items() if re.search(pattern, str(name))), None)
        if isinstance(value, dict):
            value = shrink(value)
        elif size and type(value) is int:
            value = min(value, size)
        elif name == "conv_dim":
            value = [16] * len(value)
        if not re.search(DROPPED, str(name)):
            small[name] = value
    return small


def changed(settings, changes):
    for name, value in changes.items():
        inner = isinstance(value, dict) and isinstance(settings.get(name), dict)
        settings[name] = changed(settings[name], value) if inner else value
    return settings


def network_class(model_type):
    tables = [getattr(modeling_auto, f"MODEL_FOR_{each}_MAPPING_NAMES") for each in TABLES]
    tables.append(modeling_auto.MODEL_MAPPING_NAMES)
    return getattr(hf, next(table[model_type] for table in tables if model_type in table))


def save(model_type, folder):
    default = hf.AutoConfig.for_model(model_type)
    settings = changed(shrink(default.to_dict()), CHANGES.get(model_type, {}))
    config, kind = type(default).from_dict(settings), network_class(model_type)
    with torch.device("meta"):
        size = sum(each.numel() for each in kind(config).parameters())
    assert size < 3e8, f"{size} parameters"
    torch.manual_seed(0)
    network = kind(config).eval()
    for name, values in network.named_buffers():
        if re.search(r"codebook\.embed(_sum)?$", name):  # these start as zeros
            values.normal_(0, 0.05)
    network.save_pretrained(folder)
    name, options = EXTRACTORS.get(model_type, (None, {}))
    getattr(hf, name or FEATURE_EXTRACTOR_MAPPING_NAMES[model_type])(**options).save_pretrained(
        folder
    )
    return network


def measured(model):
    """A few windows of each default layer, on noise."""
    rate = model.sample_rate
    options = {"durations": [0.16, 0.48], "segments": 24, "block": model.block or 6}
    noise = white_noise(40, rate)
    return earspan.measure_windows(model, noise, sample_rate=rate, progress=False, **options)


def outcome(model_type):
    """The model and its windows, or else why it has none."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            save(model_type, folder)
        except Exception:  # then its configuration alone should show why it cannot be loaded
            hf.AutoConfig.for_model(model_type).save_pretrained(folder)
        try:
            model = earspan.load_model(folder)
            return model, measured(model)
        except earspan.EarspanError as error:
            return None, str(error).replace(folder, "It")
