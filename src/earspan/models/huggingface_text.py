"""The text that Hugging Face recognisers write, and what their decoders attend to."""

import logging
import math
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers.utils.logging import get_logger

from earspan.errors import UnusableError
from earspan.inputs.quieting import quieted
from earspan.models.architectures.features import real_frames
from earspan.models.capture import Capture
from earspan.models.huggingface_audio_part import AudioPart
from earspan.models.huggingface_ctc import CtcLogits
from earspan.models.huggingface_features import Features
from earspan.models.huggingface_languages import WhisperPrompt, with_mms_adapter
from earspan.models.recogniser import Attention, Ctc, Recogniser


@dataclass(frozen=True)
class Parts:
    network: Any
    audio_part: AudioPart
    tokenizer: Callable[[], Any]
    """Loads it when first called, since only text needs one."""

    @property
    def features(self) -> Features:
        return self.audio_part.features


def ctc_recogniser(parts: Parts, fetch: Callable[[str], Any]) -> Recogniser:
    """`fetch` gets one of the model's files by name."""
    logits_of = CtcLogits(parts.network, parts.features)

    def spell(path: list[int]) -> str:
        tokenizer = parts.tokenizer()
        text = tokenizer.decode(path)  # skipping special tokens first would merge double letters
        for token in (tokenizer.bos_token, tokenizer.eos_token, tokenizer.unk_token):
            text = text.replace(token or "", "")
        return text

    def transcribe(utterances: list[Tensor]) -> list[str]:
        return [spell(logits.argmax(-1).tolist()) for logits in logits_of(utterances)]

    recogniser = Recogniser(parts.network, transcribe, ctc=Ctc("log_probs", spell))
    if getattr(parts.network.config, "adapter_attn_dim", None):
        speaking = partial(with_mms_adapter, parts.network, parts.tokenizer, fetch)
        return replace(recogniser, speaking=speaking)
    return recogniser


def decoding_recogniser(parts: Parts, block: float | None) -> Recogniser:
    """`block` is the one input length of a Whisper, in seconds."""
    length = round((block or 0) * parts.features.extractor.sampling_rate)
    prompt = WhisperPrompt(parts.network, parts.tokenizer) if block else None

    def transcribe(utterances: list[Tensor]) -> list[str]:
        together = all(len(samples) <= length for samples in utterances)
        groups = [utterances] if together else [[samples] for samples in utterances]
        rows = [row for group in groups for row in _generate(parts, prompt, group, length)]
        with hushed():
            return [parts.tokenizer().decode(row, skip_special_tokens=True) for row in rows]

    def shipped_heads() -> list[list[int]]:
        return list(getattr(parts.network.generation_config, "alignment_heads", None) or [])

    attend = partial(_attend, parts, prompt, length)
    recogniser = Recogniser(parts.network, transcribe, attend=attend, shipped_heads=shipped_heads)
    return replace(recogniser, speaking=prompt.speaking) if prompt else recogniser


def hushed() -> AbstractContextManager[None]:
    """Keep transformers' reports and advice off the terminal."""
    return quieted(get_logger(), below=logging.ERROR)


def _padded_features(parts: Parts, utterances: list[Tensor], length: int) -> Tensor:
    """Of utterances that are padded to `length` samples, or of one that is longer than that."""
    value = parts.features.extractor.padding_value
    rows = [
        functional.pad(samples, (0, max(length - len(samples), 0)), value=value)
        for samples in utterances
    ]
    return parts.features(torch.stack(rows))


def _generate(
    parts: Parts, whisper: WhisperPrompt | None, utterances: list[Tensor], length: int
) -> list[list[int]]:
    """Each utterance's tokens, by greedy search. `length` is a Whisper's input, or else 0.

    Whisper goes through longer audio by its own time stamps.
    """
    long = 0 < length < len(utterances[0])
    inputs = _padded_features(parts, utterances, length)
    if length:
        hop = parts.features.extractor.hop_length
        counts = [math.ceil(len(samples) / hop) for samples in utterances]
        mask = real_frames(torch.tensor(counts, device=inputs.device), inputs.shape[-1]).int()
    else:
        mask = torch.ones(inputs.shape[:2], dtype=torch.int, device=inputs.device)
    options = {"max_length": parts.network.config.max_target_positions}
    with hushed():
        if whisper:
            options |= {"return_timestamps": long} | whisper.options(inputs)
        rows = parts.network.generate(
            inputs, attention_mask=mask, num_beams=1, do_sample=False, **options
        )
    return rows.tolist()


def _attend(
    parts: Parts, whisper: WhisperPrompt | None, length: int, samples: Tensor, text: str | None
) -> list[Attention]:
    """Each decoder layer's cross-attention, at the steps that write the tokens of `text`."""
    network, tokenizer = parts.network, parts.tokenizer()
    if text is None:
        (written,) = _generate(parts, whisper, [samples], length)
        tokens = [token for token in written if token not in tokenizer.all_special_ids]
    else:
        spoken = f" {sentence_case(text)}" if length else text
        tokens = tokenizer.encode(spoken, add_special_tokens=False, split_special_tokens=True)
    encoded = network.get_encoder()(_padded_features(parts, [samples], length))
    prompt = whisper.tokens(encoded) if whisper else [network.config.decoder_start_token_id]
    if len(prompt) + len(tokens) > network.config.max_target_positions:
        raise UnusableError("its transcript is longer than the decoder's input")

    frames = encoded[0].shape[1]
    real = math.ceil(frames * len(samples) / length) if length else frames
    writing = slice(len(prompt) - 1, -1)  # a token is written one step before it is read
    weights: list[Tensor] = []
    states: list[Tensor] = []

    def keep(module: Any, inputs: Any, output: Tensor) -> None:
        states.append(inputs[0][0, writing])

    decoder = network.get_decoder()
    with ExitStack() as hooks, Capture(weights.append):
        for layer in decoder.layers:
            hooks.callback(layer.encoder_attn_layer_norm.register_forward_hook(keep).remove)
        ids = torch.tensor([prompt + tokens], device=samples.device)
        decoder(input_ids=ids, encoder_hidden_states=encoded[0], use_cache=False)
    heard = encoded[0][0, :real]
    crossing = zip(weights[1::2], states, strict=True)  # each layer attends to itself first
    pieces = pieces_of(tokenizer, tokens)
    return [Attention(each[:, writing, :real], state, heard, pieces) for each, state in crossing]


def pieces_of(tokenizer: Any, tokens: list[int]) -> tuple[str, ...]:
    """Each token's text. Some tokenizers drop the space before a token that is decoded alone."""
    with hushed():
        alone = [tokenizer.decode([token]) for token in tokens]
        pairs = [
            tokenizer.decode(tokens[max(index - 1, 0) : index + 1]) for index in range(len(tokens))
        ]
    spaced = (pair.endswith(f" {text}") for text, pair in zip(alone, pairs, strict=True))
    return tuple(" " * space + text for space, text in zip(spaced, alone, strict=True))


def sentence_case(text: str) -> str:
    """Text in one case, as corpora have it, would cost Whisper up to three quarters more tokens."""
    return re.sub(r"\bi\b", "I", text.capitalize()) if text.isupper() or text.islower() else text
