"""The text that Hugging Face recognisers write, and what their decoders attend to."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor

from earspan.errors import UnusableError
from earspan.models.capture import Capture
from earspan.models.recogniser import Attention, Ctc, Recogniser


@dataclass(frozen=True)
class Parts:
    network: Any
    extractor: Any
    tokenizer: Callable[[], Any]

    def features(self, utterances: list[Tensor], length: int = 0) -> tuple[Tensor, Tensor]:
        """The input and its mask, padded to the longest utterance or to `length` samples."""
        padding = {"padding": "max_length", "max_length": length} if length else {}
        features = self.extractor(
            [samples.cpu().numpy() for samples in utterances],
            sampling_rate=self.extractor.sampling_rate,
            truncation=False,
            return_attention_mask=True,
            return_tensors="pt",
            **{"padding": "longest"} | padding,
        ).to(utterances[0].device)
        return features[self.extractor.model_input_names[0]], features["attention_mask"]


def ctc_recogniser(parts: Parts) -> Recogniser:
    def spell(path: list[int]) -> str:
        tokenizer = parts.tokenizer()
        text = tokenizer.decode(path)  # skipping special tokens first would merge double letters
        for token in (tokenizer.bos_token, tokenizer.eos_token, tokenizer.unk_token):
            text = text.replace(token or "", "")
        return text

    def transcribe(utterances: list[Tensor]) -> list[str]:
        # One at a time, since padding changes what most of these models give.
        outputs = (parts.network(parts.features([samples])[0]) for samples in utterances)
        return [spell(output.logits[0].argmax(-1).tolist()) for output in outputs]

    return Recogniser(parts.network, transcribe, ctc=Ctc("log_probs", spell))


def decoding_recogniser(parts: Parts, block: float | None) -> Recogniser:
    """`block` is the one input length of a Whisper, in seconds."""
    length = round((block or 0) * parts.extractor.sampling_rate)

    def transcribe(utterances: list[Tensor]) -> list[str]:
        together = all(len(samples) <= length for samples in utterances)
        groups = [utterances] if together else [[samples] for samples in utterances]
        rows = [row for group in groups for row in _generate(parts, group, length)]
        with hushed():
            return [parts.tokenizer().decode(row, skip_special_tokens=True) for row in rows]

    return Recogniser(parts.network, transcribe, attend=partial(_attend, parts, length))


@contextmanager
def hushed() -> Iterator[None]:
    """Keep transformers' reports and advice off the terminal."""
    logging: Any = transformers.logging
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


def _generate(parts: Parts, utterances: list[Tensor], length: int) -> list[list[int]]:
    """By greedy search. Whisper goes through longer audio by its own time stamps."""
    long = 0 < length < len(utterances[0])
    inputs, mask = parts.features(utterances, 0 if long else length)
    options: dict[str, Any] = {"return_timestamps": long} if length else {}
    if _multilingual(parts):
        options["task"] = "transcribe"
    with hushed():
        rows = parts.network.generate(
            inputs, attention_mask=mask, num_beams=1, do_sample=False, **options
        )
    return rows.tolist()


def _attend(parts: Parts, length: int, samples: Tensor, text: str | None) -> list[Attention]:
    """A step for each token of the text, the one at which the decoder writes it."""
    network, tokenizer = parts.network, parts.tokenizer()
    if text is None:
        tokens = [
            t for t in _generate(parts, [samples], length)[0] if t not in tokenizer.all_special_ids
        ]
    else:
        spoken = f" {_sentence_case(text)}" if length else text
        tokens = tokenizer.encode(spoken, add_special_tokens=False, split_special_tokens=True)
    encoded = network.get_encoder()(parts.features([samples], length)[0])
    prompt = _prompt(parts, encoded) if length else [network.config.decoder_start_token_id]
    if len(prompt) + len(tokens) > network.config.max_target_positions:
        raise UnusableError("its transcript is longer than the decoder's input")

    frames = encoded[0].shape[1]
    real = -(-frames * len(samples) // length) if length else frames
    weights: list[Tensor] = []
    states: list[Tensor] = []

    def keep(module: Any, inputs: Any, output: Tensor) -> None:
        states.append(inputs[0][0, len(prompt) - 1 : -1])

    decoder = network.get_decoder()
    with ExitStack() as hooks, Capture(weights.append):
        for layer in decoder.layers:
            hooks.callback(layer.encoder_attn_layer_norm.register_forward_hook(keep).remove)
        ids = torch.tensor([prompt + tokens], device=samples.device)
        decoder(input_ids=ids, encoder_hidden_states=encoded[0], use_cache=False)
    heard = encoded[0][0, :real]
    crossing = zip(weights[1::2], states, strict=True)  # each layer attends to itself first
    return [
        Attention(each[:, len(prompt) - 1 : -1, :real], state, heard) for each, state in crossing
    ]


def _multilingual(parts: Parts) -> bool:
    return bool(getattr(parts.network.generation_config, "is_multilingual", False))


def _prompt(parts: Parts, encoded: Any) -> list[int]:
    """Whisper's, with the language that it hears."""
    settings = parts.network.generation_config
    prompt = [settings.decoder_start_token_id]
    if _multilingual(parts):
        language = parts.network.detect_language(encoder_outputs=encoded)
        prompt += [int(language), settings.task_to_id["transcribe"]]
    return [*prompt, parts.tokenizer().convert_tokens_to_ids("<|notimestamps|>")]


def _sentence_case(text: str) -> str:
    """Text in one case, as corpora have it, would cost Whisper up to three quarters more tokens."""
    return re.sub(r"\bi\b", "I", text.capitalize()) if text.isupper() or text.islower() else text
