"""Text from any Hugging Face model that generates it, with the inputs that its processor makes."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from earspan.models.capture import Capture
from earspan.models.huggingface_text import hushed, pieces_of, sentence_case
from earspan.models.recogniser import Attention, Recogniser

LANGUAGE = ("language", "source_language")  # what processors call it
REQUEST = "Transcribe the speech."
TOKENS_PER_SECOND, FEWEST_TOKENS = 30, 16  # the most that may be written. Speech has about 4


def prompted_recogniser(
    audio_part: nn.Module, network: Callable[[], Any], processor: Callable[[], Any], config: Any
) -> Recogniser:
    """`network` and `processor` load theirs when first called, since only text needs them."""
    held = nn.ModuleDict({"network": audio_part})

    chosen: list[str] = []

    @contextmanager
    def speaking(language: str | None) -> Iterator[list[str]]:
        chosen[:] = [language] if language else []
        try:
            yield []
        finally:
            chosen.clear()

    def inputs_of(samples: Tensor) -> dict[str, Tensor]:
        with hushed():
            return _inputs(processor(), samples, *chosen)

    def load_rest() -> None:
        processor()  # first, since it is the quicker to find missing
        held["network"] = network()

    def transcribe(utterances: list[Tensor]) -> list[str]:
        rows = [
            _generate(network(), inputs_of(samples), _seconds(processor(), samples))
            for samples in utterances
        ]
        return [_text(processor(), row) for row in rows]

    def attend(samples: Tensor, text: str | None) -> list[Attention]:
        tokenizer, inputs = processor().tokenizer, inputs_of(samples)
        if text is None:
            written = _generate(network(), inputs, _seconds(processor(), samples))
            tokens = [token for token in written if token not in tokenizer.all_special_ids]
        else:
            tokens = tokenizer.encode(sentence_case(text), add_special_tokens=False)
        layers = _cross_attention(network(), inputs, tokens, samples.device)
        return [each._replace(tokens=pieces_of(tokenizer, tokens)) for each in layers]

    crosses = config.is_encoder_decoder and not hasattr(config, "blank_token_id")
    return Recogniser(
        held, transcribe, attend=attend if crosses else None, speaking=speaking, load_rest=load_rest
    )


def _inputs(processor: Any, samples: Tensor, language: str | None = None) -> dict[str, Tensor]:
    """The features of one utterance, with the prompt that asks for its transcript."""
    audio, rate = samples.cpu().numpy(), processor.feature_extractor.sampling_rate

    def with_language(function: Any) -> Any:
        taken = inspect.signature(function).parameters
        return partial(
            function, **{name: language for name in LANGUAGE if language and name in taken}
        )

    if hasattr(processor, "apply_transcription_request"):
        inputs = with_language(processor.apply_transcription_request)(audio=audio)
    elif getattr(processor, "chat_template", None):
        content = [{"type": "audio", "audio": audio}, {"type": "text", "text": REQUEST}]
        inputs = processor.apply_chat_template(
            [{"role": "user", "content": content}],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        )
    else:
        inputs = with_language(processor)(audio=audio, sampling_rate=rate, return_tensors="pt")
    return {name: x.to(samples.device) for name, x in inputs.items() if isinstance(x, Tensor)}


def _seconds(processor: Any, samples: Tensor) -> float:
    return float(len(samples) / processor.feature_extractor.sampling_rate)


def _generate(network: Any, inputs: dict[str, Tensor], seconds: float) -> list[int]:
    """The tokens that follow the prompt, by greedy search."""
    most = FEWEST_TOKENS + round(TOKENS_PER_SECOND * seconds)
    with hushed():
        output = network.generate(**inputs, num_beams=1, do_sample=False, max_new_tokens=most)
    tokens = getattr(output, "sequences", output)[0].tolist()
    prompt = inputs.get("input_ids", inputs.get("decoder_input_ids", torch.empty(1, 0)))[0].tolist()
    return list(tokens[len(prompt) :] if tokens[: len(prompt)] == prompt else tokens)


def _text(processor: Any, tokens: list[int]) -> str:
    """Some processors can leave out the speakers and times that their models write."""
    plain = "return_format" in inspect.signature(processor.decode).parameters
    options = {"return_format": "transcription_only"} if plain else {}
    return str(processor.decode(tokens, skip_special_tokens=True, **options))


def _cross_attention(
    network: Any, inputs: dict[str, Tensor], tokens: list[int], device: torch.device
) -> list[Attention]:
    """Each decoder layer's, at the steps that write these tokens."""
    start = torch.tensor([[network.generation_config.decoder_start_token_id or 0]])
    prompt = inputs.pop("decoder_input_ids", start)[0].tolist()
    ids = torch.tensor([prompt + tokens], device=device)

    weights: list[Tensor] = []
    forget_the_encoders = network.get_decoder().register_forward_pre_hook(
        lambda *_: weights.clear()
    )
    with forget_the_encoders, Capture(weights.append):
        network(**inputs, decoder_input_ids=ids, use_cache=False)
    writing = slice(len(prompt) - 1, -1)  # a token is written one step before it is read
    return [Attention(each[:, writing]) for each in weights[1::2]]  # each attends to itself first
