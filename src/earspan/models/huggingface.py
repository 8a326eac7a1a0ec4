"""Hugging Face audio models."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from earspan.errors import EarspanError
from earspan.models.huggingface_features import Features
from earspan.models.huggingface_text import Parts, ctc_recogniser, decoding_recogniser, hushed
from earspan.models.model import Model, Tap, submodule_taps

FBANK_CENTRE = 0.0125  # seconds: the middle of an uncentred 25 ms frame


@dataclass(frozen=True)
class Family:
    """What differs between one family of encoders and the next."""

    encoder: Any
    layers: list[str]
    after: dict[str, Callable[[Tensor], Tensor]] = field(default_factory=dict)
    offset: float = 0.0
    block: float | None = None


def _whisper(network: Any, extractor: Any) -> Family:
    encoder = network.encoder
    frames = 2 * network.config.max_source_positions
    return Family(
        encoder,
        ["conv1", "conv2", *_blocks(encoder, "layers"), "layer_norm"],
        # Whisper applies these activations as functions, which no hook sees.
        after=dict.fromkeys(["conv1", "conv2"], torch.nn.functional.gelu),
        block=frames * extractor.hop_length / extractor.sampling_rate,
    )


def _speech2text(network: Any, extractor: Any) -> Family:
    layers = ["conv", *_blocks(network.encoder, "layers"), "layer_norm"]
    return Family(network.encoder, layers, offset=FBANK_CENTRE)


def _wav2vec2(network: Any, extractor: Any) -> Family:
    config = network.config
    receptive_field = 1 + sum(
        (kernel - 1) * math.prod(config.conv_stride[:index])
        for index, kernel in enumerate(config.conv_kernel)
    )
    # The encoder's own norm comes before or after its blocks; layers are listed as they fire.
    layers = ["feature_extractor", "encoder.layer_norm", *_blocks(network, "encoder.layers")]
    return Family(network, layers, offset=receptive_field / 2 / extractor.sampling_rate)


def _w2v_bert(network: Any, extractor: Any) -> Family:
    layers = ["feature_projection", *_blocks(network, "encoder.layers")]
    return Family(network, layers, offset=FBANK_CENTRE + 0.005 * (extractor.stride - 1))


FAMILIES = {
    "whisper": _whisper,
    "speech_to_text": _speech2text,
    "wav2vec2": _wav2vec2,
    "wav2vec2-conformer": _wav2vec2,
    "hubert": _wav2vec2,
    "wavlm": _wav2vec2,
    "data2vec-audio": _wav2vec2,
    "wav2vec2-bert": _w2v_bert,
}


def load_huggingface(source: str, *, untrained: bool) -> Model:
    """An encoder by hub id or folder, with its own feature extractor in front."""
    with _quietly(source):
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        if config.model_type not in FAMILIES:
            raise EarspanError(
                f"{source} is a '{config.model_type}' model. earspan loads "
                f"{', '.join(FAMILIES)}; give any other to earspan.wrap."
            )
        extractor = transformers.AutoFeatureExtractor.from_pretrained(
            source, trust_remote_code=False
        )
        snapshot = Path(
            transformers.utils.cached_file(source, "config.json", local_files_only=True)
        ).parent
        ctc = any(name.endswith("ForCTC") for name in config.architectures or [])
        network, lacking = _network(source, config, ctc=ctc, untrained=untrained)
    # Without its decoder's weights a model writes no text, but can still be measured.
    needed = [key for key in lacking if "encoder." in key or not config.is_encoder_decoder]
    if needed:
        raise EarspanError(f"{source} lacks {len(needed)} weights, such as {needed[0]}.")

    family = FAMILIES[config.model_type](network.base_model, extractor)
    module = network if ctc else family.encoder
    taps = submodule_taps(family.encoder)
    taps |= {name: Tap(taps[name].module, after) for name, after in family.after.items()}
    if ctc:
        taps["lm_head"] = Tap(network.lm_head)
        taps["log_probs"] = Tap(network.lm_head, lambda logits: logits.float().log_softmax(-1))

    @cache
    def tokenizer() -> Any:
        with _quietly(source):
            found = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        if len(found) < config.vocab_size / 2:  # transformers makes one up if the files are missing
            raise EarspanError(f"{source} has no tokenizer. Save one in the model's folder.")
        return found

    parts = Parts(network.eval(), Features(extractor), tokenizer)
    recogniser = ctc_recogniser(parts) if ctc else None
    if config.is_encoder_decoder and not lacking:
        recogniser = decoding_recogniser(parts, family.block)
    return Model(
        name=source,
        forward=partial(_forward, module, parts),
        sample_rate=extractor.sampling_rate,
        offset=family.offset,
        block=family.block,
        module=module,
        taps=taps,
        default_layers=(*family.layers, *(["log_probs"] if ctc else [])),
        revision="" if Path(source).is_dir() else snapshot.name,
        movable=True,
        recogniser=recogniser,
    )


def _network(source: str, config: Any, *, ctc: bool, untrained: bool) -> tuple[Any, list[str]]:
    """The network, and the weights that its files lack, which transformers fills at random."""
    auto: Any = transformers.AutoModelForCTC if ctc else transformers.AutoModel
    if config.is_encoder_decoder:
        auto = transformers.AutoModelForSpeechSeq2Seq
    options = {"dtype": torch.float32, "trust_remote_code": False}
    if untrained:
        return auto.from_config(config, **options), []
    network, report = auto.from_pretrained(source, output_loading_info=True, **options)
    # The mask's embedding is only for training.
    return network, sorted(key for key in report["missing_keys"] if "masked_spec_embed" not in key)


def _forward(module: Any, parts: Parts, samples: Tensor) -> None:
    module(parts.features(samples))


def _blocks(module: Any, name: str) -> list[str]:
    return [f"{name}.{index}" for index in range(len(module.get_submodule(name)))]


@contextmanager
def _quietly(source: str) -> Iterator[None]:
    """Keep transformers' load reports off the terminal, and turn its failures into ours."""
    try:
        with hushed():
            yield
    except EarspanError:
        raise
    except Exception as error:
        raise EarspanError(
            f"Cannot load the model '{source}'. Give a Hugging Face id such as "
            "openai/whisper-tiny, a folder with a model and its feature extractor, or "
            f"file.py:name. transformers says: {str(error).splitlines()[0]}"
        ) from error
