"""What cannot be measured of a Hugging Face model, and so is stated for its family."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.nn import functional

KALDI_HOP_SECONDS = 0.01
UNEVEN = "its 13 frames a second are unevenly spaced"
REFUSED = {
    "qwen3_asr": UNEVEN,
    "qwen3_omni_moe": UNEVEN,
    "clap": "it folds time into a square image",
    "musicgen_melody": "it hears a melody's chroma, with no audio encoder",
    "nemo_speechlm": "its encoder takes only features that its processor has padded",
    "univnet": "it makes sound from a spectrogram and noise",
}


def block_seconds(encoder: Any, extractor: Any) -> float | None:
    """The one input length of an encoder that has a table of positions."""
    if _like_whisper(encoder, extractor) and hasattr(encoder, "embed_positions"):
        frames = 2 * encoder.config.max_source_positions
        return float(frames * extractor.hop_length / extractor.sampling_rate)
    if type(extractor).__name__ == "ASTFeatureExtractor":
        return float(extractor.max_length * KALDI_HOP_SECONDS)
    return None


def activations(encoder: Any, extractor: Any) -> dict[str, Callable[[Tensor], Tensor]]:
    """By layer, those that the encoder applies as functions, which no hook sees."""
    names = ["conv1", "conv2"] if _like_whisper(encoder, extractor) else []
    return dict.fromkeys(names, functional.gelu)


def _like_whisper(encoder: Any, extractor: Any) -> bool:
    return hasattr(extractor, "n_samples") and hasattr(encoder, "conv2")


def settings(audio_part: Any) -> dict[str, Any]:
    """Arguments for any model that takes them: every codebook, and no sampled noise."""
    bandwidths = getattr(audio_part.config, "target_bandwidths", [None])
    return {"bandwidth": bandwidths[-1], "sample": False}


def packed(inputs: dict[str, Any]) -> dict[str, Any]:
    """For Qwen's Omni encoders, which take a batch end to end."""
    features = inputs["input_features"]
    lengths = features.new_full([len(features)], features.shape[-1]).long()
    return {"input_features": features.transpose(0, 1).flatten(1), "feature_lens": lengths}
