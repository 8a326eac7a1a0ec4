"""Finding the part of a Hugging Face network that takes audio. This imports no transformers."""

import inspect
from collections import deque

from torch import nn

AUDIO_INPUTS = ("input_features", "input_values")
TEXT_INPUTS = ("input_ids", "decoder_input_ids", "decoder_input_values")
AUDIO_WORDS = ("Audio", "Speech", "Acoustic")


def from_transformers(module: nn.Module) -> bool:
    return any(kind.__module__.startswith("transformers.") for kind in type(module).__mro__)


def is_codec(module: nn.Module) -> bool:
    return hasattr(module, "encode")


def find_audio_part(network: nn.Module) -> nn.Module | None:
    """The outermost module that takes audio alone: an encoder, with its head if it has one."""
    waiting = deque([network])
    while waiting:
        module = waiting.popleft()
        named_for_audio = any(word in type(module).__name__ for word in AUDIO_WORDS)
        if _takes_audio(module, AUDIO_INPUTS + ("hidden_states",) * named_for_audio):
            return module
        waiting.extend(module.children())
    return None


def find_encoder(network: nn.Module) -> nn.Module | None:
    """The audio part without any head. A codec counts whole, since its codes are its output."""
    encoder = find_audio_part(network)
    while encoder is not None and not is_codec(encoder):
        inner = [each for each in encoder.children() if _takes_audio(each, AUDIO_INPUTS)]
        if len(inner) != 1:
            break
        (encoder,) = inner
    return encoder


def _takes_audio(module: nn.Module, names: tuple[str, ...]) -> bool:
    """Whether it is a model whose first input has one of these names, and that takes no text."""
    if not hasattr(module, "from_pretrained"):
        return False
    inputs = list(inspect.signature(module.forward).parameters)
    return inputs[0] in names and not any(name in inputs for name in TEXT_INPUTS)
