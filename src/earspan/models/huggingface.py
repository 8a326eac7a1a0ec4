"""Any Hugging Face model that hears audio, by one route."""

import importlib
from dataclasses import replace
from functools import cache, partial
from typing import Any

import torch
import transformers
from torch import nn
from transformers.models.auto import modeling_auto, tokenization_auto

from earspan.errors import EarspanError
from earspan.models import huggingface_families as families
from earspan.models.front_end import find_front_end
from earspan.models.huggingface_audio_part import AudioPart
from earspan.models.huggingface_encoders import find_audio_part, find_encoder
from earspan.models.huggingface_features import Features
from earspan.models.huggingface_files import ADAPTER, Files, explained, load_weights, only_part
from earspan.models.huggingface_prompts import prompted_recogniser
from earspan.models.huggingface_text import Parts, ctc_recogniser, decoding_recogniser
from earspan.models.model import Model
from earspan.models.recogniser import Recogniser
from earspan.models.taps import Tap, submodule_taps

# transformers' tables of classes by model type: those that write text, speak, or have no head.
WRITERS = (
    "FOR_SPEECH_SEQ_2_SEQ_",
    "FOR_RNNT_",
    "FOR_TDT_",
    "FOR_MULTIMODAL_LM_",
    "FOR_SEQ_TO_SEQ_CAUSAL_LM_",
)
SPEAKERS, BASES = ("FOR_TEXT_TO_WAVEFORM_",), ("",)
TOKENIZER_FILES = ("tokenizer_config.json", "tokenizer.json", "vocab.json")
OWN_DECODING = ("whisper", "speech_to_text")  # the types that need no processor to write text
FEATURES, OUTPUTS = "input_features", ("log_probs", "logits", "codes")


def load_huggingface(source: str, revision: str | None, *, untrained: bool) -> Model:
    """The audio encoder of a hub id or folder, with its own feature extractor in front."""
    with explained(source):
        files = Files.at(source, revision)
        config = files.base().load(transformers.AutoConfig)
        kind = _network_class(config)
        path = _audio_part_path(source, kind, config)
        extractor = _own_or_base(files, transformers.AutoFeatureExtractor)
        # A language model is loaded only if text is asked for. An adapter needs all of it.
        partly = bool(path) and not config.is_encoder_decoder and not files.path(ADAPTER)
        loaded_kind = only_part(kind, path) if partly else kind
        network, lacking = _network(loaded_kind, config, files, untrained)
    # Without its decoder's weights a model writes no text, but can still be measured.
    _check_complete(source, [key for key in lacking if key.startswith(path)])

    audio_part = AudioPart(network.get_submodule(path), Features(extractor))
    encoder = find_encoder(audio_part.module)
    assert encoder is not None
    model = Model(
        name=source,
        forward=audio_part,
        sample_rate=extractor.sampling_rate,
        block=families.block_seconds(encoder, extractor),
        module=audio_part.module,
        taps={FEATURES: Tap(audio_part.extracted)} | _taps(audio_part.module, encoder, extractor),
        revision=files.revision(),
        movable=True,
    )
    with explained(source):
        layers, offset = find_front_end(model, encoder)

    parts = Parts(network, audio_part, cache(partial(_tokenizer, files, config)))
    recogniser = None
    if audio_part.is_ctc:
        recogniser = ctc_recogniser(parts, files.path)
    elif config.model_type in OWN_DECODING and config.is_encoder_decoder and path and not lacking:
        recogniser = decoding_recogniser(parts, model.block)
    elif _writes_text(kind, config) and (partly or not lacking):
        whole = partial(_with_the_rest, kind, config, files, untrained, path, audio_part.module)
        recogniser = _prompted(parts, files, whole if partly else lambda: network)
    return replace(model, offset=offset, default_layers=(*layers, *OUTPUTS), recogniser=recogniser)


def _classes(config: Any, tables: tuple[str, ...]) -> list[str]:
    by_type = (getattr(modeling_auto, f"MODEL_{table}MAPPING_NAMES", {}) for table in tables)
    return [each[config.model_type] for each in by_type if config.model_type in each]


def _writes_text(kind: Any, config: Any) -> bool:
    return kind.__name__ in set(_classes(config, WRITERS)) - set(_classes(config, SPEAKERS))


def _network_class(config: Any) -> Any:
    """The class that saved the model, unless that lacks its decoder's head or is for training."""
    saved = [
        name
        for name in config.architectures or []
        if "PreTraining" not in name and not (config.is_encoder_decoder and name.endswith("Model"))
    ]
    kinds = (
        getattr(transformers, name, None)
        for name in saved + _classes(config, WRITERS + SPEAKERS + BASES)
    )
    return next((kind for kind in kinds if hasattr(kind, "_from_config")), None)


def _audio_part_path(source: str, kind: Any, config: Any) -> str:
    """The name of the submodule that takes audio, which is empty for the network itself."""
    reason = families.REFUSED.get(config.model_type)
    if kind and not reason:
        with torch.device("meta"):
            skeleton = kind(config)
        audio_part = find_audio_part(skeleton)
        for name, module in skeleton.named_modules():
            if module is audio_part:
                return str(name)
    raise EarspanError(
        f"{source} is a '{config.model_type}' model, which earspan cannot load: "
        f"{reason or 'no part of it takes audio alone'}. Give your own function to earspan.wrap."
    )


def _own_or_base(files: Files, kind: Any) -> Any:
    """A lone adapter may or may not have been saved with its extractor and tokenizer."""
    names = ("preprocessor_config.json", "processor_config.json")
    return (files if files.base() == files or any(map(files.path, names)) else files.base()).load(
        kind
    )


def _network(kind: Any, config: Any, files: Files, untrained: bool) -> tuple[Any, list[str]]:
    """The network, and the weights that its files lack, which transformers fills at random."""
    if untrained:
        network = kind._from_config(config, dtype=torch.float32).eval()
        if network.can_generate() and files.base().path("generation_config.json"):
            network.generation_config = files.base().load(transformers.GenerationConfig)
        return network, []
    return load_weights(kind, config, files)


def _check_complete(source: str, lacking: list[str]) -> None:
    if lacking:
        raise EarspanError(f"{source} lacks {len(lacking)} weights, such as {lacking[0]}.")


def _taps(audio_part: nn.Module, encoder: nn.Module, extractor: Any) -> dict[str, Tap]:
    """The encoder's layers by their names within it, and a head's by theirs."""
    taps, inside = submodule_taps(encoder), set(encoder.modules())
    for name, activation in families.activations(encoder, extractor).items():
        taps[name] = Tap(taps[name].module, activation)
    head = {
        name: tap for name, tap in submodule_taps(audio_part).items() if tap.module not in inside
    }
    return head | taps


def _tokenizer(files: Files, config: Any) -> Any:
    try:
        with explained(files.source):
            found = _own_or_base(files, transformers.AutoTokenizer)
    except EarspanError:
        if any(each.path(name) for each in (files, files.base()) for name in TOKENIZER_FILES):
            # transformers lists no tokenizer for a type whose own needs this package.
            if tokenization_auto.TOKENIZER_MAPPING_NAMES.get(config.model_type, "") is None:
                with explained(files.source):
                    importlib.import_module("sentencepiece")
            raise
        found = []
    # transformers makes one up if the files are missing.
    if len(found) < config.get_text_config().vocab_size / 2:
        raise EarspanError(f"{files.source} has no tokenizer. Save one in the model's folder.")
    return found


def _with_the_rest(
    kind: Any, config: Any, files: Files, untrained: bool, path: str, audio_part: nn.Module
) -> Any:
    """The whole network, around the audio part that is already loaded."""
    with explained(files.source):
        network, lacking = _network(kind, config, files, untrained)
    _check_complete(files.source, lacking)
    network.set_submodule(path, audio_part)
    return network


def _prompted(parts: Parts, files: Files, network: Any) -> Recogniser:
    @cache
    def processor() -> Any:
        parts.tokenizer()
        with explained(files.source):
            return _own_or_base(files, transformers.AutoProcessor)

    return prompted_recogniser(
        parts.audio_part.module, cache(network), processor, parts.network.config
    )
